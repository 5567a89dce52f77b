"""When a session leaves its model, and for which other."""

from math import ceil
from typing import NamedTuple

from machines.chain import NO_WAIT
from machines.events.decisions import SwitchReason
from machines.events.inputs import BriefFailed
from machines.failures.classes import Failure, FailureClass
from machines.policy.handoff_point import has_room_on
from machines.policy.settings import Recovery, Rule
from machines.state import State
from machines.turn import Incident
from machines.vocabulary import Capacity, Model, provider_of

_OUTAGES = ("rate-limit", "server", "transport", "stalled")
_OUTAGE_PACE_MS = 600_000  # before a fallback that was down is tried again
_ONE_CALL_FILLS = 0.9  # of a window, which also has to hold the reply


class Switch(NamedTuple):
    to: Model | None = None
    reason: SwitchReason | None = None
    wait_s: float | None = None  # that the provider of `to` has stated
    unfit: tuple[Model, ...] = ()


def fits(state: State, model: Model) -> bool:
    capacity = state.meter.windows.get(model, Capacity())  # one that was not asked about is taken to fit
    return capacity is not None and has_room_on(state, model, state.chain.corrected(model, capacity))


def is_long_wait(recovery: Recovery, failure: Failure) -> bool:
    return (failure.wait_s or 0) > recovery.switch_wait_s


def _left_ms(state: State, model: Model, now: int) -> int:
    return state.chain.waits.get(model, NO_WAIT).left_ms(now)


def next_fallback(state: State, incident: Incident) -> Switch:
    """The first one that fits and is untried or past its stated reset, and those before it that do not."""
    fallback = state.chain.fallback
    tried = (fallback.original, *fallback.tried) if fallback else ()
    resting = state.streak.resting
    unfit: list[Model] = []
    for model in state.policy.recovery.fallback_models:
        rested = resting[model] <= incident.at if model in resting else model not in tried
        if model != state.meter.model and rested and not _left_ms(state, model, incident.at):
            if fits(state, model):
                return Switch(model, unfit=tuple(unfit))
            unfit.append(model)
    return Switch(unfit=tuple(unfit))


def for_retry(state: State, incident: Incident, failure_class: FailureClass, rule: Rule) -> Switch:
    """Where the retry goes that this rule asks for. With no `to`, it stays."""
    recovery, wait_s = state.policy.recovery, incident.failure.wait_s
    if rule.to:
        switch = Switch(rule.to, "rule") if rule.to != state.meter.model else Switch()
    elif is_long_wait(recovery, incident.failure):
        # A limit may be one model's alone, and asking another of the same provider costs next to nothing.
        switch = _onwards(state, incident, "long-wait", within_s=wait_s or 0)
        return switch if switch.to else switch._replace(wait_s=wait_s)
    elif failure_class not in _OUTAGES and not rule.stated_wait:
        switch = Switch()
    elif failure_class == "stalled" or incident.silent_s > recovery.switch_wait_s:
        switch = next_fallback(state, incident)._replace(reason="silence")
    elif state.streak.in_a_row >= recovery.switch_after:
        switch = next_fallback(state, incident)._replace(reason="failures")
    else:
        switch = Switch()
    # One provider's wait says nothing about another.
    elsewhere = switch.to is not None and provider_of(switch.to) != provider_of(state.meter.model)
    return switch if elsewhere else switch._replace(wait_s=wait_s)


def instead_of_stop(state: State, incident: Incident, failure_class: FailureClass, rule: Rule | None) -> Switch:
    """A fallback's own trouble ends only its use, unless a rule names it or another model would fare no better."""
    patience_s = state.policy.recovery.patience_s
    out_of_patience = (incident.at - state.streak.since) / 1000 >= patience_s > 0
    if not state.chain.fallback or failure_class == "interrupted" or out_of_patience:
        return Switch()
    return Switch() if rule and (rule.provider or rule.model) else _onwards(state, incident, "refused", patience_s)


def _onwards(state: State, incident: Incident, reason: SwitchReason, within_s: float) -> Switch:
    """The next fallback, or else whichever model will answer soonest, if that is in time."""
    switch, fallback = next_fallback(state, incident)._replace(reason=reason), state.chain.fallback
    if switch.to or not fallback:
        return switch
    ready_at = {fallback.original: fallback.return_at if fallback.at_reset else incident.at}
    for model in fallback.tried:
        if model != state.meter.model and fits(state, model):
            ready_at[model] = state.streak.resting.get(model, incident.at + _OUTAGE_PACE_MS)
    ready_in = {model: max(at - incident.at, _left_ms(state, model, incident.at)) for model, at in ready_at.items()}
    soonest = min(ready_in, key=ready_in.__getitem__)
    wait_s = ready_in[soonest] / 1000
    return switch._replace(to=soonest, wait_s=wait_s or None) if wait_s <= within_s else switch


def wait_before(state: State, incident: Incident, switch: Switch) -> float | None:
    """An earlier failure's wait stands too, on the way back from a fallback or after a turn that a crash cut."""
    waits = state.chain.waits
    wait = waits.get(switch.to) if switch.to else waits.get(state.meter.model or "") or waits.get("")
    left_s = (wait or NO_WAIT).left_ms(incident.at) / 1000
    is_longer = (switch.wait_s or 0) + 0.001 < left_s <= state.policy.recovery.patience_s
    return left_s if is_longer else switch.wait_s


def way_back(state: State, incident: Incident, now: int) -> tuple[int, bool]:
    """When to return to the own model, and whether that is its stated reset, which an earlier failure may have told."""
    if fallback := state.chain.fallback:
        return fallback.return_at, fallback.at_reset
    recovery, stated_ms = state.policy.recovery, ceil((incident.failure.wait_s or 0) * 1000)
    wait_ms = max(stated_ms, _left_ms(state, state.meter.model or "", incident.at))
    if wait_ms > recovery.switch_wait_s * 1000:
        return incident.at + wait_ms, True
    return now + max(ceil(recovery.return_after_s * 1000), wait_ms), False


def stand_in(state: State, failed: BriefFailed, asked: tuple[Model, ...], within_s: float) -> Switch:
    """Another model to write a summary: the last one that took this history, or else a fallback that can hold it.

    If each has stated a wait, it is the one whose wait ends first, if that is in time.
    """

    def holds_it(model: Model) -> bool:
        capacity = failed.windows.get(model)
        return capacity is not None and (state.meter.used_tokens or 0) < _ONE_CALL_FILLS * (capacity.window or 0)

    others = (state.meter.answered_by, *filter(holds_it, state.policy.recovery.fallback_models))
    unasked = (model for model in others if model and model not in (state.meter.model, *asked))
    left_s = {model: _left_ms(state, model, failed.at) / 1000 for model in unasked}
    soonest = min(left_s, key=left_s.__getitem__, default=None)
    return Switch(soonest, wait_s=left_s[soonest]) if soonest and left_s[soonest] <= within_s else Switch()
