"""What the rules and the caps count: failures since the model last answered, and tries since a person last spoke."""

from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, counted, in_chain, in_streak
from machines.state import State, Streak
from machines.turn import Resting

FOLDS = Folds()


@FOLDS.on(d.Moved)
def _counted(state: State, moved: d.Moved) -> State:
    if moved.source == "stopped":
        return in_chain(state, attempts={})
    incident, streak = state.turn.incident if isinstance(state.turn, Resting) else None, state.streak
    if moved.to != "failed" or incident is None:
        return state
    kind = repr((incident.failure.code, incident.failure.status, incident.failure.signals))
    since, identical = streak.since if streak.last else incident.at, streak.identical + 1 if kind == streak.last else 1
    return in_streak(state, since=since, in_a_row=streak.in_a_row + 1, identical=identical, last=kind)


@FOLDS.on(d.FailureJudged)
def _judged(state: State, judged: d.FailureJudged) -> State:
    state = in_streak(state, made_room=state.streak.made_room or judged.failure_class == "context")
    return in_chain(state, attempts=counted(state.chain.attempts, judged.rule)) if judged.rule else state


@FOLDS.on(d.RetryPlanned)
def _model_rests(state: State, plan: d.RetryPlanned) -> State:
    incident, model = state.incident, state.meter.model
    if not (incident and model and plan.switch_reason in ("long-wait", "refused")):
        return state
    rest_s = incident.failure.wait_s or 2 * state.policy.recovery.patience_s  # so, not in this outage
    return in_streak(state, resting={**state.streak.resting, model: incident.at + round(rest_s * 1000)})


@FOLDS.on(d.ModelSwitchRequested, d.ModelReturnRequested)
def _other_model(state: State, _: d.Decision) -> State:
    return in_streak(state, in_a_row=0)


@FOLDS.on(i.HostCompacted, i.Compacted)
def _resume_compacted_away(state: State, _: i.Input) -> State:
    return in_streak(state, resume_read=False)


@FOLDS.on(i.MessageRead)
def _resume_read(state: State, read: i.MessageRead) -> State:
    is_resume = any((each.id, each.kind) == (read.message, "resume") for each in state.inbox.ours)
    return in_streak(state, resume_read=True) if is_resume and state.streak.last else state


@FOLDS.on(i.StepFinished)
def _answered(state: State, step: i.StepFinished) -> State:
    if not (state.streak.last or state.chain.attempts):
        return state
    return in_streak(state, resume_read=False) if step.cut or step.leaked else _fresh_start(state, step)


@FOLDS.on(i.PersonSpoke, i.TaskGiven, d.HandedOff)
def _fresh_start(state: State, _: object) -> State:
    return replace(in_chain(state, attempts={}), streak=Streak())


@FOLDS.when_person_steps_in
def _caps_reset(state: State, _: i.Input) -> State:
    return in_chain(state, resumes=0, handoffs=0, handoffs_without_progress=0)
