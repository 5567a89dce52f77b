"""What Codex's errors mean. Its API spells their names in camel case, and its record in snake case."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import Any

import msgspec
from dateutil import tz  # type: ignore[import-untyped]

from actors.clock import local_zone
from machines.failures.classes import Failure, FailureClass, read_failure
from watchkeeper.hosts.turns import CUT_AT_LIMIT
from watchkeeper.privacy.masking import mask

_BY_NAME: dict[str, FailureClass] = {
    "contextWindowExceeded": "context",
    "usageLimitExceeded": "quota",
    "apiKeySpendLimitExceeded": "quota",
    "projectSpendLimitExceeded": "quota",
    "organizationSpendLimitExceeded": "quota",
    "sessionBudgetExceeded": "quota",
    "rateLimitExceeded": "rate-limit",
    "serverOverloaded": "server",
    "flexUnavailable": "server",
    "internalServerError": "server",
    "unauthorized": "auth",
    "badRequest": "invalid-request",
    "modelNotFound": "invalid-request",
    "cyberPolicy": "invalid-request",
    "bioPolicy": "invalid-request",
    "misalignmentPolicyViolation": "invalid-request",
}
_UNANSWERED = ("httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected")
_STATUS = re.compile(r"(?:last status:|unexpected status) (\d{3})")
_PLANS_LIMIT = re.compile(r"hit your usage limit.{0,1000}[Tt]ry again (?:at |(?P<unstated>later))")


def zone_in(environ: Mapping[str, str]) -> tzinfo:
    """The one in which a daemon with that environment writes a time. Its text names none."""
    if environ.get("TZ") == os.environ.get("TZ"):
        return local_zone()
    name = environ.get("TZ", "/etc/localtime")
    zone = name and tz.gettz(name)
    return tz.tzstr(name, posix_offset=True) if isinstance(zone, tz.tzstr) else zone or UTC


def read_error(code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo = UTC) -> Failure:
    text = message or ""
    if text.endswith("reason: max_output_tokens"):
        return CUT_AT_LIMIT
    if found := _STATUS.search(text):
        status = status or int(found[1])
    guess = _BY_NAME.get(code or "")
    if status == 429:
        guess = guess or "rate-limit"
    elif not status and (code in _UNANSWERED or text.startswith("stream disconnected before completion")):
        guess = "transport"
    if limit := _PLANS_LIMIT.search(text):
        if limit["unstated"]:  # unlike credit it comes back by itself, so it is worth asking again
            return Failure(code=code, message=mask(text), guess="rate-limit")
        at -= 60_000  # it names the minute of the reset, so only the next is surely late enough
    # Any code but one that we can interpret would be read as the provider's.
    code = code if guess else None
    return read_failure(code=code, status=status, message=message, guess=guess, mask=mask, now_ms=at, zone=zone)


def failure_of(error: dict[str, Any], at: int, zone: tzinfo) -> Failure:
    info = error.get("codexErrorInfo") or error.get("codex_error_info") or "other"
    named: dict[str, Any] = {info: {}} if isinstance(info, str) else info
    name, details = next(iter(named.items()))
    status = details.get("httpStatusCode") or details.get("http_status_code")
    message = error.get("additionalDetails") or error["message"]
    # Of a 400, and of no other status, Codex gives the bare body.
    with suppress(msgspec.DecodeError):
        msgspec.json.decode(message, type=dict)
        status = status or 400
    return read_error(re.sub(r"_(.)", lambda letter: letter[1].upper(), name), status, message, at, zone)
