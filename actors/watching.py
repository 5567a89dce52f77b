"""The supervisor's side of `Watcher`: passes one host's reports to the actors of its sessions."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import asdict, replace

from actors.committer import Committer
from actors.day import DayTally
from actors.host import Host, Verdict
from actors.host_alarm import HostAlarm
from actors.session import MAILBOX_SIZE, SessionActor
from actors.storage_alarm import StorageAlarm
from eventstore.errors import StorageError
from eventstore.reader import Reader
from machines.events import inputs as i
from machines.events import system
from machines.events.decisions import SubagentHeld
from machines.policy.handoff_point import puts_off_compaction
from machines.session.owed import is_settled, owed
from machines.session.step import Step
from machines.turn import Holding

logger = logging.getLogger(__name__)

# What a host said just before it went away may not have reached us.
_IN_FLIGHT_MS = 60_000
_GLITCH_S = 10  # a host bridges so short a wait better than a resume would

BeforeTools = Callable[[str, int], Awaitable[None]]


class HostWatcher:
    def __init__(
        self,
        host: Host,
        committer: Committer,
        alarms: tuple[HostAlarm, StorageAlarm],
        reader: Reader,
        day: DayTally,
        on_joined: Callable[[], None],
        before_tools: BeforeTools,
    ) -> None:
        self.connections: set[str] = set()
        self.joined_at = 0
        self.alarm, self._storage_alarm = alarms
        self._host = host
        self._committer = committer
        self._reader = reader
        self._day = day
        self._before_tools = before_tools
        self._on_joined = on_joined
        self._unreadable: set[str] = set()

    def actor(self, session: str) -> SessionActor | None:
        if session not in self._unreadable:
            try:
                return self._committer.actor(session)
            except Exception as error:
                self._unreadable.add(session)
                logger.error("%s is left unsupervised, because its events cannot be read: %s", session, error)
        return None

    def unsettled(self) -> list[str]:
        actors = self._committer.actors.items()
        return [
            name
            for name, actor in actors
            if actor.host is self._host and (actor.mailbox or not is_settled(actor.state))
        ]

    def watched_until(self, connection: str = "") -> int | None:
        name = self._host.name
        heard_at = self._reader.watched_until(name, connection) or self._reader.watched_until(name)
        return heard_at and min(heard_at, self._committer.now()) - _IN_FLIGHT_MS

    async def cursor(self, session: str, *, stored: bool = False) -> str | None:
        actor = self.actor(session)
        if actor and stored:
            await self._committer.until(lambda: not actor.mailbox)
        return actor.cursor if actor else None

    async def observe(self, session: str, observation: i.Observation) -> None:
        actor = self.actor(session)
        if actor is None:
            return
        if isinstance(observation, i.SessionSeen):
            observation = replace(observation, host=self._host.name)
        elif isinstance(observation, i.Rejoined):
            denied = {name: False for name, has in asdict(observation.abilities).items() if not has}
            observation = replace(observation, host=self._host.name, abilities=replace(self._host.abilities, **denied))
        elif isinstance(observation, i.ModelChosen):
            observation = replace(observation, capacity=self._host.capacity_of(observation.model))
        if len(actor.mailbox) >= MAILBOX_SIZE:
            await self._committer.room_in(actor)
        if isinstance(observation, (i.StepFinished, i.Spent)) and observation.usage:
            with suppress(StorageError):  # then the day is still to be read from the log
                self._day.add(observation.at, observation.usage)
        self._committer.post(actor, observation)

    async def gate(self, session: str, question: i.StepAsked | i.SubagentAsked) -> Verdict:
        try:
            question = replace(question, day=self._day.reading(self._committer.in_force.policy.prices))
            actor = self._committer.actor(session)
            verdict = _verdict(await self._committer.ask(actor, question, unless=_simply_goes_on))
        except StorageError:
            self._storage_alarm.steps_let_through += 1
            return "unchecked"
        except Exception:  # it has been reported where it happened, and the gate fails open
            return "unchecked"
        log_lacks_turn = isinstance(question, i.StepAsked) and question.turn != actor.state.turn.number
        return "unchecked" if verdict == "go" and log_lacks_turn else verdict

    async def before_tools(self, session: str, at: int) -> None:
        if self.actor(session):
            await self._before_tools(session, at)

    def takes_over_wait(self, session: str, wait_s: float, *, of_subagent: bool = False) -> bool:
        """Only while the rules can retry in its place. A subagent waits longer, since its work ends with the turn."""
        actor, in_force = self.actor(session), self._committer.in_force
        recovery = in_force.policy.recovery
        if actor is None or actor.state.chain.paused or in_force.all_paused or not recovery.enabled:
            return False
        return actor.state.abilities.lasts and wait_s > (recovery.switch_wait_s if of_subagent else _GLITCH_S)

    def joined(self, connection: str = "") -> None:
        self.connections.add(connection)
        self.joined_at = self._committer.now()
        self._committer.record(system.HostJoined(at=self.joined_at, host=self._host.name, connection=connection))
        self.alarm.joined()
        self._on_joined()

    def lost(self, connection: str = "") -> None:
        if connection in self.connections:  # one that never caught up leaves the gap as wide as it was
            self.connections.remove(connection)
            now = self._committer.now()
            self._committer.record(system.HostLost(at=now, host=self._host.name, connection=connection))
            self.alarm.lost()

    def missed(self, since: int, steps: int) -> None:
        self._committer.record(system.GateMissed(at=self._committer.now(), since=since, steps=steps))


def _simply_goes_on(step: Step) -> bool:
    """Then a crash before the commit is like one before the question, which would have let the step run too."""
    return not step.decisions and not owed(step.state) and _verdict(step) == "go"


def _verdict(step: Step) -> Verdict:
    question, turn = step.cause, step.state.turn
    if not isinstance(question, i.StepAsked):
        return "hold" if any(isinstance(decision, SubagentHeld) for decision in step.decisions) else "go"
    if isinstance(turn, Holding) and (turn.number, turn.step) == (question.turn, question.step):
        return "hold"
    return "uncompacted" if puts_off_compaction(step.state) else "go"
