"""What the Host contract is tested through: a watcher that records, and the world around a host.

`World` is all that the contract suite may touch. `DshWorld` is real DSH; a simulated host supplies another subclass.
"""

import hashlib
import os
import secrets
import signal
import socket
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import ClassVar

import anyio
import uvicorn
import zstandard
from starlette.applications import Starlette

from machines.events.inputs import StepAsked, TurnEnded, TurnFailed
from machines.vocabulary import Attachment
from watchkeeper.demo.model import Reply, ToolCall
from watchkeeper.home import Endpoint
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.passes import Passes


async def until(condition, what="", timeout=60):
    """Wait for `condition()`, plain or async, to be true. The timeout only turns a hang into a failure."""
    with anyio.move_on_after(timeout):
        while True:
            value = condition()
            if value := (await value if hasattr(value, "__await__") else value):
                return value
            await anyio.sleep(0.01)
    raise TimeoutError(f"still waiting for {what or condition}")


class Recorder:
    """A `Watcher` that keeps all it is told. Like the supervisor's log, it outlives connections."""

    def __init__(self):
        self.log = defaultdict(list)
        self.pending = []
        self.heard_until = None
        self.hold = lambda session, question: False
        self.thawed = None  # an event that the gate waits for
        self.connections = set()
        self.gaps = []
        self.first_tools = defaultdict(list)

    @property
    def connected(self):
        return bool(self.connections)

    def of(self, session, kind):
        return [item for item in self.log[session] if isinstance(item, kind)]

    def kinds(self, session, start=0):
        return [type(item).__name__ for item in self.log[session][start:]]

    async def next(self, session, kind, count=1):
        """The `count`th observation of this kind."""
        try:
            return (await until(lambda: self.of(session, kind)[count - 1 :]))[0]
        except TimeoutError as error:
            error.add_note(f"wanted {count} of {kind}, has {self.log[session]}")
            raise

    async def ended(self, session, count=1):
        return await self.next(session, TurnEnded | TurnFailed, count)

    def unsettled(self):
        return self.pending

    def watched_until(self, connection=""):
        return self.heard_until

    async def cursor(self, session, *, stored=False):
        return next((item.cursor for item in reversed(self.log.get(session, ())) if item.cursor), None)

    async def observe(self, session, observation):
        self.log[session].append(observation)

    async def gate(self, session, question: StepAsked):
        self.log[session].append(question)
        if self.thawed:
            await self.thawed.wait()
        return "hold" if self.hold(session, question) else "go"

    async def before_tools(self, session, at):
        self.first_tools[session].append(at)

    def takes_over_wait(self, session, wait_s, *, of_subagent=False):
        return wait_s > 10

    def joined(self, connection=""):
        self.connections.add(connection)

    def lost(self, connection=""):
        self.connections.discard(connection)

    def missed(self, since, steps):
        self.gaps.append((since, steps))


class World(ABC):
    """A host, its scripted `model`, and a person in front of it. Sessions work in `directory`.

    What is set here is DSH's, for another host's world to replace.
    """

    main_model = "deepseek-official/deepseek-flash"
    text_only_model = "deepseek-official/deepseek-v4-pro"
    other_model = "backup/backup-1"
    compaction_points: ClassVar = {main_model: 678_464, other_model: 126_464}
    failure = Reply("no", status=500)  # that the host does not retry by itself
    subagent_ended = "ubagent"  # in what its parent is told
    shell = "bash"  # the tool's name
    image_block = "image"  # its type in a request
    question = Reply(tools=[ToolCall("ask_user_question", {"questions": [{"id": "a", "question": "Which?"}]})])

    def __init__(self, model, directory):
        self.model, self.directory = model, directory
        self.seen = Recorder()
        self.host = None

    @property
    def can(self):
        return self.host.abilities

    def rounds(self, count):
        return count if self.can.rounds else None

    def in_own_words(self, reply):
        """A reply that calls DSH's tools, as one that calls this host's."""
        return reply

    def news_in(self, request):
        """The last thing that the model was told, where it would hear of a subagent's end."""
        return request.user_messages[-1]

    def conversation_in(self, request):
        return request.body["messages"]

    def images_in(self, request):
        return str(request.body).count(f"'type': '{self.image_block}'")

    def job(self, flag):
        """A reply that starts a job, which ends once the file `flag` exists."""
        command = f"until [ -e {flag} ]; do sleep 0.05; done # JOB!"
        return Reply(tools=[ToolCall("bash", {"command": command, "description": "wait", "run_in_background": True})])

    def approval(self, *, cancelled=False):
        """A reply that needs the person's approval. With `cancelled` the request is withdrawn, and the turn goes on."""
        wider = {"sandbox_permissions": "danger-full-access", "justification": "CANCELLED" if cancelled else "To write"}
        return Reply(tools=[ToolCall("bash", {"command": "true", "description": "x", **wider})])

    @abstractmethod
    async def join(self):
        """Start a supervisor, set `host`, and wait until it has caught up."""

    @abstractmethod
    async def leave(self):
        """End the supervisor."""

    @abstractmethod
    async def crash(self, *, gently=False):
        """Kill the host, or ask it to quit, start it again, and let the supervisor catch up if there is one."""

    @abstractmethod
    async def new_session(self):
        """A session that a person opened."""

    @abstractmethod
    async def say(self, session, text, *, steer=False): ...

    @abstractmethod
    async def stop(self, session): ...

    @abstractmethod
    async def restrict(self, session):
        """Give it a permission mode in which `approval` is asked for."""

    @abstractmethod
    async def archive(self, session):
        """Stop it, and put it away."""

    @abstractmethod
    async def delete(self, session, message): ...

    async def set_goal(self, session, objective, rounds):
        raise NotImplementedError

    async def goal(self, session):
        """(objective, rounds in all or None, "armed" or "disarmed" or the phase if it is not active), or None."""
        raise NotImplementedError

    @abstractmethod
    async def inbox(self, session):
        """The text of each waiting message."""

    @abstractmethod
    async def notices(self, session): ...

    @abstractmethod
    async def turns_ended(self, session):
        """How many, by the host's own log."""

    @abstractmethod
    async def is_loaded(self, session): ...

    @abstractmethod
    def is_on_disk(self, session, text):
        """Whether a kill would leave this text in the host's log."""

    @abstractmethod
    def back_up(self):
        """Returns a function that puts back all that the host now keeps in our home. It counts from its next start."""

    @abstractmethod
    def attach(self, name, content, image_type=None):
        """Put bytes in the attachment store."""


