"""Asks git about a work tree, without changing the repository or obeying it.

A sandboxed agent can write `.git/config`, where many keys name a program to run. So the real repository is asked only
for names and settings. Whatever reads files or objects runs in a scratch repository that borrows its objects, has a
copy of its index, and has no configuration but the few plain settings below. That one is in our home, since the agent
can write in the temporary directory too.
"""

import os
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from watchkeeper.home import Home

_PLAIN_SETTINGS = (
    r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|trustctime|checkstat|excludesfile|longpaths)$"
)
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES")
_LARGEST_COPY = 256 * 2**20
_LARGEST_FILE = 8 * 2**20
_MOST_COPIED = 32 * 2**20
_BLOCK = 4096
_MOST_UNCOMMITTED = 20_000
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
# Looking into a submodule's files would start a git that reads the submodule's configuration.
_COMPARING = ("-z", "--no-renames", "--ignore-submodules=dirty")

GIT_FAILED = (OSError, subprocess.SubprocessError)


class _Git(Protocol):
    def __call__(self, *arguments: str, given: str = "") -> list[str]:
        """The fields of its output."""


class Comparison(Struct, frozen=True):
    """What git says of the files in one directory. A directory stands for all below it."""

    tracked: frozenset[str] = frozenset()  # a `Path` for each would take most of the time
    ignored: frozenset[Path] = frozenset()
    uncommitted: tuple[tuple[str, Path], ...] = ()  # with the two letters of `git status --short`
    differing: tuple[tuple[str, Path], ...] = ()  # from the earlier commit, with the letter of `git diff --name-status`


class Row(NamedTuple):
    letter: str  # of `git diff --name-status`
    path: str  # from the directory
    moved_from: str
    added: int | None  # lines, of a text
    removed: int | None


