"""Reports every instance's sessions to the watcher, each session in order and from the instance that runs it."""

import logging
import math
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec.structs import replace

from actors.clock import local_zone, now_ms
from actors.host import HostError, HostUnavailable, Watcher
from machines.events.inputs import Rejoined
from watchkeeper.hosts.link import Frame, Mark, Missed, Wire
from watchkeeper.hosts.opencode.entries import Entry
from watchkeeper.hosts.opencode.instance import Instance, Place, locate
from watchkeeper.hosts.opencode.questions import Question
from watchkeeper.hosts.opencode.translate import Translator
from watchkeeper.hosts.reporting import Lanes, report_missed

log = logging.getLogger(__name__)

_EXIT_WITHIN_S = 1  # a process closes its sockets before it is seen to have ended
_QUESTIONS = ("gate", "subagentGate", "beforeTools", "retrying")


class _Written(Wire, frozen=True):
    session: str
    entry: Entry


class _Journal(Wire, frozen=True):
    entries: list[Entry]
    title: str
    model: str | None = None  # of a turn that runs


class _Route(NamedTuple):
    instance: Instance
    translator: Translator


_Item = Entry | Mark | tuple[Frame, Question]


class Watching:
    def __init__(self, watcher: Watcher, tasks: TaskGroup) -> None:
        self.instances: list[Instance] = []
        self.places: dict[str, Place] = {}  # by session, as far as we have learnt them
        self._watcher, self.tasks = watcher, tasks
        self._routes: dict[str, _Route] = {}
        self._lanes = Lanes(tasks, self._follow)

    @property
    def lasting(self) -> list[Instance]:
        return [each for each in self.instances if not each.one_off]

    def runner_of(self, session: str) -> Instance | None:
        route = self._routes.get(session)
        return route.instance if route and route.instance in self.instances else None

    def reaches(self, session: str) -> bool:
        if runner := self.runner_of(session):
            return runner.caught_up
        place = self.places.get(session)
        return any(each.caught_up and (place is None or place.is_open_to(each)) for each in self.lasting)

    async def run(self, instance: Instance) -> None:
        """Until its connection has ended and all that it said is reported."""
        instance.since = self._watcher.watched_until(instance.name)
        self.instances.append(instance)
        self.tasks.start_soon(self._join, instance)
        with instance.link.incoming:
            async for frame in instance.link.incoming:
                try:
                    self._take(instance, frame)
                except msgspec.ValidationError as error:
                    log.warning("Ignored a message from opencode's plugin: %s", error)
        self.instances.remove(instance)
        for session in [name for name, route in self._routes.items() if route.instance is instance]:
            self.places[session] = replace(self.places[session], served=bool(instance.link.connection.login_url))
            self._lanes.add(session, (instance, mark := Mark(session, False, anyio.Event())))
            await mark.reached.wait()
            route = self._routes.get(session)
            if route and route.instance is instance and self._routes.pop(session).translator.turn_open:
                self.tasks.start_soon(self._pass_to_another, session, route)
        self._watcher.lost(instance.name)

    async def settle(self, instance: Instance, session: str, *, first_contact: bool = False) -> None:
        """Wait until the watcher has all that the instance has said of this session."""
        instance.link.mark(mark := Mark(session, first_contact, anyio.Event()))
        await mark.reached.wait()

    def _take(self, instance: Instance, frame: Frame | Mark) -> None:
        if isinstance(frame, Mark):
            self._lanes.add(frame.session, (instance, frame))
        elif frame.op == "entry":
            written = msgspec.json.decode(frame.args, type=_Written)
            self._lanes.add(written.session, (instance, written.entry))
        elif frame.op in _QUESTIONS:
            question = msgspec.json.decode(frame.args, type=Question)
            self._lanes.add(question.session, (instance, (frame, question)))
        elif frame.op == "missed":
            missed = msgspec.json.decode(frame.args, type=Missed)
            self._watcher.missed(missed.since, missed.steps)

    async def _join(self, instance: Instance) -> None:
        try:
            changed = await instance.link.call("changed", list[str], since=instance.since)
            sessions = set() if instance.one_off else {*self._watcher.unsettled(), *changed}
            while sessions:  # a restored log may not know their successors
                for session in sorted(sessions):
                    await self.settle(instance, session, first_contact=True)
                routes = (self._routes[session] for session in sessions if self.runner_of(session) is instance)
                successors = (route.translator.successor for route in routes)
                sessions = {each for each in successors if each and each not in sessions and not self.runner_of(each)}
            await instance.link.call("ping", bool)  # a connection that ended meanwhile has not caught up
        except HostUnavailable:
            return
        except HostError as error:
            log.error("Cannot watch the opencode in %s: %s", instance.directory, error)
            return
        if instance in self.instances:
            instance.since, instance.caught_up = None, True
            self._watcher.joined(instance.name)

    async def _pass_to_another(self, session: str, gone: _Route) -> None:
        await anyio.sleep(_EXIT_WITHIN_S)
        if gone.instance.one_off and not gone.instance.runs and session not in self._routes:
            await self._watcher.observe(session, gone.translator.stopped(now_ms()))
            return
        for instance in [each for each in self.lasting if each.directory == self.places[session].directory]:
            with suppress(HostUnavailable):
                await self.settle(instance, session, first_contact=True)

    async def _follow(self, session: str, lane: deque[tuple[Instance, _Item]]) -> None:
        while lane:
            instance, item = lane.popleft()
            try:
                await self._pass_on(session, instance, item)
            except HostUnavailable:  # the next connection reads it from the journal
                pass
            except HostError as error:
                log.warning("Cannot read session %s: %s", session, error)
            if isinstance(item, Mark):
                item.reached.set()

    async def _pass_on(self, session: str, instance: Instance, item: _Item) -> None:
        route = self._routes.get(session)
        known = route if route and await self._watcher.cursor(session) is not None else None
        match item:
            case Mark():
                if item.first_contact and not (known and self.runner_of(session)):
                    await self._catch_up(session, instance, stirred=False)
            case Entry():
                if known and item.seq <= known.translator.seq:
                    return
                if not (known and known.instance is instance and item.seq == known.translator.seq + 1):
                    await self._catch_up(session, instance, before=item.seq)
                if (route := self._routes.get(session)) and route.instance is instance:
                    for observation in route.translator.feed(item):
                        await self._watcher.observe(session, observation)
            case (frame, question):
                if not (known and known.instance is instance):
                    await self._catch_up(session, instance)
                await instance.link.answer(frame.id, await self._answer(frame.op, question, instance))

    async def _answer(self, op: str, question: Question, instance: Instance) -> bool:
        if op == "retrying":
            wait_s = math.inf if question.broke_off else question.wait_ms / 1000  # it would never give up on that
            return self._watcher.takes_over_wait(question.session, wait_s, of_subagent=question.subagent)
        if op == "beforeTools":
            await self._watcher.before_tools(question.session, question.time)
            return True
        asked = question.of_step(instance.catalog) if op == "gate" else question.of_subagent(instance.catalog)
        return await self._watcher.gate(question.session, asked) == "hold"

    async def _catch_up(
        self, session: str, instance: Instance, *, stirred: bool = True, before: int | None = None
    ) -> None:
        """Routes the session to this instance, if it is this one's. `before` is the entry that is to follow."""
        place, cursor = await locate(instance, session), await self._watcher.cursor(session)
        if place is None:
            if session in self._watcher.unsettled() and not self.runner_of(session):
                await self._watcher.observe(session, Rejoined(at=now_ms(), turn=0, turn_open=False))
            return
        self.places[session] = place
        if not stirred and place.directory != instance.directory:
            if place.served:
                await instance.enter(place.directory)
            return
        if place.subagent or place.runs_elsewhere(instance):
            return
        cut = place.runner and place.runner.turn
        journal = await instance.link.call("read", _Journal, session=session, cut=cut)
        translator = Translator(place.directory, str(instance.pid), local_zone(), lasts=not instance.one_off)
        entries = journal.entries[: before - 1] if before else journal.entries
        missed = translator.catch_up(entries, journal.title, cursor, instance.since, now_ms(), journal.model)
        if cursor is None and translator.predecessor and not instance.caught_up:
            # A restored log learns a chain from its first session on.
            await self.settle(instance, translator.predecessor, first_contact=True)
        await report_missed(self._watcher, session, missed)
        self._routes[session] = _Route(instance, translator)
