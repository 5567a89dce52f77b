"""The keys in opencode's files. They are read only so that they can be masked."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from watchkeeper.hosts.opencode.program import config_directory, data_directory
from watchkeeper.privacy.host_settings import Keys, Setting, keys_among
from watchkeeper.privacy.key_files import text_in, upwards

# Settings may have comments and bare references, which no JSON parser takes.
_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*")(\s*:)?|([][{}])|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_IN_FILE = re.compile(r"\{file:([^}]+)\}")
_SETTINGS = ("opencode.json", "opencode.jsonc")
_LOGINS = ("auth.json", "mcp-auth.json")


def stored_keys(environ: Mapping[str, str], directory: Path) -> Iterator[str]:
    projects = (folder for each in upwards(directory) for folder in (each, each / ".opencode"))
    folders = (config_directory(environ), *_named(environ, "OPENCODE_CONFIG_DIR"), *projects)
    files = [data_directory(environ) / name for name in _LOGINS]
    files += [config_directory(environ) / "config.json", *_named(environ, "OPENCODE_CONFIG")]
    files += [folder / name for folder in folders for name in _SETTINGS]
    yield from _keys_in(environ.get("OPENCODE_CONFIG_CONTENT", ""), directory, environ)
    for file in files:
        if text := text_in(file):
            yield from _keys_in(text, file.parent, environ)


def _named(environ: Mapping[str, str], variable: str) -> list[Path]:
    return [Path(environ[variable])] if environ.get(variable) else []


def _keys_in(text: str, folder: Path, environ: Mapping[str, str]) -> Iterator[str]:
    written, in_files = _read(text)
    yield from written.given(environ)
    for setting in in_files:
        with suppress(ValueError, RuntimeError):
            value = _IN_FILE.sub(lambda named: text_in(folder / Path(named[1]).expanduser()).strip(), setting.value)
            yield from _keys_of(setting._replace(value=value)).values


@lru_cache(maxsize=32)
def _keys_of(*settings: Setting) -> Keys:
    return keys_among(settings)


@lru_cache(maxsize=32)
def _read(text: str) -> tuple[Keys, list[Setting]]:
    settings = list(_settings_in(text))
    in_files = [each for each in settings if _IN_FILE.search(each.value)]
    return keys_among(each for each in settings if each not in in_files), in_files


def _settings_in(text: str) -> Iterator[Setting]:
    tables, name, words = [""], "", list[str]()
    for quoted, colon, bracket in _TOKEN.findall(text):
        if bracket == "{":
            tables.append(name)
        elif bracket == "}" and tables[1:]:
            tables.pop()
        elif bracket == "[":
            words = []
        elif bracket == "]":
            yield Setting(tables[-1], "", " ".join(words))
        elif quoted:
            with suppress(ValueError):
                if colon:
                    name = json.loads(quoted)
                else:
                    words.append(json.loads(quoted))
                    yield Setting(tables[-1], name, words[-1])
