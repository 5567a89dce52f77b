"""Reads the events of format 1. Each becomes one event of today's.

An event that is today's already passes unchanged, since a reader may outlast the migration of its file.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from machines.events.codec import decode_event
from machines.vocabulary import Event, Reason

Json = dict[str, Any]

# Format 1 had one host, and the classifier read that host's codes itself.
_GUESSES = {
    "rate-limit": ("RATE_LIMIT",),
    "quota": ("QUOTA", "ACCOUNT_QUOTA"),
    "auth": ("AUTH",),
    "context": ("CONTEXT_WINDOW_EXCEEDED",),
    "server": ("SERVER", "EMPTY_RESPONSE", "MALFORMED_RESPONSE", "INVALID_RESPONSE"),
    "transport": ("TRANSPORT", "STREAM_CLOSED", "TIMEOUT"),
    "invalid-request": ("INVALID_REQUEST",),
}
_NEWS = ("stop", "waiting", "host-down", "handed-off", "inherited")


def decode(body: bytes) -> Event:
    """Raises `msgspec.DecodeError`."""
    if body.startswith(b'{"type":"step.'):  # most of any log, and unchanged
        return decode_event(body)
    event = msgspec.json.decode(body, type=Json)
    try:
        upgraded = _UPGRADES.get(event["type"], dict)(event)
    except (KeyError, TypeError, AttributeError, StopIteration) as error:
        raise msgspec.ValidationError(f"it lacks or misspells {error}") from error
    return decode_event(msgspec.json.encode(upgraded))


def note_reason(stored: str) -> Reason | None:
    """From a table of notes that no writer has made again yet."""
    return (
        msgspec.json.decode(stored, type=Reason | None) if stored.startswith(('{"code"', "null")) else _theirs(stored)
    )


def _ours(value: Any) -> Any:
    """Format 1 recorded our own reasons in English."""
    return Reason(code="sentence", values=(value,)) if isinstance(value, str) else value


def _theirs(value: Any) -> Any:
    """These could hold a file's name or an error, which must stay removable."""
    return (Reason(code="text", text=value) if value else None) if isinstance(value, str) else value


def _with(key: str, change: Callable[[Any], Any]) -> Callable[[Json], Json]:
    return lambda event: event | {key: change(event[key])} if key in event else event


def _failed(event: Json) -> Json:
    failure = event["failure"]
    guess = next((kind for kind, codes in _GUESSES.items() if failure.get("code") in codes), None)
    sizes = event.get("windows", {}).items()
    windows = {model: ({"window": size} if size else None) if isinstance(size, int) else size for model, size in sizes}
    return event | {"failure": {"guess": guess} | failure, "windows": windows}


def _judged(event: Json) -> Json:
    passed = [each | {"why": _ours(each["why"])} for each in event.get("passed_over", ())]
    return event | {"signal": _ours(event["signal"]), "passed_over": passed}


def _sent(event: Json) -> Json:
    refused = {message: _theirs(why) for message, why in event.get("refused", {}).items()}
    return event | {
        "type": "inbox.set",
        "waiting": event.get("queued", ()),
        "refused": refused,
        "took_over": True,
        "woke": True,
    }


def _alert_postponed(event: Json) -> Json:
    about = next(news for news in _NEWS if event["alert"]["id"].endswith(f"-{news}-alert"))
    return event | {"alert": event["alert"] | {"about": about}}


_UPGRADES: dict[str, Callable[[Json], Json]] = {
    "session.rejoined": lambda event: {"waiting_on": "approval" if event.get("waiting") else None} | event,
    "turn.failed": _failed,
    "brief.failed": _failed,
    "failure.judged": _judged,
    "command.declined": _with("reason", _ours),
    "note.written": _with("refusal", _theirs),
    "note.changed": _with("reason", _theirs),
    "host.restarted": _with("reason", _theirs),
    "host.stayed-down": _with("reason", _theirs),
    "messages.sent": _sent,
    "withdraw.requested": lambda event: {"type": "inbox.declared", "effect": event["effect"]},
    "message.withdrawn": lambda event: {"type": "inbox.set", "at": event["at"], "effect": event["effect"]},
    "successor.requested": lambda event: {"key": event.get("successor")} | event,
    "alert.postponed": _alert_postponed,
}
