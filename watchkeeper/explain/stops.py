"""Why a session stopped, and how to get it going."""

from typing import NamedTuple

from machines.events.decisions import Redirected, Stopped
from machines.failures.classes import FailureClass
from machines.state import State
from machines.vocabulary import StopReason
from watchkeeper.explain.phrases import dollars, short_id
from watchkeeper.locales import ENGLISH, N_, Say


class StopWords(NamedTuple):
    because: str
    short: str = ""  # without one, the failure's class stands for it
    setting: str = ""  # that is behind it


STOPS: dict[StopReason, StopWords] = {
    "rule": StopWords("{cause}"),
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
    "send-failed": StopWords(N_("{host} did not do what we asked"), N_("send failed")),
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


class ClassWords(NamedTuple):
    short: str
    because: str
    advice: str


_WAIT = N_("Wait until the provider works again or choose another model, then {act}")
_OTHER_MODEL = N_("Choose another model, then {act}")
_READ = N_("Read the error and mend its cause, then {act}")
_CLASSES: dict[FailureClass, ClassWords] = {
    "rate-limit": ClassWords(N_("rate limit"), N_("the provider's rate limit was reached"), _WAIT),
    "quota": ClassWords(
        N_("quota"), N_("the credit or quota is used up"), N_("Top up or choose another model, then {act}")
    ),
    "auth": ClassWords(
        N_("credentials"), N_("the provider refused the credentials"), N_("Correct the API key in {host}, then {act}")
    ),
    "context": ClassWords(
        N_("context too long"),
        N_("the history no longer fits the model"),
        N_("Hand off, or choose a model with a larger window and {act}"),
    ),
    "server": ClassWords(N_("provider error"), N_("the provider had an error of its own"), _WAIT),
    "transport": ClassWords(
        N_("connection"),
        N_("the connection to the provider failed"),
        N_("Check the network and the provider's address, then {act}"),
    ),
    "invalid-request": ClassWords(
        N_("invalid request"),
        N_("the provider rejected the request"),
        N_("Mend what the error names, then {act}; if the history is at fault, hand off"),
    ),
    "interrupted": ClassWords(
        N_("interrupted"), N_("{host} ended in mid-turn"), N_("Check what its last step did, then {act}")
    ),
    "max-tokens": ClassWords(
        N_("output limit"),
        N_("the reply was cut off at the output limit"),
        N_("Ask for smaller pieces, or raise the model's output limit and {act}"),
    ),
    "leaked-call": ClassWords(N_("tool call as text"), N_("the model wrote a tool call as plain text"), _OTHER_MODEL),
    "stalled": ClassWords(N_("stalled"), N_("the model's reply stalled"), _WAIT),
    "unknown": ClassWords(N_("unknown error"), N_("a turn failed with an error of no known class"), _READ),
}

_LOOK = N_("Check that the work is on course, then {act}")
_STEER = N_("Tell it in a message what to do differently, or {act}")
_MORE = N_("{act} to grant the same budget again")
# Where a reason has none, a failure is behind it, and its class says what to do. {act} is a button or a command.
_ADVICE: dict[StopReason, str] = {
    "too-many-resumes": _LOOK,
    "too-many-handoffs": _LOOK,
    "token-budget": _MORE,
    "time-budget": _MORE,
    "money-budget": _MORE,
    "day-budget": _MORE,
    "price-unknown": N_("{act} once its cost can be known, or choose another model"),
    "successor-too-full": N_("Choose a model with a larger window or raise the handoff point, then {act}"),
    "no-progress": N_("Give it a smaller task in a message, or {act}"),
    "loop": _STEER,
    "idle-goal": _STEER,
    "handoff-failed": N_("Mend the cause, then {act}"),
    "handoff-called-off": N_("{act} to go on in this session"),
    "send-failed": N_("Check that the session opens in {host}, then {act}"),
    "blocked": N_("Take the session out of the archive if it is there, then {act}"),
    "unanswered": N_("Send your answer as a message, or {act} without one"),
    "unwatched": N_("{act} if the work is still wanted"),
    "overdue": N_("{act} if the work is still wanted"),
    "earlier-not-done": N_("Get that session finished, or {act} to start without it"),
    "bug": N_("Export the session for a bug report, then {act}"),
}


def _class_of(stop: Stopped) -> ClassWords:
    return _CLASSES[stop.failure_class or "unknown"]


def stop_text(stop: Stopped, say: Say = ENGLISH) -> str:
    """To follow "because"."""
    kind = stop.failure_class and say(stop.failure_class)
    because = _NO_USAGE if stop.model == "" else STOPS[stop.reason].because
    money = {"used_usd": dollars(stop.used or 0), "limit_usd": dollars(stop.limit or 0), "model": stop.model}
    cause = say(_class_of(stop).because)
    reason = say(because, failure_class=kind, cause=cause, used=stop.used, limit=stop.limit, **money)
    detail = " ".join(stop.detail.split())[:300].removesuffix(".")
    return f"{reason} ({detail})" if detail else reason


def loop_text(found: Redirected, say: Say) -> str:
    return say(STOPS[found.reason].because, used=found.count)


def stop_label(stop: Stopped, say: Say) -> str:
    return say(STOPS[stop.reason].short or _class_of(stop).short)


def stop_advice(stop: Stopped, say: Say = ENGLISH, command: str = "") -> str:
    """A sentence without its full stop. It names the page's button, or else the command."""
    button = say("retry the handoff") if stop.reason == "handoff-failed" else say("press Resume")
    act = say("run `{command}`", command=command) if command else button
    advice = say(_ADVICE.get(stop.reason) or _class_of(stop).advice, act=act)
    return advice[0].upper() + advice[1:]


def way_out(state: State) -> str:
    """The command that gets a stopped or unfinished session going."""
    retry_handoff = state.stop is not None and state.stop.reason == "handoff-failed"
    return f"watchkeeper {'handoff' if retry_handoff else 'resume'} {short_id(state.session)}"
