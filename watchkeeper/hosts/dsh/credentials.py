"""Where DSH finds its keys. They are read only so that they can be masked."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from watchkeeper.hosts.dsh.yaml_dialect import Loader
from watchkeeper.privacy.host_settings import Keys, Setting, keys_among, settings_in
from watchkeeper.privacy.key_files import dotenv_in, files_in, in_dotenv, text_in
from watchkeeper.privacy.masking import Known

_SECRET_FIELD = re.compile(r"(key|token|secret|access|refresh)$", re.IGNORECASE)
_UP_TO_VALUE = re.compile(r"^[\s-]*(?:[\w.-]+:[^\S\n]*)?", re.MULTILINE)


def in_directories(directories: Iterable[Path], environ: Mapping[str, str]) -> Iterator[str]:
    """DSH loads a .env file from its home, and one from where it is started."""
    for directory in directories:
        yield from (*_entered(text_in(directory / ".credentials.yaml")), *in_dotenv(directory))
        for patch in (directory / "cordis.patch.yml", *files_in(directory / "profiles", "*/cordis.patch.yml")):
            if text := text_in(patch):
                yield from _configured(text).given({**environ, **dict(dotenv_in(directory))})


def known_around(logs: Path) -> Known:
    """The keys of the DSH that wrote these logs."""
    return Known(in_directories((each for each in (logs, *logs.parents) if (each / "sessions").is_dir()), {}))


@lru_cache(maxsize=8)
def _entered(document: str) -> tuple[str, ...]:
    """In DSH's page."""
    found = _settings_in(document)
    return tuple(each.value for each in found if each.table == "refs" or _SECRET_FIELD.search(each.name))


@lru_cache(maxsize=16)
def _configured(document: str) -> Keys:
    return keys_among(_settings_in(document))


def _settings_in(document: str) -> Iterator[Setting]:
    document = document.expandtabs(2)  # PyYAML takes no tab, not even where YAML allows one
    # A pasted no-break space may be meant as a space, or as part of a value.
    for reading in {document, _UP_TO_VALUE.sub(lambda lead: _plain(lead[0]), document), _plain(document)}:
        with suppress(yaml.YAMLError, RecursionError):  # DSH refuses such a file too
            yield from settings_in(yaml.load(reading, Loader))


def _plain(text: str) -> str:
    return re.sub(r"[^\S\r\n]", " ", text)
