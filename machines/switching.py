"""The fallback that a chain is on, until it is back on its own model or the person chooses another."""

from msgspec.structs import replace

from machines import pending
from machines.chain import Fallback
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_meter
from machines.meter import at_next_step
from machines.state import State

FOLDS = Folds()


@FOLDS.on(i.StepAsked, i.ModelChosen)
def _person_chose_another(state: State, seen: i.StepAsked | i.ModelChosen) -> State:
    fallback = state.chain.fallback
    chosen = fallback and seen.model not in (None, fallback.tried[-1]) and not pending.selection(state)
    return in_chain(state, fallback=None) if chosen else state


@FOLDS.on(d.ModelSwitchRequested)
def _switch_requested(state: State, switch: d.ModelSwitchRequested) -> State:
    earlier = state.chain.fallback
    original = earlier.original if earlier else switch.source
    if original is None or original == switch.to:
        return in_chain(state, fallback=None)
    fallback = Fallback(
        original=original,
        tried=(*(earlier.tried if earlier else ()), switch.to),
        since=earlier.since if earlier else state.turn.at,
        return_at=switch.return_at,
        capacity=earlier.capacity if earlier else at_next_step(state).meter.capacity,
        at_reset=switch.at_reset,
    )
    return in_chain(state, fallback=fallback)


@FOLDS.on(i.EffectFailed)
def _switch_refused(state: State, failed: i.EffectFailed) -> State:
    fallback, asked = state.chain.fallback, pending.selection(state)
    # A step on that model shows that the switch was made, whatever failed after it.
    if not (fallback and asked and asked.id == failed.effect) or state.meter.model == asked.model:
        return state
    return in_chain(state, fallback=replace(fallback, tried=fallback.tried[:-1]) if fallback.tried[1:] else None)


@FOLDS.on(d.ModelSwitchUndone)
def _switch_undone(state: State, undone: d.ModelSwitchUndone) -> State:
    return in_meter(state, windows={**state.meter.windows, undone.to: None})


@FOLDS.on(d.ModelReturnRequested)
def _return_requested(state: State, _: d.ModelReturnRequested) -> State:
    return in_chain(state, fallback=None)


@FOLDS.on(d.ModelReturnPostponed)
def _return_postponed(state: State, _: d.ModelReturnPostponed) -> State:
    return in_chain(state, fallback=state.chain.fallback and replace(state.chain.fallback, overdue=True))


@FOLDS.on(i.ModelSelected)
def _model_selected(state: State, selected: i.ModelSelected) -> State:
    fallback = state.chain.fallback
    kept = fallback if fallback and selected.model == fallback.tried[-1] else None
    return in_meter(in_chain(state, fallback=kept), model=selected.model)
