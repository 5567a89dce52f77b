"""Where DSH finds its provider keys. They are read only so that they can be masked."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from watchkeeper.privacy.known_secrets import in_variables
from watchkeeper.privacy.masking import Known

_SECRET_FIELD = re.compile(r"(key|token|secret|access|refresh)$", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*(?:(["'`])(.*?)\2|([^#\n]*))""", re.MULTILINE)


def stored_keys(directory: Path) -> tuple[str, ...]:
    """Those that were entered in the page of the DSH whose home this is."""
    return _keys_in(_text(directory / ".credentials.yaml"))


def dotenv(directory: Path) -> dict[str, str]:
    """DSH loads one from its home, and one from where it is started."""
    return {name: quoted or bare.strip() for name, _, quoted, bare in _ASSIGNMENT.findall(_text(directory / ".env"))}


def in_directories(directories: Iterable[Path]) -> Iterator[str]:
    for directory in directories:
        yield from (*stored_keys(directory), *in_variables(dotenv(directory)))


def known_around(logs: Path) -> Known:
    """The keys of the DSH that wrote these logs."""
    return Known(in_directories(each for each in (logs, *logs.parents) if (each / "sessions").is_dir()))


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # a password manager may put a pipe there
            return path.read_text(encoding="utf-8", errors="replace")
    return ""


@lru_cache(maxsize=8)
def _keys_in(document: str) -> tuple[str, ...]:
    with suppress(yaml.YAMLError, RecursionError):  # DSH refuses such a file too
        return tuple(_values(yaml.load(document, yaml.BaseLoader)))
    return ()


def _values(node: object, name: str = "", parent: str = "") -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _values(value, key, name)
    elif isinstance(node, str) and (parent == "refs" or _SECRET_FIELD.search(name)):
        yield node
