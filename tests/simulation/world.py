"""The simulated host as a `World`, so that the contract suite runs on it as it does on real DSH."""

import hashlib
import subprocess
import time
from contextlib import asynccontextmanager

import anyio

from machines.vocabulary import Attachment
from tests.simulation import inbox
from tests.simulation.agenda import Agenda
from tests.simulation.dsh import POLL_S, Dsh
from tests.simulation.plugin import Plugin
from tests.simulation.session import text_of
from tests.simulation.wire import TOKEN, NoHome, Socket
from tests.world import World, until
from watchkeeper.demo.model import ScriptedModel
from watchkeeper.hosts.dsh.host import DshHost


class SimulatedWorld(World):
    def __init__(self, model, directory, tasks):
        super().__init__(model, str(directory))
        self._tasks, self._attachments = tasks, directory
        self.agenda = Agenda(time.time_ns() // 1_000_000 + 1)  # never behind the real clock
        self.dsh = Dsh(self.agenda, model.answer, self._shell)
        self.plugin = Plugin(self.dsh, directory)
        self._supervisor = None
        self._commands = []

    @classmethod
    @asynccontextmanager
    async def around(cls, directory):
        with ScriptedModel() as model:
            async with anyio.create_task_group() as tasks:
                world = cls(model, directory, tasks)
                tasks.start_soon(world.agenda.run)
                try:
                    await world.join()
                    yield world
                finally:
                    tasks.cancel_scope.cancel()
                    for command in world._commands:
                        command.kill()
                        command.communicate()

    def _shell(self, command):
        process = subprocess.Popen(["bash", "-c", command], cwd=self.directory, stdout=subprocess.PIPE, text=True)
        self._commands.append(process)
        while process.poll() is None:
            yield POLL_S
        self._commands.remove(process)
        return process.communicate()[0] + (f"[exit code: {process.returncode}]" if process.returncode else "")

    async def join(self):
        self.host, self._supervisor = DshHost(TOKEN, NoHome()), anyio.CancelScope()
        self._tasks.start_soon(self._watch, self._supervisor)
        await self._dial()

    async def _watch(self, scope):
        with scope:
            await self.host.watch(self.seen)

    async def _dial(self):
        self._tasks.start_soon(self.host.serve_plugin, Socket(self.agenda, self.plugin, lambda: 0, lambda _: None))
        await until(lambda: self.seen.connected)

    async def leave(self):
        self.plugin.socket.cut(lossy=False)
        await until(lambda: not self.seen.connected and not self.plugin.socket)
        self._supervisor.cancel()
        self._supervisor = None

    async def crash(self, *, gently=False):
        if gently:
            self.dsh.quit()
        else:
            self.dsh.kill(max)
        await until(lambda: not self.seen.connected)
        self.dsh.start()
        if self._supervisor:
            await self._dial()

    async def new_session(self):
        return self.dsh.create(self.directory).id

    async def say(self, session, text, *, steer=False):
        self.dsh.say(session, text, steer=steer)

    async def stop(self, session):
        self.dsh.stop(session)

    async def restrict(self, session):
        """The simulated DSH asks about every wider permission."""

    async def archive(self, session):
        self.dsh.archive(session)

    async def delete(self, session, message):
        inbox.delete(self.dsh.load(session), message)

    async def set_goal(self, session, objective, rounds):
        self.dsh.set_goal(self.dsh.load(session), objective, rounds)

    async def goal(self, session):
        found = self.dsh.sessions[session]
        goal, activation = found.goal, "armed" if found.armed else "disarmed"
        return goal and (goal["objective"], goal["max"], activation if goal["phase"] == "active" else goal["phase"])

    async def inbox(self, session):
        return [text_of(message) for message in self.dsh.sessions[session].waiting]

    async def notices(self, session):
        return [notice["text"] for notice in self.dsh.sessions[session].all("command/done")]

    async def turns_ended(self, session):
        return len(self.dsh.sessions[session].all("turn/end"))

    async def is_loaded(self, session):
        return self.dsh.sessions[session].loaded

    def is_on_disk(self, session, text):
        found = self.dsh.sessions[session]
        return text in str(found.events[: found.on_disk])

    def back_up(self):
        retired = dict(self.plugin.retired)
        return lambda: setattr(self.plugin, "retired", retired)

    def attach(self, name, content, image_type=None):
        digest = hashlib.sha256(content).hexdigest()
        (self._attachments / digest).write_bytes(content)
        return Attachment(digest=digest, name=name, size=len(content), image_type=image_type)
