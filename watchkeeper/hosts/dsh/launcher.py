"""Starts `dsh web` with our plugin, or adopts the one that an earlier supervisor left running."""

import argparse
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from filelock import FileLock

from eventstore.files import replace_file
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.dsh import bundled, instances, profile
from watchkeeper.hosts.setup import LaunchError, Running
from watchkeeper.privacy.masking import mask

_USUAL_PORT = 3080
_START_TIMEOUT_S = 90
_STOP_GRACE_S = 10
_ERROR_LINES = 20


class _Record(msgspec.Struct, frozen=True):
    """The last launch. It outlives DSH, so that the next one gets the same port."""

    port: int = 0
    pid: int | None = None
    created: float | None = None


class Launcher:
    """The one DSH that belongs to a home. Its methods block: call them from a thread in async code."""

    def __init__(
        self,
        home: Home,
        *,
        command: str | None = None,
        web_args: Sequence[str] = (),
        cwd: Path | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`command` is a command line that runs `dsh`, in place of the bundled one. `web_args` go to `dsh web`."""
        self.home = home
        self.dsh_home = Path(environ.get("DSH_HOME", "").strip() or home.dsh).expanduser().resolve()
        self._command = command
        self._asked_port, self._web_args = _split_web_args(web_args)
        self._cwd = cwd
        self._environ = {**environ, "DSH_HOME": str(self.dsh_home)}
        self._child: subprocess.Popen[bytes] | None = None

    def find(self) -> psutil.Process | None:
        """The DSH launched for this home, by this supervisor or an earlier one, if it still runs."""
        if self._child:
            self._child.poll()  # Collects it if it has ended.
        record = self._read_record()
        if record.pid is not None:
            with suppress(psutil.Error):
                process = psutil.Process(record.pid)
                if process.create_time() == record.created and processes.is_alive(process):
                    return process
        # The record misses a DSH whose supervisor was killed just after the spawn, or whose wrapper has gone.
        return next(iter(instances.started_with(self.home.dsh_patch)), None)

    def start(self) -> Running:
        """Adopt the running DSH, or start one and wait until it listens. Raises UserError with the cause."""
        self.home.create()
        with FileLock(self.home.dsh_record.with_suffix(".lock"), mode=0o600):
            adopted = self.find()
            process = adopted or self._spawn()
            port = self._read_record().port
            self._write_record(_Record(port, process.pid, process.create_time()))
        if not adopted:
            self._wait_until_listening(process, port)
        return Running(process.pid, port, adopted=adopted is not None)

    def stop(self, grace_s: float = _STOP_GRACE_S) -> None:
        """Send SIGTERM, and kill after `grace_s`. Does nothing if DSH is not running."""
        if process := self.find():
            # A wrapper need not pass the signal on, so each process gets its own.
            processes.end(list({process, *instances.started_with(self.home.dsh_patch)}), grace_s)
        if self._child:
            self._child.poll()

    def error_output(self) -> str:
        """The end of what the last DSH wrote to its standard error."""
        with suppress(FileNotFoundError):
            lines = self.home.dsh_log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
            return mask("\n".join(lines[-_ERROR_LINES:]))
        return ""

    def owns(self, connection: object) -> bool:
        """One DSH is served at a time."""
        return True

    def _spawn(self) -> psutil.Process:
        try:
            program = self._bundled_program() if self._command is None else self._named_program(self._command)
            port = self._choose_port()
            self._write_record(_Record(port))
            self._write_patch()
            self.dsh_home.mkdir(mode=0o700, parents=True, exist_ok=True)
            arguments = ["web", "--patch", str(self.home.dsh_patch), *self._web_args, "--no-open", "--port", str(port)]
            self._child = self._detach([*program, *arguments])
        except OSError as error:
            raise LaunchError(f"Cannot start DSH: {error}") from error
        return psutil.Process(self._child.pid)

    def _bundled_program(self) -> list[str]:
        if others := instances.using_home(self.dsh_home):
            raise LaunchError(
                f"Another DSH (process {others[0].pid}) is using {self.dsh_home}. Stop it, set DSH_HOME to another "
                "directory, or supervise it with `watchkeeper plugin install` and `watchkeeper run --attach`."
            )
        bundled.refuse_foreign_logs(self.dsh_home)
        return [str(bundled.executable())]

    def _named_program(self, command: str) -> list[str]:
        try:
            # On Windows a backslash separates directories and escapes nothing.
            name, *arguments = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise LaunchError(f"--dsh {command!r} is not a command line: it is empty or has an open quote.") from error
        program = shutil.which(
            Path(name).expanduser() if name.startswith("~") else name, path=self._environ.get("PATH")
        )
        if program is None:
            raise LaunchError(f"--dsh: there is no program {name!r}. Give its full path, in quotes if it has spaces.")
        return [str(Path(program).absolute()), *arguments]

    def _choose_port(self) -> int:
        if self._asked_port:
            return self._asked_port
        # A browser's login holds for one port only, so the last one comes first.
        for port in (self._read_record().port, _USUAL_PORT if self._asked_port is None else 0):
            if port:
                with suppress(OSError):
                    return _try_port(port)
        return _try_port(0)

    def _write_patch(self) -> None:
        rows = [
            *(bundled.repair_rows() if self._command is None else ()),
            # An installed row may name another home or an older copy, and would load the plugin a second time.
            f"- {{id: {profile.INSTALLED_ROW_ID}, disabled: true}}",
            f"- {profile.plugin_entry('watchkeeper-launched', self.home)}",
        ]
        replace_file(self.home.dsh_patch, "\n".join(["# Written by watchkeeper at each launch.", *rows, ""]).encode())

    def _detach(self, argv: list[str]) -> subprocess.Popen[bytes]:
        """Run DSH out of reach of our terminal's Ctrl-C, and without pipes, which would kill it once we are gone."""
        if self.home.dsh_log.exists():
            self.home.dsh_log.replace(self.home.dsh_log.with_suffix(".previous.log"))
        self.home.dsh_log.touch(mode=0o600)
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        with self.home.dsh_log.open("ab") as log:
            return subprocess.Popen(
                argv,
                cwd=self._cwd,
                env=self._environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # DSH prints its login token there.
                stderr=log,
                start_new_session=True,
                creationflags=flags,
            )

    def _wait_until_listening(self, process: psutil.Process, port: int) -> None:
        assert self._child
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not processes.listens_on(process, port):
            if (status := self._child.poll()) is not None:
                raise self._failure(f"DSH ended with status {status} while starting.")
            if time.monotonic() > deadline:
                self.stop(grace_s=0)
                raise self._failure(f"DSH did not open port {port} within {_START_TIMEOUT_S} s.")
            time.sleep(5 * processes.POLL_S)

    def _failure(self, what: str) -> LaunchError:
        output = self.error_output()
        return LaunchError(f"{what} The end of {self.home.dsh_log}:\n{output}" if output else what)

    def _read_record(self) -> _Record:
        try:
            return msgspec.json.decode(self.home.dsh_record.read_bytes(), type=_Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return _Record()

    def _write_record(self, record: _Record) -> None:
        replace_file(self.home.dsh_record, msgspec.json.encode(record))


def _split_web_args(web_args: Sequence[str]) -> tuple[int | None, list[str]]:
    """The port asked for, and the other arguments with the patches first, where DSH requires them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--port", type=int)
    parser.add_argument("--patch", action="append", default=[])
    try:
        known, rest = parser.parse_known_args(web_args)
    except argparse.ArgumentError as error:
        raise LaunchError(f"In the arguments for DSH, {error}.") from error
    return known.port, [*(word for patch in known.patch for word in ("--patch", patch)), *rest]


def _try_port(port: int) -> int:
    with socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])
