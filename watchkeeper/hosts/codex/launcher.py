"""Starts a daemon where plain `codex` looks for one. If the person's own is there, it is used and never ended."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from actors.clock import now_ms
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.codex import program
from watchkeeper.hosts.codex.places import Places, codex_home, peer_of, socket_in
from watchkeeper.hosts.launching import Detached
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.setup import LaunchError, Running

_MARK = "WATCHKEEPER_SERVES_CODEX"
_LISTEN = ["--listen", "unix://"]


class Launcher(Detached):
    def __init__(
        self,
        home: Home,
        workspace: Path,
        *,
        command: str | None = None,
        arguments: Sequence[str] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`command` is a command line that runs `codex`. `arguments` go to `codex app-server`."""
        if refused := [word for word in arguments if word.partition("=")[0] in ("--listen", "--stdio")]:
            raise LaunchError(f"{refused[0]} cannot be used: this Codex listens on the daemon's usual socket.")
        self._command, self._arguments, self._socket = command, arguments, socket_in(codex_home(environ))
        self._places = Places(home)
        super().__init__("codex", home, workspace, {**environ, _MARK: str(home.root)})

    def find(self) -> psutil.Process | None:
        return super().find() or self._listener()

    def start(self) -> Running:
        if not super().find() and (theirs := self._listener()):
            if self._arguments:
                raise LaunchError("Codex's daemon already runs, so it cannot be given arguments. Stop it first.")
            return Running(theirs.pid, 0, adopted=True)
        return super().start()

    def stop(self, grace_s: float = 3) -> None:
        """Asked to end, it would wait for every turn."""
        if process := super().find():
            self._places.note_end(process.pid, now_ms())
            super().stop(grace_s)

    def owns(self, connection: Connection) -> bool:
        """There is only one daemon."""
        return True

    def _listener(self) -> psutil.Process | None:
        with suppress(OSError, psutil.Error), socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(str(self._socket.resolve()))
            return psutil.Process(peer_of(probe))
        return None

    def _marked(self) -> list[psutil.Process]:
        def is_ours(process: psutil.Process) -> bool:
            return process.cmdline()[-2:] == _LISTEN and process.environ().get(_MARK) == self._environ[_MARK]

        return processes.search(is_ours)

    def _choose_port(self) -> int:
        return 0

    def _prepare(self, port: int) -> list[str]:
        codex = self._named_program(self._command, "--command") if self._command else program.find(self._environ)
        return [*codex, "app-server", *self._arguments, *_LISTEN]

    def _listens(self, process: psutil.Process, port: int) -> bool:
        return self._listener() is not None
