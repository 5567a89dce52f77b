"""Turns one session's DSH events into the history that a brief is built from. No I/O."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from watchkeeper.briefs.history import (
    AnyEntry,
    Carryover,
    Ending,
    History,
    ModelSaid,
    Noticed,
    PersonSaid,
    Takeover,
    Todo,
    ToolRan,
)
from watchkeeper.hosts.dsh import carryovers
from watchkeeper.hosts.dsh.calls import in_plain_terms
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json
from watchkeeper.hosts.todos import todo_of

log = logging.getLogger(__name__)

_NEWS = ("tool-jobs", "subagent-settled", "agent-message", "schedule")
_PLAN_APPROVED = "Plan approved"
_PLAN_FEEDBACK = "their feedback: "


def read_history(
    session: str,
    directory: str,
    events: Sequence[SessionEvent],
    *,
    until: Takeover | None = None,
    background: Iterable[str] = (),
    file_paths: Mapping[str, str] | None = None,
) -> History:
    """`file_paths` says where DSH keeps attached files, by attachment id. Unknown events are left out."""
    reader = _Reader(directory, file_paths or {})
    for event in _before(until, events) if until else events:
        try:
            if not event.rewrites:
                reader.read(event.type, event.data, event.time)
        except UNKNOWN_SHAPE:
            log.warning("Left a DSH event of type %s out of a history: its shape is unknown", event.type)
    return History(
        session=session,
        directory=reader.directory,
        project=directory,
        entries=tuple(reader.entries),
        ending=reader.ending,
        brief=reader.brief,
        briefed_at=reader.briefed_at,
        compacted=reader.compacted,
        plans=tuple(reader.plans),
        planning=reader.planning,
        questions=tuple(text for texts in reader.questions.values() for text in texts),
        unread=tuple(_text(m.get("content", [])) for inbox in reader.inbox.values() for m in inbox if _is_persons(m)),
        carryovers=tuple(reader.carryovers),
        todos=reader.todos,
        goal=reader.goal,
        background=tuple(background),
    )


def _before(takeover: Takeover, events: Sequence[SessionEvent]) -> Sequence[SessionEvent]:
    """The plugin's mark says where that was. Version 0.1.0 left none, so there the clock has to."""
    for index, event in enumerate(events):
        with suppress(*UNKNOWN_SHAPE):
            if event.mark[1:] == [takeover.successor]:
                return events[:index]
    end = len(events)
    while end and takeover.at is not None and events[end - 1].time > takeover.at:
        end -= 1
    return events[:end]


