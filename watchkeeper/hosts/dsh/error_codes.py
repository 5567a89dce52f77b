"""What DSH's own error codes mean."""

from datetime import UTC, tzinfo

from machines.failures.classes import Failure, FailureClass, read_failure
from watchkeeper.hosts.shapes import Json
from watchkeeper.hosts.turns import in_mid_reply
from watchkeeper.privacy.masking import mask

_GUESSES: dict[str, FailureClass] = {
    "RATE_LIMIT": "rate-limit",
    "QUOTA": "quota",
    "ACCOUNT_QUOTA": "quota",
    "AUTH": "auth",
    "CONTEXT_WINDOW_EXCEEDED": "context",
    "SERVER": "server",
    "EMPTY_RESPONSE": "server",
    "MALFORMED_RESPONSE": "server",
    "INVALID_RESPONSE": "server",
    "TRANSPORT": "transport",
    "STREAM_CLOSED": "transport",
    "TIMEOUT": "transport",
    "INVALID_REQUEST": "invalid-request",
    "REPLY_DROPPED": "unknown",  # the translator's name for a refusal that DSH drops
}


def read_error(
    *,
    code: str | None,
    status: int | None,
    message: str | None,
    retry_after_s: float | None = None,
    now_ms: int,
    zone: tzinfo = UTC,
) -> Failure:
    """`read_failure` for an error that DSH reports, or that a person types in as if it had."""
    name = (code or "").upper()
    failure = read_failure(
        code=code,
        status=status,
        message=message,
        retry_after_s=retry_after_s,
        guess=_GUESSES.get(name),
        mask=mask,
        now_ms=now_ms,
        zone=zone,
    )
    return in_mid_reply(failure) if name == "STREAM_CLOSED" else failure


def failure_of(error: Json, *, now_ms: int, zone: tzinfo = UTC) -> Failure:
    """The same for an error as DSH logs it."""
    wait_ms = error.get("providerRetryAfterMs")
    return read_error(
        code=error.get("code"),
        status=error.get("status"),
        message=error.get("message"),
        retry_after_s=None if wait_ms is None else wait_ms / 1000,
        now_ms=now_ms,
        zone=zone,
    )
