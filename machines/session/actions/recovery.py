"""From a failed turn to a retry, another model or a compaction."""

from math import ceil
from typing import Literal

from machines import brake, pending
from machines.effects import DropImages, Images
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import FailureClass
from machines.policy import fallbacks
from machines.policy.handoff_point import has_room_on
from machines.policy.rules import delay_for
from machines.policy.settings import Rule
from machines.session.actions.stopping import stop
from machines.session.states import Recovering
from machines.session.step import Action, Step
from machines.vocabulary import BUDGET_STOPS

_IMAGES: tuple[Images, ...] = ("largest-suspect", "suspects", "all")  # by attempt


def judge(step: Step) -> None:
    if step.remedy and step.remedy.judged:
        step.emit(step.remedy.judged)


def stop_by_rule(step: Step) -> None:
    stop(step, step.remedy and step.remedy.stop)


def compact(step: Step) -> None:
    step.emit(d.CompactionRequested(effect=step.new_id()))


def plan_retry(step: Step) -> None:
    assert step.remedy and step.remedy.judged
    judged, rule, switch = step.remedy.judged, step.remedy.rule, step.remedy.switch
    incident, recovery, resumed_at = (
        step.data(Recovering).incident,
        step.state.policy.recovery,
        step.state.inbox.resumed_at,
    )
    if judged.action == "drop-images":
        which = _IMAGES[min(judged.attempt, len(_IMAGES)) - 1]
        step.emit(d.ImagesDropRequested(drop=DropImages(id=step.new_id(), which=which)))
    if rule is None or (switch.to and not rule.to):  # the patience that one model has earned is not owed to the next
        rule = Rule(when="any", action="continue", max_delay_s=recovery.delay_s)
    since_resume_s = recovery.cooldown_s if resumed_at is None else max(0, incident.at - resumed_at) / 1000
    delay = delay_for(
        recovery,
        rule,
        max(1, judged.attempt),
        stated_s=fallbacks.wait_before(step.state, incident, switch),
        fraction=step.fraction(),
        cooldown_s=round(max(0.0, recovery.cooldown_s - since_resume_s), 3),
    )
    # The time that a failure spent in a pause does not make its retry overdue.
    due = max(step.at if step.before.paused else 0, incident.at + ceil(delay.total_s * 1000))
    reason = switch.reason if switch.to else None
    step.emit(d.RetryPlanned(due=due, delay=delay, switch_to=switch.to, switch_reason=reason, unfit=switch.unfit))


def drop_retry(reason: Literal["person", "turn-started"]) -> Action:
    return lambda step: step.emit(d.RetryCancelled(reason=reason))


def resume(step: Step) -> None:
    judged, by_person = step.state.judged, isinstance(step.cause, i.ResumeAsked)
    spent = step.before.stop is not None and step.before.stop.reason in BUDGET_STOPS
    after: FailureClass | Literal["stop", "budget"] = judged.failure_class if judged else "budget" if spent else "stop"
    step.emit(d.ResumeRequested(at=step.at, message=step.resume_id(), after=after, by_person=by_person))


def redirect(step: Step) -> None:
    found = brake.redirect(step.state)
    assert found
    step.emit(found)
    step.emit(d.ResumeRequested(at=step.at, message=step.resume_id(), after=found.reason))


def resume_after_wait(step: Step) -> None:
    step.emit(d.ResumeRequested(at=step.at, message=step.resume_id(), after="wait"))


def switch_model(step: Step) -> None:
    state, incident = step.state, step.data(Recovering).incident
    assert state.retry and state.retry.switch_to
    return_at, at_reset = fallbacks.way_back(state, incident, step.at)
    source, to = state.meter.model, state.retry.switch_to
    step.emit(
        d.ModelSwitchRequested(effect=step.new_id(), source=source, to=to, return_at=return_at, at_reset=at_reset)
    )


def undo_switch(step: Step) -> None:
    refused = pending.selection(step.before)
    assert refused
    step.emit(d.StartAbandoned())
    step.emit(d.ModelSwitchUndone(to=refused.model))


def return_to_own_model(step: Step) -> None:
    fallback = step.state.chain.fallback
    assert fallback
    if has_room_on(step.state, fallback.original, fallback.capacity):
        step.emit(d.ModelReturnRequested(effect=step.new_id(), source=fallback.tried[-1], to=fallback.original))
    else:  # from now on that model's point counts, so the next step hands off, and the successor goes back
        step.emit(d.ModelReturnPostponed(to=fallback.original))
