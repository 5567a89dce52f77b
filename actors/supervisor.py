"""Owns the actors. Hosts report to it, people command it, and it keeps timers and effects in step with the log."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from actors.alerts import Alerter, OwnAlerts
from actors.briefs import Briefs
from actors.checks import Checks
from actors.clock import now_ms
from actors.committer import Committer
from actors.day import DayTally
from actors.host import Host
from actors.host_alarm import HostAlarm
from actors.privacy import ChainSecrets, Privacy
from actors.session import SessionActor, follows
from actors.storage_alarm import StorageAlarm
from actors.timers import Timers
from actors.titles import title_of
from actors.watching import BeforeTools, HostWatcher
from actors.words import Words
from eventstore.log import Commit, Log, StorageError
from machines.events import inputs as i
from machines.events import system
from machines.events.decisions import Declined
from machines.policy.settings import Policy
from machines.session.decide import DECIDER_VERSION
from machines.session.step import Step
from machines.state import State
from machines.vocabulary import Reason

logger = logging.getLogger(__name__)


class CommandDeclined(Exception):
    """The session's state does not allow it."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.code)
        self.reason = reason


def decline_if_imported(state: State) -> None:
    if state.imported:
        raise CommandDeclined(Reason(code="imported"))


async def _no_alerts(title: str, text: str) -> int:
    return 0


async def _untracked(session: str, at: int) -> None:
    pass


