"""The settings that decisions depend on. The log holds them fully resolved, so every field is always stored."""

from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from machines.failures.signals import BAD_IMAGE, BROKEN_REPLY, MALFORMED_HISTORY, FailureClass

Threshold = Annotated[float, Meta(ge=0.5, le=0.98)]
Seconds = Annotated[float, Meta(ge=0, le=30 * 86400)]
Count = Annotated[int, Meta(ge=1)]
Dollars = Annotated[float, Meta(gt=0, le=1_000_000)]
Rate = Annotated[float, Meta(ge=0, le=1_000_000)]
ModelName = Annotated[str, Meta(pattern=r"^[^/\s]+/\S+$", description="provider/model")]
Action = Literal["continue", "continue-with", "compact", "drop-images", "handoff", "stop"]


def about(meaning: str, *, label: str = "", hint: str = "", card: str = "") -> Meta:
    """A setting's row in the manual. With a label it is in the rule editor too, on its section's card or on `card`."""
    return Meta(extra={"meaning": meaning, "label": label, "hint": hint, "card": card})


class Rule(Struct, frozen=True, kw_only=True):
    when: FailureClass | Literal["any", "status"]
    action: Action
    name: str = ""
    codes: tuple[int | str, ...] = ()  # for when = "status": numbers match the HTTP status, words the error code
    provider: str = ""
    model: str = ""  # the one that failed, with or without its provider
    message: str = ""  # a phrase in the error's text, in any letter case
    signal: str = ""
    stated_wait: bool = False  # only if the provider said how long to wait
    repeats: Count = 1  # only from the nth identical failure in a row
    to: ModelName | None = None  # for action = "continue-with"
    max_attempts: Annotated[int, Meta(ge=0)] = 5  # 0: no limit of its own
    delay_s: Seconds | None = None
    max_delay_s: Seconds | None = None
    enabled: bool = True

    def __post_init__(self) -> None:
        if (self.when == "status") != bool(self.codes):
            raise ValueError('`codes` and when = "status" go together, as in codes = [529, "overloaded_error"]')
        if (self.action == "continue-with") != bool(self.to):
            raise ValueError('`to` and action = "continue-with" go together, as in to = "provider/model"')


_PASSING: tuple[FailureClass, ...] = ("rate-limit", "server", "transport")

DEFAULT_RULES = (
    Rule(name="quota-reset", when="quota", stated_wait=True, action="continue", max_attempts=12, max_delay_s=600),
    Rule(name="quota", when="quota", action="stop"),
    Rule(name="auth", when="auth", action="stop"),
    Rule(name="malformed-history", when="invalid-request", signal=MALFORMED_HISTORY, action="handoff", max_attempts=1),
    Rule(name="bad-image", when="invalid-request", signal=BAD_IMAGE, action="drop-images", max_attempts=3),
    Rule(name="invalid-request", when="invalid-request", action="stop"),
    Rule(name="context", when="context", action="compact", max_attempts=2),
    Rule(name="context-handoff", when="context", action="handoff", max_attempts=1),
    Rule(name="max-tokens", when="max-tokens", action="continue", max_attempts=3),
    Rule(name="leaked-call", when="leaked-call", action="continue", max_attempts=3),
    Rule(name="stalled", when="stalled", action="continue", max_attempts=3),
    Rule(name="interrupted", when="interrupted", action="continue"),
    *(Rule(name=name, when=name, action="continue") for name in _PASSING),
    # A provider that keeps taking this request and then breaking off its reply may do better with a fresh history.
    Rule(name="broken-stream", when="transport", signal=BROKEN_REPLY, repeats=9, action="handoff", max_attempts=1),
    *(
        Rule(name=f"{name}-patient", when=name, action="continue", max_attempts=0, delay_s=600, max_delay_s=600)
        for name in (*_PASSING, "stalled")
    ),
    Rule(name="unknown", when="unknown", action="continue", max_attempts=3),
)


