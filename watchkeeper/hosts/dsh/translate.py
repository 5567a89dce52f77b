"""Turns one session's DSH events into observations. No I/O, so it serves live sessions and logs on disk alike."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, tzinfo
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from actors.titles import title_of
from machines.events.inputs import (
    HostCompacted,
    MessageRead,
    MessageRemoved,
    ModelChosen,
    Observation,
    PersonSpoke,
    PersonStopped,
    QuestionExpired,
    SessionSeen,
    Spent,
    StepFinished,
    TurnEnded,
    TurnFailed,
    TurnStarted,
    WaitEnded,
    WaitStarted,
)
from machines.failures.classes import Failure
from machines.vocabulary import OUR_PREFIX, Ending, Wait
from watchkeeper.hosts.dsh import work
from watchkeeper.hosts.dsh.error_codes import failure_of
from watchkeeper.hosts.dsh.events import PERSON_SOURCES, QUESTION_TOOLS, SessionEvent
from watchkeeper.hosts.dsh.gauge import Gauge
from watchkeeper.hosts.dsh.leaks import ends_in_tool_call
from watchkeeper.hosts.dsh.repetition import Repetition
from watchkeeper.hosts.dsh.usage import Call, usage_of
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json
from watchkeeper.hosts.turns import CUT_AT_LIMIT, ending_of, interrupted, with_cursor
from watchkeeper.privacy.masking import Known, mask, secrets_in

log = logging.getLogger(__name__)

_INTERRUPTED = interrupted("DSH")
# DSH's chat-completions client ignores `delta.refusal`. All that is left of one is its count of tokens.
_DROPPED = {"code": "REPLY_DROPPED", "message": "The model answered, but DSH got no text. It may have refused."}
_NO_ROOM = Failure(code="CONTEXT_WINDOW_EXCEEDED", message="The window left no room for the reply.")
_LEAKED = Failure(code="LEAKED_CALL", message="A tool call came as DSML text in the reply, and did not run.")
_PROMPT_READ = 16_000  # characters; DSH shows the model that writes a title no more than 4,096 bytes
_NO_CONTENT = ("usage", "finish")
_OUTCOME_UNKNOWN = ("TOOL_OUTCOME_UNKNOWN", "ABORTED", "ASK_ABORTED")


class Cursor(NamedTuple):
    """A place in a log. A crash can lose the log's end and reuse its seqs, so the time says if it is the same place."""

    seq: int
    time: int
    ended_turn: int  # DSH rewrites a turn whose end was lost as interrupted; we know better
    call: int = 0  # the number of the last `Call` that was reported

    def __str__(self) -> str:
        return f"{self.seq}:{self.time}:{self.ended_turn}" + f":{self.call}" * bool(self.call)

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        return cls(*map(int, text.split(":")))


def on_the_wire(cursor: str | None) -> dict[str, int] | None:
    return Cursor.parse(cursor)._asdict() if cursor else None


