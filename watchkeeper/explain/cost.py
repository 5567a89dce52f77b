"""What calls cost, as figures and in words. An unknown cost is never 0."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from eventstore.usage import Calls
from machines.events.decisions import Stopped
from machines.events.inputs import Charged, Spent
from machines.state import State
from machines.usage import Prices, Usage, known_usd
from watchkeeper.explain.phrases import dollars
from watchkeeper.locales import ENGLISH, N_, Say

PURPOSES = {
    "step": N_("steps"),
    "subagent": N_("subagents"),
    "brief": N_("briefs"),
    "compaction": N_("compactions"),
    "other": N_("other calls"),
}
_AT_OWN_PRICE, _AT_LIST_PRICE = N_("{usage}: {amount}, at your price."), N_("{usage}: {amount}, by the price list.")


class Part(Struct, frozen=True, kw_only=True):
    """The calls of one purpose on one model. Without a model, it is not known how the prompts divide."""

    purpose: str
    model: str | None
    calls: int
    input_tokens: int | None  # that no cache served or stored
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int
    usd: float | None


class Cost(Struct, frozen=True, kw_only=True):
    usd: float | None  # None unless all of it is known
    known_usd: float | None  # None if nothing of it is
    parts: tuple[Part, ...]


def cost_of(calls: Iterable[Calls], prices: Prices) -> Cost:
    summed: dict[tuple[int, str, bool], Calls] = {}
    for some in calls:
        key = list(PURPOSES).index(some.purpose), some.usage.model, some.usage.usd(prices) is None
        if earlier := summed.get(key):
            some = some._replace(number=earlier.number + some.number, usage=earlier.usage + some.usage)
        summed[key] = some
    parts = tuple(_part(summed[key], prices) for key in sorted(summed))
    total, unknown = known_usd((some.usage for some in summed.values()), prices), [part.usd is None for part in parts]
    return Cost(usd=None if any(unknown) else total, known_usd=None if parts and all(unknown) else total, parts=parts)


def _part(calls: Calls, prices: Prices) -> Part:
    usage, usd = calls.usage, calls.usage.usd(prices)
    return Part(
        purpose=calls.purpose,
        model=usage.model or None,
        calls=calls.number,
        input_tokens=usage.input if usage.model else None,
        cache_read_tokens=usage.cache_read if usage.model else None,
        cache_write_tokens=usage.cache_write if usage.model else None,
        output_tokens=usage.output,
        usd=None if usd is None else round(usd, 9),
    )


def amount_text(cost: Cost, say: Say = ENGLISH) -> str:
    if cost.usd is None and cost.known_usd:
        return say("at least {amount}", amount=dollars(cost.known_usd))
    return _money(cost.usd, say)


def cost_text(cost: Cost, say: Say = ENGLISH) -> str:
    """The amount, and why it is not all."""
    unknown = dict.fromkeys(part.model for part in cost.parts if part.usd is None)
    reasons = [
        say("no price for {model}", model=model) if model else say("some calls have no record of their usage")
        for model in unknown
    ]
    return f"{amount_text(cost, say)} ({'; '.join(reasons)})" if reasons else amount_text(cost, say)


def part_text(part: Part, say: Say = ENGLISH) -> str:
    calls = say.plural("{number:,} call", "{number:,} calls", part.calls)
    start = f"{say(PURPOSES[part.purpose])}, {calls}"
    if part.model is None:
        return f"{start}: {say('unknown')}"
    tokens = _tokens(part.input_tokens, part.cache_read_tokens, part.cache_write_tokens, part.output_tokens, say)
    return f"{start}, {part.model}: {_money(part.usd, say)}; {tokens}"


def spent_sentence(spent: Spent, say: Say) -> str:
    return say("Counted under {purpose}: {usage}.", purpose=say(PURPOSES[spent.purpose]), usage=_used(spent.usage, say))


def charged_sentence(charged: Charged, say: Say) -> str:
    return say("A call of an earlier session counts towards the budgets: {usage}.", usage=_used(charged.usage, say))


def budget_lines(state: State, stop: Stopped, say: Say) -> Iterator[str]:
    """The figures that a stop over money was decided from."""
    spending, prices = state.chain.spending, state.policy.prices
    if stop.reason == "day-budget" and spending.day:
        yield say("The day is {date}, by the supervisor's clock.", date=spending.day.date)
        return
    for usage in spending.by_model.values():
        template = _AT_OWN_PRICE if usage.model in prices else _AT_LIST_PRICE
        yield say(template, usage=_used(usage, say), amount=_money(usage.usd(prices), say))


def _used(usage: Usage, say: Say) -> str:
    tokens = _tokens(usage.input, usage.cache_read, usage.cache_write, usage.output, say)
    return f"{usage.model} ({tokens})" if usage.model else say("some calls have no record of their usage")


def _tokens(fresh: int | None, read: int | None, written: int | None, output: int, say: Say) -> str:
    template = say("{fresh:,} uncached in, {read:,} cache read, {written:,} cache write, {output:,} out")
    return template.format(fresh=fresh, read=read, written=written, output=output)


def _money(usd: float | None, say: Say) -> str:
    return say("unknown") if usd is None else dollars(usd)
