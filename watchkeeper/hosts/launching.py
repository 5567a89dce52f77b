"""Starts a host out of our reach, or adopts the one that an earlier supervisor left running."""

import argparse
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from filelock import FileLock

from eventstore.files import replace_file
from watchkeeper.home import Home
from watchkeeper.hosts import processes, written
from watchkeeper.hosts.setup import LaunchError, Running
from watchkeeper.privacy.masking import mask

_START_TIMEOUT_S = 90
_STOP_GRACE_S = 10
_ERROR_LINES = 20


class _Record(msgspec.Struct, frozen=True):
    """The last launch. It outlives the host, so that the next one gets the same port."""

    port: int = 0
    pid: int | None = None
    created: float | None = None


class Detached(ABC):
    """The one process of a host that belongs to a home. Its methods block: call them from a thread in async code."""

    def __init__(self, name: str, home: Home, cwd: Path | None, environ: Mapping[str, str]) -> None:
        self.home, self._name = home, written(name)
        self._record, self._log = home.root / f"{name}.json", home.root / f"{name}.log"
        self._cwd, self._environ = cwd, dict(environ)
        self._child: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _marked(self) -> list[psutil.Process]:
        """The process that was launched for this home and any wrappers around it, oldest first."""

    @abstractmethod
    def _choose_port(self) -> int: ...

    @abstractmethod
    def _prepare(self, port: int) -> list[str]:
        """Write what it needs, and return its command line."""

    def find(self) -> psutil.Process | None:
        """The one launched for this home, by this supervisor or an earlier one, if it still runs."""
        if self._child:
            self._child.poll()  # Collects it if it has ended.
        record = self._read_record()
        if record.pid is not None:
            with suppress(psutil.Error):
                process = psutil.Process(record.pid)
                if process.create_time() == record.created and processes.is_alive(process):
                    return process
        # The record misses a host whose supervisor was killed just after the spawn, or whose wrapper has gone.
        return next(iter(self._marked()), None)

    def start(self) -> Running:
        """Adopt the running host or start one, and wait until it listens. Raises UserError with the cause."""
        self.home.create()
        with FileLock(self._record.with_suffix(".lock"), mode=0o600):
            adopted = self.find()
            process = adopted or self._spawn()
            port = self._read_record().port or _port_given_to(process)
            self._write_record(_Record(port, process.pid, process.create_time()))
        try:
            self._wait_until_listening(process, port)
        except LaunchError:
            if not adopted:
                raise
            self.stop(grace_s=0)  # an earlier supervisor left it ending, or it never finished starting
            return self.start()
        return Running(process.pid, port, adopted=adopted is not None)

    def stop(self, grace_s: float = _STOP_GRACE_S) -> None:
        """Send SIGTERM, and kill after `grace_s`. Does nothing if it is not running."""
        if process := self.find():
            # A wrapper need not pass the signal on, so each process gets its own.
            processes.end(list({process, *self._marked()}), grace_s)
        if self._child:
            self._child.poll()

    def error_output(self) -> str:
        """The end of what the last one wrote to its standard error."""
        with suppress(FileNotFoundError):
            lines = self._log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
            return mask("\n".join(lines[-_ERROR_LINES:]))
        return ""

    def _spawn(self) -> psutil.Process:
        try:
            argv = self._prepare(port := self._choose_port())
            self._write_record(_Record(port))
            self._child = self._detach(argv)
        except OSError as error:
            raise LaunchError(f"Cannot start {self._name}: {error}") from error
        return psutil.Process(self._child.pid)

    def _named_program(self, command: str, option: str) -> list[str]:
        try:
            # On Windows a backslash separates directories and escapes nothing.
            name, *arguments = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise LaunchError(
                f"{option} {command!r} is not a command line: it is empty or has an open quote."
            ) from error
        program = shutil.which(
            Path(name).expanduser() if name.startswith("~") else name, path=self._environ.get("PATH")
        )
        if program is None:
            raise LaunchError(
                f"{option}: there is no program {name!r}. Give its full path, in quotes if it has spaces."
            )
        return [str(Path(program).absolute()), *arguments]

    def _free_port(self, usual: int) -> int:
        # A browser's login holds for one port only, so the last one comes first.
        for port in (self._read_record().port, usual):
            if port:
                with suppress(OSError):
                    return _try_port(port)
        return _try_port(0)

    def _detach(self, argv: list[str]) -> subprocess.Popen[bytes]:
        """Run it out of reach of our terminal's Ctrl-C, and without pipes, which would kill it once we are gone."""
        if self._log.exists():
            self._log.replace(self._log.with_suffix(".previous.log"))
        self._log.touch(mode=0o600)
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        with self._log.open("ab") as log:
            return subprocess.Popen(
                argv,
                cwd=self._cwd,
                env=self._environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # a host may print its login token there
                stderr=log,
                start_new_session=True,
                creationflags=flags,
            )

    def _listens(self, process: psutil.Process, port: int) -> bool:
        return processes.listens_on(process, port)

    def _wait_until_listening(self, process: psutil.Process, port: int) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._listens(process, port):
            if not processes.is_alive(process):
                status = f" with status {self._child.wait()}" if self._child and self._child.pid == process.pid else ""
                raise self._failure(f"{self._name} ended{status} while starting.")
            if time.monotonic() > deadline:
                self.stop(grace_s=0)
                raise self._failure(
                    f"{self._name} did not open {f'port {port}' if port else 'its socket'} within {_START_TIMEOUT_S} s."
                )
            time.sleep(5 * processes.POLL_S)

    def _failure(self, what: str) -> LaunchError:
        output = self.error_output()
        return LaunchError(f"{what} The end of {self._log}:\n{output}" if output else what)

    def _read_record(self) -> _Record:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=_Record)
        except (FileNotFoundError, msgspec.DecodeError):
            return _Record()

    def _write_record(self, record: _Record) -> None:
        replace_file(self._record, msgspec.json.encode(record))


def split_options(host: str, arguments: Sequence[str], *repeatable: str) -> tuple[argparse.Namespace, list[str]]:
    """Takes `--port`, and those options, out of the arguments that the person gave for a host."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--port", type=int)
    for option in repeatable:
        parser.add_argument(option, action="append", default=[])
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise LaunchError(f"In the arguments for {host}, {error}.") from error


def _port_given_to(process: psutil.Process) -> int:
    """For when the record is lost. Our command lines end with it."""
    with suppress(psutil.Error, ValueError):
        option, port = process.cmdline()[-2:]
        return int(port) if option == "--port" else 0
    return 0


def _try_port(port: int) -> int:
    with socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])
