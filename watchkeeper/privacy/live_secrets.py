"""The secrets that a running supervisor knows by value. A key can be entered at any time, and in any host."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from watchkeeper.home import Home
from watchkeeper.hosts import setup_of
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.processes import surroundings
from watchkeeper.privacy.known_secrets import in_variables, known_secrets


class LiveSecrets:
    """None is ever dropped, since one that was replaced may still be in a history."""

    def __init__(self, home: Home, environ: Mapping[str, str], adapters: Mapping[str, Adapter]) -> None:
        self._home, self._adapters = home, adapters
        self._secrets = set(known_secrets(home, environ))
        self._seen: set[Connection] = set()
        self._started_in = {(name, frozenset(environ.items()), Path()) for name in adapters}

    def add(self, secrets: Iterable[str]) -> None:
        self._secrets.update(secrets)

    def now(self) -> list[str]:
        for name, adapter in self._adapters.items():
            for connection in set(adapter.connections) - self._seen:
                environ, directory = surroundings(connection.pid)
                login = [value for _, value in parse_qsl(urlsplit(connection.login_url).query)]
                self.add([*in_variables(environ), *login])
                self._started_in.add((name, frozenset(environ.items()), directory))
                self._seen.add(connection)
        started_in = set(self._started_in)
        at_work = {
            (name, variables, project) for name, variables, _ in started_in for project in self._adapters[name].projects
        }
        for name, variables, directory in started_in | at_work:
            self.add(list(setup_of(name).stored_secrets(self._home, dict(variables), directory)))
        return list(self._secrets)
