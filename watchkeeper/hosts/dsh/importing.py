"""Puts DSH's past sessions through the machine, to show what we would have done. Nothing is ever acted on."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from eventstore.ids import IMPORTED
from eventstore.log import Commit
from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy.rules import with_matches
from machines.policy.settings import Policy
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.owed import remind_time, retry_time, return_time
from machines.state import State
from machines.turn import Holding
from watchkeeper.hosts.dsh.log_observer import LogObserver
from watchkeeper.hosts.dsh.logs import Header, LogCut, LogDamaged, LogFile
from watchkeeper.hosts.dsh.past_calls import PastCalls, Subagents
from watchkeeper.hosts.dsh.translate import Cursor
from watchkeeper.privacy.masking import Known
from watchkeeper.privacy.scrubbing import Scrubber
from watchkeeper.privacy.texts import has_text

_COMMITS_PER_BATCH = 200


class Imported(Struct, kw_only=True):
    """What came of one log. The counts are of what this import added."""

    file: str
    result: Literal["imported", "unchanged", "subagent", "empty", "unreadable"] = "empty"
    session: str | None = None
    title: str = ""
    events: int = 0
    failures: int = 0
    retries: int = 0
    handoffs: int = 0
    stops: int = 0
    cut: str | None = None  # where a crash ended the log
    damage: str | None = None  # why the rest could not be read


class Import:
    """One log. Making it reads the file; `batches` then gives what is to be appended."""

    def __init__(self, file: LogFile, *known: Known, subagents: Subagents | None = None) -> None:
        self._masked = Scrubber(redact=False, known=known)
        self.report = report = Imported(file=file.name)
        self._observer: LogObserver | None = None
        self._past = PastCalls()
        try:
            for item in file.read():
                if isinstance(item, Header):
                    if item.is_subagent:
                        report.result = "subagent"
                        return
                    report.session, self._observer = item.id + IMPORTED, LogObserver(item)
                elif self._observer:
                    self._observer.feed(item)
                    self._past.feed(item)
        except LogCut as cut:
            report.cut = str(cut)
        except LogDamaged as damage:
            report.result, report.damage = "unreadable", str(damage)
        if subagents and report.session:
            self._past.calls += subagents.calls_under(report.session.removesuffix(IMPORTED))

    def batches(self, policy: Policy, state_of: Callable[[str], State | None]) -> Iterator[list[Commit]]:
        """Only what the stream lacks, so an import that is repeated or was interrupted adds nothing twice."""
        observer, report = self._observer, self.report
        if observer is None or report.session is None or (introduction := self._masked(observer.introduction)) is None:
            return
        state = state_of(report.session)
        if state and not state.imported:
            report.result, report.damage = "unreadable", f"a watched session has the id {report.session}"
            return
        report.result, report.title = "unchanged", introduction.title
        done = Cursor.parse(state.cursor) if state and state.cursor else None
        groups = (group for group in observer.seen if _is_past(done, group[-1]))
        news = list(_interleaved(groups, self._past.calls, done or Cursor(-1, 0, 0)))
        if not news:
            return
        report.result = "imported"
        shadow = _Shadow(state or State(session=report.session), policy, observer.held_for_handoff)
        if state is None:
            shadow.take(introduction)
        if (shadow.state.in_force.version, shadow.state.in_force.decider) != (policy.version, DECIDER_VERSION):
            at = news[0][0].at
            shadow.take(i.PolicyAdopted(at=at, version=policy.version, decider=DECIDER_VERSION, policy=policy))
        for group in news:
            for observation in group:
                shadow.observe(self._masked(observation) if has_text(type(observation)) else observation)
            if len(shadow.commits) >= _COMMITS_PER_BATCH or group is news[-1]:
                batch, shadow.commits = shadow.commits, []
                self._count(batch)
                yield batch

    def _count(self, batch: list[Commit]) -> None:
        kinds = [type(event) for cause, decisions, _ in batch for event in (cause, *decisions)]
        self.report.events += len(kinds)
        self.report.failures += kinds.count(i.TurnFailed)
        self.report.retries += kinds.count(d.RetryPlanned) + kinds.count(d.CompactionRequested)
        self.report.handoffs += kinds.count(d.HandoffRequested)
        self.report.stops += kinds.count(d.Stopped)


def _interleaved(
    groups: Iterable[list[i.Observation]], calls: list[i.Spent], place: Cursor
) -> Iterator[list[i.Observation]]:
    """By time, each with a cursor that covers both. A call's number is its rank among the calls."""
    fresh: list[list[i.Observation]] = [[call] for call in sorted(calls, key=lambda call: call.at)[place.call :]]
    for *first, last in heapq.merge(groups, fresh, key=lambda group: group[-1].at):
        place = (
            Cursor.parse(last.cursor)._replace(call=place.call) if last.cursor else place._replace(call=place.call + 1)
        )
        yield [*first, replace(last, cursor=str(place))]


def _is_past(done: Cursor | None, observation: i.Observation) -> bool:
    assert observation.cursor
    place = Cursor.parse(observation.cursor)
    return done is None or place.seq > done.seq or place.time > done.time  # a crash makes DSH reuse seqs


class _Shadow:
    """Decides as a live session would, beside a history that took no notice."""

    def __init__(self, state: State, policy: Policy, held_for_handoff: set[tuple[int, int]]) -> None:
        self.state = state
        self._held_for_handoff = held_for_handoff
        self.commits: list[Commit] = []
        self._policy = policy
        self._held_turn: int | None = None

    def observe(self, observation: i.Observation) -> None:
        self._fire_timers(before=observation.at)
        if isinstance(observation, i.TurnFailed):
            observation = replace(observation, failure=with_matches(observation.failure, self._policy))
        elif isinstance(observation, i.StepAsked):
            holds = isinstance(take_step(self.state, observation).state.turn, Holding)
            if not holds and (observation.turn, observation.step) in self._held_for_handoff:
                self.take(i.HandoffAsked(at=observation.at))
            repeats = holds and observation.turn == self._held_turn
            self._held_turn = observation.turn if holds else None
            if repeats and observation.cursor is None:
                return  # once we would have held a turn, saying so again at each of its steps tells nothing
        self.take(observation)

    def take(self, cause: i.Input) -> None:
        step = take_step(self.state, cause)
        self.state = step.state
        self.commits.append(Commit(cause, step.decisions, step.state))

    def _fire_timers(self, before: int) -> None:
        """All but the stall timer: a log cannot say whether a quiet model was streaming."""
        while True:
            times = (retry_time(self.state), return_time(self.state), remind_time(self.state))
            due = min((time for time in times if time is not None and time <= before), default=None)
            if due is None:
                return
            self.take(i.Woke(at=due))
