"""How full the context is, and the tokens and time that the work has taken."""

from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_meter
from machines.policy.handoff_point import is_past_point
from machines.state import State
from machines.turn import Asking, InTurn
from machines.vocabulary import Capacity, Model

FOLDS = Folds()


def _worked(state: State, until: int) -> int:
    """Read before the turn has moved on. A wait on the person is no work."""
    turn = state.turn
    busy = isinstance(turn, InTurn) and not isinstance(turn, Asking) and until > turn.at
    return state.meter.worked_ms + until - turn.at if busy else state.meter.worked_ms


def _excuse_checked(state: State) -> State:
    return in_meter(state, excuse=None) if state.meter.excuse and not is_past_point(state) else state


@FOLDS.on(i.StepAsked)
def _step_asked(state: State, asked: i.StepAsked) -> State:
    meter = state.meter
    model = asked.model or meter.model
    meter = replace(
        meter,
        model=model,
        capacity=state.chain.corrected(model, asked.capacity),
        used_tokens=asked.used_tokens,
        fixed_tokens=asked.fixed_tokens,
        chosen=None,
        worked_ms=_worked(state, asked.at),
        tools_began_ms=None,
    )
    return _excuse_checked(replace(state, meter=meter))


@FOLDS.on(i.Rejoined)
def _rejoined(state: State, now: i.Rejoined) -> State:
    """So that a chain that leaves its model before the gate has named it knows which to go back to."""
    return in_meter(state, model=state.meter.model or now.model)


@FOLDS.on(i.ModelChosen)
def _model_chosen(state: State, chosen: i.ModelChosen) -> State:
    model = state.meter.model if state.abilities.gate else chosen.model  # with no gate, no step may come to name it
    return in_meter(state, model=model, chosen=(chosen.model, chosen.capacity))


def on_model(state: State, model: Model, declared: Capacity | None) -> State:
    """As a step on that model will find it. The meter has the capacity of the last step's model until then."""
    if declared is None:
        return state
    capacity = state.chain.corrected(model, declared)
    same = (model, capacity.window) == (state.meter.model, state.meter.capacity.window)
    return state if same else in_meter(state, model=model, capacity=capacity)


def at_next_step(state: State) -> State:
    return on_model(state, *state.meter.chosen) if state.meter.chosen else state


@FOLDS.on(i.StepFinished)
def _step_finished(state: State, step: i.StepFinished) -> State:
    meter, prompt, worked_ms = state.meter, step.prompt_tokens, _worked(state, step.at)
    meter = replace(
        meter,
        used_tokens=meter.used_tokens if prompt is None else prompt + step.output_tokens,
        first_prompt_tokens=meter.first_prompt_tokens or prompt,
        answered_by=meter.answered_by if step.cut else meter.model,
        spent_tokens=meter.spent_tokens + (prompt or 0) + step.output_tokens,
        worked_ms=worked_ms,
        tools_began_ms=worked_ms if step.tools else None,
    )
    return _excuse_checked(replace(state, meter=meter))


@FOLDS.on(i.TurnEnded, i.WaitStarted)
def _paused_or_ended(state: State, event: i.Input) -> State:
    return in_meter(state, worked_ms=_worked(state, event.at))


@FOLDS.on(i.TurnFailed)
def _turn_failed(state: State, failed: i.TurnFailed) -> State:
    return in_meter(state, worked_ms=_worked(state, failed.at), windows=failed.windows)


@FOLDS.on(d.FailureJudged)
def _window_named(state: State, judged: d.FailureJudged) -> State:
    model, named = state.meter.model, state.incident and state.incident.failure.limit_tokens
    if judged.failure_class != "context" or not (model and named):
        return state
    state = in_chain(state, named_windows={**state.chain.named_windows, model: named})
    return in_meter(state, capacity=state.chain.corrected(model, state.meter.capacity))


@FOLDS.on(i.Probed)
def _probed(state: State, probed: i.Probed) -> State:
    return in_meter(state, worked_ms=_worked(state, probed.moved_at), windows=probed.windows)


@FOLDS.on(i.HostCompacted)
def _host_compacted(state: State, compacted: i.HostCompacted) -> State:
    return _excuse_checked(in_meter(state, used_tokens=compacted.used_tokens or state.meter.used_tokens))


@FOLDS.on(i.Compacted)
def _compacted(state: State, compacted: i.Compacted) -> State:
    return _excuse_checked(in_meter(state, used_tokens=compacted.after_tokens))


@FOLDS.on(d.CompactionAllowed)
def _compaction_allowed(state: State, allowed: d.CompactionAllowed) -> State:
    return in_meter(state, compactions_allowed=allowed.number, excuse="compaction")


@FOLDS.on(d.HandoffCalledOff, d.Stopped, d.Reopened)
def _waived(state: State, event: d.HandoffCalledOff | d.Stopped | d.Reopened) -> State:
    """Or the person could never go on in this session: the next step would start the same handoff again."""
    if isinstance(event, d.Reopened) or event.reason in ("person", "successor-too-full", "handoff-failed"):
        return _excuse_checked(in_meter(state, excuse="waived"))
    return state


@FOLDS.on(i.AutoHandoffSet)
def _auto_handoff_set(state: State, set_to: i.AutoHandoffSet) -> State:
    return in_meter(in_chain(state, auto_handoff=set_to.enabled), excuse=None)
