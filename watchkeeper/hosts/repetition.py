"""What the brake is told of a step's tool calls, on any host: a digest and a signal, and no text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2s
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from machines.events.inputs import StepAsked, SubagentAsked
from watchkeeper.timeless import without_times

# Too few bits to stand for any text. Two steps that share a digest by chance are far from a run of repeats.
_DIGEST_BYTES = 2
_BLOCKED_MS = 10_000
_SLEEPS = re.compile(r"sleep(?:\(| +[-\d.$\\'])|setTimeout\(", re.IGNORECASE)

Question = TypeVar("Question", StepAsked, SubagentAsked)


class Returned(NamedTuple):
    """One call with its result."""

    digest: bytes
    waited: bool


def returned(
    name: str, arguments: str, output: str, *, failed: bool, took_ms: int, runs_code: bool, waits: bool
) -> Returned:
    """`waits` says that the host knows this call to be one, such as a question or a look at a running job."""
    sleeps = _SLEEPS.search(arguments) is not None if runs_code else "wait" in name or "sleep" in name
    # How long a command took to fail is no news. In a success, a time may be what the call was for.
    gist = without_times(output) if failed else output
    digest = blake2s(ascii((name, _meaning(arguments, runs_code), gist)).encode()).digest()
    return Returned(digest, waits or sleeps or (not failed and took_ms >= _BLOCKED_MS))


def with_calls(question: Question, calls: Sequence[Returned]) -> Question:
    """`calls` are those of the step before."""
    digest = blake2s(b"".join(sorted(call.digest for call in calls)), digest_size=_DIGEST_BYTES).digest()
    waited = question.waited or any(call.waited for call in calls)
    return replace(question, digest=int.from_bytes(digest, "big") if calls else None, waited=waited)


def _meaning(arguments: str, runs_code: bool) -> object:
    """The order of the arguments changes nothing, and nor does a command's caption."""
    with suppress(ValueError):  # a model may write anything, and a plugin shortens what is long
        given = msgspec.json.decode(arguments, type=dict[str, Any])
        return sorted(item for item in given.items() if item[0] != "description" or not runs_code)
    return arguments
