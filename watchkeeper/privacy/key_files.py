"""Reads the files in which people keep keys for their hosts, so that the keys can be masked."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchkeeper.privacy.known_secrets import in_variables

# A quoted value may have many lines. It is only looked ahead to, so that a quote left open hides no later key.
_ASSIGNMENT = re.compile(
    r"""^[^\S\n]*(?:export[^\S\n]+)?([\w.-]+)[^\S\n]*=[^\S\n]*(?=(["'`])(.*?)\2|["'`]?([^#\n]*))""",
    re.MULTILINE | re.DOTALL,
)


def text_in(path: Path) -> str:
    """Empty if there is no such file to read."""
    with suppress(OSError):
        if path.is_file():  # a password manager may put a pipe there
            return path.read_text("utf-8-sig", "replace")
    return ""


def files_in(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def upwards(directory: Path) -> tuple[Path, ...]:
    """Where a host looks for a project's settings."""
    with suppress(OSError):  # our own directory is gone
        directory = directory.absolute()
    return directory, *directory.parents


def dotenv_in(directory: Path) -> list[tuple[str, str]]:
    """A name that is set twice gives both values."""
    found = _ASSIGNMENT.findall(text_in(directory / ".env"))
    return [(name, (quoted or bare).strip()) for name, _, quoted, bare in found]


def in_dotenv(directory: Path) -> Iterator[str]:
    for name, value in dotenv_in(directory):
        yield from in_variables({name: value})
