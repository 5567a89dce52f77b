"""What the brake is told of a session's tool calls and goal rounds: a digest and two signals, and no text."""

import re
from contextlib import suppress
from hashlib import blake2s
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from machines.events.inputs import StepAsked
from watchkeeper.hosts.dsh.calls import SHELLS, exited_badly
from watchkeeper.hosts.dsh.events import QUESTION_TOOLS, Json, SessionEvent
from watchkeeper.timeless import without_times

# Too few bits to stand for any text. Two steps that share a digest by chance are far from a run of repeats.
_DIGEST_BYTES = 2
_BLOCKED_MS = 10_000
_RUNS_CODE = (*SHELLS, "run_code")
_LOOKS_AT_BACKGROUND = ("job_output", "job_list", "list_agents")
_STILL_RUNS = re.compile(r"\b(?:running|stopping)\b")
_SLEEPS = re.compile(r"sleep(?:\(| +[-\d.$\\'])|setTimeout\(", re.IGNORECASE)


class _Call(NamedTuple):
    name: str
    arguments: str
    at: int


class Repetition:
    """Feed it a session's events in order, and let it complete the question before each step."""

    def __init__(self) -> None:
        self._calls: dict[str, _Call] = {}
        self._results: list[bytes] = []  # a hash for each call of the latest step
        self._waited = False
        self._next_round: int | None = None  # of a goal, if a turn that began now would be for one
        self._idle = False  # the latest turn is a goal's round, and has called no tool
        self._after_idle_round = False

    def feed(self, event: SessionEvent) -> None:
        data = event.data
        match event.type:
            case "agent/inbox/spliced" if data["inserted"]:
                source = data["inserted"][-1]["source"]
                self._next_round = source.get("round") if source["kind"] == "goal" else None
            case "turn/start":
                self._after_idle_round = self._idle and (self._next_round or 0) > 1
                self._idle, self._next_round = bool(self._next_round), None
            case "turn/end":
                self._idle = self._idle and data["reason"]["kind"] == "completed"
                self._forget_step()
            case "assistant/message":
                self._forget_step()
            case "tool/call":
                self._idle = False
                self._calls[data["callId"]] = _Call(data["name"], data["arguments"], event.time)
            case "tool/result" if call := self._calls.pop(data["message"]["toolCallId"], None):
                self._returned(call, data, event.time)

    def added_to(self, question: StepAsked) -> StepAsked:
        """Each step and each round is told of once."""
        digest = blake2s(b"".join(sorted(self._results)), digest_size=_DIGEST_BYTES).digest()
        question = replace(
            question,
            digest=int.from_bytes(digest, "big") if self._results else None,
            waited=self._waited,
            after_idle_round=self._after_idle_round,
        )
        self._forget_step()
        return question

    def _forget_step(self) -> None:
        self._calls, self._results, self._waited, self._after_idle_round = {}, [], False, False

    def _returned(self, call: _Call, result: Json, at: int) -> None:
        output = "\n".join(block.get("text") or str(block) for block in result["message"]["content"])
        failed = bool(result["message"].get("isError")) or exited_badly(output)
        self._waited = self._waited or _waits(call, output) or (not failed and at - call.at >= _BLOCKED_MS)
        # How long a command took to fail is no news. In a success, a time may be what the call was for.
        gist = without_times(output) if failed else output
        self._results.append(blake2s(ascii((call.name, _meaning(call), gist)).encode()).digest())


def _waits(call: _Call, output: str) -> bool:
    if call.name in _RUNS_CODE:
        return _SLEEPS.search(call.arguments) is not None
    if call.name in _LOOKS_AT_BACKGROUND:
        return _STILL_RUNS.search(output) is not None
    return call.name in QUESTION_TOOLS or "wait" in call.name or "sleep" in call.name


def _meaning(call: _Call) -> object:
    """The order of the arguments changes nothing, and nor does a command's caption."""
    with suppress(ValueError):  # a model may write anything, and the plugin shortens what is long
        given = msgspec.json.decode(call.arguments, type=Json)
        return sorted(item for item in given.items() if item[0] != "description" or call.name not in _RUNS_CODE)
    return call.arguments
