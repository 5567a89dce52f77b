"""The secrets that we know by value, and so can mask even where they look like any other text."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from watchkeeper.config import ConfigError, load_config
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts import HOSTS, setup_of
from watchkeeper.privacy.masking import Known, secrets_in
from watchkeeper.privacy.secrets import SecretStore

_SECRET_VARIABLE = re.compile(
    r"((API|ACCESS|SECRET|PRIVATE)_?KEY|TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|_PASS|_PAT)(_?\d+)?$", re.IGNORECASE
)
_FILE = re.compile(r"~?(/[\w.-]+)+/[a-z_.-]+")
# Of what follows a URL's scheme: a token, and not a host, a port or a word.
_TOKEN_IN_URL = re.compile(r"(?<![\w%.-])(?=[\w%-]*\d)(?=[\w%-]*[A-Za-z])[\w%-]{12,}+(?!\.)")


def known_secrets(home: Home, environ: Mapping[str, str] = os.environ) -> list[str]:
    """Those of the environment and of each host's files, our token and the alert URLs."""
    found = list(in_variables(environ))
    for host in HOSTS:
        found += setup_of(host).stored_secrets(home, environ, Path())
    if endpoint := Endpoint.read(home):
        found.append(endpoint.token)
    with suppress(ConfigError):
        found += in_urls(load_config(home.config, environ).alert_urls)
    return found


def in_variables(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        yield from _in_variable(name, value)


@lru_cache(maxsize=1024)
def _in_variable(name: str, value: str) -> tuple[str, ...]:
    is_named_so = _SECRET_VARIABLE.search(name) and not _FILE.fullmatch(value)
    # The second finds the login in DATABASE_URL, or a key under any name.
    return *([value] if is_named_so else ()), *secrets_in(f"{name}={value}\n")


def in_urls(urls: Iterable[str]) -> Iterator[str]:
    """A service's own address for a hook has the same tokens as apprise's."""
    for url in urls:
        yield from (url, *secrets_in(f"{url}\n"), *_TOKEN_IN_URL.findall(url))


def known_in(home: Home, root: str) -> tuple[Known, ...]:
    """All that is known in the chain that begins with that session."""
    return SecretStore(home.transcripts, lambda: known_secrets(home)).of(root).known
