"""A second host, all in memory. `python -m tests.e2e.toy_host` is the `watchkeeper` command with it on the list.

A session is on the connection that is named after its directory. A turn completes at once, unless its text says
"hang" or "ask", or says "stumble" and is the session's first.
"""

import os
from pathlib import Path

from starlette.responses import JSONResponse
from starlette.routing import Route

from actors.clock import now_ms
from actors.host import HostUnavailable, ImageLimits, SessionFacts
from machines import effects
from machines.asking import Request
from machines.check import Run
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.vocabulary import Abilities, Capacity
from watchkeeper.briefs.history import History, PersonSaid
from watchkeeper.cli import main
from watchkeeper.hosts import HOSTS, Listed
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.requests import id_for
from watchkeeper.hosts.setup import Running, Said, Setup
from watchkeeper.upkeep.health import Finding

LISTED = Listed("Toy", __name__)
MODEL, KEY = "toy/small", "plain words for a key"


class Toy(Adapter):
    name = "toy"
    abilities = Abilities(gate=False, side_call=False, goals=False, notices=False, view=False)
    known_models = {MODEL: 100_000}  # noqa: RUF012

    def __init__(self, workspace):
        self._workspace, self._up = workspace, set()
        self._directories, self._turns, self._open, self._read = {}, {}, set(), {}

    @property
    def connections(self):
        return [Connection(pid=os.getpid(), version="1.0")] * len(self._up)

    def routes(self):
        async def switch(request):
            await (self._connect if request.method == "PUT" else self._disconnect)(request.path_params["connection"])
            return JSONResponse(None)

        return [Route("/toy/{connection}", switch, methods=["PUT", "DELETE"])]

    async def watch(self, watcher):
        self._watcher = watcher
        if self._workspace:
            await self._connect(self._workspace.name)

    async def _connect(self, connection):
        for session, directory in self._directories.items():
            if directory.name == connection:
                await self.introduce(session)
        self._up.add(connection)
        self._watcher.joined(connection)

    async def _disconnect(self, connection):
        self._up.discard(connection)
        self._watcher.lost(connection)

    def reaches(self, session):
        return session in self._directories and self._directories[session].name in self._up

    def _check(self, session=None):
        if not (self.reaches(session) if session else self._up):
            raise HostUnavailable

    async def _tell(self, session, kind, **fields):
        await self._watcher.observe(session, kind(at=now_ms(), **fields))

    async def open_session(self, directory, title="", permission=None):
        session = f"toy{len(self._turns)}"
        self._directories[session], self._turns[session], self._read[session] = Path(directory), 0, {}
        await self._tell(session, i.SessionSeen, title=title, directory=directory)
        await self.introduce(session)
        return session

    async def introduce(self, session):
        await self._tell(session, i.Rejoined, turn=self._turns[session], turn_open=session in self._open)

    async def perform(self, session, effect):
        self._check(session)
        done = {"at": now_ms(), "effect": effect.id}
        if isinstance(effect, effects.CreateSuccessor):
            return i.SuccessorMade(**done, successor=await self.open_session(str(self._directories[session])))
        if isinstance(effect, effects.RunCommand):
            return i.Checked(**done, run=Run(exit_code=0, output=f"Toy ran: {effect.command}"))
        if isinstance(effect, effects.PassAnswer):
            await self._tell(session, i.RequestClosed, request=id_for(effect.key), how="relayed")
            return i.EffectDone(**done)
        new = {each.id: each.text for each in effect.messages if each.id not in self._read[session]}
        if woke := effect.wake and bool(new):
            self._read[session] |= new
            await self._turn(session, new)
        read = tuple(each.id for each in effect.messages if each.id in self._read[session])
        waiting = tuple(each.id for each in effect.messages if each.id not in read)
        return i.InboxSet(**done, read=read, waiting=waiting, woke=woke, took_over=bool(effect.takes_over))

    async def _turn(self, session, messages):
        self._turns[session] = turn = self._turns[session] + 1
        await self._tell(session, i.TurnStarted, turn=turn)
        for message in messages:
            await self._tell(session, i.MessageRead, message=message)
        text = " ".join(messages.values())
        if "hang" in text.split():
            self._open.add(session)
        elif "ask" in text.split():
            self._open.add(session)
            request = Request(id=id_for(session), key=session, kind="approval", tool="shell", command="ls")
            await self._tell(session, i.RequestOpened, request=request)
        elif "stumble" in text.split() and turn == 1:
            await self._tell(session, i.TurnFailed, turn=turn, failure=Failure(status=503))
        else:
            await self._tell(session, i.TurnEnded, turn=turn, outcome="completed", answer=f"Toy did: {text}")

    async def stop(self, session):
        self._open.remove(session)
        await self._tell(session, i.TurnEnded, turn=self._turns[session], outcome="cancelled", by_person=True)

    async def goes_on(self, session):
        self._check(session)
        return session in self._open

    async def facts(self, session):
        limits = ImageLimits(count=0, bytes_each=0, bytes_total=0, side_pixels=0, pixels=0, media_types=())
        facts = SessionFacts(subagent=False, model=MODEL, sees_images=False, image_limits=limits)
        return facts if self.reaches(session) else None

    async def history(self, session, until=None):
        self._check(session)
        said = tuple(PersonSaid(at=0, id=name, text=text) for name, text in self._read[session].items())
        return History(session=session, directory=str(self._directories[session]), entries=said)

    async def ask_model(self, session, instruction, max_tokens, model, silence_s):
        raise AssertionError("its abilities have no side call")

    def capacity_of(self, model):
        return Capacity(window=self.known_models[model]) if model in self.known_models else None

    async def responsive(self, connection):
        return True

    async def obstacles(self, home):
        self._check()
        return []

    async def models(self):
        self._check()
        return self.known_models

    async def default_gauge(self):
        return MODEL, self.capacity_of(MODEL)

    async def permission_for(self, asked, directory, home):
        return asked


class ToyLauncher:
    """It runs while its file is there."""

    def __init__(self, home):
        self._file = home.root / "toy.running"

    def find(self):
        return self._file.exists() or None

    def start(self):
        self._file.touch()
        return Running(os.getpid(), 0, adopted=False)

    def stop(self, grace_s=0):
        self._file.unlink(missing_ok=True)

    def owns(self, connection):
        return True


class ToySetup(Setup):
    tested_version = "1.0"

    def adapter(self, home, token, workspace, environ):
        return Toy(workspace)

    def launcher(self, home, workspace, command, arguments):
        return ToyLauncher(home)

    def install(self, home, profile):
        yield Said("Toy has the plugin.")

    def check_program(self):
        return Finding("toy", "problem", "there is no Toy here", "Get one.")

    def check_plugin(self, home):
        return ()

    def stored_secrets(self, home, environ, directory):
        return [KEY]


SETUP = ToySetup()

if __name__ == "__main__":
    HOSTS["toy"] = LISTED
    main()