class Translator:
    """Feed it a session's events in order: every inbox change, and the rest from the start of any turn."""

    def __init__(self, directory: str = "", *, zone: tzinfo = UTC, last_call: int = 0) -> None:
        self.directory = directory
        self.title = ""
        self.turn = 0
        self.turn_open = False
        self.ending: Ending | None = None
        self.place: tuple[int, int] | None = None  # the seq and time up to which the log is known
        self.gauge = Gauge()  # before the latest step, if we were asked about it
        self.repetition = Repetition()
        self.answer = ""  # the last that the model has said in the latest turn
        self._last_call = last_call
        self._zone = zone
        self._inbox: dict[str, list[Json]] = {"next-step": [], "next-turn": []}
        self._arrived: set[str] = set()
        self._person_is_next = False  # a turn that began now would be for their message
        self._waits: dict[str, Wait] = {}
        self._tools: dict[str, str] = {}
        self._unknown_outcomes: list[str] = []
        self._typed: set[str] = set()  # the secrets in the prompt that the session is named after
        self._cut: Failure | None = None  # why the last reply was not whole
        self._unanswered = False  # the last request failed before any of a reply had come
        self._billed = 0  # the output tokens that the provider counted for it

    @property
    def waiting_on(self) -> Wait | None:
        return next(iter(self._waits.values()), None)

    @property
    def person_waits(self) -> bool:
        """DSH would have begun a turn for their message by now, had it lived."""
        return self._person_is_next and any(map(_is_persons, self._inbox["next-turn"]))

    def cursor_at(self, seq: int, time: int) -> str:
        return str(Cursor(seq, time, self.turn - self.turn_open, self._last_call))

    def count(self, call: Call, *, late: bool = False) -> list[Observation]:
        """A call can come both as it happens and in a catch-up."""
        if call.number <= self._last_call or not self.place:
            return []
        self._last_call = call.number
        usage, cursor = usage_of(call.model, call.usage, call.time), self.cursor_at(*self.place)
        return [Spent(at=call.time, purpose=call.purpose, usage=usage, cursor=cursor, late=late)]

    def feed(self, event: SessionEvent, *, late: bool = False) -> list[Observation]:
        """What the event means, with the cursor on the last of it. An unknown type or shape means nothing."""
        self.place = event.seq, event.time
        if event.rewrites:
            return []
        with suppress(*UNKNOWN_SHAPE):
            self.repetition.feed(event)
        try:
            found = list(self._read(event.type, event.data, event.time))
        except UNKNOWN_SHAPE:
            log.warning("Ignored a DSH event of type %s, whose shape is unknown", event.type)
            return []
        if found:
            found = with_cursor(found, self.cursor_at(event.seq, event.time))
        return [replace(observation, late=True) for observation in found] if late else found

    def _read(self, kind: str, data: Json, at: int) -> Iterator[Observation]:
        match kind:
            case "turn/start":
                self.turn, self.turn_open, self._cut, self._unanswered = _number(data["turn"]), True, None, False
                self.ending, self.answer = None, ""
                yield TurnStarted(at=at, turn=self.turn, by_person=self._person_is_next)
                self._person_is_next = False
            case "turn/end":
                self.answer = mask(data.get("answer", self.answer).strip(), Known(self._typed))
                end = replace(self._end_turn(data, at), answer=self.answer)
                self.ending = ending_of(end)
                if self.ending == "completed":  # DSH goes on with what is queued
                    self._person_is_next = any(map(_is_persons, self._inbox["next-turn"][:1]))
                yield end
            case "command/run" if data["name"] == "watchkeeper" and data.get("args", "").split()[1:] == ["stopped"]:
                self.ending = None if self.turn_open else "stopped"
                yield PersonStopped(at=at)
            case "assistant/attempt":
                chunks = [record.get("chunk", {}) for record in data["stream"]]
                self._unanswered = all(chunk.get("type") in _NO_CONTENT for chunk in chunks)
                self._billed = sum(_number(chunk.get("usage", {}).get("outputTokens", 0)) for chunk in chunks)
            case "assistant/message" if not data.get("interrupted"):
                for key in list(self._waits):  # withdrawn unanswered, and the turn went on
                    yield from self._end_wait(key, at)
                yield self._finish_step(data, at)
            case "agent/inbox/spliced":
                yield from self._splice(data, at)
            case "user/message" if data["id"].startswith(OUR_PREFIX):
                yield MessageRead(at=at, message=data["id"])
            case "approval/asked":
                yield from self._start_wait(data["id"], "approval", at)
            case "approval/decided" if not data.get("shutdown"):  # DSH cancels it on its way out, and nobody answered
                yield from self._end_wait(data["id"], at)
            case "tool/call" | "tool/ptc-dispatch-start" if data["name"] in QUESTION_TOOLS:
                yield from self._start_wait(data.get("subCallId") or data["callId"], "question", at)
            case "model/selection" if self.turn:
                yield ModelChosen(at=at, model=mask(f"{data['provider']}/{data['model']}"))
            case "todo/write":
                yield work.todos_written(data, at)
            case "goal/change":
                yield work.goal_changed(data, at)
            case "tool/ptc-dispatch":
                if data["subCallId"] in self._waits and work.has_expired(data):
                    yield QuestionExpired(at=at)
                yield from self._end_wait(data["subCallId"], at)
            case "tool/result":
                call = data["message"]["toolCallId"]
                if call in self._waits and work.has_expired(data["message"]):
                    yield QuestionExpired(at=at)
                # A question that a crash cut off was not answered, so that wait lasts until the turn's end.
                if (data.get("error") or {}).get("code") not in _OUTCOME_UNKNOWN:
                    yield from self._end_wait(call, at)
                elif call in self._tools:
                    self._unknown_outcomes.append(self._tools[call])
            case "compaction/end" if not data.get("error"):
                self.gauge = replace(self.gauge, used=None)
                yield HostCompacted(at=at, used_tokens=msgspec.convert(data.get("usedTokens"), int | None))
            case "session/title" if (title := self._title(data)) != self.title:
                self.title = title
                yield SessionSeen(at=at, title=title, directory=self.directory)

    def _title(self, data: Json) -> str:
        """DSH cuts a prompt anywhere to name a session, and then has a model name it. Either may repeat a secret."""
        texts = (block["text"] for block in data.get("prompt") or () if block["type"] == "text")
        prompt = "\n".join(texts)[:_PROMPT_READ]
        self._typed.update(secrets_in(prompt))
        if prompt and data["source"]["kind"] == "fallback":
            return title_of(mask(prompt))
        return mask(data["title"], Known(self._typed))

    def _finish_step(self, data: Json, at: int) -> StepFinished:
        calls = [block for block in data["message"]["content"] if block["type"] == "tool-call"]
        self._unanswered = False
        self._tools = {call["id"]: msgspec.convert(call["name"], str) for call in calls}
        chunks = (record.get("chunk") or {} for record in data.get("stream", ()))
        cut = any(chunk.get("type") == "finish" and chunk["reason"]["kind"] == "max-tokens" for chunk in chunks)
        source, said = data["message"].get("source", {}), work.text_of(data["message"])
        model = mask(f"{source['provider']}/{source['model']}") if "model" in source else ""
        usage = usage_of(model, data.get("usage") or {}, at)
        prompt, output = usage.prompt, usage.output
        self.answer = said.strip() or self.answer
        self._cut = None if not cut else _NO_ROOM if self.gauge.left_no_room(prompt, output) else CUT_AT_LIMIT
        if not (cut or calls) and ends_in_tool_call(said):
            self._cut = _LEAKED
        return StepFinished(
            at=at,
            turn=_number(data["turn"]),
            step=_number(data["step"]),
            prompt_tokens=prompt if data.get("usage") else None,
            output_tokens=output,
            tools=tuple(call["name"] for call in calls),
            cut=cut,
            leaked=self._cut is _LEAKED,
            usage=usage,
        )

    def _end_turn(self, data: Json, at: int) -> TurnEnded | TurnFailed:
        turn, reason, open_tools = _number(data["turn"]), data["reason"], tuple(self._unknown_outcomes)
        self.turn, self.turn_open = turn, False
        self._waits.clear()
        self._unknown_outcomes.clear()
        running = work.left_running(data.get("running", {}))
        if reason["kind"] != "completed":  # DSH is about to disarm the goal
            running = replace(running, goal_armed=False)
        match reason:
            case {"kind": "error"}:
                error = reason["error"]
                # DeepSeek closes a request that has queued too long. That says nothing about the history.
                if self._unanswered and error.get("code") == "STREAM_CLOSED":
                    error = error | {"code": "EMPTY_RESPONSE"}
                elif self._unanswered and self._billed and error.get("code") == "EMPTY_RESPONSE":
                    error = _DROPPED
                failure = failure_of(error, now_ms=at, zone=self._zone)
                failure = replace(failure, message=mask(failure.message, Known(self._typed)))
                return TurnFailed(at=at, turn=turn, failure=failure, silent=self._unanswered)
            # A session without a parent is cancelled by one only when DSH is quitting.
            case {"kind": "interrupted"} | {"kind": "aborted", "reason": {"kind": "disposed" | "parent"}}:
                return TurnFailed(at=at, turn=turn, failure=_INTERRUPTED, open_tools=open_tools)
            # DSH keeps this reason even when a later step of the turn finished normally.
            case {"kind": "completed" | "max-tokens"} if self._cut:
                return TurnFailed(at=at, turn=turn, failure=self._cut)
            case {"kind": "completed" | "max-tokens"}:
                return TurnEnded(at=at, turn=turn, outcome="completed", running=running)
            case {"kind": "aborted", "reason": {"kind": "user"}}:
                return TurnEnded(at=at, turn=turn, outcome="cancelled", by_person=True, running=running)
            case {"kind": "blocked"}:
                return TurnEnded(at=at, turn=turn, outcome="blocked", running=running)
        return TurnEnded(at=at, turn=turn, outcome="cancelled")  # also for a new reason: nothing follows a cancel

    def _splice(self, data: Json, at: int) -> Iterator[Observation]:
        messages, inserted = self._inbox[data["target"]], data["inserted"]
        span = slice(data["start"], data["start"] + data.get("removedCount", 0))
        removed, messages[span] = messages[span], inserted
        at_shutdown = data.get("shutdown") and not messages  # quitting leaves none behind
        if data.get("outcome") == "canceled" and not inserted and not at_shutdown:
            for message in removed:
                if message["id"].startswith(OUR_PREFIX) and not message["source"].get("withdrawn"):
                    yield MessageRemoved(at=at, message=message["id"])
        for message in inserted:
            # A message that is edited, or put back after a held step, arrives a second time.
            is_new = message["id"] not in self._arrived and not message["source"].get("movedFrom")
            self._arrived.add(message["id"])
            # Every stop disarms a goal, so only the person can have begun a round after it.
            is_rearmed = self.ending == "stopped" and message["source"]["kind"] == "goal"
            self._person_is_next = is_new and (_is_persons(message) or is_rearmed)
            if is_new and _is_persons(message):
                yield PersonSpoke(at=at)

    def _start_wait(self, key: str, on: Wait, at: int) -> Iterator[Observation]:
        if not self._waits:
            yield WaitStarted(at=at, on=on)
        self._waits[key] = on

    def _end_wait(self, key: str, at: int) -> Iterator[Observation]:
        if self._waits.keys() == {key}:
            yield WaitEnded(at=at)
        self._waits.pop(key, None)


def _is_persons(message: Json) -> bool:
    return message["source"]["kind"] in PERSON_SOURCES and not message["id"].startswith(OUR_PREFIX)


def _number(value: object) -> int:
    return msgspec.convert(value, int)
