"""Where DSH finds its provider keys. They are read only so that they can be masked."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from watchkeeper.privacy.key_files import in_dotenv, text_in
from watchkeeper.privacy.masking import Known

_SECRET_FIELD = re.compile(r"(key|token|secret|access|refresh)$", re.IGNORECASE)


def stored_keys(directory: Path) -> tuple[str, ...]:
    """Those that were entered in the page of the DSH whose home this is."""
    return _keys_in(text_in(directory / ".credentials.yaml"))


def in_directories(directories: Iterable[Path]) -> Iterator[str]:
    """DSH loads a .env file from its home, and one from where it is started."""
    for directory in directories:
        yield from (*stored_keys(directory), *in_dotenv(directory))


def known_around(logs: Path) -> Known:
    """The keys of the DSH that wrote these logs."""
    return Known(in_directories(each for each in (logs, *logs.parents) if (each / "sessions").is_dir()))


@lru_cache(maxsize=8)
def _keys_in(document: str) -> tuple[str, ...]:
    # PyYAML takes no tab, not even where YAML allows one, and a pasted line may have no-break spaces.
    document = unicodedata.normalize("NFKC", document).expandtabs(2)
    with suppress(yaml.YAMLError, RecursionError):  # DSH refuses such a file too
        return tuple(_values(yaml.load(document, yaml.BaseLoader)))
    return ()


def _values(node: object, name: str = "", parent: str = "") -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _values(value, key, name)
    elif isinstance(node, str) and (parent == "refs" or _SECRET_FIELD.search(name)):
        yield node
