"""What opencode's errors mean."""

from contextlib import suppress
from datetime import UTC, tzinfo
from email.utils import parsedate_to_datetime

from msgspec.structs import replace

from machines.failures.classes import Failure, FailureClass, read_failure
from watchkeeper.hosts.opencode.entries import Error
from watchkeeper.privacy.masking import mask

ABORTED = "MessageAbortedError"

_BY_NAME: dict[str, FailureClass] = {
    "ProviderAuthError": "auth",
    "ContextOverflowError": "context",
    "MessageOutputLengthError": "max-tokens",
    "RetryAfter": "rate-limit",  # the plugin's name for a wait whose cause it did not see
    "ContentFilterError": "invalid-request",
}


def read_error(
    code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo = UTC, wait_s: float | None = None
) -> Failure:
    guess: FailureClass | None = _BY_NAME.get(code or "")
    if code == "APIError" and status is None:  # the provider never answered
        guess = "transport"
    elif status == 429:
        guess = "rate-limit"
    return read_failure(
        code=code, status=status, message=message, retry_after_s=wait_s, guess=guess, mask=mask, now_ms=at, zone=zone
    )


def failure_of(error: Error, at: int, zone: tzinfo) -> Failure:
    data = error.data
    failure = read_error(error.name, data.status_code, data.message, at, zone, _wait_s(data.response_headers, at))
    if not data.response_body:
        return failure
    # A provider's own code, such as "insufficient_quota", is only in the body.
    whole = read_error(error.name, failure.status, f"{data.message}\n{data.response_body}", at, zone, failure.wait_s)
    return replace(whole, message=failure.message or whole.message)


def _wait_s(headers: dict[str, str], at: int) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - at / 1000
    return None