class Handoff(Struct, frozen=True, kw_only=True):
    auto: Annotated[bool, about("Hand off by itself", label="Automatic handoff")] = True
    threshold: Annotated[
        Threshold,
        about(
            "Share of the window, 0.5 to 0.98. `HANDOFF_THRESHOLD` in the environment overrides it.",
            label="Threshold",
            hint="0.5 to 0.98 of the window",
        ),
    ] = 0.85
    threshold_source: str = "the default"  # not a setting: "the default", "config.toml" or "HANDOFF_THRESHOLD"
    models: Annotated[
        dict[ModelName, Threshold],
        about('A threshold for each model, such as `{"backup/backup-1" = 0.55}`. It outranks `threshold`.'),
    ] = field(default_factory=dict)
    max_tokens: Annotated[
        Annotated[int, Meta(ge=1000)] | None, about("Also hand off at this many tokens", label="Or at this many tokens")
    ] = None
    compact_first: Annotated[
        int,
        Meta(ge=0),
        about(
            "How often the host may compact a session before it is handed off. If the context stays past the "
            "point, it hands off at once."
        ),
    ] = 0
    brief_chars: Annotated[
        Annotated[int, Meta(ge=100, le=50_000)] | None,
        about(
            "The length asked of the model's summary. With none it scales with the window: 4,000 characters at 200k "
            "tokens, from 800 to 8,000."
        ),
    ] = None
    brief_attempts: Annotated[
        Count, about("Calls to the session's model, before another is asked or the ledger goes alone")
    ] = 3
    ledger_share: Annotated[
        float,
        Meta(ge=0.01, le=0.4),
        about(
            "The most that the ledger takes, as a share of the window, 0.01 to 0.4. It is usually about half of that, "
            "and never more than a third of a successor's room."
        ),
    ] = 0.15
    max_without_progress: Annotated[
        Count, about("Sessions in a row that make no new tool call, before the chain stops")
    ] = 3


class Recovery(Struct, frozen=True, kw_only=True):
    enabled: Annotated[bool, about("With `false`, every failure stops its session", label="Automatic recovery")] = True
    rules: Annotated[tuple[Rule, ...], about("Your own [rules](recovery.md#your-own-rules)")] = ()
    replace_defaults: Annotated[bool, about("Use only your rules")] = False
    fallback_models: Annotated[tuple[ModelName, ...], about("Models to move to, in order")] = ()
    switch_after: Annotated[
        Count,
        about(
            "Failures in a row on one model, before moving to the next",
            label="Failures before a switch",
            card="fallbacks",
        ),
    ] = 3
    switch_wait_s: Annotated[Seconds, about("A longer stated wait or silence moves to a fallback at once")] = 300
    return_after_s: Annotated[
        Seconds, about("Time on a fallback, before going back", label="Go back after, s", card="fallbacks")
    ] = 1800
    delay_s: Annotated[
        Seconds,
        about(
            "The first wait. It doubles with each attempt.",
            label="Default first wait, s",
            hint="It doubles with each attempt",
        ),
    ] = 2
    max_delay_s: Annotated[Seconds, about("Where the doubling ends", label="Default longest wait, s")] = 60
    jitter: Annotated[float, Meta(ge=0, le=1), about("A wait is lengthened by up to this share")] = 0.2
    cooldown_s: Annotated[
        Seconds,
        about("The least time between two resumes of a session", label="Cooldown, s", hint="Between two resumes"),
    ] = 5
    stagger_s: Annotated[Seconds, about("The least time between retries of sessions that share a provider")] = 2
    patience_s: Annotated[
        Seconds, about("How long a session may go on failing, and the longest stated wait that is waited for")
    ] = 8 * 3600
    overdue_s: Annotated[Seconds, about("Work that is later than this is left to `resume`")] = 8 * 3600
    stall_after_s: Annotated[float, Meta(ge=1, le=86400), about("Silence from the model that counts as a stall")] = 600
    job_wait_s: Annotated[
        Seconds, about("How long a job that outlasts its turn keeps the chain [delegating](outcomes.md#delegating)")
    ] = 1800
    max_resumes: Annotated[
        Count, about("Automatic resumes of a chain with no word from you", label="Most resumes unattended")
    ] = 100
    max_handoffs: Annotated[
        Count,
        about("Automatic handoffs of a chain with no word from you", label="Most handoffs unattended", card="handoff"),
    ] = 10
    message: Annotated[
        str,
        Meta(pattern=r"\S", description="some text"),
        about(
            "What a resumed model is told",
            label="What a resumed model is told",
            hint="{what_happened} stands for an account of the failure",
            card="message",
        ),
    ] = (
        "[watchkeeper] {what_happened} This message is automatic and is not an answer from the user. "
        "Go on with the task from where it stopped, and do not redo finished work."
    )


