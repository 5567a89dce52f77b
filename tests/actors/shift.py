"""A supervisor on duty beside the simulated DSH, with a model that a test scripts."""

from collections import defaultdict, deque
from contextlib import asynccontextmanager

import anyio

from tests.simulation.rig import Rig
from tests.simulation.session import PROJECT
from watchkeeper.demo.script import Reply


def slow_down(seconds):
    return Reply("Slow down", status=429, headers={"retry-after": str(seconds)})


class Shift(Rig):
    def __init__(self, directory, _, policy, tasks):
        super().__init__(directory, self._answer, policy, tasks)
        self.scripts = defaultdict(deque)
        self.requests = defaultdict(list)  # by session: when the model was asked, on the steady clock

    def _answer(self, request):
        if request.summary:
            return Reply("So far")
        self.requests[request.session].append(self.agenda.elapsed)
        script = self.scripts[request.session]
        return script.popleft() if script else Reply("Done")

    def begin(self, *replies):
        """A person opens a session and gives it a task."""
        session = self.dsh.create(PROJECT).id
        self.scripts[session] += replies
        self.dsh.say(session, "Task")
        return session

    async def until(self, condition):
        with anyio.fail_after(200):
            while not condition():  # noqa: ASYNC110
                await anyio.sleep(0.05)

    def phase(self, session):
        state = self.reader.state(session)
        return state and state.phase

    async def reaches(self, session, phase):
        await self.until(lambda: self.phase(session) == phase)

    async def finishes(self, session):
        await self.until(lambda: self.dsh.sessions[session].ending == {"kind": "completed"})
        await self.reaches(session, "idle")

    async def start(self):
        await self.until(lambda: self._process is None)
        self.start_supervisor()
        await self.until(lambda: self.supervisor and self.supervisor.is_up("dsh"))

    def logged(self, kind, session=None):
        return [record.event for record in self.reader.records(session, kinds=[kind])]

    def notices(self, session):
        return [notice["text"] for notice in self.dsh.sessions[session].all("command/done")]


@asynccontextmanager
async def on_shift(directory, policy=None):
    async with Shift.around(directory, None, policy) as shift:
        await shift.start()
        yield shift
