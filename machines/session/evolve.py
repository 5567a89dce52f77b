"""How each event changes the state. It applies what was recorded and judges nothing, so old logs always rebuild."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from machines import (
    arrivals,
    brake,
    clock_jumps,
    held,
    inbox,
    meter,
    notes,
    outcome,
    pending,
    requests,
    rounds,
    spending,
    stated_waits,
    streak,
    switching,
    turn,
)
from machines.chain import numbered
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.codec import KINDS
from machines.folding import Fold, Folds, in_chain, in_inbox, in_meter
from machines.session import data
from machines.state import State
from machines.vocabulary import Event, Message

FOLDS = Folds()

_OF_A_TURN = frozenset({i.StepAsked, i.StepFinished, i.TurnEnded, i.TurnFailed})


def is_stale(state: State, event: Any) -> bool:
    """Hosts repeat themselves, and report on turns that are over."""
    if type(event) in _OF_A_TURN:
        return event.turn != state.turn.number or not isinstance(state.turn, turn.InTurn)
    return type(event) is i.TurnStarted and event.turn <= state.turn.number


def evolve(state: State, event: Event) -> State:
    for fold in FOLDS[i.Observation] if is_stale(state, event) else _FOLDS[type(event)]:
        state = fold(state, event)
    return state


def fold(state: State, events: Iterable[Event]) -> State:
    for event in events:
        state = evolve(state, event)
    return state


@FOLDS.on(i.Observation)
def _observed(state: State, seen: i.Observation) -> State:
    if seen.cursor is None and seen.late == state.catching_up:
        return state
    return replace(state, cursor=seen.cursor or state.cursor, catching_up=seen.late)


@FOLDS.on(d.Decision)
def _numbered(state: State, _: d.Decision) -> State:
    return replace(state, serial=state.serial + 1)


def _turn_moved(state: State, event: Event) -> State:
    move = turn.MOVES.get((type(state.turn), type(event)))
    return replace(state, turn=move(state.turn, event)) if move else state


@FOLDS.on(i.SessionSeen)
def _seen(state: State, seen: i.SessionSeen) -> State:
    title, directory = seen.title or state.title, seen.directory or state.directory
    imported, host = state.imported or seen.imported, seen.host or state.host
    return replace(state, title=title, directory=directory, imported=imported, host=host)


@FOLDS.on(i.Rejoined)
def _rejoined(state: State, now: i.Rejoined) -> State:
    return replace(state, host=now.host or state.host, abilities=now.abilities)


@FOLDS.on(i.PolicyAdopted)
def _policy_adopted(state: State, adopted: i.PolicyAdopted) -> State:
    if state.in_force.decider not in (0, adopted.decider) and state.working:  # it may have sent what it never declared
        state = in_inbox(state, status="doubted")
    return replace(state, in_force=adopted)


@FOLDS.on(i.PauseAsked, i.ResumeAsked)
def _paused(state: State, asked: i.Input) -> State:
    return in_chain(state, paused=isinstance(asked, i.PauseAsked))


@FOLDS.on(i.Inherited)
def _inherited(state: State, inherited: i.Inherited) -> State:
    chain = spending.joined(inherited.chain, state)
    state = in_meter(state, model=state.meter.model or inherited.model)
    state = in_meter(state, spent_tokens=chain.spent_tokens, worked_ms=chain.worked_ms)
    chain = replace(chain, notes=chain.notes + state.chain.notes, arrivals=chain.arrivals + state.chain.arrivals)
    title = numbered(chain.title, len(chain.earlier) + 1)
    state = replace(state, chain=chain, title=title, directory=inherited.directory)
    state = replace(state, host=state.host or inherited.host, abilities=inherited.abilities)
    if inherited.message is None:
        return state
    ours = (Message(id=inherited.message, kind="brief", text=inherited.brief), *inherited.tasks, *state.inbox.ours)
    state = in_inbox(state, ours=ours, takes_over=chain.earlier[-1], goal_armed=inherited.goal_armed)
    state = in_inbox(state, source_cursor=inherited.source_cursor)
    starts = inherited.wake and not state.halted  # the person may have stopped it as soon as it was made
    return _turn_moved(state, d.StartRequested(at=inherited.at, by_person=False)) if starts else state


# In order: the meter, the streak and the rounds read the turn before it moves, and the inbox before that does.
_TURN: dict[type, list[Fold]] = {event: [_turn_moved] for _, event in turn.MOVES}
_PARTS = (
    stated_waits.FOLDS,  # before the meter forgets which model had the step
    *(outcome.FOLDS, switching.FOLDS, meter.FOLDS, spending.FOLDS, streak.FOLDS, brake.FOLDS),
    *(pending.FOLDS, clock_jumps.FOLDS, FOLDS, data.FOLDS),
    *(rounds.FOLDS, _TURN, outcome.AFTER_THE_TURN, arrivals.FOLDS, inbox.FOLDS),
    *(held.FOLDS, notes.FOLDS, requests.FOLDS),
)
_FOLDS = {
    kind: tuple(fold for part in _PARTS for base in reversed(kind.__mro__) for fold in part.get(base, ()))
    for kind in KINDS.values()
}
