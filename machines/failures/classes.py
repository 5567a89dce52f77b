"""Reads a provider's error once, on the way in, and judges its class from what was read."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from functools import cache, lru_cache

import msgspec

from machines.failures.figures import Figures, leaves_room, read_figures
from machines.failures.provider_codes import OWN_CODES, PROVIDER_CODES
from machines.failures.signals import (
    BAD_IMAGE,
    BROAD,
    NAMED_INVALID,
    OUTPUT_CAP,
    QUOTA_EXCEEDED,
    REQUEST_BLAMED,
    SPECIFIC,
    TOO_MANY_TOKENS,
    VAGUE,
    FailureClass,
    Signal,
)
from machines.failures.waits import LONGEST_WAIT_S, stated_wait
from machines.vocabulary import Reason, Text

__all__ = ["Diagnosis", "Failure", "FailureClass", "RequestSize", "classify", "read_failure"]

KEPT_CHARS = 2_000
_READ_CHARS = 16_000
_CODE_CHARS = 100
_THROTTLE_AT_MOST_S = 120
_CAP_ABOVE_S = 3600
_NEAR = 0.9  # of the window: the meter only estimates, and each provider counts in its own way

# What follows one of these is the model's or the user's own text, sent back. It says nothing about the failure.
_ECHO = (
    r"(?i)(?:(?<=arguments)|(?<=tool[ _]input)|(?<=tool call))[\w '\"`\\]{0,40}[:=] ?(?=[\\\"'{\[`<])"
    r"|(?:\b(?:args|failed_generation|input_value|last read)|\braw(?==)|[\"']input)[\\\"']{0,4} ?[:=] ?[\\\"'{\[`<]"
)
_STATUS_IN_TEXT = (
    r"(?i)(?:^\W{0,3}|\b(?:error|status|code|status_?code|http(?:/[\d.]{1,3})?|returned|got|rejected|failed)"
    r"[\\\"':=,( \[]{1,6})"
    r"([45]\d\d)(?![\w-]|[.,]\d| tokens)"
    r"|\b([45]\d\d)\W{1,2}(?:bad |unauthorized|payment req|forbidden|not found|too many|internal s|service un|gateway)"
)
# Matches only where no word is cut, so that "over" is not found in "recover".
_NOT_MID_WORD = r"(?:(?<![a-z])|(?![a-z]))"


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """A failure as it is recorded. `message` is for people: nothing is decided from it after `read_failure`."""

    code: str | None = None
    status: int | None = None
    message: Text = ""
    signals: tuple[str, ...] = ()
    wait_s: float | None = None
    matched: tuple[str, ...] = ()
    limit_tokens: int | None = None
    """The most that one request may hold, if the text names it."""
    guess: FailureClass | None = None
    """What `code` means, if it is the host's own. The host judged by the same status and text, so they count first."""


class RequestSize(msgspec.Struct, frozen=True):
    """What is known of the size of the request that failed, in tokens."""

    used_tokens: int | None = None
    window_tokens: int | None = None
    output_cap: int | None = None


class Diagnosis(msgspec.Struct, frozen=True):
    """A failure's class, and what decided it."""

    failure_class: FailureClass
    signal: Reason


def read_failure(
    *,
    code: str | None,
    status: int | None,
    message: str | None,
    retry_after_s: float | None = None,
    guess: FailureClass | None = None,
    mask: Callable[[str], str],
    now_ms: int,
    zone: tzinfo = UTC,
) -> Failure:
    """Mask and bound an error, and record the status, signals and wait in it. `zone` is for times that name none."""
    text = (message or "")[:_READ_CHARS]
    said = _compiled(_ECHO).split(text, maxsplit=1)[0]
    words = _words(said)
    figures = read_figures(words)
    waits = (retry_after_s, stated_wait(said, now_ms=now_ms, zone=zone))
    return Failure(
        code=mask(code[:_READ_CHARS])[:_CODE_CHARS] if code else None,
        status=status or _status_in(code or "") or _status_in(said),
        message=mask(text)[:KEPT_CHARS],
        signals=_signals_in(words, figures),
        guess=guess,
        limit_tokens=figures.limit_tokens,
        wait_s=max((float(wait) for wait in waits if wait is not None and 0 <= wait <= LONGEST_WAIT_S), default=None),
    )


def classify(failure: Failure, size: RequestSize | None = None) -> Diagnosis:
    """Judge by what was recorded, never by the text, so a recording without its text is judged the same."""
    diagnosis = next(_diagnoses(failure), Diagnosis("unknown", Reason(code="no-evidence")))
    if diagnosis.failure_class == "rate-limit" and (failure.wait_s or 0) > _CAP_ABOVE_S:
        return Diagnosis("quota", Reason(code="long-limit"))
    return (size and _by_size(failure, diagnosis.failure_class, size)) or diagnosis


def _by_size(failure: Failure, by_words: FailureClass, size: RequestSize) -> Diagnosis | None:
    """An overflow that the words do not show."""
    used, cap = size.used_tokens, size.output_cap or 0
    if not used or by_words not in ("invalid-request", "unknown", "server"):
        return None
    if failure.limit_tokens and used > failure.limit_tokens and BAD_IMAGE not in failure.signals:
        return Diagnosis("context", Reason(code="over-named-limit"))
    has_cause = any(found.failure_class == "invalid-request" for found in _by_signal(SPECIFIC + BROAD, failure))
    window = failure.limit_tokens or size.window_tokens
    if not window or has_cause or by_words == "server" or failure.status in (404, 405, 410):
        return None
    if used >= _NEAR * (window - cap if leaves_room(window, output_cap=cap, sent=used) else window):
        return Diagnosis("context", Reason(code="refused-near-window"))
    return None


