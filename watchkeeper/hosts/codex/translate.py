"""Turns one thread's record and journal into observations. No I/O."""

import json
import logging
import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from msgspec.structs import replace

from actors.titles import title_of
from machines.events import inputs as i
from machines.vocabulary import OUR_PREFIX, Ending
from machines.work import GoalPhase, Running
from watchkeeper.hosts import repetition
from watchkeeper.hosts.codex import settings
from watchkeeper.hosts.codex.catalog import Catalog, usage_of
from watchkeeper.hosts.codex.failures import failure_of
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.mail import Mail
from watchkeeper.hosts.codex.record import Line, is_subagents_result, is_terminals_result, text_in
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE
from watchkeeper.hosts.todos import todos_left
from watchkeeper.hosts.turns import ending_of, in_mid_reply, interrupted, with_cursor
from watchkeeper.prices import is_listed
from watchkeeper.privacy.masking import Known, mask, secrets_in

log = logging.getLogger(__name__)

UNNAMED = "Started by watchkeeper"
_INTERRUPTED = interrupted("Codex")
_RUN_CODE = ("exec_command", "exec", "shell", "shell_command")
_NEVER_THE_SAME = re.compile(r"^(?:Chunk ID|Wall time|Original token count)\b.*\n", re.MULTILINE)
_FAILED = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]|^Script failed", re.MULTILINE)
_STILL_RUNS = re.compile(r"^(?:Process|Script) running with", re.MULTILINE)
_YIELDS_AFTER_MS = {"exec_command": 10_000, "write_stdin": 250}
_CHARS_PER_TOKEN = 4


class Place(NamedTuple):
    """A cursor: how many marks, and how much of the record."""

    marks: int = 0
    offset: int = 0

    @classmethod
    def at(cls, cursor: str | None) -> "Place":
        return cls(*map(int, cursor.split("."))) if cursor else cls()

    def __str__(self) -> str:
        return f"{self.marks}.{self.offset}"


class Turn:
    """One of Codex's. A compaction and a person's `!command` are turns there too, and never get a `number`."""

    def __init__(self, line: Line) -> None:
        self.id, self.at = str(line.body["turn_id"]), line.at
        self.for_model = "turn_attribution" in line.body
        self.number = self.steps = 0
        self.step_is_due = True  # the watcher has not been asked about the next
        self.passed = self.replied = False  # of the step under way
        self.is_idle = True  # it has had no message and no call, so it is a goal's round that does nothing
        self.cut: Mark | None = None
        self.woken_in = ""  # the daemon's process, if we started it
        self.tools: list[str] = []
        self.calls: dict[str, Line] = {}  # with no result yet
        self.returned: list[repetition.Returned] = []
        self.yields: dict[str, int] = {}  # when each of the calls will return, even if its command runs on

    def yields_by(self, at: int) -> bool:
        """Whether a call will have returned by then. No hook runs after a call that leaves its command running."""
        return not self.passed and any(self.yields.get(call, at) < at for call in self.calls)


