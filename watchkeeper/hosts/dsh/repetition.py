"""What the brake is told of a session's tool calls and goal rounds: a digest and two signals, and no text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from machines.events.inputs import StepAsked
from watchkeeper.hosts.dsh.calls import SHELLS, exited_badly
from watchkeeper.hosts.dsh.events import QUESTION_TOOLS, SessionEvent
from watchkeeper.hosts.repetition import Returned, returned, with_calls
from watchkeeper.hosts.shapes import Json

_RUNS_CODE = (*SHELLS, "run_code")
_LOOKS_AT_BACKGROUND = ("job_output", "job_list", "list_agents")
_STILL_RUNS = re.compile(r"\b(?:running|stopping)\b")


class _Call(NamedTuple):
    name: str
    arguments: str
    at: int


class Repetition:
    """Feed it a session's events in order, and let it complete the question before each step."""

    def __init__(self) -> None:
        self._calls: dict[str, _Call] = {}
        self.results: list[Returned] = []  # of the latest step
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
        question = replace(with_calls(question, self.results), after_idle_round=self._after_idle_round)
        self._forget_step()
        return question

    def _forget_step(self) -> None:
        self._calls, self.results, self._after_idle_round = {}, [], False

    def _returned(self, call: _Call, result: Json, at: int) -> None:
        output = "\n".join(block.get("text") or str(block) for block in result["message"]["content"])
        failed = bool(result["message"].get("isError")) or exited_badly(output)
        waits = call.name in QUESTION_TOOLS or (call.name in _LOOKS_AT_BACKGROUND and bool(_STILL_RUNS.search(output)))
        kind = {"runs_code": call.name in _RUNS_CODE, "waits": waits}
        self.results.append(returned(call.name, call.arguments, output, failed=failed, took_ms=at - call.at, **kind))


def results_in(events: Iterable[SessionEvent]) -> list[Returned]:
    repetition = Repetition()
    for event in events:
        repetition.feed(event)
    return repetition.results
