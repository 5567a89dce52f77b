"""From the figures that DSH gives for a model to its capacity."""

import msgspec
from msgspec.structs import replace

from machines.vocabulary import Capacity
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.link import Wire

# Unless the cap is firm, DSH allows a reply only the window less its estimate of the request and less this margin.
_SAFETY_TOKENS = 4096
# That estimate is 3.5 characters to a token, whatever the provider has counted. The meter's is 4, or the count if more.
_METERED_PER_ESTIMATED = 3.5 / 4
# What must still be allowed at the handoff point: a reply, or else the step that crossed it and the summary.
_REPLY_SHARE, _REPLY_TOKENS = 1 / 8, 8192


class Gauge(Wire, frozen=True, kw_only=True):
    """The defaults of `ratio`, `headroom` and `retain_ratio` describe a preset that never compacts."""

    model: str | None = None
    window: int | None = None
    reserved: int = 0  # the output cap that requests carry
    firm: bool = False  # the provider's adapter never lowers that cap to fit the window
    ratio: float | None = None
    headroom: int = 0
    retain_ratio: float = 0
    retain_tokens: int | None = None
    deferrable: bool = False  # the plugin can keep DSH from compacting before a step
    used: int | None = None  # by DSH's meter, if this is a session's gauge

    @property
    def input_limit(self) -> int | None:
        if self.firm or not self.window:
            return None
        reply = min(self.window * _REPLY_SHARE, _REPLY_TOKENS)
        return max(1, int((self.window - _SAFETY_TOKENS - reply) * _METERED_PER_ESTIMATED))

    def left_no_room(self, prompt_tokens: int, output_tokens: int) -> bool:
        """Whether it was the window that cut a reply off, and not the model's own cap."""
        limit, at_cap = self.input_limit, 0 < self.reserved <= output_tokens
        return limit is not None and max(prompt_tokens, self.used or 0) >= limit and not at_cap

    @property
    def capacity(self) -> Capacity:
        point, latest = None, None
        if self.window and self.ratio:
            budget = self.window - self.reserved
            point = int(min(self.window * self.ratio, budget - self.headroom))
            # DSH does not compact at all where the tail that it keeps would reach the point.
            retained = int(budget * self.retain_ratio) if self.retain_tokens is None else self.retain_tokens
            if point <= max(retained, 0):
                point = None
            elif self.deferrable:
                latest = int(self.window * self.ratio)
        return Capacity(
            window=self.window,
            compaction_point=point,
            latest_compaction=latest,
            output_cap=self.reserved if self.firm and self.reserved else None,
            input_limit=self.input_limit,
        )


def after_logged(gauge: Gauge, event: SessionEvent) -> Gauge:
    """With what an event of DSH's log says of the model, its window or its cap."""
    if event.type == "request/header":
        return replace(gauge, reserved=msgspec.convert(event.data["header"]["config"].get("maxTokens", 0), int))
    if event.type == "request/context":
        window = msgspec.convert(event.data.get("contextWindow"), int | None)
        return replace(gauge, model=f"{event.data['provider']}/{event.data['model']}", window=window)
    return gauge


# A log does not hold DSH's compaction settings.
AS_SHIPPED = Gauge(ratio=0.8, headroom=65_536, retain_ratio=0.16)
