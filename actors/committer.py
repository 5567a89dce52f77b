"""Has every actor decide its mail, and commits the result: many inputs to one transaction.

The commit runs on the event loop. What arrives during one makes up the next, and a busy loop cannot starve it, as it
would a writer thread.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import anyio
from msgspec import Struct
from msgspec.structs import replace

from actors.clock import Jumps
from actors.session import MAILBOX_SIZE, ActorCrashed, Letter, SessionActor, Surroundings
from eventstore.log import Commit, Log, StorageError
from machines import spending
from machines.events.inputs import ActorBroke, ClockJumped, Input, PolicyAdopted, TurnFailed
from machines.events.system import SYSTEM, ActorRestarted, SystemEvent
from machines.session.owed import is_settled
from machines.session.step import Step
from machines.state import State

logger = logging.getLogger(__name__)

_RETRY_WRITE_S = 1.0
# For mail that nobody waits for. The gate's question follows its turn's news closely, and would wait behind the sync.
_LINGER_S = 0.002
_SYSTEM_STATE = State(session=SYSTEM)


class _Draft(Struct):
    """What becomes of an actor if the transaction commits."""

    state: State
    decided: int = 0  # letters, from the front of its mailbox
    crash: Exception | None = None  # over the letter after those
    retired: tuple[Step, ...] = ()  # those of its steps that left it handed off


class Committer:
    def __init__(
        self, log: Log, around: Surroundings, in_force: PolicyAdopted, committed: Callable[[SessionActor], None]
    ) -> None:
        self.actors: dict[str, SessionActor] = {}
        self.in_force = in_force
        self.now = around.now
        self.storage_error: StorageError | None = None
        self.last_id = log.reader.last_id()
        self._log = log
        self._around = around
        self._secrets = around.secrets
        self._committed = committed
        self._jumps = Jumps(around.now)
        self._posted_at = 0
        self._ready: dict[SessionActor, None] = {}
        self._system: list[SystemEvent] = []
        self._wanted = anyio.Event()
        self._hurried = anyio.Event()
        self._tried = anyio.Event()

    def actor(self, session: str) -> SessionActor:
        actor = self.actors.get(session)
        if actor is None:
            state = self._log.reader.state(session) or State(session=session)
            actor = self.actors[session] = SessionActor(state, self._around)
        return actor

    def check_clock(self) -> None:
        """Before anything is posted that is dated after a jump."""
        if by_ms := self._jumps.since_last_look():
            for actor in self.actors.values():
                if actor.mailbox or not is_settled(actor.state):
                    self.post(actor, ClockJumped(at=self.now(), by_ms=by_ms))

    def post(self, actor: SessionActor, message: Input | None, *, keep: bool = True) -> Letter:
        now, last = self.now(), self._posted_at
        self._posted_at = now
        if now != last or not self._ready:  # mail that comes at one moment needs one look
            self.check_clock()
        if isinstance(message, TurnFailed) and message.at > now:  # on its way as the clock was set back
            message = replace(message, at=now)
        letter = Letter(message and self._secrets.for_log(actor.state.root, message), keep=keep)
        actor.mailbox.append(letter)
        self._ready[actor] = None
        self._wanted.set()
        return letter

    async def ask(
        self, actor: SessionActor, message: Input, *, keep: bool = False, unless: Callable[[Step], bool] | None = None
    ) -> Step:
        """Wait until the input is on disk, `unless` its step needs no wait. Cancelling does not take it back."""
        if len(actor.mailbox) >= MAILBOX_SIZE:
            if self.storage_error and not keep:
                raise self.storage_error
            await self.room_in(actor)
        letter = self.post(actor, message, keep=keep)
        if unless and not self.storage_error:
            with suppress(Exception):  # the commit meets it too, and restarts the actor
                if unless(step := actor.foresee(self.in_force)):
                    letter.keep = True  # it is a fact now
                    return step
        self._hurried.set()  # only now, or an answer that needs no commit would leave behind one
        while not letter.done:
            await self._tried.wait()
        if letter.error:
            raise letter.error
        assert letter.step
        return letter.step

    async def room_in(self, actor: SessionActor) -> None:
        await self.until(lambda: len(actor.mailbox) < MAILBOX_SIZE)

    async def until(self, condition: Callable[[], object]) -> None:
        """Look again after each transaction."""
        while not condition():
            await self.next_transaction()

    async def next_transaction(self) -> None:
        if self._ready:
            self._hurried.set()
        await self._tried.wait()

    def record(self, event: SystemEvent) -> None:
        self._system.append(self._secrets.for_log(SYSTEM, event))
        self._wanted.set()

    def record_now(self, event: SystemEvent) -> None:
        """Raises `StorageError`, and then the event is not kept."""
        self.append([Commit(self._secrets.for_log(SYSTEM, event), (), _SYSTEM_STATE)])

    def append(self, commits: Sequence[Commit]) -> None:
        """Store steps that no actor took. Raises `StorageError`."""
        self.last_id = self._log.append(commits)
        for commit in commits:
            if actor := self.actors.get(commit.state.session):
                actor.state = commit.state
        self._wanted.set()

    def drop_forgotten(self) -> None:
        """No actor may remember what the log does not: its next event would have no past to be replayed on."""
        for session, actor in list(self.actors.items()):
            if self._log.reader.session(session) is None:
                actor.state = State(session=session)
                if not actor.mailbox:
                    del self.actors[session]
        self._wanted.set()

    async def run(self) -> NoReturn:
        while True:
            if self.storage_error:
                with anyio.move_on_after(_RETRY_WRITE_S):
                    await self._wanted.wait()
            else:
                await self._wanted.wait()
            if self._ready and not self._hurried.is_set():
                with anyio.move_on_after(_LINGER_S):
                    await self._hurried.wait()
            self._wanted, self._hurried = anyio.Event(), anyio.Event()
            self.flush()

    def flush(self) -> None:
        batch, self._ready = list(self._ready), {}
        try:
            self._commit(batch)
        except StorageError as error:
            self._refuse_requests(batch, error)
        except Exception:  # something cannot be stored; alone, it harms no other session
            self._record_each_alone()
            for actor in batch:
                self._commit_alone(actor)
        tried, self._tried = self._tried, anyio.Event()
        tried.set()

    def _commit(self, batch: list[SessionActor]) -> None:
        commits = [Commit(event, (), _SYSTEM_STATE) for event in self._system]
        drafts: dict[SessionActor, _Draft] = {}
        for actor in batch:
            self._draft(actor, commits, drafts)
        self._charge_live_ends(commits, drafts)
        if commits:
            self.last_id = self._log.append(commits)
        self._system.clear()
        if self.storage_error and commits:
            logger.warning("The log can be written again.")
            self.storage_error = None
        for actor, draft in drafts.items():
            actor.state = draft.state
            for letter in actor.mailbox[: draft.decided]:
                letter.done = True
            del actor.mailbox[: draft.decided]
            if draft.crash:
                self._restart(actor, draft.crash)
        for actor in drafts:
            self._committed(actor)

    def _draft(self, actor: SessionActor, commits: list[Commit], drafts: dict[SessionActor, _Draft]) -> None:
        draft = drafts.setdefault(actor, _Draft(actor.state))
        for letter in actor.mailbox:
            try:
                steps = actor.steps_of(letter, draft.state, self.in_force)
                inherited = self._inheritance(steps[-1], drafts) if steps and steps[-1].inheritance else []
            except Exception as error:
                draft.crash = error
                return
            for step in steps + inherited:
                commits.append(Commit(step.cause, step.decisions, step.state))
            if steps:
                letter.step, draft.state = steps[-1], steps[-1].state
                if draft.state.phase == "handed-off":
                    draft.retired += (letter.step,)
            draft.decided += 1

    def _inheritance(self, step: Step, drafts: dict[SessionActor, _Draft]) -> list[Step]:
        """The successor's part of a handoff, for the same transaction."""
        assert step.state.successor
        heir = self.actor(step.state.successor)
        draft = drafts.setdefault(heir, _Draft(heir.state))
        steps = heir.decide(draft.state, step.inheritance, self.in_force)
        draft.state = steps[-1].state
        return steps

    def _charge_live_ends(self, commits: list[Commit], drafts: dict[SessionActor, _Draft]) -> None:
        """For the calls of handed-off sessions. It comes behind all mail, so that foreseen steps stand."""
        for step in [step for draft in drafts.values() for step in draft.retired]:
            if charge := spending.passed_on(step.before, step.cause, step.state):
                draft = _Draft(step.state)
                while draft.state.phase == "handed-off" and draft.state.successor:
                    heir = self.actor(draft.state.successor)
                    draft = drafts.setdefault(heir, _Draft(heir.state))
                for each in heir.decide(draft.state, charge, self.in_force):
                    commits.append(Commit(each.cause, each.decisions, each.state))
                    draft.state = each.state

    def _record_each_alone(self) -> None:
        events, self._system = self._system, []
        for event in events:
            try:
                self.record_now(event)
            except StorageError:
                self.record(event)
            except Exception:
                logger.exception("A %s event cannot be stored, and is left out of the log.", type(event).__name__)

    def _commit_alone(self, actor: SessionActor) -> None:
        try:
            self._commit([actor])
        except StorageError as error:
            self._refuse_requests([actor], error)
        except Exception as error:
            if actor.mailbox:
                self._restart(actor, error)

    def _refuse_requests(self, batch: list[SessionActor], error: StorageError) -> None:
        if self.storage_error is None:
            logger.error("%s Until it can be written, sessions run unsupervised.", error)
        self.storage_error = error
        for actor in batch:
            for letter in actor.mailbox:
                if not letter.keep:
                    letter.error, letter.done = error, True
            actor.mailbox = [letter for letter in actor.mailbox if letter.keep]
            self._ready[actor] = None

    def _restart(self, actor: SessionActor, crash: Exception) -> None:
        """Try the letter once more on a state rebuilt from the log. If it fails again, stop this session alone."""
        session, letter = actor.state.session, actor.mailbox[0]
        what = self._secrets.of(actor.state.root).mask(f"{type(crash).__name__}: {crash}")
        logger.error("The actor of %s crashed and is restarted from the log.", session, exc_info=crash)
        actor.state = self._log.reader.rebuild(session)
        letter.crashes += 1
        if letter.crashes == 1:
            self.record(ActorRestarted(at=self.now(), session=session, error=what))
        else:
            letter.error, letter.done = ActorCrashed(what), True
            broke = Letter(ActorBroke(at=self.now(), error=what), keep=True)
            actor.mailbox[:1] = [] if isinstance(letter.message, ActorBroke) else [broke]
        self._ready[actor] = None
        self._wanted.set()
