"""What model calls used, and what that comes to in US dollars."""

from collections.abc import Iterable, Mapping
from typing import Literal

from machines.policy.settings import Price
from machines.vocabulary import Model, Value

# Of a call that is no finished step of the session itself. "other": a title, or a request that failed and was billed.
Purpose = Literal["subagent", "brief", "compaction", "other"]
Prices = Mapping[Model, Price]


class Usage(Value):
    """Of one call, or of several on one model. No token is in two of the counts."""

    model: Model = ""  # none if the provider did not say what was used
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    listed_usd: float | None = None  # at the list price of the time of the call; None if there was none

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def __add__(self, more: "Usage") -> "Usage":
        listed = None if self.listed_usd is None or more.listed_usd is None else self.listed_usd + more.listed_usd
        return Usage(
            model=self.model,
            input=self.input + more.input,
            cache_read=self.cache_read + more.cache_read,
            cache_write=self.cache_write + more.cache_write,
            output=self.output + more.output,
            listed_usd=listed,
        )

    def usd(self, prices: Prices) -> float | None:
        """The person's own price outranks the list's. None if there is neither."""
        if (own := prices.get(self.model)) is None:
            return self.listed_usd
        read, write = (own.input if rate is None else rate for rate in (own.cache_read, own.cache_write))
        prompt = self.input * own.input + self.cache_read * read + self.cache_write * write
        return (prompt + self.output * own.output) / 1e6


class Day(Value):
    """What all chains together are known to have cost since the supervisor's local midnight."""

    date: str
    usd: float = 0


class Spending(Value):
    """A chain's, towards its money budgets."""

    by_model: dict[Model, Usage] = {}  # noqa: RUF012
    day: Day | None = None
    day_counts_from: float | None = 0  # the day's cost when the person let the chain go on; None until it is next read


def added(by_model: Mapping[Model, Usage], usage: Usage) -> dict[Model, Usage]:
    return {**by_model, usage.model: by_model[usage.model] + usage if usage.model in by_model else usage}


def known_usd(usages: Iterable[Usage], prices: Prices) -> float:
    return round(sum(usage.usd(prices) or 0.0 for usage in usages), 9)
