"""What is to be done about a failed turn, by the rules, the fallbacks and the caps together."""

from typing import Literal, NamedTuple

from machines.events.decisions import FailureJudged, Stopped
from machines.failures.classes import RequestSize
from machines.policy import fallbacks, limits
from machines.policy.handoff_point import may_hand_off
from machines.policy.rules import Circumstances, judge
from machines.policy.settings import Rule
from machines.state import State
from machines.turn import Incident


class Remedy(NamedTuple):
    kind: Literal["retry", "compact", "handoff", "stop"]
    judged: FailureJudged | None = None  # None if the rules were not asked
    rule: Rule | None = None
    switch: fallbacks.Switch = fallbacks.Switch()
    stop: Stopped | None = None


def remedy_for(state: State, incident: Incident) -> Remedy:
    judged, rule = judge(state.policy, incident.failure, _circumstances(state, incident))
    cause, detail = judged.failure_class, incident.failure.message
    if not state.policy.recovery.enabled:
        return Remedy("stop", stop=Stopped(reason="recovery-off", failure_class=cause, detail=detail))
    if rule is None or rule.action == "stop":
        switch = fallbacks.instead_of_stop(state, incident, cause, rule)
        ended = Stopped(reason="rule" if rule else "no-rule", failure_class=cause, detail=detail)
        remedy, stop = Remedy("retry", judged, rule, switch), limits.too_many_resumes(state) if switch.to else ended
    elif rule.action == "handoff":
        remedy, stop = Remedy("handoff", judged), limits.too_many_handoffs(state)
    elif rule.action == "compact":
        remedy, stop = Remedy("compact", judged), limits.too_many_resumes(state)
    else:
        switch = fallbacks.for_retry(state, incident, cause, rule)
        remedy, stop = Remedy("retry", judged, rule, switch), limits.too_many_resumes(state)
    stop = stop or limits.spent_budget(state)
    return Remedy("stop", judged, stop=stop) if stop else remedy


def after_compaction_failed(state: State) -> Stopped | None:
    """None if a handoff may make the room instead."""
    never_fitted = state.predecessor and not state.meter.answered_by  # so the next successor would not either
    if never_fitted or not may_hand_off(state):
        return Stopped(reason="no-rule", failure_class="context")
    return limits.too_many_handoffs(state)


def _circumstances(state: State, incident: Incident) -> Circumstances:
    recovery, meter, streak = state.policy.recovery, state.meter, state.streak
    long_wait = fallbacks.is_long_wait(recovery, incident.failure)
    size = RequestSize(meter.used_tokens, meter.capacity.window, meter.capacity.output_cap)
    return Circumstances(
        model=meter.model,
        attempts=state.chain.attempts,
        identical=streak.identical,
        failing_for_s=(incident.at - streak.since) / 1000,
        may_hand_off=may_hand_off(state),
        may_drop_images=state.abilities.drops_images,
        unfit=tuple(rule.to for rule in recovery.rules if rule.to and not fallbacks.fits(state, rule.to)),
        on_fallback=state.chain.fallback is not None,
        need_not_wait=long_wait and fallbacks.next_fallback(state, incident).to is not None,
        # The meter only suggests an overflow, which is worth one attempt to make room.
        size=None if streak.made_room else size,
    )