class _Reader:
    def __init__(self, directory: str, file_paths: Mapping[str, str]) -> None:
        self.directory = directory
        self.entries: list[AnyEntry] = []
        self.ending: Ending | None = None
        self.brief = self.compacted = ""
        self.briefed_at: int | None = None
        self.plans: list[str] = []
        self.planning = False
        self.questions: dict[str, list[str]] = {}  # by call
        self.inbox: dict[str, list[Json]] = {}
        self.carryovers: list[Carryover] = []
        self.todos: tuple[Todo, ...] | None = None
        self.goal: str | None = None
        self._file_paths = file_paths
        self._calls: dict[str, Json] = {}
        self._pending: set[str] = set()  # calls whose questions the person can still answer in DSH
        self._mid_turn: dict[str, bool] = {}
        self._turn_open = False

    def read(self, kind: str, data: Json, at: int) -> None:
        self.carryovers += carryovers.in_event(kind, data)
        match kind:
            case "turn/start":
                self._turn_open = True
            case "turn/end":
                self._turn_open = False
                self._turn_ended(data["reason"])
            case "agent/inbox/spliced":
                self._spliced(data, at)
            case "user/message":
                self._told(data, at)
            case "assistant/message" if (text := _text(data["message"]["content"])).strip():
                self._add(ModelSaid(at=at, text=text))
            case "tool/call":
                self._calls[data["callId"]] = data
            case "tool/result":
                result = data["message"]
                if call := self._calls.pop(result["toolCallId"], None):
                    self._tool_ran(call["callId"], call["name"], call["arguments"], result, data.get("meta"), at)
            case "tool/ptc-dispatch":
                arguments = msgspec.json.encode(data["arguments"]).decode()
                self._tool_ran(data["subCallId"], data["name"], arguments, data, data.get("meta"), at)
            case "todo/write":
                self.todos = tuple(todo_of(todo["content"], todo["status"]) for todo in data["todos"])
            case "goal/change":
                self.goal = _goal(data.get("goal"))
            case "plan/mode":
                self.planning = bool(data["active"])
            case "compaction/summary":
                self.compacted = _text(data["summary"])
            case "working-directory/change":
                self.directory = data["cwd"]

    def _add(self, entry: AnyEntry) -> None:
        self.entries.append(entry)
        self.ending = "cut"  # until its turn ends

    def _turn_ended(self, reason: Json) -> None:
        """A turn that was held or failed before the model spoke leaves the ending as it was."""
        if reason["kind"] == "completed":
            self.ending = "finished"
            if self.entries and isinstance(last := self.entries[-1], ModelSaid):
                self.entries[-1] = replace(last, final=True)
        elif reason["kind"] == "aborted" and reason["reason"]["kind"] == "user" and self.ending != "finished":
            self.ending = "stopped"

    def _spliced(self, splice: Json, at: int) -> None:
        for message in splice["inserted"]:
            self._mid_turn.setdefault(message["id"], self._turn_open and splice["target"] == "next-step")
            if _is_brief(message):  # it counts even if the session never got to read it
                self._briefed(message, at)
        start = splice["start"]
        self.inbox.setdefault(splice["target"], [])[start : start + splice.get("removedCount", 0)] = splice["inserted"]

    def _told(self, message: Json, at: int) -> None:
        source = message["source"]["kind"]
        if source == "user":
            self._person_said(message, at)
            self.questions = {call: asked for call, asked in self.questions.items() if call in self._pending}
        elif source == "user-question-reply":
            reply = _object(_text(message["content"]))
            self._answered(message["id"], reply["questions"], reply["answers"], at)
            self.questions.pop(reply.get("callId", ""), None)
        elif source in _NEWS:
            self.entries.append(Noticed(at=at, text=_text(message["content"])))
        elif _is_brief(message):
            self._briefed(message, at)

    def _briefed(self, message: Json, at: int) -> None:
        self.brief = _text(message["content"])
        self.briefed_at = self.briefed_at or at

    def _person_said(self, message: Json, at: int) -> None:
        attached = (block["attachment"] for block in message["content"] if "attachment" in block)
        self._add(
            PersonSaid(
                at=at,
                id=message["id"],
                text=_text(message["content"]),
                attachments=tuple(map(self._whereabouts, attached)),
                steering=self._mid_turn.get(message["id"], False),
            )
        )

    def _whereabouts(self, attachment: Json) -> str:
        """A successor can open it by its path. DSH keeps a file under its name, but an image under its digest."""
        name: str = attachment.get("name", "image")
        path = self._file_paths.get(attachment["attachmentId"], name)
        return path if path.endswith(name) else f"{name}, kept at {path}"

    def _answered(self, call: str, questions: list[Json], answers: list[Json], at: int) -> None:
        asked = {question["id"]: _question(question) for question in questions}
        for answer in answers:
            if text := "\n".join(filter(None, [*answer["selected"], answer.get("custom")])):
                self._add(
                    PersonSaid(at=at, id=f"{call}/{answer['id']}", text=text, question=asked.get(answer["id"], ""))
                )

    def _tool_ran(self, call: str, name: str, arguments: str, result: Json, meta: Json | None, at: int) -> None:
        given, output, failed = _object(arguments), _text(result["content"]), bool(result.get("isError"))
        tool = ToolRan(at=at, name=name, arguments=arguments, output=output, failed=failed)
        tool = in_plain_terms(tool, given, meta or {}, self.directory)
        self._add(tool)
        self.carryovers += carryovers.in_call(tool, given)
        if name == "ask_user_question":
            answer = _object(output)
            if "answers" in answer:
                self._answered(call, given["questions"], answer["answers"], at)
            else:
                self.questions[call] = [_question(question) for question in given["questions"]]
                if answer.get("pending"):
                    self._pending.add(call)
        elif name == "exit_plan_mode":
            if not failed and output.startswith(_PLAN_APPROVED):
                self.plans.append(given["plan"].strip())
                self.planning = False
            else:
                self._add(ModelSaid(at=at, text=f"{given['plan']}\nApprove this plan?", final=True))
                if feedback := output.partition(_PLAN_FEEDBACK)[2]:
                    self._add(PersonSaid(at=at, id=call, text=feedback))


def _is_persons(message: Json) -> bool:
    return bool(message.get("source", {}).get("kind") == "user")


def _is_brief(message: Json) -> bool:
    return bool(message.get("source", {}).get("kind") == "watchkeeper" and message["id"].endswith("-brief"))


def _question(question: Json) -> str:
    options = (
        ": ".join(filter(None, (each["label"], each.get("description")))) for each in question.get("options", ())
    )
    return "\n- ".join([question["question"], *options])


def _goal(goal: Json | None) -> str | None:
    if not goal or goal["phase"] == "complete":
        return None
    blocked = f": {goal['blockedReason']['message']}" if "blockedReason" in goal else ""
    return str(goal["objective"]) + ("" if goal["phase"] == "active" else f" ({goal['phase']}{blocked})")


def _text(content: list[Json]) -> str:
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def _object(text: str) -> Json:
    """A model can write anything as a tool's arguments."""
    try:
        return msgspec.json.decode(text, type=Json)
    except msgspec.DecodeError:
        return {}
