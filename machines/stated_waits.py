"""Which models have told a chain to wait, and until when. A model's next word replaces its last."""

from math import ceil

from msgspec.structs import replace

from machines.chain import NO_WAIT, StatedWait
from machines.effects import SelectModel
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.folding import Folds, in_chain, in_meter
from machines.session.states import Briefing
from machines.state import State
from machines.vocabulary import Model

FOLDS = Folds()


def _spoke(state: State, models: set[Model], at: int, failure: Failure | None = None) -> State:
    """If it may have been any of several, each is given the wait, and none is let off its own."""
    replaced = (*models, "") if len(models) == 1 else ()
    waits = {model: wait for model, wait in state.chain.waits.items() if model not in replaced and wait.left_ms(at)}
    if failure and failure.wait_s:
        for model in sorted(models):
            waits[model] = StatedWait(at=at, ms=max(waits.get(model, NO_WAIT).left_ms(at), ceil(failure.wait_s * 1000)))
    fallback = state.chain.fallback
    if fallback and fallback.original in models & waits.keys():  # it spoke before the switch took effect
        fallback = replace(fallback, return_at=max(fallback.return_at, at + waits[fallback.original].left_ms(at)))
    return in_chain(state, waits=waits, fallback=fallback)


@FOLDS.on(i.StepFinished, i.TurnFailed)
def _step_answered(state: State, word: i.StepFinished | i.TurnFailed) -> State:
    """If another model was selected during the step, or others are being selected, any may have had the request."""
    meter, failure = state.meter, word.failure if isinstance(word, i.TurnFailed) else None
    if not (state.chain.waits or failure) or (failure and failure.code == "INTERRUPTED"):
        return state
    others = (*meter.left_in_step, *(each.model for each in state.pending if isinstance(each, SelectModel)))
    return _spoke(state, {meter.model or "", *filter(None, others)}, word.at, failure)


@FOLDS.on(i.BriefFailed)
def _brief_refused(state: State, failed: i.BriefFailed) -> State:
    briefing = state.current
    if not (isinstance(briefing, Briefing) and briefing.effect == failed.effect and failed.failure.wait_s):
        return state
    return _spoke(state, {briefing.stand_in or state.meter.model or ""}, failed.at, failed.failure)


@FOLDS.on(i.ModelSelected)
def _selected(state: State, _: i.ModelSelected) -> State:
    meter = state.meter
    return in_meter(state, left_in_step=(*meter.left_in_step, meter.model)) if state.turn_open else state


@FOLDS.on(i.TurnStarted, i.StepAsked)
def _step_begins(state: State, _: i.Input) -> State:
    return in_meter(state, left_in_step=()) if state.meter.left_in_step else state
