"""Why a session stopped, and how to get it going."""

from typing import NamedTuple

from machines.events.decisions import Redirected, Stopped
from machines.state import State
from machines.vocabulary import StopReason
from watchkeeper.explain.phrases import dollars
from watchkeeper.locales import ENGLISH, N_, Say


class StopWords(NamedTuple):
    because: str
    short: str = ""  # without one, the failure's class stands for it
    setting: str = ""  # that is behind it


STOPS: dict[StopReason, StopWords] = {
    "rule": StopWords(N_("the rule for {failure_class} failures is to stop")),
    "no-rule": StopWords(N_("no rule has attempts left for this {failure_class} failure")),
    "recovery-off": StopWords(
        N_("a turn failed ({failure_class}) and recovery is turned off"), setting="recovery.enabled"
    ),
    "too-many-resumes": StopWords(
        N_("it was resumed {limit:,.0f} times with no word from you"),
        N_("too many resumes"),
        setting="recovery.max_resumes",
    ),
    "too-many-handoffs": StopWords(
        N_("it was handed off {limit:,.0f} times with no word from you"),
        N_("too many handoffs"),
        setting="recovery.max_handoffs",
    ),
    "token-budget": StopWords(
        N_("it has used {used:,.0f} tokens, and its budget is {limit:,.0f}"),
        N_("token budget"),
        setting="budget.tokens",
    ),
    "time-budget": StopWords(
        N_("it has worked for {used:.3g} hours, and its budget is {limit:.3g}"),
        N_("time budget"),
        setting="budget.hours",
    ),
    "money-budget": StopWords(
        N_("it has cost {used_usd}, and its budget is {limit_usd}"), N_("money budget"), setting="budget.usd"
    ),
    "day-budget": StopWords(
        N_("all chains together have cost {used_usd} today, and the day's budget ends at {limit_usd}"),
        N_("day's budget"),
        setting="budget.day_usd",
    ),
    "price-unknown": StopWords(
        N_("it has a money budget, and the cost of {model} is unknown; give its price under [prices] in config.toml"),
        N_("price unknown"),
        setting="prices",
    ),
    "successor-too-full": StopWords(
        N_(
            "this fresh session began at {used:,.0f} tokens, past its handoff point of {limit:,.0f}, "
            "so another handoff would not help"
        ),
        N_("successor too full"),
    ),
    "no-progress": StopWords(
        N_("{limit:,.0f} sessions in a row filled up without doing anything new"),
        N_("no progress"),
        setting="handoff.max_without_progress",
    ),
    "loop": StopWords(
        N_("{used:,.0f} steps in a row only repeated earlier calls and their results"),
        N_("in a loop"),
        setting="brake.repeats",
    ),
    "idle-goal": StopWords(
        N_("its goal went {used:,.0f} rounds with no tool call"), N_("idle goal"), setting="brake.idle_rounds"
    ),
    "handoff-failed": StopWords(N_("the handoff could not finish"), N_("handoff failed")),
    "handoff-called-off": StopWords(N_("you called off the handoff in mid-turn"), N_("handoff called off")),
    "send-failed": StopWords(N_("{host} refused our message"), N_("send failed")),
    "blocked": StopWords(
        N_("{host} refused a step by itself, as it does in an archived session"), N_("blocked by {host}")
    ),
    "unanswered": StopWords(N_("the turn was cut while it waited for your answer"), N_("unanswered")),
    "unwatched": StopWords(
        N_("its work was cut when watchkeeper was quit or was not running"), N_("cut while unwatched")
    ),
    "overdue": StopWords(
        N_("its work is {used:.1f} hours overdue, and the limit is {limit:.3g}"),
        N_("overdue"),
        setting="recovery.overdue_s",
    ),
    "earlier-not-done": StopWords(
        N_("its task is held for another session, which has not finished"), N_("held for another session")
    ),
    "bug": StopWords(N_("watchkeeper met a bug of its own in this session, twice"), N_("a bug in watchkeeper")),
}

_NO_USAGE = N_("it has a money budget, and its provider does not say how many tokens a call used")

# The classes that do not read well as they are.
_SHORT_CLASSES = {
    "rate-limit": N_("rate limit"),
    "auth": N_("credentials"),
    "context": N_("context too long"),
    "server": N_("provider error"),
    "transport": N_("connection"),
    "invalid-request": N_("invalid request"),
    "max-tokens": N_("output limit"),
    "leaked-call": N_("tool call as text"),
    "unknown": N_("unknown error"),
}


def stop_text(stop: Stopped, say: Say = ENGLISH) -> str:
    """To follow "because"."""
    kind = stop.failure_class and say(stop.failure_class)
    because = _NO_USAGE if stop.model == "" else STOPS[stop.reason].because
    money = {"used_usd": dollars(stop.used or 0), "limit_usd": dollars(stop.limit or 0), "model": stop.model}
    reason = say(because, failure_class=kind, used=stop.used, limit=stop.limit, **money)
    detail = " ".join(stop.detail.split())[:300].removesuffix(".")
    return f"{reason} ({detail})" if detail else reason


def loop_text(found: Redirected, say: Say) -> str:
    return say(STOPS[found.reason].because, used=found.count)


def stop_label(stop: Stopped, say: Say) -> str:
    kind = stop.failure_class or "unknown"
    return say(STOPS[stop.reason].short or _SHORT_CLASSES.get(kind, kind))


def way_out(state: State) -> str:
    """The command that gets a stopped or unfinished session going."""
    retry_handoff = state.stop is not None and state.stop.reason == "handoff-failed"
    return f"watchkeeper {'handoff' if retry_handoff else 'resume'} {state.session}"
