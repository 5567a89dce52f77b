"""Reports one connection's sessions to the watcher: first what it missed, then what happens, each session in order."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from types import NoneType

import anyio
import msgspec
from anyio.abc import TaskGroup

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable, Watcher
from machines.events.inputs import Observation, StepAsked, SubagentAsked, TurnEnded, TurnFailed
from watchkeeper.hosts.dsh.catch_up import Past, catch_up, introduce_again
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.questions import Step, SubagentStep
from watchkeeper.hosts.dsh.requests import RequestNews
from watchkeeper.hosts.dsh.translate import Cursor, Translator, on_the_wire
from watchkeeper.hosts.dsh.usage import Call
from watchkeeper.hosts.link import Frame, Link, Mark, Missed, Wire
from watchkeeper.hosts.reporting import Lanes, report_missed

log = logging.getLogger(__name__)

_READS_AT_ONCE = 8
_STORED_WITHIN_S = 2  # a full disk must not keep a connection from ending
_ANSWERS = {"go": False, "hold": True, "uncompacted": "uncompacted", "unchecked": "unchecked"}


class _Events(Wire, frozen=True):
    session: str
    events: list[SessionEvent]


class _FirstTool(Wire, frozen=True):
    session: str
    time: int


class _Spent(Wire, frozen=True):
    session: str
    call: Call


_Item = _Events | RequestNews | Call | tuple[int | None, Step | SubagentStep | _FirstTool] | anyio.Event


class Watching:
    _lanes: Lanes[_Item]  # while it runs
    _tasks: TaskGroup

    def __init__(self, link: Link, watcher: Watcher, refresh_catalog: Callable[[], Awaitable[object]]) -> None:
        self.link = link
        self.caught_up = False
        self._watcher = watcher
        self._since = watcher.watched_until()
        self._refresh_catalog = refresh_catalog
        self._translators: dict[str, Translator] = {}
        self._reads = anyio.Semaphore(_READS_AT_ONCE)
        self._waiters: set[anyio.Event] = set()

    async def run(self) -> None:
        """Until the connection has ended and all that it said is reported."""
        try:
            async with anyio.create_task_group() as tasks:
                self._lanes, self._tasks = Lanes(tasks, self._follow), tasks
                tasks.start_soon(self._unless_gone, self._join)
                with self.link.incoming:
                    async for frame in self.link.incoming:
                        try:
                            self._route(frame)
                        except msgspec.ValidationError as error:
                            log.warning("Ignored a message from the plugin: %s", error)
        finally:
            for waiter in self._waiters:
                waiter.set()

    async def settle(self, session: str, *, first_contact: bool = False) -> None:
        """Wait until the watcher has all that the plugin has said of this session."""
        reached = anyio.Event()
        self.link.mark(Mark(session, first_contact, reached))
        self._waiters.add(reached)
        try:
            await reached.wait()
        finally:
            self._waiters.discard(reached)

    def _route(self, frame: Frame | Mark) -> None:
        if isinstance(frame, Mark):
            if frame.first_contact or frame.session in self._lanes.busy:
                self._lanes.add(frame.session, frame.reached)
            else:
                frame.reached.set()
            return
        match frame.op:
            case "events":
                events = msgspec.json.decode(frame.args, type=_Events)
                self._lanes.add(events.session, events)
            case "request":
                news = msgspec.json.decode(frame.args, type=RequestNews)
                self._lanes.add(news.session, news)
            case "spent":
                spent = msgspec.json.decode(frame.args, type=_Spent)
                self._lanes.add(spent.session, spent.call)
            case "gate" | "subagentGate":
                step: Step | SubagentStep
                step = msgspec.json.decode(frame.args, type=Step if frame.op == "gate" else SubagentStep)
                self._lanes.add(step.session, (frame.id, step))
            case "beforeTools":
                tool = msgspec.json.decode(frame.args, type=_FirstTool)
                self._lanes.add(tool.session, (frame.id, tool))
            case "missed":
                missed = msgspec.json.decode(frame.args, type=Missed)
                self._watcher.missed(missed.since, missed.steps)
            case "catalog":
                self._tasks.start_soon(self._unless_gone, self._refresh_catalog)

    async def _unless_gone(self, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except HostUnavailable:
            pass
        except HostError as error:
            log.error("Cannot watch this DSH: %s", error)

    async def _join(self) -> None:
        sessions = {*self._watcher.unsettled(), *await self.link.call("loaded", list[str], since=self._since)}
        async with anyio.create_task_group() as tasks:
            for session in sorted(sessions):
                tasks.start_soon(self._unless_gone, partial(self.settle, session, first_contact=True))
        while successors := self._lanes.busy - self._translators.keys() - sessions:
            sessions |= successors
            for session in sorted(successors):
                await self.settle(session)
        await self.link.call("ping", bool)  # a connection that ended meanwhile has not caught up
        self._since, self.caught_up = None, True
        self._watcher.joined()

    async def _follow(self, session: str, items: deque[_Item]) -> None:
        # If the connection has ended, the next one reads these from the log.
        with suppress(HostUnavailable):
            if session not in self._translators or await self._watcher.cursor(session) is None:
                await self._catch_up(session)
            while items:
                await self._pass_on(session, items.popleft(), self._translators[session])
        for item in items:
            if isinstance(item, anyio.Event):
                item.set()

    async def _pass_on(self, session: str, item: _Item, translator: Translator) -> None:
        match item:
            case _Events():
                for event in item.events:
                    await self._report(session, translator.feed(event))
            case RequestNews():
                await self._watcher.observe(session, item.observation())
            case anyio.Event():
                item.set()
            case Call():
                await self._report(session, translator.count(item))
            case (call_id, _FirstTool(time=at)):
                await self._watcher.before_tools(session, at)
                with suppress(HostUnavailable):
                    await self.link.answer(call_id, True)
            case (call_id, Step() | SubagentStep() as step):
                question: StepAsked | SubagentAsked
                if isinstance(step, Step):
                    translator.gauge = step
                    question = translator.repetition.added_to(step.question())
                else:
                    question = step.question()
                verdict = await self._watcher.gate(session, question)
                with suppress(HostUnavailable):
                    await self.link.answer(call_id, _ANSWERS[verdict])

    async def _catch_up(self, session: str) -> None:
        saved = await self._watcher.cursor(session, stored=True)  # the plugin takes it for a receipt
        cursor = Cursor.parse(saved) if saved else None
        try:
            async with self._reads:
                past = await self.link.call("read", Past, session=session, cursor=on_the_wire(saved), since=self._since)
        except HostError as error:
            log.warning("Cannot read session %s: %s", session, error)
            past = Past(events=[], unseen=0)
        if past.predecessor and past.predecessor not in self._translators:
            await self.settle(past.predecessor)  # a restored log learns a chain from its first session on
        if translator := self._translators.get(session):
            missed = introduce_again(translator, past, now_ms())
        else:
            translator, missed = catch_up(past, cursor, self._since, now_ms())
        await report_missed(self._watcher, session, missed)
        self._translators[session] = translator
        if past.successor:  # a restored log may not know it
            self._lanes.add(past.successor)

    async def _report(self, session: str, observations: list[Observation]) -> None:
        for observation in observations:
            await self._watcher.observe(session, observation)
            match observation:
                case TurnEnded(outcome="completed"):
                    pass
                case TurnEnded(turn=turn) | TurnFailed(turn=turn):
                    self._tasks.start_soon(self._unless_gone, partial(self._confirm, session, turn))

    async def _confirm(self, session: str, turn: int) -> None:
        """The plugin keeps an unfinished turn as news until it hears that the log has it."""
        with anyio.move_on_after(_STORED_WITHIN_S):
            await self._watcher.cursor(session, stored=True)
            await self.link.call("stored", NoneType, session=session, turn=turn)