class Supervisor:
    """Make it inside the event loop."""

    def __init__(
        self,
        log: Log,
        hosts: Sequence[Host],
        policy: Policy,
        *,
        briefs: Briefs,
        checks: Checks,
        words: Words,
        secrets: Privacy,
        alerter: Alerter = _no_alerts,
        before_tools: BeforeTools = _untracked,
        now: Callable[[], int] = now_ms,
    ) -> None:
        """The first of the `hosts` is the one that is meant when none is named."""
        self.log, self.briefs, self.words, self.secrets, self.now = log, briefs, words, secrets, now
        self.checks = checks
        self.hosts: Mapping[str, Host] = {host.name: host for host in hosts}
        self.tasks: TaskGroup | None = None
        self.forgettings = 0  # they change the log and add no event
        self._alerter = alerter
        pause = log.reader.last_system(system.AllPaused)
        in_force = i.PolicyAdopted(
            at=0,
            version=policy.version,
            decider=DECIDER_VERSION,
            policy=policy,
            all_paused=bool(pause and pause.paused),
        )
        self._committer = committer = Committer(log, self, in_force, self._review)
        self._timers = Timers(now, self._wake, committer.check_clock)
        alerts = OwnAlerts(committer, self.alert, words)
        self._storage_alarm = StorageAlarm(committer, alerts)
        day = DayTally(log.reader, now)
        self.watchers = {
            host.name: HostWatcher(
                host,
                committer,
                (HostAlarm(host, committer, alerts), self._storage_alarm),
                log.reader,
                day,
                self._review_all,
                before_tools,
            )
            for host in hosts
        }

    async def run(self) -> None:
        """Until cancelled. That is as safe as a crash: the next run finds what is owed in the log."""
        for session in self.log.reader.unsettled():
            next(iter(self.watchers.values())).actor(session)
        self.adopt(self.policy)
        try:
            async with anyio.create_task_group() as self.tasks:
                for part in (self._committer, self._timers, self._storage_alarm):
                    self.tasks.start_soon(part.run)
                for name, watcher in self.watchers.items():
                    self.tasks.start_soon(watcher.alarm.run)
                    self.tasks.start_soon(self.hosts[name].watch, watcher)
                self._review_all()
        finally:
            self.tasks = None

    def close(self, *, by_person: bool) -> None:
        """Write the last words, once `run` has ended. After a person's Ctrl-C, no work resumes by itself."""
        for actor in self._committer.actors.values():
            if by_person and (actor.state.working or actor.mailbox):
                self._committer.post(actor, i.ShutDown(at=self.now()))
        self._committer.flush()
        self.record(system.SupervisorStopped(at=self.now(), by_person=by_person))
        self._committer.flush()

    # What people see and ask

    @property
    def policy(self) -> Policy:
        return self._committer.in_force.policy

    @property
    def all_paused(self) -> bool:
        return self._committer.in_force.all_paused

    def is_up(self, host: str) -> bool:
        """Whether one of that host's connections has caught up."""
        return self.tasks is not None and bool(self.watchers[host].connections)

    def joined_at(self, host: str) -> int:
        """When one last did. The log has that only a transaction later."""
        return self.watchers[self.host(host).name].joined_at

    def reaches(self, session: str) -> bool:
        """Whether the session's own has. Until then the log may be out of date."""
        name = state.host if (state := self.state(session)) else ""
        return (not name or name in self.hosts) and self.tasks is not None and self.host(name).reaches(session)

    def waits_for(self, host: str) -> bool:
        """Whether any session's work is cut off from that host."""
        return bool(self.watchers[host].alarm.cut_off())

    @property
    def storage_error(self) -> StorageError | None:
        return self._committer.storage_error

    @property
    def last_id(self) -> int:
        """Of the newest event that an actor or the supervisor has committed."""
        return self._committer.last_id

    def host(self, name: str = "") -> Host:
        return self.hosts[name] if name else next(iter(self.hosts.values()))

    def state(self, session: str) -> State | None:
        actor = self._committer.actors.get(session)
        return actor.state if actor else self.log.reader.state(session)

    def secrets_of(self, session: str) -> ChainSecrets:
        state = self.state(session)
        return self.secrets.of(state.root if state else session)

    def live_end(self, session: str) -> str:
        while (state := self.state(session)) and state.phase == "handed-off" and state.successor:
            session = state.successor
        return session

    def live_state(self, session: str) -> State | None:
        return self.state(self.live_end(session))

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on committed state. Waiters slow no actor, however slow they are themselves."""
        await self._committer.until(condition)

    async def caught_up(self, session: str) -> None:
        """Wait until the session's mail has been decided."""
        while (actor := self._committer.actors.get(session)) and actor.mailbox:
            await self._committer.next_transaction()

    async def open_for(self, task: str, directory: str, host: str = "", permission: str | None = None) -> str:
        """An empty session that is named after the task."""
        return await self.host(host).open_session(directory, title_of(self.secrets.mask(task)), permission)

    async def start(self, task: str, directory: str, host: str = "") -> str:
        session = await self.open_for(task, directory, host)
        await self.command(session, i.TaskGiven(at=self.now(), text=task))
        return session

    async def command(self, session: str, command: i.Input) -> Step:
        """Returns once it is on disk. Raises `CommandDeclined` or `StorageError`."""
        actor = self._committer.actor(session)
        decline_if_imported(actor.state)
        step = await self._committer.ask(actor, command)
        for decision in step.decisions:
            if isinstance(decision, Declined):
                raise CommandDeclined(decision.reason)
        return step

    async def tell_chain(self, session: str, message: i.Input) -> Step:
        """The same, to whichever session is the chain's live end when the input is decided."""
        while True:
            actor = self._committer.actor(self.live_end(session))
            # Only mail that is ahead of ours could hand this session off in between.
            if not any(isinstance(letter.message, i.SuccessorMade | i.Rejoined) for letter in actor.mailbox):
                return await self.command(actor.state.session, message)
            if self.storage_error:
                raise self.storage_error
            await self._committer.next_transaction()

    def adopt(self, policy: Policy) -> None:
        last = self.log.reader.last_system(system.PolicyLoaded)
        rejected = self.log.reader.last_system(system.PolicyRejected)
        if last is None or last.version != policy.version or (rejected and rejected.at >= last.at):
            self.record(system.PolicyLoaded(at=self.now(), version=policy.version, policy=policy))
        self._put_in_force(replace(self._committer.in_force, version=policy.version, policy=policy))

    def pause_all(self, paused: bool) -> None:
        self._committer.record_now(system.AllPaused(at=self.now(), paused=paused))
        self._put_in_force(replace(self._committer.in_force, all_paused=paused))

    def record(self, event: system.SystemEvent) -> None:
        self._committer.record(event)

    def add_imported(self, commits: Sequence[Commit]) -> None:
        self._committer.append(commits)

    @contextmanager
    def forgetting(self) -> Iterator[Log]:
        """The log, with all mail in it, for a block that deletes sessions and does not await."""
        self._committer.flush()
        try:
            yield self.log
        finally:
            self.forgettings += 1
            self._committer.drop_forgotten()

    # What actors ask

    async def report(self, actor: SessionActor, outcome: i.Outcome) -> Step:
        return await self._committer.ask(actor, outcome, keep=True)

    async def alert(self, title: str, text: str) -> int:
        return await self._alerter(self.secrets.mask(title), self.secrets.mask(text))

    def _put_in_force(self, in_force: i.PolicyAdopted) -> None:
        self._committer.in_force = in_force
        for actor in self._committer.actors.values():
            if actor.state.in_force.version and not actor.state.imported and not follows(actor.state, in_force):
                self._committer.post(actor, None)

    def _review(self, actor: SessionActor) -> None:
        try:
            actor.act()
            self._timers.review(actor)
        except Exception as error:
            logger.exception("Cannot tell what %s owes.", actor.state.session)
            if actor.state.phase not in ("stopped", "handed-off"):
                self._committer.post(actor, i.ActorBroke(at=self.now(), error=type(error).__name__))

    def _review_all(self) -> None:
        for actor in self._committer.actors.values():
            self._review(actor)

    def _wake(self, actor: SessionActor) -> None:
        # Until the host has caught us up, the state may be out of date. Every timer is looked at again then.
        if actor.reachable:
            self._committer.post(actor, i.Woke(at=self.now()))
