"""What another policy would have done with a session's recorded inputs, up to the first thing done otherwise."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from eventstore.reader import Reader
from eventstore.recording import REDACTED, Source
from eventstore.replay.steps import RecordedStep, steps_in
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.rules import with_matches
from machines.policy.settings import Policy
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.owed import wake_time
from machines.state import NO_POLICY, State
from machines.vocabulary import Capacity, Event

# What was done, and the fields that make it what it is. All else is evidence or bookkeeping.
_DEEDS: dict[type[Event], tuple[str, ...]] = {
    d.HoldRequested: ("purpose",),
    d.HandoffRequested: (),
    d.BriefRequested: ("ask_model", "model"),
    d.BriefPostponed: ("due",),
    d.SuccessorRequested: (),
    d.HandedOff: (),
    d.RetryPlanned: ("due", "switch_to"),
    d.ModelSwitchRequested: ("to",),
    d.ModelReturnRequested: ("to",),
    d.ModelSwitchUndone: (),
    d.ModelReturnPostponed: (),
    d.ImagesDropRequested: (),
    d.CompactionRequested: (),
    d.ResumeRequested: (),
    d.StallFound: (),
    d.Redirected: (),
    d.CheckRequested: (),
    d.RoundStarted: (),
    d.RoundsEnded: (),
    d.Stopped: (),
    d.SubagentHeld: (),
    d.Notified: ("about", "alert"),
    d.AlertPostponed: (),
    d.NoteMoved: ("note", "status"),
}
_INCIDENTS = (i.TurnFailed, d.TurnLost, d.HandoffRequested, d.Redirected, d.RoundStarted, d.RoundsEnded, d.Stopped)

Missing = Literal["text", "window", "probe", "check"]


class Comparison(Struct, frozen=True, kw_only=True):
    session: str
    result: Literal["same", "different", "cannot-tell"]
    event: int | None = None  # the input where the two part
    at: int | None = None
    by_timer: bool = False  # they part before that input, at a timer that only the other policy would have set
    did: tuple[Event, ...] = ()
    would: tuple[Event, ...] = ()
    missing: Missing | None = None  # what the record would need for an answer
    decider: int = DECIDER_VERSION  # if it is another, the difference may come from the code and not the policy


class _Guess(NamedTuple):
    """One way to fill what the record lacks. If all ways agree, the gap does not matter."""

    phrase: str = ""  # that a removed error text holds
    window: Capacity | None = Capacity(window=1 << 40)  # of a model whose window was not recorded


def compare(source: Source, session: str, policy: Policy, today: i.Windows | None = None) -> Comparison:
    """`today` has the models as the host has them now, for those whose window was not recorded."""
    trial = _Trial(policy, _Guess(), today)
    answers: list[tuple[Comparison, Missing | None]] = [(trial.run(source, session), None)]
    if trial.lacks_window:
        answers.append((_Trial(policy, _Guess(window=None), today).run(source, session), "window"))
    for phrase in sorted(trial.unsure_of):
        answers.append((_Trial(policy, _Guess(phrase), today).run(source, session), "text"))
    first = answers[0][0]
    doubts = [(answer, missing) for answer, missing in answers if _gist(answer) != _gist(first)]
    if not doubts:
        return first
    earliest, missing = min(doubts, key=lambda doubt: _place(doubt[0]))
    return replace(min(first, earliest, key=_place), result="cannot-tell", missing=missing, would=())


def compare_incidents(
    reader: Reader, policy: Policy, today: i.Windows | None = None, *, limit: int = 50
) -> Iterator[Comparison]:
    """What a policy would have changed in the latest `limit` sessions that had a failure, a handoff or a stop."""
    seen: set[str] = set()
    for record in reader.records(kinds=_INCIDENTS, newest_first=True):
        if len(seen) == limit:
            return
        if record.session not in seen:
            seen.add(record.session)
            yield compare(reader, record.session, policy, today)


class _Trial:
    """The recorded session, and the same under the other policy, one input at a time."""

    def __init__(self, policy: Policy, guess: _Guess, today: i.Windows | None) -> None:
        self.unsure_of: set[str] = set()
        self.lacks_window = False
        self._policy, self._version, self._guess = policy, policy.version, guess
        self._today = today or {}

    def run(self, source: Source, session: str) -> Comparison:
        real, trial = State(session=session), State(session=session, in_force=replace(NO_POLICY, policy=self._policy))
        for step in steps_in(source.records(session)):
            parted = Comparison(session=session, result="different", event=step.id, decider=_decider(real))
            # Ids and jitter are drawn from the serial, and the record's later inputs name the real ids.
            trial = replace(trial, serial=real.serial)
            if (due := _earlier_timer(real, trial, step)) is not None:
                woke = take_step(trial, i.Woke(at=due))
                if deeds(woke.decisions):
                    return replace(parted, at=due, by_timer=True, would=tuple(woke.decisions))
                if _probes(woke.decisions) and not real.imported:
                    return replace(parted, at=due, by_timer=True, result="cannot-tell", missing="probe")
            if _had_more_time(real, trial, step.cause):
                return replace(parted, at=step.cause.at, result="cannot-tell", missing="check")
            other = take_step(trial, self._as_it_would_arrive(step.cause, real))
            if deeds(other.decisions) != deeds(step.decisions):
                return replace(parted, at=step.cause.at, did=tuple(step.decisions), would=tuple(other.decisions))
            real, trial = step.applied_to(real), other.state
        return Comparison(session=session, result="same")

    def _as_it_would_arrive(self, cause: i.Input, real: State) -> i.Input:
        match cause:
            case i.PolicyAdopted():
                return replace(cause, policy=self._policy, version=self._version)
            case i.TurnFailed() | i.BriefFailed():
                return replace(cause, failure=self._matched(cause.failure), windows=self._guessed(cause.windows, real))
            case i.Probed():
                return replace(cause, windows=self._guessed(cause.windows, real))
            case i.Checked(run=run) if run.took_s > self._policy.checks.timeout_s != real.policy.checks.timeout_s:
                return replace(cause, run=replace(run, timed_out=True, exit_code=None))
        return cause

    def _guessed(self, windows: i.Windows, real: State) -> i.Windows:
        windows = self._today | windows
        unrecorded = [model for model in self._policy.other_models if model not in windows]
        self.lacks_window |= bool(unrecorded) and not real.imported  # an import assumes that they fit
        return dict.fromkeys(unrecorded, self._guess.window) | windows

    def _matched(self, failure: Failure) -> Failure:
        if failure.message != REDACTED:
            return with_matches(failure, self._policy)
        self.unsure_of |= {rule.message for _, rule in self._policy.table if rule.message}
        return with_matches(replace(failure, message=self._guess.phrase), self._policy)


def _earlier_timer(real: State, trial: State, step: RecordedStep) -> int | None:
    """When the other policy would have woken before this input, and sooner than the real session meant to."""
    due, real_due, cause = wake_time(trial), wake_time(real), step.cause
    nobody_watched = isinstance(cause, i.Rejoined) or (isinstance(cause, i.Observation) and cause.late)
    if due is None or due >= cause.at or nobody_watched or (real_due is not None and real_due <= due):
        return None
    return due


def _had_more_time(real: State, trial: State, cause: i.Input) -> bool:
    """For a check that timed out."""
    timed_out = isinstance(cause, i.Checked) and cause.run.timed_out
    return timed_out and trial.policy.checks.timeout_s > real.policy.checks.timeout_s


def deeds(decisions: Iterable[Event]) -> list[tuple[object, ...]]:
    return [
        (type(decision), *(getattr(decision, name) for name in _DEEDS[type(decision)]))
        for decision in decisions
        if type(decision) in _DEEDS
    ]


def _probes(decisions: Iterable[Event]) -> bool:
    return any(isinstance(decision, d.ProbeRequested) for decision in decisions)


def _decider(state: State) -> int:
    return state.in_force.decider or DECIDER_VERSION


def _gist(answer: Comparison) -> tuple[object, ...]:
    return answer.result, answer.event, answer.at, deeds(answer.would)


def _place(answer: Comparison) -> float:
    return float("inf") if answer.event is None else answer.event
