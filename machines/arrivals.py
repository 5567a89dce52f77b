"""What reached an earlier session of the chain, until the declared inbox has moved it here."""

from msgspec.structs import replace

from machines.chain import Arrival
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_inbox, in_state
from machines.session.states import HandedOff
from machines.state import State

FOLDS = Folds()


def waking(state: State) -> Arrival | None:
    """A person's message always starts a turn. A job's result does not in a session that is held back."""
    held_back = state.paused or state.halted or state.stop is not None or state.working
    found = (each for each in state.chain.arrivals if not each.quiet and (each.by_person or not held_back))
    return max(found, key=lambda each: each.by_person, default=None)


def last_written(state: State, source: str) -> int | None:
    """When the person wrote the newest of their messages that are to come from there and start a turn."""
    theirs = (each.at for each in state.chain.arrivals if each.source == source and not each.quiet)
    return max(filter(None, theirs), default=None)


def stopped_since(state: State, at: int, now: int) -> bool:
    """After a set-back the stop also came later than all that the clock had shown before."""
    stopped_at, set_back_from = state.inbox.stopped_at, state.inbox.set_back_from
    if not state.halted or stopped_at is None:
        return False
    return _is_earlier(at, stopped_at, now) or (stopped_at < set_back_from and _is_earlier(at, set_back_from, now))


def _is_earlier(at: int, stopped_at: int, now: int) -> bool:
    """A time that lies ahead is from before the clock was set back."""
    if at <= now < stopped_at:  # a message that is further behind than the stop is ahead is taken to be from then too
        return stopped_at - now <= now - at
    return at <= stopped_at or stopped_at <= now < at


@FOLDS.on(i.Arrived)
def _arrived(state: State, arrived: i.Arrived) -> State:
    arrivals = state.chain.arrivals
    known = any(each.id == arrived.arrival.id for each in arrivals)
    return state if known else in_chain(state, arrivals=(*arrivals, arrived.arrival))


def is_stop(event: i.Input) -> bool:
    return isinstance(event, i.PersonStopped) or (isinstance(event, i.TurnEnded) and event.outcome == "cancelled")


@FOLDS.on(i.ClockJumped)
def _clock_jumped(state: State, jump: i.ClockJumped) -> State:
    reached = max(state.inbox.set_back_from, jump.at - jump.by_ms)
    return in_inbox(state, set_back_from=reached) if jump.by_ms < 0 else state


@FOLDS.on(i.PersonStopped, i.TurnEnded)
def _stop_dated(state: State, event: i.PersonStopped | i.TurnEnded) -> State:
    return in_inbox(state, stopped_at=event.at) if is_stop(event) and state.halted else state


@FOLDS.on(i.PersonStopped, i.TurnEnded, i.Arrived)
def _outranked_by_stop(state: State, event: i.Input) -> State:
    """What the person wrote before they stopped this session can arrive here, or leave here, after that stop."""
    if not state.halted:
        return state

    def outranked(arrival: Arrival) -> Arrival:
        came_first = arrival.at is not None and (is_stop(event) or stopped_since(state, arrival.at, event.at))
        return replace(arrival, quiet=True) if came_first else arrival

    if isinstance(state.current, HandedOff):
        relays = tuple(replace(each, arrival=outranked(each.arrival)) for each in state.current.relays)
        return in_state(state, HandedOff, relays=relays)
    return in_chain(state, arrivals=tuple(map(outranked, state.chain.arrivals)))


@FOLDS.on(d.InboxDeclared)
def _asked_for(state: State, declared: d.InboxDeclared) -> State:
    arrivals = (
        replace(each, effects=(*each.effects, declared.effect)) if each.id in declared.arrivals else each
        for each in state.chain.arrivals
    )
    return in_chain(state, arrivals=tuple(arrivals))


@FOLDS.on(i.EffectFailed)
def _refused(state: State, failed: i.EffectFailed) -> State:
    """That stops the session. It waits for the next turn as a job's result does, or it would be refused for ever."""
    declared = state.inbox.declared
    if failed.effect != declared.effect or not declared.wake:
        return state
    return in_chain(state, arrivals=tuple(replace(each, by_person=False) for each in state.chain.arrivals))


@FOLDS.on(i.InboxSet, i.EffectDone)
def _moved(state: State, outcome: i.Outcome) -> State:
    """In format 1 an arrival's id was that of its effect."""
    declared = state.inbox.declared
    left = {each.id: each for each in state.chain.arrivals if outcome.effect not in (each.id, *each.effects)}
    declared = replace(declared, arrivals=tuple(each for each in declared.arrivals if each in left))
    return in_inbox(in_chain(state, arrivals=tuple(left.values())), declared=declared)
