"""The actor of one session. It decides its mail, and once that is committed, does what the new state owes."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct
from msgspec.structs import replace

from actors.briefs import Briefs
from actors.checks import Checks
from actors.host import Host, HostError, HostUnavailable, windows_of
from actors.privacy import Privacy
from actors.words import Words
from eventstore.errors import StorageError
from machines import arrivals
from machines.effects import Alert, AnyEffect, Notice, PassAnswer, Relay, Reopen, RunCheck, SetInbox, WriteBrief
from machines.events import inputs as i
from machines.policy.rules import with_matches
from machines.session.decide import take_step
from machines.session.owed import owed, owed_alerts
from machines.session.step import Step
from machines.state import State
from machines.vocabulary import Message

logger = logging.getLogger(__name__)

MAILBOX_SIZE = 256
_TRY_AGAIN_S = 0.5
_AFTER_A_BUG_S = 60
_ALERT_LOOK_S = 5
_MAY_CHANGE_MODEL = (i.TurnFailed, i.BriefFailed, i.Probed)


class ActorCrashed(Exception):
    """A bug of ours kept an input from being decided."""


class Letter(Struct, eq=False):
    """An input on its way to the log. With no input, it only brings the session's policy up to date."""

    message: i.Input | None
    keep: bool  # a fact, which waits out a failed write; a request is refused instead
    foreseen: list[Step] | None = None
    step: Step | None = None
    error: Exception | None = None
    done: bool = False
    crashes: int = 0


class Surroundings(Protocol):
    """The supervisor, as an actor sees it."""

    hosts: Mapping[str, Host]  # the first has the sessions that name none
    briefs: Briefs
    checks: Checks
    words: Words
    secrets: Privacy
    now: Callable[[], int]
    tasks: TaskGroup | None  # None while it does not run

    def state(self, session: str) -> State | None: ...
    def live_state(self, session: str) -> State | None: ...
    def until(self, condition: Callable[[], object]) -> Awaitable[None]: ...
    def tell_chain(self, session: str, message: i.Input) -> Awaitable[Step]: ...
    def report(self, actor: "SessionActor", outcome: i.Outcome) -> Awaitable[Step]: ...
    def alert(self, title: str, text: str) -> Awaitable[int]: ...