class _Server(uvicorn.Server):
    capture_signals = nullcontext


class LabWorld(World):
    """A real host in its lab."""

    def __init__(self, lab, tasks, routes=()):
        super().__init__(lab.model, str(lab.work))
        self.lab, self._tasks, self._routes = lab, tasks, routes
        self._server = None

    @classmethod
    @asynccontextmanager
    async def around(cls, lab, routes=()):
        lab.model.reset()
        async with anyio.create_task_group() as tasks:
            world = cls(lab, tasks, routes)
            try:
                await world.join()
                yield world
            finally:
                await world.leave()

    @abstractmethod
    def make_host(self): ...

    async def join(self):
        self.start_supervisor()
        self.endpoint.write(self.lab.home)
        await until(lambda: self.seen.connected, "the plugin to dial")

    def start_supervisor(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = Endpoint(listener.getsockname()[1], os.getpid(), secrets.token_urlsafe())
        self.host = self.make_host()
        app = Starlette(routes=[*self.host.routes(), *self._routes])
        self._server = _Server(uvicorn.Config(app, log_level="warning", ws_per_message_deflate=False))
        self._left = anyio.Event()
        self._tasks.start_soon(self._supervise, listener)

    async def _supervise(self, listener):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.host.watch, self.seen)
            await self._server.serve([listener])
            tasks.cancel_scope.cancel()
        self.seen.connections.clear()
        self._left.set()

    async def leave(self):
        if self._server:
            self._server.should_exit = True
            await self._left.wait()
            self._server = None

    async def crash(self, *, gently=False):
        await anyio.to_thread.run_sync(self.lab.kill, signal.SIGTERM if gently else signal.SIGKILL)
        await until(lambda: not self.seen.connected)
        await anyio.to_thread.run_sync(self.lab.start)
        await until(lambda: self.seen.connected or not self._server, "the plugin to dial")

    async def new_session(self):
        return await anyio.to_thread.run_sync(self.lab.open_session)

    def attach(self, name, content, image_type=None):
        digest = hashlib.sha256(content).hexdigest()
        (self.lab.home.attachments / digest).write_bytes(content)
        return Attachment(digest=digest, name=name, size=len(content), image_type=image_type)


class DshWorld(LabWorld):
    def make_host(self):
        return DshHost(self.endpoint.token, Passes(self.lab.home), workspace=self.lab.work)

    async def call(self, method, **args):
        return await anyio.to_thread.run_sync(partial(self.lab.call, method, **args))

    async def command(self, session, line):
        return await self.call("commands/execute", agentId=session, line=line, submittedAttachments=[])

    async def events(self, session, kind=None):
        return await anyio.to_thread.run_sync(self.lab.events, session, kind)

    async def projections(self, session):
        return (await self.call("session/projections", request={"sessionId": session}))["values"]

    async def rows(self):
        return {row["sessionId"]: row for row in (await self.call("session/list", _request={}))["items"]}

    async def say(self, session, text, *, steer=False):
        await anyio.to_thread.run_sync(self.lab.prompt, session, text, "steer" if steer else "queue")

    async def stop(self, session):
        await self.call("session/cancel", request={"sessionId": session})

    async def restrict(self, session):
        await self.command(session, "/permission read-only")

    async def archive(self, session):
        await self.call("workspace/archiveSession", request={"sessionId": session, "stopActivity": True})

    async def delete(self, session, message):
        request = {"sessionId": session, "itemId": message, "action": {"kind": "remove"}}
        await self.call("session/updateQueue", request=request)

    async def set_goal(self, session, objective, rounds):
        await self.call("goals/create", agentId=session, request={"objective": objective, "maxGoalRounds": rounds})

    async def goal(self, session):
        goal = await self.call("goals/get", agentId=session)
        return goal and (
            goal["objective"],
            goal["maxGoalRounds"],
            goal["activation"] if goal["phase"] == "active" else goal["phase"],
        )

    async def inbox(self, session):
        inbox = (await self.projections(session))["inbox"]
        return [message["content"][0]["text"] for message in inbox["next-step"] + inbox["next-turn"]]

    async def notices(self, session):
        return [event["data"]["text"] for event in await self.events(session, "command/done")]

    async def turns_ended(self, session):
        return len(await self.events(session, "turn/end"))

    async def is_loaded(self, session):
        return (await self.rows())[session]["agentAvailable"]

    def log_file(self, session):
        return next(self.lab.launcher.dsh_home.glob(f"sessions/*/{session}/*.zstd"))

    def is_on_disk(self, session, text):
        with zstandard.open(self.log_file(session)) as file:
            return text.encode() in file.read()

    def back_up(self):
        path = self.lab.home.root / "retired.json"
        return partial(path.write_bytes, path.read_bytes()) if path.exists() else path.unlink