class Repository:
    """The repository around a directory. Raises one of `GIT_FAILED` if there is none, no git, or no time left."""

    def __init__(self, directory: Path, home: Home, deadline: float) -> None:
        self._directory, self._home, self._deadline = directory, home, deadline
        self._environ = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _INHERITED}
        self._environ |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
        self._top, self._own, self._shared = (
            (directory / self._git("rev-parse", place)).resolve()
            for place in ("--show-toplevel", "--git-dir", "--git-common-dir")
        )
        if not directory.is_relative_to(self._top):
            raise FileNotFoundError(f"The work tree of the repository around {directory} is elsewhere.")
        self.branch = self._git("symbolic-ref", "-q", "HEAD", check=False).removeprefix("refs/heads/")
        self.commit = self._resolve("HEAD")
        self.under_way = next((name for file, name in _UNDER_WAY.items() if (self._own / file).exists()), "")

    def compare(self, since: int) -> Comparison:
        """The directory's files against the last commit, and against the one that was checked out at `since` (ms)."""
        with self._scratch() as fields:
            base = self._checked_out(since, fields)
            status = fields("status", "--porcelain", "-unormal", "--ignored=matching", *_COMPARING, "--", ".")
            diff = fields("diff", "--name-status", *_COMPARING, base, "--", ".")
            tracked = fields("ls-files", "-z")
        top = str(self._directory).rstrip(os.sep)
        return Comparison(
            tracked=frozenset(os.path.normpath(f"{top}/{path}") for path in tracked),
            ignored=frozenset(self._top / line[3:] for line in status if line[:2] == "!!"),
            uncommitted=tuple((line[:2], self._top / line[3:]) for line in status if line[:2] != "!!"),
            differing=tuple((letter, self._top / path) for letter, path in zip(diff[::2], diff[1::2], strict=True)),
        )

    def ignores_directory(self) -> bool:
        if self._directory == self._top:
            return False
        with self._scratch() as git:
            listed = git("status", "--porcelain", "-unormal", "--ignored=matching", *_COMPARING, "--", ".")
        return any(line[:2] == "!!" and self._directory.is_relative_to(self._top / line[3:]) for line in listed)

    def snapshot(self, stores: Sequence[Path], is_touched: Callable[[Path], bool], undo_to: int | None = None) -> str:
        """The id of a tree of the files as they are, but for those ignored. What is new goes to the first of `stores`.

        A file that is not copied is binary, and differs from one snapshot to the next. With `undo_to`, a time, the
        touched files are taken as they were in the commit that was checked out then.
        """
        with self._scratch(stores) as git:
            # `git add` would look into submodules.
            status = git("status", "--porcelain", "-uall", *_COMPARING, "--", ".")
            home = self._home.root
            codes = {line[3:]: line[:2] for line in status if not (self._top / line[3:]).is_relative_to(home)}
            if len(codes) > _MOST_UNCOMMITTED:
                raise OSError(f"{self._directory} has too many files that are neither committed nor ignored.")
            sizes = {name: _size(self._top / name) for name in codes}
            idle = {name for name, code in codes.items() if code == "??" and not is_touched(self._top / name)}
            copied, room = [], _MOST_COPIED
            (blob,) = git("hash-object", "-w", "--stdin", given=f"\0{time.time_ns()}")
            stand_ins = []
            for name in sorted(codes, key=lambda name: (name in idle, sizes[name])):
                if sizes[name] <= min(room, _LARGEST_FILE):
                    copied.append(f"{name}\0")
                    room -= sizes[name]
                else:
                    stand_ins.append(f"100644 {blob}\t{name}\0")
            at_top = ("-C", str(self._top))
            git(*at_top, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given="".join(copied))
            git(*at_top, "update-index", "--add", "--replace", "-z", "--index-info", given="".join(stand_ins))
            if undo_to is not None:
                base = self._checked_out(undo_to, git)
                differing = git("diff-index", "--cached", "--name-only", *_COMPARING, base, "--", ".")
                if undone := "\0".join(name for name in differing if is_touched(self._top / name)):
                    from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
                    git(*at_top, "--literal-pathspecs", "reset", "-q", *from_input, base, given=undone)
            return git("write-tree", "--missing-ok")[0]

    def lines_changed(self, stores: Sequence[Path], before: str, after: str) -> Iterator[Row]:
        """Between two snapshots."""
        with self._scratch(stores) as git:
            comparing = ("diff-tree", "-r", "--relative", *_COMPARING, "--find-renames")
            letters, counts = (iter(git(*comparing, form, before, after)) for form in ("--name-status", "--numstat"))
        for letter, count in zip(letters, counts, strict=True):
            moved = letter.startswith("R")
            moved_from, path = next(letters) if moved else "", next(letters)
            if moved:
                next(counts), next(counts)  # the same two names
            added, removed = (None if lines == "-" else int(lines) for lines in count.split("\t")[:2])
            yield Row(letter[0], path, moved_from, added, removed)

    def _checked_out(self, at: int, git: _Git) -> str:
        """The commit, or the empty tree."""
        before = f"@{at // 1000 - 1} +0000"
        start = self._resolve(f"HEAD@{{{before}}}") or self.commit
        # The reflog may be missing, or begin later. Then the dates of the commits tell.
        base = git("rev-list", "-1", "--first-parent", f"--before={before}", start, "--") if start else []
        return (base or git("hash-object", "-t", "tree", "--stdin"))[0]

    @contextmanager
    def _scratch(self, stores: Sequence[Path] = ()) -> Iterator[_Git]:
        for directory in (self._home.root, self._home.scratch):  # `parents` would not get the mode
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._home.scratch) as scratch:
            environ = self._stand_in(Path(scratch))
            if stores:
                own, *borrowed = *stores, environ["GIT_OBJECT_DIRECTORY"]
                Path(own, "info").mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(own, "info/alternates").write_bytes(b"".join(os.fsencode(each) + b"\n" for each in borrowed))
                environ["GIT_OBJECT_DIRECTORY"] = str(own)

            def git(*arguments: str, given: str = "") -> list[str]:
                return list(filter(None, self._git(*arguments, environ=environ, given=given).split("\0")))

            yield git

    def _stand_in(self, scratch: Path) -> dict[str, str]:
        """Make the scratch repository, and return the environment in which git uses it."""
        for name in ("refs", "info"):
            (scratch / name).mkdir()
        (scratch / "HEAD").write_text(f"{self.commit or 'ref: refs/heads/unborn'}\n")
        hashes = self._git("rev-parse", "--show-object-format")
        core = "[core]\nrepositoryformatversion = 1\nloosecompression = 0\n"  # a tool waits for the copies
        (scratch / "config").write_text(f"{core}[extensions]\nobjectformat = {hashes}\n")
        own = ["index", *(file.name for file in self._own.glob("sharedindex.*"))]
        for place, names in ((self._own, own), (self._shared, ["shallow", "info/exclude", "info/attributes"])):
            for name in filter(lambda name: (place / name).is_file(), names):
                if (place / name).stat().st_size > _LARGEST_COPY or time.monotonic() > self._deadline:
                    raise OSError(f"{place / name} is too large to copy.")
                shutil.copy2(place / name, scratch / name)  # git compares the index's time with those of the files
        environ = self._environ | {
            "GIT_DIR": str(scratch),
            "GIT_WORK_TREE": str(self._top),
            "GIT_OBJECT_DIRECTORY": str(self._shared / "objects"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,  # the project may be the home directory
        }
        settings = self._git("config", "-z", "--get-regexp", _PLAIN_SETTINGS, check=False).split("\0")[:-1]
        for number, setting in enumerate(settings):
            key, has_value, value = setting.partition("\n")
            environ |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value if has_value else "true"}
        return environ | {"GIT_CONFIG_COUNT": str(len(settings))}

    def _resolve(self, name: str) -> str:
        return self._git("rev-parse", "-q", "--verify", name, check=False)

    def _git(
        self, *arguments: str, check: bool = True, environ: Mapping[str, str] | None = None, given: str = ""
    ) -> str:
        # An entry of PATH that is relative, or inside the project, is the agent's to fill.
        places = [place for place in map(Path, os.get_exec_path()) if place.is_absolute()]
        outside = [place for place in places if not place.resolve().is_relative_to(self._directory)]
        programs = (shutil.which(place / ("git.exe" if os.name == "nt" else "git")) for place in outside)
        if not (program := next(filter(None, programs), None)):
            raise FileNotFoundError("git is not installed.")
        done = subprocess.run(
            [program, "--no-pager", "-C", self._directory, *arguments],
            env=environ or self._environ,
            input=os.fsencode(given),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=max(0, self._deadline - time.monotonic()),
            check=check,
        )
        return os.fsdecode(done.stdout).removesuffix("\n")


def _size(path: Path) -> int:
    """What a copy takes on a disk. Git copies nothing of a directory or of a file that is gone."""
    with suppress(OSError):
        if not stat.S_ISDIR((found := path.lstat()).st_mode):
            return max(found.st_size, _BLOCK)
    return 0
