"""The real supervisor, adapter and log beside the simulated DSH, with a switch for every way that they can fail."""

import functools
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import anyio

from actors.supervisor import Supervisor
from eventstore.log import Log
from eventstore.reader import Reader
from machines.events.system import SupervisorStarted
from machines.policy.settings import Policy
from tests.machines.story import NOON
from tests.simulation.agenda import Agenda
from tests.simulation.dsh import Dsh
from tests.simulation.plugin import Plugin
from tests.simulation.wire import TOKEN, NoHome, Socket
from watchkeeper.briefs.writer import Writer
from watchkeeper.checks.runner import Runner
from watchkeeper.checks.tree import Tree
from watchkeeper.explain.messages import Messages
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.privacy.secrets import SecretStore

REDIAL_S = 0.25


class Killed(BaseException):
    """Unwinds a supervisor that has had its `kill -9`."""


@functools.cache
def _empty_log():
    with tempfile.TemporaryDirectory() as directory:
        Log(Path(directory, "log.db")).close()
        return Path(directory, "log.db").read_bytes()


async def _at_once(work):
    """Simulated time would run on while a thread worked."""
    return work()


class _Log(Log):
    def __init__(self, rig):
        super().__init__(rig.path)
        self._rig, self.dead = rig, False
        self._connection.execute("PRAGMA synchronous = OFF")  # processes die here, but the machine does not

    def append(self, commits):
        self._pass("before-commit", commits)
        self._connection.execute(f"PRAGMA query_only = {self._rig.disk_full}")
        last_id = super().append(commits)
        self._rig.committed.append((self._rig.agenda.elapsed, self._rig.agenda.tick(), commits))
        self._pass("after-commit", commits)
        return last_id

    def _pass(self, boundary, commits):
        if not self.dead:
            self._rig.at_boundary(boundary, commits)
        if self.dead:
            raise Killed


class Rig:
    """`at_boundary(name, cargo)` is called around each commit and each frame from the supervisor, and may do harm."""

    def __init__(self, directory, model, policy, tasks):
        self.directory, self.path, self.policy, self._tasks = directory, directory / "log.db", policy, tasks
        self.path.write_bytes(_empty_log())
        self.agenda = Agenda(NOON)
        self.dsh = Dsh(self.agenda, model)
        self.plugin = Plugin(self.dsh, directory)
        self.reader = Reader(self.path)
        self.supervisor = None
        self.disk_full = False
        self.latency = lambda: 0.002
        self.at_boundary = lambda name, cargo: None
        self.alerts, self.before_alert = [], anyio.lowlevel.checkpoint
        self.committed = []  # each transaction, with its time on the steady clock and its tick
        self.socket = None
        self._process = None
        self._stirred = anyio.Event()
        self._quit_by_person = None

    @classmethod
    @asynccontextmanager
    async def around(cls, directory, model, policy=None):
        async with anyio.create_task_group() as tasks:
            rig = cls(directory, model, policy or Policy(), tasks)
            clock = SimpleNamespace(time_ns=lambda: rig.agenda.now() * 1_000_000)
            with (
                mock.patch("actors.clock.time", clock),
                mock.patch("watchkeeper.checks.runner.read_tree", lambda *_: Tree(digest=0)),
                mock.patch("watchkeeper.briefs.draft.read_workspace", lambda *_: None),
                rig.reader,
            ):
                tasks.start_soon(rig.agenda.run)
                try:
                    yield rig
                finally:
                    rig.kill_supervisor()
                    tasks.cancel_scope.cancel()

    def start_supervisor(self):
        if self._process is None:
            self._process = anyio.create_task_group()
            self._tasks.start_soon(self._supervise, self._process)

    def kill_supervisor(self):
        if self.supervisor:
            self.supervisor.log.dead = True
            self._end_process()

    def quit_supervisor(self, *, by_person):
        """Ctrl-C, or SIGTERM."""
        if self.supervisor:
            self._quit_by_person = by_person
            self._end_process()

    def in_supervisor(self, work, *arguments):
        """Run `work(supervisor, ...)` as a request to the API would: it dies with the process."""
        if self.supervisor:
            self._process.start_soon(work, self.supervisor, *arguments)

    def start_dsh(self):
        self.dsh.start()
        self._stirred.set()

    def _end_process(self):
        self.supervisor = None
        self._process.cancel_scope.cancel()
        if self.socket:
            self.socket.cut(lossy=False)

    async def _supervise(self, process):
        self._quit_by_person = None
        with _Log(self) as log:
            host, store = DshHost(TOKEN, NoHome()), SecretStore(self.directory / "transcripts")
            briefs = Writer(host, store, self.agenda.now, _at_once)
            parts = {"briefs": briefs, "words": Messages(), "secrets": store, "alerter": self._alert}
            parts["checks"] = Runner(store, self.agenda.now, _at_once)
            supervisor = Supervisor(log, [host], self.policy, now=self.agenda.now, **parts)
            supervisor.record(SupervisorStarted(at=self.agenda.now(), version="0"))
            try:
                async with process:
                    self.supervisor = supervisor
                    process.start_soon(supervisor.run)
                    process.start_soon(self._dial, host)
            except* Killed:
                pass
            if self._quit_by_person is not None:
                with suppress(Killed):
                    supervisor.close(by_person=self._quit_by_person)
        self._process = None

    async def _dial(self, host):
        while True:
            await anyio.sleep(REDIAL_S)
            while not self.dsh.up:
                self._stirred = anyio.Event()
                await self._stirred.wait()
            if self.supervisor and not self.plugin.socket:
                self.socket = Socket(self.agenda, self.plugin, lambda: self.latency(), self._passing)
                await host.serve_plugin(self.socket)

    def _passing(self, frame):
        self.at_boundary("frame-arrives" if "left" in frame else "frame-leaves", frame)

    async def _alert(self, title, text):
        await self.before_alert()
        self.alerts.append((title, text))
