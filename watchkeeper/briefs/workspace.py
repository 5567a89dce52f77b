"""Reads from a project directory what has been done to it. It changes nothing, and runs nothing that it finds there."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import TimeoutExpired

from watchkeeper.briefs.changes import Change, ChangedFile, Uncommitted, Workspace
from watchkeeper.briefs.repository import GIT_FAILED, Comparison, Repository
from watchkeeper.home import Home

MOST_FILES = 2000
_MOST_DIFFERING = 20_000
_MOST_ENTRIES = 200_000
_MOST_IN_GENERATED = 300
_GIT_S = 5
_WALK_S = 2
_UNLISTED = {".git", ".hg", ".svn", ".jj", ".DS_Store", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_GENERATED = {"node_modules", "site-packages", ".cache", ".gradle", ".next", ".tox"}
_SIGNS_OF_GENERATED = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta")

_BY_LETTER: dict[str, Change] = {"A": "added", "D": "deleted"}


def read_workspace(directory: Path, since: int, home: Home, seen: Iterable[Path] = ()) -> Workspace:
    """What has happened in `directory` since `since` (ms). It blocks, for some seven seconds at most.

    Our `home` is left out. `seen` are files known to have existed, such as those that the agent read or wrote: outside
    git, nothing else can name a file that is gone.
    """
    directory = Path(os.path.realpath(directory))
    homes = _homes_in(directory, home)
    repository, git, cut_short = None, None, False
    try:
        repository = Repository(directory, home, time.monotonic() + _GIT_S)
        git = repository.compare(since)
    except GIT_FAILED as error:
        cut_short = repository is not None or isinstance(error, TimeoutExpired)

    def wanted(path: Path) -> bool:
        return path.is_relative_to(directory) and homes.isdisjoint((path, *path.parents))

    known = git or Comparison()
    walk = _Walk(since, known, homes)
    changes: dict[Path, Change] = {}
    for path in seen:
        with suppress(ValueError):  # no file can have this name
            path = Path(os.path.realpath(directory / path.parent), path.name)
            if not os.path.lexists(path) and str(path) not in known.tracked:
                changes[path] = "deleted"
    changes |= {path: _BY_LETTER.get(letter, "changed") for letter, path in known.differing[:_MOST_DIFFERING]}
    # What differs from a commit may have been so before the chain began.
    times = {}
    for path in filter(wanted, changes):
        # Moving a directory touches none of its files.
        moved_with = path.parents[: len(path.parts) - len(directory.parts) - 1] if changes[path] == "added" else ()
        if (at := max(map(last_touched, (path, *moved_with)))) >= since:
            times[path] = at
    for path in islice(map(Path, walk.fresh(directory)), max(0, MOST_FILES - len(times))):
        # A file that was only taken out of the index is still there.
        changes[path] = "changed" if path in changes else "added" if git and not walk.is_apart(path) else "written"
        times[path] = last_touched(path)
    files = sorted(times, key=lambda path: (walk.is_apart(path), -times[path], path))
    uncommitted = list(islice(((code, path) for code, path in known.uncommitted if wanted(path)), MOST_FILES))
    cut_short |= walk.cut_short or len(known.differing) > _MOST_DIFFERING
    return Workspace(
        directory=readable(str(directory)),
        in_git=repository is not None,
        branch=readable(repository.branch) if repository else "",
        commit=repository.commit if repository else "",
        under_way=repository.under_way if repository else "",
        uncommitted=tuple(Uncommitted(_name(path, directory), code) for code, path in uncommitted),
        files=tuple(ChangedFile(_name(path, directory), changes[path]) for path in files[:MOST_FILES]),
        cut_short=cut_short or max(len(files), len(uncommitted)) >= MOST_FILES,
    )


def untracked(directory: Path, home: Home) -> Iterator[str]:
    """The files that git neither tracks nor ignores, nearest the top first. It blocks, as `read_workspace` does."""
    directory, known = Path(os.path.realpath(directory)), Comparison()
    with suppress(*GIT_FAILED):
        known = Repository(directory, home, time.monotonic() + _GIT_S).compare(time.time_ns() // 1_000_000)
    walk, top = _Walk(0, known, _homes_in(directory, home)), len(str(directory).rstrip(os.sep) + os.sep)
    # A name that is not UTF-8 could not be found again by its readable form.
    names = (path[top:].replace(os.sep, "/") for path in walk.fresh(directory) if not walk.is_apart(path))
    return (name for name in names if name == readable(name))


def is_here(directory: Path) -> bool:
    return directory.is_absolute() and os.path.isdir(directory)  # noqa: PTH112 - this never raises


def _homes_in(directory: Path, home: Home) -> set[Path]:
    return {home.root} if directory in home.root.parents else set()


class _Walk:
    """Finds the touched files that git does not track, nearest the top first. It follows no link."""

    def __init__(self, since: int, git: Comparison, homes: set[Path]) -> None:
        self.cut_short = False
        self._since, self._git = since, git
        self._skipped = set(map(str, homes))
        self._tracked = git.tracked.union(map(os.path.dirname, git.tracked))
        self._ignored = set(map(str, git.ignored))
        self._deadline = time.monotonic() + _WALK_S
        self._entries_left = _MOST_ENTRIES

    def is_apart(self, path: Path | str) -> bool:
        """Whether git ignores it, or it is in a submodule."""
        place = str(path)
        while place not in self._ignored:
            below, place = place, os.path.dirname(place)  # noqa: PTH120 - a `Path` takes several times as long
            if place == below or place in self._git.tracked:
                return place != below
        return True

    def fresh(self, top: Path) -> Iterator[str]:
        generated: list[Path] = []
        for entry in self._entries(top, generated):
            if entry.path not in self._tracked and self._is_fresh(entry) and not self._is_told_by_its_entries(entry):
                yield entry.path
        for directory in generated:
            sample = islice(self._entries(directory), _MOST_IN_GENERATED)
            if last_touched(directory) >= self._since or any(map(self._is_fresh, sample)):
                yield str(directory)

    def _entries(self, top: Path, generated: list[Path] | None = None) -> Iterator[os.DirEntry[str]]:
        """Given a list, directories of dependencies and build output go there and are not entered."""
        plain, hidden = deque([top]), deque[Path]()
        while plain or hidden:
            queue = plain or hidden
            with suppress(OSError), os.scandir(queue.popleft()) as entries:
                for entry in entries:
                    self._entries_left -= 1
                    if self._entries_left < 0 or time.monotonic() > self._deadline:
                        self.cut_short = True
                        return
                    if entry.name in _UNLISTED or entry.path in self._skipped or _is_mount_point(entry):
                        continue
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        path = Path(entry.path)
                        if generated is not None and self._is_generated(path):
                            generated.append(path)
                        else:
                            (hidden if entry.name.startswith(".") else queue).append(path)

    def _is_told_by_its_entries(self, entry: os.DirEntry[str]) -> bool:
        """A touched directory with nothing fresh in it was made, was moved, or lost an entry. Only it can be named."""
        if entry.is_dir(follow_symlinks=False):
            with suppress(OSError), os.scandir(entry.path) as inside:
                return any(map(self._is_fresh, islice(inside, MOST_FILES)))
        return False

    def _is_generated(self, directory: Path) -> bool:
        if directory.name in _GENERATED or directory in self._git.ignored:
            return True
        return any(os.path.lexists(directory / sign) for sign in _SIGNS_OF_GENERATED)

    def _is_fresh(self, entry: os.DirEntry[str]) -> bool:
        try:
            return _touched(entry.stat(follow_symlinks=False)) >= self._since
        except OSError:
            return False


def _is_mount_point(entry: os.DirEntry[str]) -> bool:
    """To keep a command from making, say, `.aws`, a sandbox puts an empty directory there for as long as it runs."""
    return entry.name.startswith(".") and entry.is_dir(follow_symlinks=False) and not has_entries(entry.path)


def has_entries(directory: str | Path) -> bool:
    with suppress(OSError), os.scandir(directory) as entries:
        return next(entries, None) is not None
    return False


def _touched(stat: os.stat_result) -> int:
    """`mv`, `cp -p` and `tar` keep the time of modification, which may even be in the future, but not the other."""
    modified = stat.st_mtime_ns if stat.st_mtime_ns <= time.time_ns() else 0
    return max(modified, stat.st_ctime_ns) // 1_000_000


def last_touched(path: Path) -> int:
    """A file that is gone went no later than the last change to the directory that held it."""
    for place in (path, *path.parents):
        with suppress(OSError, ValueError):
            return _touched(place.lstat())
    return 0


def _name(path: Path, directory: Path) -> str:
    is_directory = os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114 - these never raise
    return readable(path.relative_to(directory).as_posix()) + "/" * is_directory


def readable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
