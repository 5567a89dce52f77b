"""A digest of what has changed in a project's directory, and which of that is tests."""

import os
import re
import stat
from contextlib import suppress
from hashlib import blake2s
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from watchkeeper.briefs.workspace import is_here, read_workspace, untracked
from watchkeeper.home import Home

_DIGEST_BYTES = 4
_MOST_UNTRACKED = 200
_LARGEST_READ = 4 << 20
_MOST_READ = 64 << 20
_NO_LINK_OR_WAIT = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_TEST_FILE = re.compile(
    r"(?i:(?:^|[/._-])(?:tests?|specs?|conftest|testdata|snapshots?|e2e)(?:$|[/._-]))|[a-z0-9](?:Tests?|Spec)[./]"
    r"|(?i:(?:^|/)(?:(?:gnu)?makefile|justfile|pytest\.ini|tox\.ini|noxfile\.py|(?:jest|vitest)\.config\.\w+)$)"
)


class Tree(NamedTuple):
    digest: int | None = None  # None if the directory is not here, or too much has changed to tell
    test_files: tuple[str, ...] = ()


def untracked_tests(directory: Path, home: Path) -> tuple[str, ...]:
    """Once one of these is deleted, nothing else can name it. It blocks."""
    files = untracked(directory, Home(home)) if is_here(directory) else ()
    return tuple(islice(filter(_TEST_FILE.search, files), _MOST_UNTRACKED))


def read_tree(directory: Path, since: int, home: Path, untracked_then: tuple[str, ...] = ()) -> Tree:
    """Against how it was at `since` (ms). It blocks. What git ignores does not count, and nor does our own `home`."""
    if not is_here(directory):
        return Tree()
    workspace = read_workspace(directory, since, Home(home), seen=map(Path, untracked_then))
    ignored = "written" if workspace.in_git and not workspace.cut_short else None
    paths = sorted(file.path for file in workspace.files if file.change != ignored)
    tests = tuple(filter(_TEST_FILE.search, paths))
    if workspace.cut_short:
        return Tree(None, tests)
    digest, left = blake2s(digest_size=_DIGEST_BYTES), _MOST_READ
    for path in paths:
        content = _content(directory / path, min(left, _LARGEST_READ))
        left -= len(content)
        digest.update(f"{path}\0{len(content)}\0".encode() + content)
    return Tree(int.from_bytes(digest.digest(), "big"), tests)


def _content(path: Path, most: int) -> bytes:
    """Writing a file again as it was is no change. Of a large one, the size and the time have to do."""
    with suppress(OSError, ValueError):
        found = path.lstat()
        if stat.S_ISDIR(found.st_mode):
            return b"directory"
        if not stat.S_ISREG(found.st_mode) or found.st_size > most:
            return f"{found.st_mode} {found.st_size} {found.st_mtime_ns}".encode()
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_LINK_OR_WAIT)) as file:
            return b"%d %b" % (found.st_mode, file.read(most) or b"")
    return b"gone"
