"""What the scripted model is asked, what it answers, and which script answers which request."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

Fault = Literal["reset", "eof", "stall", "error-event", "queued"]


class ToolCall(msgspec.Struct, frozen=True):
    """In Responses, a dot in the name ends a namespace, and the argument "freeform" is a custom tool's whole input."""

    name: str
    arguments: Mapping[str, Any] = {}


class Reply(msgspec.Struct, frozen=True):
    """One answer. `Reply()` is the empty reply; with a `status` it is an HTTP error whose message is `text`."""

    text: str = ""
    tools: Sequence[ToolCall] = ()
    input_tokens: int | None = None
    """The prompt size to report, in place of the estimate."""
    cache: tuple[int, int] = (0, 0)
    """How many of those tokens the cache served, and how many it stored. OpenAI's format has only the first."""
    status: int | None = None
    error_type: str = "error"
    error_fields: Mapping[str, object] = {}
    headers: Mapping[str, str] = {}
    stop_reason: str | None = None
    """Sent as given, except that "max_tokens" is "length" in OpenAI's format."""
    refuses: bool = False
    """In OpenAI's format, the text is sent as `delta.refusal`."""
    fault: Fault | None = None
    """Breaks the stream after its content: a TCP reset, a clean early end, silence, or an error event.

    "queued" is DeepSeek under load: keep-alive comments for `delay_s`, and then the end, with no content at all.
    """
    hold: threading.Event | None = None
    """Nothing is sent until this is set. The request is recorded before the wait."""
    hold_end: threading.Event | None = None
    """The same for what follows the content: the stream's end, or its fault."""
    delay_s: float = 0
    pace_s: float = 0
    """The pause after each event of the stream."""


def bash(command: str, text: str = "", *, input_tokens: int | None = None) -> Reply:
    """A reply that runs one shell command."""
    call = ToolCall("bash", {"command": command, "description": text or "Run a command"})
    return Reply(text, tools=[call], input_tokens=input_tokens)


def todos(done: Sequence[str], left: Sequence[str]) -> Reply:
    """A reply that writes the to-do list."""
    items = [{"content": each, "status": "pending" if each in left else "completed"} for each in (*done, *left)]
    return Reply(tools=[ToolCall("todo_write", {"todos": items})])


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """One call to the model."""

    time: float
    """Seconds since the epoch, on arrival."""
    model: str
    session: str | None
    """In DSH only the DeepSeek provider names the session; match the other's calls by marker or model."""
    summary: bool
    """Whether this asks for a brief or a compaction, and is no step of a turn."""
    tokens: int
    user_messages: list[str]
    """The text of each user message, oldest first, without tool results."""
    body: dict[str, Any]

    @property
    def user_text(self) -> str:
        return "\n".join(self.user_messages)

    @property
    def output_limit(self) -> int | None:
        limit: int | None = self.body.get("max_completion_tokens", self.body.get("max_tokens"))
        return limit

    def __repr__(self) -> str:
        return f"Request({self.session}, {self.model}, summary={self.summary}, {self.user_text[-80:]!r})"


Step = Reply | Callable[[Request], Reply]


class Selector(msgspec.Struct, frozen=True):
    """Picks the requests that meet every condition given."""

    session: str | None
    model: str | None
    marker: str | None
    summary: bool | None

    def matches(self, request: Request) -> bool:
        return (
            self.session in (None, request.session)
            and self.model in (None, request.model)
            and self.summary in (None, request.summary)
            and (self.marker is None or self.marker in request.user_text)
        )

    @property
    def conditions(self) -> int:
        return sum(value is not None for value in (self.session, self.model, self.marker))


@dataclass
class Script:
    selector: Selector
    steps: deque[Step]
    repeat: bool

    def take(self) -> Step:
        return self.steps[0] if self.repeat and len(self.steps) == 1 else self.steps.popleft()
