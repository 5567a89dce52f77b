"""Where a session's handoff point is, and whether it has been crossed."""

from functools import lru_cache
from typing import Literal

from msgspec.structs import replace

from machines.events.decisions import Limit, Reading
from machines.policy.settings import Handoff
from machines.state import State
from machines.vocabulary import Capacity, Model

_NEVER = 1 << 62
_EARLY = 0.5  # of the window, and the lowest threshold that can be set
_MEASURE_MARGIN = 0.95  # the host only estimates a request, and the provider counts it
_MOSTLY_FIXED = 0.6  # of the point: a successor would be nearly full as soon as it had read its brief


def _put_off_to(capacity: Capacity) -> int | None:
    """A host that would compact this early leaves a successor little room, so it is made to wait."""
    point, latest = capacity.compaction_point, capacity.latest_compaction
    return latest if point and latest and point < min(latest, _EARLY * (capacity.window or 0)) else None


def _input_tokens(capacity: Capacity) -> int | None:
    window, cap = capacity.window, capacity.output_cap
    return int(_MEASURE_MARGIN * (window - cap)) if window and cap and cap < window else capacity.input_limit


@lru_cache(maxsize=64)  # it is asked at every step
def _hosts_point(capacity: Capacity) -> int:
    return min(_put_off_to(capacity) or capacity.compaction_point or _NEVER, _input_tokens(capacity) or _NEVER)


def point_for(handoff: Handoff, model: Model | None, capacity: Capacity) -> int:
    window = capacity.window
    return min(
        round(handoff.models.get(model or "", handoff.threshold) * window) if window else _NEVER,
        _hosts_point(capacity),
        handoff.max_tokens or _NEVER,
    )


def _leaves_no_room(handoff: Handoff, point: int, fixed_tokens: int) -> bool:
    return fixed_tokens > _MOSTLY_FIXED * point and point != handoff.max_tokens


def limit_for(handoff: Handoff, model: Model | None, capacity: Capacity, fixed_tokens: int = 0) -> Limit | None:
    """The point with its evidence. None if none is known, or if a successor would have no room before it."""
    point = point_for(handoff, model, capacity)
    if point == _NEVER or _leaves_no_room(handoff, point, fixed_tokens):
        return None
    threshold = handoff.models.get(model or "", handoff.threshold)
    by_threshold = round(threshold * capacity.window) if capacity.window else None
    put_off, by_output = _put_off_to(capacity), _input_tokens(capacity)
    sources: dict[int | None, Literal["threshold", "output_cap", "max_tokens"]]
    sources = {by_output: "output_cap", handoff.max_tokens: "max_tokens", by_threshold: "threshold"}
    return Limit(
        tokens=point,
        source=sources.get(point, "compaction"),
        threshold=threshold,
        threshold_source=f'handoff.models."{model}"' if model in handoff.models else handoff.threshold_source,
        threshold_tokens=by_threshold,
        compaction_point=put_off or capacity.compaction_point,
        max_tokens=handoff.max_tokens,
        early_compaction=put_off and capacity.compaction_point,
        input_tokens=by_output,
    )


def limit_of(state: State) -> Limit | None:
    handoff, meter, fallback = state.policy.handoff, state.meter, state.chain.fallback
    if fallback and fallback.overdue:
        original = limit_for(handoff, fallback.original, fallback.capacity, meter.fixed_tokens)
        if original and original.tokens < point_for(handoff, meter.model, meter.capacity):
            return replace(original, model=fallback.original)
    return limit_for(handoff, meter.model, meter.capacity, meter.fixed_tokens)


def has_room_on(state: State, model: Model | None, capacity: Capacity) -> bool:
    return (state.meter.used_tokens or 0) < point_for(state.policy.handoff, model, capacity)


def is_past_point(state: State) -> bool:
    # Asked at every step, so the evidence is put together only when it may be true.
    if not state.chain.fallback and has_room_on(state, state.meter.model, state.meter.capacity):
        return False
    limit = limit_of(state)
    return limit is not None and (state.meter.used_tokens or 0) >= limit.tokens


def reading_of(state: State, source: Literal["gate", "provider"]) -> Reading | None:
    limit, meter = limit_of(state), state.meter
    if limit is None or meter.used_tokens is None:
        return None
    return Reading(used_tokens=meter.used_tokens, window_tokens=meter.capacity.window, source=source, limit=limit)


def may_hand_off(state: State) -> bool:
    """Without being asked to."""
    return state.policy.handoff.auto and state.chain.auto_handoff and state.abilities.lasts and not state.paused


def hands_off_at_point(state: State) -> bool:
    return may_hand_off(state) and state.meter.excuse != "waived"


def is_due_for_handoff(state: State) -> bool:
    return hands_off_at_point(state) and is_past_point(state)


def compacts_first(state: State) -> bool:
    """Whether the host is left to compact this time. A compaction that did not help is not waited for again."""
    meter, point = state.meter, state.meter.capacity.compaction_point
    if meter.excuse or meter.compactions_allowed >= state.policy.handoff.compact_first:
        return False
    return point is not None and (meter.used_tokens or 0) >= point


def puts_off_compaction(state: State) -> bool:
    """Only while a handoff is to come in its place."""
    if not _put_off_to(state.meter.capacity) or not hands_off_at_point(state):
        return False
    return limit_of(state) is not None and not is_past_point(state)
