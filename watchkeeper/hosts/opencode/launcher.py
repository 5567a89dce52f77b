"""Starts `opencode serve` with our plugin and a password."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

from eventstore.files import replace_file
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.launching import Detached, split_options
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.opencode import installing, program
from watchkeeper.hosts.setup import LaunchError, Running

_MARK = "WATCHKEEPER_SERVES"  # as in plugin/process.js
_PASSWORD = "OPENCODE_SERVER_PASSWORD"
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_ASK_EVERY_S = 0.25
_LOADS_WITHIN_S = 180  # at its first start it fetches a package, and offline it waits for that to fail


def login_of(environ: Mapping[str, str]) -> tuple[str, str]:
    return environ.get("OPENCODE_SERVER_USERNAME", "opencode"), environ.get(_PASSWORD, "")


class Launcher(Detached):
    """The password is in no file, where another host's sandboxed agent could read it."""

    def __init__(
        self,
        home: Home,
        workspace: Path,
        *,
        command: str | None = None,
        arguments: Sequence[str] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`command` is a command line that runs `opencode`. `arguments` go to `opencode serve`."""
        self._loader, self._command, self._checked = home.root / "opencode-plugin.js", command, False
        self._asked_port, self._arguments = _split_port(arguments)
        own = {
            _MARK: str(home.root),
            _PASSWORD: environ.get(_PASSWORD) or secrets.token_urlsafe(24),
            _CONFIG: _with_plugin(environ.get(_CONFIG) or "{}", self._loader),
        }
        super().__init__("opencode", home, workspace, {**environ, **own})

    def start(self) -> Running:
        """It loads its plugins for a directory only when it is first asked about that."""
        running = super().start()
        environ, _ = processes.surroundings(running.pid)
        address = f"http://127.0.0.1:{running.port}"
        with httpx2.Client(base_url=address, auth=login_of(environ), trust_env=False, verify=False) as client:
            try:
                _wait_until_it_answers(client)
                answer = client.get("/agent", params={"directory": str(self._cwd)}, timeout=_LOADS_WITHIN_S)
            except httpx2.HTTPError as error:
                raise self._failure(f"opencode started, but does not answer: {error}.") from error
        if not answer.is_success:
            raise self._failure(f"opencode cannot work in {self._cwd}: {answer.text[:1000]}")
        return running

    def owns(self, connection: Connection) -> bool:
        """Only ours tells its login."""
        return bool(connection.login_url)

    def _marked(self) -> list[psutil.Process]:
        def is_ours(process: psutil.Process) -> bool:
            # An agent's commands inherit the mark, so the command line has to be ours too.
            has_our_words = process.cmdline()[-3:-1] == ["--hostname=127.0.0.1", "--port"]
            return has_our_words and process.environ().get(_MARK) == self._environ[_MARK]

        return processes.search(is_ours)

    def _choose_port(self) -> int:
        return self._asked_port or self._free_port(0)

    def _prepare(self, port: int) -> list[str]:
        opencode = self._named_program(self._command, "--command") if self._command else program.find(self._environ)
        if not self._checked:
            self._checked = bool(program.usable_version(opencode, self._environ))
        replace_file(self._loader, installing.loader(self.home))
        return [*opencode, "serve", *self._arguments, "--hostname=127.0.0.1", "--port", str(port)]


def _wait_until_it_answers(client: httpx2.Client) -> None:
    """A request that comes just after the port has opened is never answered."""
    for _ in range(round(_LOADS_WITHIN_S / _ASK_EVERY_S)):
        with suppress(httpx2.TimeoutException):
            client.get("/global/health", timeout=_ASK_EVERY_S)
            return


def _with_plugin(config: str, loader: Path) -> str:
    try:
        given = json.loads(config)
        return json.dumps({**given, "plugin": [*given.get("plugin", ()), loader.as_uri()]})
    except (ValueError, TypeError, AttributeError) as error:
        raise LaunchError(f"${_CONFIG} is not a JSON object, so our plugin cannot be added to it.") from error


def _split_port(arguments: Sequence[str]) -> tuple[int | None, list[str]]:
    known, rest = split_options("opencode", arguments)
    if refused := [word for word in rest if word.partition("=")[0] in ("--pure", "--hostname")]:
        raise LaunchError(f"{refused[0]} cannot be used: this opencode needs our plugin, and listens on 127.0.0.1.")
    return known.port, rest
