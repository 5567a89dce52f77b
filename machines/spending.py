"""What a chain has cost, and when a person gives it a new budget."""

from functools import reduce
from typing import Any

from msgspec.structs import replace

from machines.chain import Chain
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_meter
from machines.state import State
from machines.usage import Usage, added

FOLDS = Folds()


def _in_spending(state: State, **changes: Any) -> State:
    return in_chain(state, spending=replace(state.chain.spending, **changes))


def _with(state: State, usage: Usage) -> State:
    spending = replace(state.chain.spending, by_model=added(state.chain.spending.by_model, usage))
    return replace(state, chain=replace(state.chain, spending=spending))


@FOLDS.on(i.StepFinished)
def _step_finished(state: State, step: i.StepFinished) -> State:
    return _with(state, step.usage) if step.usage else state


@FOLDS.on(i.Spent)
def _spent(state: State, spent: i.Spent) -> State:
    if spent.purpose == "other" and not spent.usage.model:  # one broken stream is no reason to stop over a budget
        return state
    return _charged(state, spent)


@FOLDS.on(i.Charged)
def _charged(state: State, call: i.Spent | i.Charged) -> State:
    tokens = state.meter.spent_tokens + call.usage.prompt + call.usage.output
    return _with(in_meter(state, spent_tokens=tokens), call.usage)


def passed_on(before: State, cause: i.Input, after: State) -> i.Charged | None:
    """What a handed-off session has just counted. The budgets went to the chain's live end without it."""
    if isinstance(cause, i.Spent | i.StepFinished) and cause.usage and after.chain.spending != before.chain.spending:
        return i.Charged(at=cause.at, usage=cause.usage)
    return None


def joined(chain: Chain, heir: State) -> Chain:
    """With what a successor spent before it was known to be one, as after a crash."""
    if heir.predecessor:
        return chain
    by_model = reduce(added, heir.chain.spending.by_model.values(), chain.spending.by_model)
    tokens, worked_ms = chain.spent_tokens + heir.meter.spent_tokens, chain.worked_ms + heir.meter.worked_ms
    return replace(chain, spending=replace(chain.spending, by_model=by_model), spent_tokens=tokens, worked_ms=worked_ms)


@FOLDS.on(i.StepAsked, i.SubagentAsked)
def _asked(state: State, asked: i.StepAsked | i.SubagentAsked) -> State:
    """A model with no list price counts from here, so that a money budget can stop it before its first call."""
    if asked.unlisted:
        state = _with(state, Usage(model=asked.model or ""))
    spending, day = state.chain.spending, asked.day
    if day is None:
        return state
    counts_from = spending.day_counts_from if spending.day and spending.day.date == day.date else 0
    spending = replace(spending, day=day, day_counts_from=day.usd if counts_from is None else counts_from)
    return replace(state, chain=replace(state.chain, spending=spending))


@FOLDS.on(i.PersonSpoke, i.TaskGiven, i.ResumeAsked, i.HandoffAsked, i.NoteWritten, i.Arrived)
def _budget_renewed(state: State, cause: i.Input) -> State:
    """Only by a person who asks for more work."""
    idle_note = isinstance(cause, i.NoteWritten) and not cause.start
    automatic = isinstance(cause, i.Arrived) and not cause.arrival.by_person
    if state.stop is None or idle_note or automatic:
        return state
    match state.stop.reason:
        case "token-budget" | "time-budget" | "money-budget":
            return _in_spending(in_meter(state, spent_tokens=0, worked_ms=0), by_model={})
        case "day-budget":
            return _in_spending(state, day_counts_from=None)
        case "price-unknown":  # the past is let off; the next step on such a model is not
            usages, prices = state.chain.spending.by_model.values(), state.policy.prices
            return _in_spending(state, by_model={each.model: each for each in usages if each.usd(prices) is not None})
    return state


@FOLDS.on(i.TaskGiven)
def _budget_given(state: State, task: i.TaskGiven) -> State:
    return in_chain(state, budget=task.budget) if task.budget else state