class SessionActor:
    """It has no task while it has nothing to do, so an idle session costs only its state."""

    __slots__ = ("_alerting", "_around", "_long", "_working", "mailbox", "state", "timer")

    def __init__(self, state: State, around: Surroundings) -> None:
        self.state = state  # as committed, never ahead of the log
        self.mailbox: list[Letter] = []
        self.timer: int | None = None
        self._around = around
        self._working = self._alerting = False
        self._long: tuple[str, anyio.CancelScope] | None = None  # a brief or a check that is under way

    @property
    def host(self) -> Host | None:
        """None if this supervisor was started without it."""
        hosts, in_mail = self._around.hosts, (getattr(letter.message, "host", "") for letter in self.mailbox)
        name = self.state.host or next(filter(None, in_mail), "")
        return hosts.get(name) if name else next(iter(hosts.values()))

    @property
    def reachable(self) -> bool:
        return (host := self.host) is not None and host.reaches(self.state.session)

    @property
    def cursor(self) -> str | None:
        waiting = (getattr(letter.message, "cursor", None) for letter in reversed(self.mailbox))
        return next(filter(None, waiting), self.state.cursor)

    def decide(self, state: State, message: i.Input | None, in_force: i.PolicyAdopted) -> list[Step]:
        """The input's step, behind one that adopts the policy in force. Nothing counts until they are committed."""
        steps = []
        if not follows(state, in_force):
            steps.append(take_step(state, replace(in_force, at=message.at if message else self._around.now())))
            state = steps[0].state
        if isinstance(message, _MAY_CHANGE_MODEL):
            if not isinstance(message, i.Probed):  # nothing may read the error's text after this
                message = replace(message, failure=with_matches(message.failure, in_force.policy))
            if self.host:
                message = replace(message, windows=windows_of(self.host, in_force.policy))
        if isinstance(message, i.ResumeAsked) and state.phase == "handed-off":
            live_end = self._around.live_state(state.session)
            message = replace(message, wrote_at=live_end and arrivals.last_written(live_end, state.session))
        if message:
            steps.append(take_step(state, message))
        return steps

    def foresee(self, in_force: i.PolicyAdopted) -> Step:
        """Decide the mail ahead of its commit. Returns the step of the last letter, which must have an input."""
        state = self.state
        for letter in self.mailbox:
            letter.foreseen = steps = self.steps_of(letter, state, in_force)
            state = steps[-1].state if steps else state
        return steps[-1]

    def steps_of(self, letter: Letter, state: State, in_force: i.PolicyAdopted) -> list[Step]:
        """Those that were foreseen stand, since the host may have acted on them."""
        if letter.foreseen and letter.foreseen[0].before is state:
            return letter.foreseen
        return self.decide(state, letter.message, in_force)

    def act(self) -> None:
        """Start on what the committed state owes."""
        state, tasks = self.state, self._around.tasks
        if tasks is None:
            return
        if self._long and getattr(state.current, "effect", None) != self._long[0]:
            self._long[1].cancel()  # called off: stop paying for it
        if not self._working and owed(state) and self.reachable:
            self._working = True
            tasks.start_soon(self._work)
        if state.pending and not self._alerting and owed_alerts(state):
            self._alerting = True
            tasks.start_soon(self._send_alerts)

    async def _work(self) -> None:
        try:
            while True:
                await self._around.until(lambda: not self.mailbox)  # unread mail may call the work off
                if not self.reachable or (effect := owed(self.state)) is None:
                    return
                try:
                    await self._carry_out(effect)
                except (HostUnavailable, StorageError):
                    await anyio.sleep(_TRY_AGAIN_S)
        finally:
            self._working = False

    async def _send_alerts(self) -> None:
        """Apart from the rest, since they must go out while the host is down too."""
        try:
            while alerts := owed_alerts(self.state):
                alert = min(alerts, key=lambda each: each.due)
                if (wait_ms := alert.due - self._around.now()) > 0:
                    await anyio.sleep(min(wait_ms / 1000, _ALERT_LOOK_S))
                else:
                    await self._carry_out(alert)
        finally:
            self._alerting = False

    async def _carry_out(self, effect: AnyEffect) -> None:
        """Whatever comes of it is the next input."""
        outcome: i.Outcome | None
        try:
            outcome = await self._perform(effect)
        except (HostUnavailable, StorageError):
            raise
        except Exception as error:
            if not isinstance(error, HostError) and not isinstance(effect, Alert):
                logger.exception("%s failed in %s.", type(effect).__name__, self.state.session)
            outcome = i.EffectFailed(at=self._around.now(), effect=effect.id, reason=str(error) or type(error).__name__)
        if outcome:
            with suppress(ActorCrashed):
                await self._around.report(self, outcome)
                return
            await anyio.sleep(_AFTER_A_BUG_S)  # the effect may still be owed; do not spin on it

    async def _perform(self, effect: AnyEffect) -> i.Outcome | None:
        around, state = self._around, self.state
        match effect:
            case WriteBrief():
                return await self._unless_called_off(effect.id, around.briefs.write(state, effect))
            case RunCheck():
                assert self.host
                return await self._unless_called_off(effect.id, around.checks.run(state, effect, self.host))
            case Relay():
                await around.tell_chain(state.session, i.Arrived(at=around.now(), arrival=effect.arrival))
                return i.EffectDone(at=around.now(), effect=effect.id)
            case Alert():
                recipients = await around.alert(*around.words.alert(state, effect.about))
                return i.EffectDone(at=around.now(), effect=effect.id, recipients=recipients)
            case SetInbox():
                if effect.takes_over and state.cursor is None and await self._first_cursor():
                    return None  # what is owed now builds on it
                effect = replace(effect, messages=tuple(map(self._in_words, effect.messages)))
            case Notice():
                effect = replace(effect, text=around.words.notice(state, effect.about))
            case PassAnswer():
                effect = around.secrets.of(state.root).reveal(effect)
            case Reopen():
                await around.until(lambda: not self._about_to_be_retired())
        assert self.host
        return await self.host.perform(state.session, effect)

    async def _first_cursor(self) -> str | None:
        """A successor needs one on disk before its first turn, or a crash of ours could hide that turn from us."""
        assert self.host
        await self.host.introduce(self.state.session)
        await self._around.until(lambda: not self.mailbox)
        return self.state.cursor

    def _in_words(self, message: Message) -> Message:
        if message.resume:
            return replace(message, text=self._around.words.resume(self.state, message.resume), resume=None)
        return self._around.secrets.of(self.state.root).reveal(message)

    def _about_to_be_retired(self) -> bool:
        """By its successor's first effect, which would undo a reopening."""
        heir = self._around.state(self.state.successor or "")
        return heir is not None and heir.inbox.takes_over is not None and heir.inbox.status == "owed"

    async def _unless_called_off(self, effect: str, work: Awaitable[i.Outcome]) -> i.Outcome | None:
        with anyio.CancelScope() as scope:
            self._long = effect, scope
            try:
                return await work
            finally:
                self._long = None
        return None


def follows(state: State, in_force: i.PolicyAdopted) -> bool:
    own = state.in_force
    return own.version == in_force.version and own.all_paused == in_force.all_paused and own.decider == in_force.decider