class Budget(Struct, frozen=True, kw_only=True):
    tokens: Annotated[
        Count | None,
        about(
            "Prompt and output tokens, cached ones included, of the chain's steps, subagents, briefs and compactions",
            label="Tokens",
        ),
    ] = None
    hours: Annotated[
        Annotated[float, Meta(gt=0, le=100_000)] | None,
        about("Time in turns. Backoffs, waits on you and the machine's sleep are not counted.", label="Hours of work"),
    ] = None
    usd: Annotated[Dollars | None, about("The [cost](cost.md) of the same calls", label="US dollars")] = None
    day_usd: Annotated[
        Dollars | None,
        about("The cost of all chains together, from midnight to midnight", label="US dollars a day, for all chains"),
    ] = None


class Price(Struct, frozen=True, kw_only=True):
    """US dollars for a million tokens. A price of the cache that is left out is that of `input`."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Brake(Struct, frozen=True, kw_only=True):
    enabled: Annotated[bool, about("Redirect a model that goes round in circles, and then stop it")] = True
    repeats: Annotated[Count, about("Steps in a row that were each taken twice before, with the same results")] = 8
    idle_rounds: Annotated[Count, about("Rounds of a goal in a row with no tool call")] = 3


class Checks(Struct, frozen=True, kw_only=True):
    rounds: Annotated[
        int, Meta(ge=0), about("How often the model is sent back with no word from you. With 0 the check only judges.")
    ] = 5
    unchanged_rounds: Annotated[
        Count, about("Rounds in a row that change neither the files nor the failure, before giving up")
    ] = 2
    timeout_s: Annotated[
        float, Meta(gt=0, le=86400), about("When the command is killed, which counts as a failure")
    ] = 1800


class Alerts(Struct, frozen=True, kw_only=True):
    waiting_after_s: Annotated[Seconds, about("How long a session waits on you before it says so")] = 300
    silent_tool_s: Annotated[Seconds, about("How long a tool runs with no result before the alert")] = 3600
    host_down_after_s: Annotated[Seconds, about("How long the host is down, with work waiting, before the alert")] = 120
    on_end: Annotated[bool, about("Also alert when a chain ends with its work done")] = False
    attempts: Annotated[Count, about("Tries for each alert; the wait between them triples from 10 s")] = 6


class Policy(Struct, frozen=True, kw_only=True):
    handoff: Handoff = field(default_factory=Handoff)
    recovery: Recovery = field(default_factory=Recovery)
    budget: Budget = field(default_factory=Budget)
    prices: dict[ModelName, Price] = field(default_factory=dict)
    brake: Brake = field(default_factory=Brake)
    checks: Checks = field(default_factory=Checks)
    alerts: Alerts = field(default_factory=Alerts)
    default_rules: tuple[Rule, ...] = DEFAULT_RULES  # not a setting: stored so that replay never uses today's

    @property
    def version(self) -> str:
        # Through a decode, so that 2 and 2.0 give the same version.
        normal = msgspec.json.decode(msgspec.json.encode(self), type=Policy)
        return sha256(msgspec.json.encode(normal, order="deterministic")).hexdigest()[:8]

    @property
    def other_models(self) -> list[str]:
        """Those that a session could be switched to."""
        return [*self.recovery.fallback_models, *(rule.to for rule in self.recovery.rules if rule.to)]

    @property
    def table(self) -> list[tuple[str, Rule]]:
        """The rules in order, each under a name that no other has."""
        named: dict[str, Rule] = {}
        defaults = () if self.recovery.replace_defaults else self.default_rules
        for number, rule in enumerate(self.recovery.rules + defaults, 1):
            name = rule.name or f"rule-{number}"
            named[f"{name}-{number}" if name in named else name] = rule
        return list(named.items())