class Translator:
    """Feed it all of a thread's lines and marks, in order."""

    def __init__(self, process: str = "", zone: tzinfo = UTC) -> None:
        self.place = self.stirred = self.stopped = Place()  # the last two: of the latest start or stop, and stop
        self.mail = Mail()
        self.settings: settings.Settings = {}
        self.efforts: dict[str, str | None] = {}  # the last that each model had
        self.turn: Turn | None = None
        self.turns = self.last_at = 0
        self.last_turn = self.answer = self.prompt = self.file = ""  # the last is the record's name
        self.last_error: dict[str, Any] | None = None
        self.ending: Ending | None = None
        self.used: int | None = None
        self.successor: str | None = None
        self.running = Running(process=process)
        self.earlier: tuple[str, ...] = ()  # the threads before it, since nothing last ran at a handoff
        self.left_subagents: tuple[str, ...] = ()  # those of theirs that were at work
        self.results: list[Line] = []  # of subagents and terminals, that came after the model's last request here
        self.goal: GoalPhase | None = "over"  # as the watcher was told; None if it must be told again
        self.goal_waits = False
        self.plan: list[dict[str, str]] | None = None
        self.delegates = False
        self.unasked: list[int] = []  # when steps ended that had not passed the gate
        self.keyed: dict[tuple[str, str], Mark] = {}
        self._zone, self._woken, self._compacting, self._was_idle = zone, False, False, False
        self._window: int | None = None
        self._woken_in = ""
        self._titled: tuple[object, str] = None, ""
        self._typed: set[str] = set()  # the person's secrets, which a title or an answer may repeat

    @property
    def model(self) -> str:
        return settings.model_in(self.settings)

    @property
    def turn_open(self) -> bool:
        return bool(self.turn and self.turn.number)

    @property
    def awaits_step_end(self) -> bool:
        """Whether the open turn may then have to be passed a message, or a result from an earlier thread."""
        return bool(self.turn and (self.mail.unsent or self.earlier))

    def feed(self, item: Line | Mark) -> list[i.Observation]:
        if isinstance(item, Line):
            self.place, self.last_at = Place(self.place.marks, item.end), item.at
        else:
            self.place = Place(self.place.marks + 1, 0 if item.type == "file" else self.place.offset)
        found: list[i.Observation] = []
        try:
            found.extend(self._read(item) if isinstance(item, Line) else self._marked(item))
        except UNKNOWN_SHAPE as error:
            log.warning("Ignored a line of Codex's record, whose shape is unknown: %r", error)
        return with_cursor(found, str(self.place))

    def title(self, name: str | None) -> str:
        """It is asked for at every look, and a long prompt is slow to mask."""
        sources = name, self.prompt, len(self._typed)
        if sources != self._titled[0]:
            title = mask(name, Known(self._typed)) if name and name != UNNAMED else title_of(mask(self.prompt))
            self._titled = sources, title
        return self._titled[1]

    def question(self, catalog: Catalog, at: int) -> i.StepAsked:
        """About the open turn's next step. It is asked once."""
        turn = self.turn
        assert turn
        capacity = catalog.capacity_of(self.model, self._window)
        asked = i.StepAsked(
            at=at,
            turn=turn.number,
            step=turn.steps + 1,
            used_tokens=self.used,
            window_tokens=capacity.window,
            compaction_point=capacity.compaction_point,
            model=self.model,
            by_person=any(not each.id.startswith(OUR_PREFIX) for each in self.mail.unread),
            unlisted=not is_listed(self.model),
            goal_armed=self.goal == "active",
            after_idle_round=self._was_idle and turn.is_idle and not turn.steps,
            background=bool(self.running.jobs or self.running.subagents),
        )
        calls, turn.returned, turn.step_is_due = turn.returned, [], False
        return repetition.with_calls(asked, calls)

    def _marked(self, mark: Mark) -> Iterator[i.Observation]:
        self.mail.take(mark)
        if mark.key:
            self.keyed[mark.type, mark.key] = mark
        match mark.type:
            case "file":
                self.file = mark.key
            case "asked":
                yield from self._announce()
            case "passed" if self.turn:
                self.turn.passed = True
                yield from self._were_read(mark.at)
            case "cut" if self.turn and self.turn.id == mark.key:
                self.turn.cut = mark
            case "died":
                yield from self._die(mark.at)
            case "stopped":
                self.ending, self.stirred, self.stopped = "stopped", self.place, self.place
                yield i.PersonStopped(at=mark.at)
            case "sent":
                self._woken, self._woken_in = mark.wake, mark.data.get("process", "")
            case "retired" | "reopened":
                self.successor = mark.thread or None
            case "aimed":
                self.goal_waits = mark.wake
            case "inherited":
                self.earlier, self.left_subagents = mark.ids, tuple(mark.data["subagents"])
            case "spent" if mark.usage:
                yield i.Spent(at=mark.at, purpose=mark.purpose, usage=mark.usage)
            case "goal":
                self.goal = phase = mark.data["phase"]
                yield i.GoalChanged(at=mark.at, phase=phase)
            case "planned":
                yield from self._planned(mark.data["plan"], mark.at)

    def _read(self, line: Line) -> Iterator[i.Observation]:
        model_before = self.model if line.kind == "thread_settings_applied" else None
        self.settings, body = settings.after(self.settings, line), line.body
        if line.kind == "thread_settings_applied":
            self.efforts[self.model] = self.settings.get("reasoning_effort")
            if self.turns and self.model != model_before:
                yield i.ModelChosen(at=line.at, model=self.model)
        if line.kind == "task_started":
            yield from self._die(line.at)
            self.turn, self._compacting = Turn(line), False
            self.last_turn, self._window = self.turn.id, body.get("model_context_window")
            if self._woken and self.turn.for_model:
                self.turn.woken_in = self._woken_in
                yield from self._announce()
        elif line.kind == "token_count" and body.get("info") and self._compacting:
            self.used = body["info"]["last_token_usage"]["total_tokens"]
        elif line.kind == "thread_goal_updated" and self.ending == "stopped" and body["goal"]["status"] == "active":
            self.goal = None  # the person has resumed it, and by our next look it may be back in its old phase
        elif is_subagents_result(line) or (is_terminals_result(line) and not self.turn_open):
            self.results.append(line)
        elif line.kind == "message" and body["role"] == "user":
            self.mail.find_in(body["content"])
        elif self.turn:
            yield from self._read_in(self.turn, line)

    def _read_in(self, turn: Turn, line: Line) -> Iterator[i.Observation]:
        body, at = line.body, line.at
        match line.kind:
            case "UserMessage":
                yield from self._told(turn, line)
            case "AgentMessage":
                yield from self._replied(turn, at)
                self.answer = mask(text_in(body["content"]), Known(self._typed))
            case "function_call" | "custom_tool_call":
                yield from self._replied(turn, at)
                turn.calls[body["call_id"]], turn.is_idle = line, False
                turn.tools.append(body["name"])
                if usual := _YIELDS_AFTER_MS.get(body["name"]):
                    turn.yields[body["call_id"]] = at + (json.loads(body["arguments"]).get("yield_time_ms") or usual)
                if body["name"] == "update_plan":
                    yield from self._planned(json.loads(body["arguments"])["plan"], at)
            case "function_call_output" | "custom_tool_call_output" if body.get("call_id") in turn.calls:
                call = turn.calls.pop(body["call_id"])
                turn.returned.append(returned_by(call, body["output"], at))
                self.used = self.used and self.used + len(text_in(body["output"])) // _CHARS_PER_TOKEN
            case "CommandExecution" if body.get("source") == "user_shell" and not turn.number:
                turn.for_model = False
            case "CollabAgentToolCall" | "SubAgentActivity":
                self.delegates = True
            case "compaction_output" | "compaction" | "compacted":
                self._compacting = True
            case "token_usage_record" if self._compacting or not turn.for_model:
                yield i.Spent(at=at, purpose="compaction", usage=usage_of(self.model, body["usage"], at))
            case "token_usage_record":
                yield from self._replied(turn, at)
                yield self._stepped(turn, line)
            case "ContextCompaction":
                self._compacting = False
                yield i.HostCompacted(at=at, used_tokens=self.used)
            case "task_complete" | "turn_aborted" if body.get("turn_id") == turn.id:
                yield from self._over(turn, line)

    def _announce(self, *, by_person: bool = False) -> Iterator[i.Observation]:
        if (turn := self.turn) and not turn.number:
            turn.number = self.turns = self.turns + 1
            turn.for_model, self._woken = True, False
            self.ending, self.answer, self.stirred = None, "", self.place
            yield i.TurnStarted(at=max(turn.at, self.last_at), turn=turn.number, by_person=by_person)

    def _told(self, turn: Turn, line: Line) -> Iterator[i.Observation]:
        text, letters = text_in(line.body["content"]), self.mail.record(line.body)
        self.prompt, turn.is_idle = self.prompt or text, False
        self._typed.update(secrets_in(text))
        if by_person := not letters[0].id.startswith(OUR_PREFIX):
            turn.step_is_due = True
            yield i.PersonSpoke(at=line.at)
        yield from self._announce(by_person=by_person)

    def _were_read(self, at: int) -> Iterator[i.Observation]:
        return (i.MessageRead(at=at, message=name) for name in self.mail.were_read())

    def _replied(self, turn: Turn, at: int) -> Iterator[i.Observation]:
        turn.replied = True
        yield from self._announce()
        yield from self._were_read(at)

    def _stepped(self, turn: Turn, line: Line) -> i.StepFinished:
        usage, tools = usage_of(self.model, line.body["usage"], line.at), tuple(turn.tools)
        self.used = usage.prompt + usage.output or None
        self.unasked += [] if turn.passed else [line.at]
        turn.steps, turn.tools, turn.cut, self.results = turn.steps + 1, [], None, []
        turn.passed = turn.replied = False
        turn.step_is_due = True
        return i.StepFinished(
            at=line.at,
            turn=turn.number,
            step=turn.steps,
            prompt_tokens=usage.prompt or None,
            output_tokens=usage.output,
            tools=tools,
            usage=usage,
        )

    def _planned(self, plan: list[dict[str, str]], at: int) -> Iterator[i.Observation]:
        left = [each["step"] for each in plan if each["status"] != "completed"]
        plan = [{"step": each["step"], "status": each["status"].replace("inP", "in_p")} for each in plan]
        if plan != self.plan:
            self.plan = plan
            yield todos_left(left, at)

    def _over(self, turn: Turn, line: Line) -> Iterator[i.Observation]:
        at, aborted, why = line.at, line.kind == "turn_aborted", turn.cut and turn.cut.why
        self.last_error = turn.cut.data if aborted and turn.cut and why == "wait" else line.body.get("error")
        if turn.for_model and (aborted or self.last_error):
            yield from self._announce()
        if not turn.number:
            self.turn = None
        elif self.last_error:
            if not turn.passed:  # or else what is unread came after the request, and was recorded as the turn ended
                self.unasked.append(at)
                yield from self._were_read(at)
            failure = failure_of(self.last_error, at, self._zone)
            if failure.guess == "transport" and turn.replied:
                failure = in_mid_reply(failure)
            yield self._end(i.TurnFailed(at=at, turn=turn.number, failure=failure, silent=not turn.replied))
        elif not aborted:
            yield self._end(i.TurnEnded(at=at, turn=turn.number, outcome="completed"))
        elif why == "hold" or self.successor:  # the hook refuses a retired thread's step by itself
            yield self._end(i.TurnEnded(at=at, turn=turn.number, outcome="blocked"))
        else:
            self.stopped = self.stopped if why else self.place
            yield self._end(i.TurnEnded(at=at, turn=turn.number, outcome="cancelled", by_person=not why))

    def _die(self, at: int) -> Iterator[i.Observation]:
        if self.turn and self.turn.number:
            tools = tuple(call.body["name"] for call in self.turn.calls.values())
            yield self._end(i.TurnFailed(at=at, turn=self.turn.number, failure=_INTERRUPTED, open_tools=tools))
        self.turn = None

    def _end(self, end: i.TurnEnded | i.TurnFailed) -> i.Observation:
        self.ending = ending_of(end)
        self._was_idle = bool(self.ending == "completed" and self.turn and self.turn.is_idle)
        self.turn, self.mail.sent = None, frozenset()
        if isinstance(end, i.TurnFailed):
            return replace(end, answer=self.answer)
        return replace(end, answer=self.answer, running=self.running)


def returned_by(call: Line, result: str | list[dict[str, Any]], at: int) -> repetition.Returned:
    output = text_in(result)
    images = [] if isinstance(result, str) else [str(part) for part in result if "text" not in part]
    name, head = call.body["name"], output.partition("\nOutput:")[0]
    return repetition.returned(
        name,
        call.body.get("arguments") or call.body.get("input", ""),
        "".join([_NEVER_THE_SAME.sub("", output), *images]),
        failed=_FAILED.search(head) is not None,
        took_ms=at - call.at,
        runs_code=name in _RUN_CODE,
        waits=name == "request_user_input" or _STILL_RUNS.search(head) is not None,
    )
