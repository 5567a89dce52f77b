"""What a scene is played with where a real host cannot be made to comply: the real supervisor and the simulated DSH."""

from contextlib import contextmanager
from unittest import mock

import msgspec
import pytest
import trio
import trio.testing

from actors.supervisor import CommandDeclined
from machines.events import inputs as i
from machines.events.decisions import Stopped
from machines.policy.settings import Policy
from tests.actors.shift import Shift
from tests.replays.handoff_scenes import BRIEF
from tests.simulation.dsh import Refusal
from tests.simulation.run import seeded_scheduler
from tests.simulation.session import is_ours, text_of
from watchkeeper.privacy.export import Export

SIMULATED = "simulated"


def perform(play, config, directory):
    """The text of the scene's recording. Time is virtual and the scheduler is seeded, so every run is the same."""

    async def main():
        async with SimulatedStage.around(directory, None, msgspec.convert(config, Policy)) as stage:
            await stage.start()
            await play(stage)
            return b"".join(Export(stage.reader, stage.session).parts()).decode()

    with seeded_scheduler(0):
        return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


class SimulatedStage(Shift):
    session = None

    def _answer(self, request):
        return BRIEF if request.summary else super()._answer(request)

    def begin(self, *replies):
        self.session = super().begin(*replies)

    @property
    def agent(self):
        return self.dsh.sessions[self.session]

    @property
    def read(self):
        """What the model has read in this session. Our own messages are given by their kind."""
        messages = self.agent.all("user/message")
        return [each["purpose"] if each["source"]["kind"] == "watchkeeper" else text_of(each) for each in messages]

    @property
    def stops(self):
        return [stop.reason for stop in self.logged(Stopped, self.session)]

    async def logs(self, kind, count=1):
        await self.until(lambda: len(self.logged(kind, self.session)) >= count)

    async def rests(self, phase="idle"):
        """Waits for the phase, and then for long enough that anything still to come has come."""
        await self.reaches(self.session, phase)
        await trio.sleep(600)
        assert self.phase(self.session) == phase

    async def follow(self):
        """Go on with the successor."""
        await self.reaches(self.session, "handed-off")
        self.session = self.reader.state(self.session).successor

    # The person

    def say(self, text):
        self.dsh.say(self.session, text)

    def press_stop(self):
        self.dsh.stop(self.session)

    def delete_ours(self):
        (message,) = filter(is_ours, self.agent.waiting)
        self.agent.replace(message["id"])

    async def ask(self, kind, **fields):
        await self.supervisor.command(self.session, kind(at=self.agenda.now(), **fields))

    async def is_declined(self, code, kind, **fields):
        with pytest.raises(CommandDeclined, match=f"^{code}$"):
            await self.ask(kind, **fields)

    async def note(self, text, **more):
        await self.ask(i.NoteWritten, note="wk-note", text=text, **more)
        return "wk-note"

    # DSH

    @contextmanager
    def late(self, op, session=None):
        """Our calls of that operation reach DSH only when the block ends. "hold" stands for the gate's verdict."""
        receive, kept = self.plugin.receive, []

        def keep_or_receive(socket, frame):
            called = "hold" if frame.get("value") is True else frame.get("op")
            if called == op and (session is None or frame["args"]["session"] == session):
                kept.append((socket, frame))
            else:
                receive(socket, frame)

        with mock.patch.object(self.plugin, "receive", keep_or_receive):
            yield
        for each in kept:
            receive(*each)

    def refusing(self, op):
        return mock.patch.object(self.plugin, f"op_{op}", side_effect=Refusal("Internal error."))

    def starting_no_turn(self):
        """DSH takes messages into the inbox, and leaves them there."""
        return mock.patch.object(self.dsh, "prompt", lambda session, target, message: session.add(target, message))
