"""The provider keys in opencode's files, which a history that is read without the plugin may repeat."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from watchkeeper.hosts.opencode.program import config_directory, data_directory
from watchkeeper.privacy.key_files import text_in

# As in ../plugin/keys.js. Settings may have comments, which no JSON parser takes.
_FIELD = re.compile(r'(?:key|token|secret|access|refresh|authorization)"\s*:\s*("(?:[^"\\\n]|\\.)*")', re.IGNORECASE)
_IN_FILE = re.compile(r"\{file:(.+)\}")
_SETTINGS = ("opencode.json", "opencode.jsonc")


def stored_keys(environ: Mapping[str, str], directory: Path) -> Iterator[str]:
    folders = (config_directory(environ), directory, directory / ".opencode")
    files = [data_directory(environ) / "auth.json", *(folder / name for folder in folders for name in _SETTINGS)]
    yield from _keys_in(environ.get("OPENCODE_CONFIG_CONTENT", ""), directory)
    for file in (*files, *map(Path, filter(None, [environ.get("OPENCODE_CONFIG")]))):
        yield from _keys_in(text_in(file), file.parent)


def _keys_in(text: str, folder: Path) -> Iterator[str]:
    for quoted in _FIELD.findall(text):
        with suppress(ValueError, RuntimeError):
            key = json.loads(quoted).strip().removeprefix("Bearer").strip()
            if named := _IN_FILE.fullmatch(key):
                key = text_in(folder / Path(named[1]).expanduser()).strip()
            # What a local server takes in place of a key, such as "ollama", may also be a name.
            if len(key) >= (12 if re.search(r"\d", key) else 20) and not key.startswith("{env:"):
                yield key
