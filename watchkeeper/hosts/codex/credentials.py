"""The keys in Codex's files. They are read only so that they can be masked."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from watchkeeper.hosts.codex.places import codex_home
from watchkeeper.privacy.host_settings import Keys, keys_among, settings_in
from watchkeeper.privacy.key_files import dotenv_in, files_in, in_dotenv, text_in, upwards

# Not parsed, so that a slip in editing the file unmasks nothing.
_LOGIN = re.compile(r'"(?:OPENAI_API_KEY|(?:id|access|refresh)_token)"\s*:\s*"([^"\n]+)"')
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
    with suppress(tomllib.TOMLDecodeError, RecursionError):  # Codex refuses such a file too
        return keys_among(settings_in(tomllib.loads(document)))
    return Keys()
