"""The keys in Codex's files. They are read only so that they can be masked."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import tomli  # Codex reads TOML 1.1, which tomllib does not

from watchkeeper.hosts.codex.places import codex_home
from watchkeeper.privacy.host_settings import Keys, keys_among, settings_in
from watchkeeper.privacy.key_files import dotenv_in, files_in, in_dotenv, text_in, upwards

# Not parsed, so that a slip in editing the file unmasks nothing.
_LOGIN = re.compile(r'"\w*(?:key|token|secret)"\s*:\s*"([^"\n]+)"', re.IGNORECASE)
_LOGINS = ("auth.json", ".credentials.json")  # the second is for MCP servers


def stored_keys(environ: Mapping[str, str], directory: Path) -> Iterator[str]:
    folder = codex_home(environ)
    for name in _LOGINS:
        yield from _LOGIN.findall(text_in(folder / name))
    yield from in_dotenv(folder)
    variables = {**environ, **dict(dotenv_in(folder))}
    own = (file for place in (folder, Path("/etc/codex")) for file in files_in(place, "*config.toml"))  # profiles too
    for file in (*own, *(each / ".codex/config.toml" for each in upwards(directory))):
        yield from _keys_in(text_in(file)).given(variables)


@lru_cache(maxsize=32)
def _keys_in(document: str) -> Keys:
    with suppress(tomli.TOMLDecodeError, RecursionError):  # Codex refuses such a file too
        return keys_among(settings_in(tomli.loads(document)))
    return Keys()
