"""What a sleep of the machine, or a clock that is set back, does to a session's times."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from machines.effects import Alert
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_inbox, in_streak
from machines.outcome import in_work
from machines.session import states
from machines.state import State
from machines.turn import Starting

FOLDS = Folds()
Postponed = TypeVar("Postponed", states.Briefing, Alert)


@FOLDS.on(i.ClockJumped)
def _jumped(state: State, jump: i.ClockJumped) -> State:
    """After a sleep, what was due meanwhile is due. A clock that was set back takes every deadline with it."""
    if jump.by_ms <= 0:
        return _set_back(state, lambda _: jump.by_ms)
    with_host = state.turn_open or (isinstance(state.turn, Starting) and not state.turn.wake)
    return replace(state, turn=replace(state.turn, at=state.turn.at + jump.by_ms)) if with_host else state


@FOLDS.on(i.Rejoined)
def _rejoined(state: State, now: i.Rejoined) -> State:
    """A time that lies ahead is from before a set-back. Others may have been moved already, so each goes by itself."""
    return _set_back(state, lambda began: min(0, now.at - began))


def _set_back(state: State, by: Callable[[int], int]) -> State:
    """`by` says how far to move a wait that began at the given time."""
    current, fallback, streak, work = state.current, state.chain.fallback, state.streak, state.chain.work

    def moved(time: int, began: int | None = None) -> int:
        return time + by(time if began is None else began)

    def postponed(work: Postponed, due: int) -> Postponed:
        return replace(work, due=moved(due, work.postponed_at), postponed_at=moved(work.postponed_at))

    if isinstance(current, states.BackingOff):
        current = replace(current, plan=replace(current.plan, due=moved(current.plan.due, current.incident.at)))
    if isinstance(current, states.Recovering):
        current = replace(current, incident=replace(current.incident, at=moved(current.incident.at)))
    if isinstance(current, states.Briefing) and current.due is not None:
        current = postponed(current, current.due)
    if fallback:
        fallback = replace(fallback, since=moved(fallback.since), return_at=moved(fallback.return_at, fallback.since))
    effects = tuple(postponed(each, each.due) if isinstance(each, Alert) else each for each in state.pending)
    resting = {model: moved(until, streak.since) for model, until in streak.resting.items()}
    state = in_streak(in_chain(state, fallback=fallback), since=moved(streak.since), resting=resting)
    awaited = {job: moved(since) for job, since in work.awaited_jobs.items()}
    state = in_work(state, awaited_jobs=awaited, goal_at=work.goal_at and moved(work.goal_at))
    state = in_inbox(state, resumed_at=state.inbox.resumed_at and moved(state.inbox.resumed_at))
    return replace(state, current=current, pending=effects, turn=replace(state.turn, at=moved(state.turn.at)))
