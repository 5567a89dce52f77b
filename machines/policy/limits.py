"""The caps and budgets that end a chain's unattended work."""

from msgspec.structs import asdict, replace

from machines import brake
from machines.events.decisions import Stopped
from machines.policy.handoff_point import is_due_for_handoff, limit_of
from machines.policy.settings import Budget
from machines.session.states import Briefing
from machines.state import State
from machines.usage import known_usd

_MS_PER_HOUR = 3_600_000


def budget_of(state: State) -> Budget:
    if state.chain.budget is None:
        return state.policy.budget
    own = {unit: limit for unit, limit in asdict(state.chain.budget).items() if limit is not None}
    return replace(state.policy.budget, **own)


def spent_budget(state: State) -> Stopped | None:
    budget = budget_of(state)
    if budget.tokens and state.meter.spent_tokens >= budget.tokens:
        return Stopped(reason="token-budget", used=state.meter.spent_tokens, limit=budget.tokens)
    if budget.hours and state.meter.worked_ms >= budget.hours * _MS_PER_HOUR:
        return Stopped(reason="time-budget", used=round(state.meter.worked_ms / _MS_PER_HOUR, 6), limit=budget.hours)
    return _spent_money(state, budget) if budget.usd or budget.day_usd else None


def _spent_money(state: State, budget: Budget) -> Stopped | None:
    spending, prices = state.chain.spending, state.policy.prices
    if budget.usd and (used := known_usd(spending.by_model.values(), prices)) >= budget.usd:
        return Stopped(reason="money-budget", used=used, limit=budget.usd)
    if budget.day_usd and spending.day and spending.day_counts_from is not None:
        limit = round(spending.day_counts_from + budget.day_usd, 9)
        if spending.day.usd >= limit:
            return Stopped(reason="day-budget", used=spending.day.usd, limit=limit)
    unknown = (usage.model for usage in spending.by_model.values() if usage.usd(prices) is None)
    return next((Stopped(reason="price-unknown", model=model) for model in unknown), None)


def too_many_resumes(state: State) -> Stopped | None:
    used, limit = state.chain.resumes, state.policy.recovery.max_resumes
    return Stopped(reason="too-many-resumes", used=used, limit=limit) if used >= limit else None


def too_many_handoffs(state: State) -> Stopped | None:
    used, limit = state.chain.handoffs, state.policy.recovery.max_handoffs
    return Stopped(reason="too-many-handoffs", used=used, limit=limit) if used >= limit else None


def began_too_full(state: State) -> Stopped | None:
    limit, first = limit_of(state), state.meter.first_prompt_tokens
    if state.predecessor and limit and first and first >= limit.tokens:
        return Stopped(reason="successor-too-full", used=first, limit=limit.tokens)
    return None


def reached_at_step(state: State) -> Stopped | None:
    """What keeps the next step from running, or from being handed off."""
    if (state.handoff is None or state.handoff.by == "limit") and is_due_for_handoff(state):
        return spent_budget(state) or began_too_full(state) or too_many_handoffs(state)
    return spent_budget(state)


def reached_by_subagent(state: State, subagent: str) -> Stopped | None:
    return spent_budget(state) or brake.subagent_stop(state, subagent)


def overdue(state: State, now: int) -> Stopped | None:
    """Work that has waited this long may no longer be wanted, so it is left to the person."""
    late_ms, limit_ms = (
        now - (state.retry.due if state.retry else state.turn.at),
        state.policy.recovery.overdue_s * 1000,
    )
    if late_ms > limit_ms:
        return Stopped(reason="overdue", used=round(late_ms / _MS_PER_HOUR, 2), limit=limit_ms / _MS_PER_HOUR)
    return None


def sessions_without_progress(state: State) -> int:
    """How many in a row, this one included, did nothing that an earlier one had not done."""
    briefing = state.current
    if not isinstance(briefing, Briefing) or briefing.brief is None or briefing.request.by == "person":
        return 0
    return 0 if briefing.brief.carried.actions > state.chain.actions else state.chain.handoffs_without_progress + 1


def no_progress(state: State) -> Stopped | None:
    used, limit = sessions_without_progress(state), state.policy.handoff.max_without_progress
    return Stopped(reason="no-progress", used=used, limit=limit) if used >= limit else None