def _diagnoses(failure: Failure) -> Iterator[Diagnosis]:
    """Every reading of the failure, the most trusted first."""
    yield from _by_code(OWN_CODES, failure.code)
    for found in _by_signal(SPECIFIC, failure):
        # Nobody sends 401 or 402 by mistake: the text can only say which trouble the account has.
        if failure.status not in (401, 402) or found.failure_class in ("auth", "quota"):
            yield found
    yield from _by_code(PROVIDER_CODES, failure.code)
    allowed = _classes_of(failure.status)
    broad = [found for found in _by_signal(BROAD, failure) if not allowed or found.failure_class in allowed]
    if allowed and (not broad or broad[0].failure_class == allowed[0]) and _disputes(failure, allowed[0]):
        yield Diagnosis("unknown", Reason(code="disputed"))
    yield from broad
    # These two statuses each cover two classes, and the host may have known a wording that we do not.
    if failure.guess and (not allowed or (failure.status, failure.guess) in ((429, "quota"), (400, "context"))):
        yield Diagnosis(failure.guess, _code(failure.code))
    if allowed:
        yield Diagnosis(allowed[0], Reason(code="status", values=(failure.status or 0,)))
    yield from _by_signal(VAGUE, failure)


def _disputes(failure: Failure, by_status: FailureClass) -> bool:
    """Relays put one side's status on the other side's fault, and only a few tries can tell which is right."""
    said = {*failure.signals, *_signals_in_code(failure)}
    blames_request = bool(said & {REQUEST_BLAMED, "no-such-model"})
    will_pass = failure.wait_s is not None or bool(said & {"passing-trouble", "network-trouble"})
    if by_status == "invalid-request":
        return not blames_request and (will_pass or "server-error" in said)
    if by_status != "server" or will_pass or said & {"bad-tool-call", "garbled-reply"}:
        return False
    # Some relays call every error an invalid request, so that name alone yields to any word of an outage.
    is_so_named = failure.guess == "invalid-request" or NAMED_INVALID in said
    return blames_request or (is_so_named and "server-error" not in said)


def _code(code: str | None) -> Reason:
    return Reason(code="code", values=(code or "",))


def _by_code(table: dict[FailureClass, tuple[str, ...]], code: str | None) -> list[Diagnosis]:
    return [Diagnosis(kind, _code(code)) for kind, codes in table.items() if code and code.upper() in codes]


def _by_signal(signals: tuple[Signal, ...], failure: Failure) -> Iterator[Diagnosis]:
    in_code = _signals_in_code(failure)
    for signal in signals:
        if signal.name not in failure.signals + in_code:
            continue
        if signal.name == QUOTA_EXCEEDED and failure.wait_s is not None and failure.wait_s <= _THROTTLE_AT_MOST_S:
            yield Diagnosis("rate-limit", Reason(code="quota-returns", values=(failure.wait_s,)))
        evidence = Reason(code=f"signal.{signal.name}") if signal.name in failure.signals else _code(failure.code)
        yield Diagnosis(signal.failure_class, evidence)


def _classes_of(status: int | None) -> tuple[FailureClass, ...]:
    """The class that a status means, then those that broad wording may turn it into."""
    match status:
        case 401 | 407:
            return ("auth", "quota")
        case 402:
            return ("quota",)
        case 403:
            return ("auth", "quota", "rate-limit")
        case 408 | 499:
            return ("transport",)
        case 413:
            return ("context",)
        case 409 | 424 | 425 | 498:
            return ("server", "rate-limit")
        case 429:
            return ("rate-limit", "quota")
        case int() if 400 <= status < 500 or status == 501:
            return ("invalid-request", "quota", "rate-limit", "context", "auth")
        case int() if 500 <= status < 600:
            return ("server", "rate-limit", "context")
    return ()


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # A full stop ends the gap only before a space, since model names hold dots.
    return re.compile(pattern.replace("~", r"(?:[^.。]|\.(?! )){0,60}?" + _NOT_MID_WORD), re.ASCII)


def _signals_in_code(failure: Failure) -> tuple[str, ...]:
    """A provider's code is read as words, like its text."""
    return _signals_in_name(failure.code) if failure.code and not failure.guess else ()


@lru_cache(maxsize=256)
def _signals_in_name(code: str) -> tuple[str, ...]:
    return _signals_in(_words(code), Figures())


def _signals_in(words: str, figures: Figures) -> tuple[str, ...]:
    # Figures outrank words: "max_tokens is too large" is also said when the history has left it no room.
    by_figures = {
        "input": {TOO_MANY_TOKENS: True, OUTPUT_CAP: False},
        "output-cap": {OUTPUT_CAP: True},
        None: {},
    }[figures.too_large]
    return tuple(
        signal.name
        for signal in SPECIFIC + BROAD + VAGUE
        if by_figures.get(signal.name, _compiled(f"{_NOT_MID_WORD}(?:{signal.pattern})").search(words))
    )


def _words(text: str) -> str:
    """Lower-case words without links, whose paths ("/billing", "/rate-limits") only mislead."""
    text = _compiled(r"https?://[^\s\"'\\)#，。]++|\\+n").sub(" ", text)
    text = _compiled(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|[_-]").sub(" ", text)
    # Patterns backtrack within a word, so an endless one could hold up the supervisor for minutes.
    text = _compiled(r"(\w{40})\w++").sub(r"\1", text)
    return " ".join(text.lower().replace("’", "'").split())


def _status_in(text: str) -> int | None:
    found = _compiled(_STATUS_IN_TEXT).search(text.replace("HTTP_", "HTTP "))
    return int(found[1] or found[2]) if found else None
