"""Turns one session's messages into the history that a brief is built from. No I/O."""

import logging
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePath

import msgspec
from msgspec.structs import replace

from machines.events.inputs import TurnEnded
from watchkeeper.briefs import history as h
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.opencode.entries import Entry
from watchkeeper.hosts.opencode.translate import end_of
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json
from watchkeeper.hosts.todos import todo_of

log = logging.getLogger(__name__)


class Message(Wire, frozen=True):
    info: Json
    parts: list[Json]

    @property
    def at(self) -> int:
        return int(self.info["time"]["created"])

    @property
    def mark(self) -> Json:
        """Of one that the plugin stored."""
        marks = (part.get("metadata", {}).get("watchkeeper") for part in self.parts)
        return next(filter(None, marks), {})

    def text(self, *, synthetic: bool = False) -> str:
        shown = (part for part in self.parts if part["type"] == "text" and not part.get("ignored"))
        return "\n".join(part["text"] for part in shown if part.get("synthetic", False) == synthetic)


class Stored(Wire, frozen=True):
    directory: str
    messages: list[Message]
    entries: list[Entry]  # the journal's, or at least its turns and retirements

    @property
    def waiting(self) -> set[str]:
        """The messages after the newest that a step has answered."""
        infos = [each.info for each in self.messages]
        replies = (info for info in reversed(infos) if not (info.get("summary") is True and info.get("error")))
        answered = next((info.get("parentID") for info in replies if info["role"] == "assistant"), None)
        return {info["id"] for info in takewhile(lambda info: info["id"] != answered, reversed(infos))}


def read_history(session: str, stored: Stored, until: h.Takeover | None = None) -> h.History:
    retired = (entry.time for entry in stored.entries if until and entry.successor == until.successor)
    end = next(retired, until.at if until else None) or float("inf")
    reader = _Reader(stored)
    happened: list[tuple[int, Message | Entry]] = [(message.at, message) for message in stored.messages]
    happened += [(entry.time, entry) for entry in stored.entries if entry.type in ("start", "end")]
    for at, item in sorted(happened, key=lambda pair: pair[0]):
        try:
            if at <= end:
                reader.read(item)
        except UNKNOWN_SHAPE:
            log.warning("Left a message of opencode's out of a history: its shape is unknown")
    return replace(reader.history, session=session, entries=tuple(reader.entries))


class _Reader:
    def __init__(self, stored: Stored) -> None:
        self.history = h.History(session="", directory=stored.directory, project=stored.directory, entries=())
        self.entries: list[h.AnyEntry] = []
        self._waiting = stored.waiting
        self._turn_open = False

    def read(self, item: Message | Entry) -> None:
        if isinstance(item, Entry):
            self._turn_moved(item)
        elif item.info["role"] == "user":
            self._told(item)
        elif not item.info.get("summary"):
            self._replied(item)
        elif not item.info.get("error"):
            self._set(compacted=item.text())

    def _set(self, **fields: object) -> None:
        self.history = replace(self.history, **fields)

    def _add(self, entry: h.AnyEntry) -> None:
        self.entries.append(entry)
        self._set(ending="finished" if isinstance(entry, h.ModelSaid) and entry.final else "cut")

    def _turn_moved(self, entry: Entry) -> None:
        self._turn_open = entry.type == "start"
        end = end_of(entry) if entry.type == "end" else None
        if isinstance(end, TurnEnded) and end.outcome == "completed":
            self._set(ending="finished")
        elif isinstance(end, TurnEnded) and end.by_person and self.history.ending != "finished":
            self._set(ending="stopped")

    def _told(self, message: Message) -> None:
        kind, text, attachments = message.mark.get("kind"), message.text(), tuple(_attachments(message))
        self._set(planning=message.info["agent"] == "plan")
        if kind == "brief":
            self._set(brief=text, briefed_at=self.history.briefed_at or message.at)
        elif kind in ("resume", "notice"):
            return
        elif message.info["id"] in self._waiting and (text or attachments or message.text(synthetic=True)):
            self._set(unread=(*self.history.unread, text))
        elif text or attachments:
            name = str(message.mark.get("id", message.info["id"]))
            self._add(
                h.PersonSaid(at=message.at, id=name, text=text, attachments=attachments, steering=self._turn_open)
            )
            self._set(questions=())
        elif (news := message.text(synthetic=True)).startswith("<task "):
            self.entries.append(h.Noticed(at=message.at, text=news))

    def _replied(self, message: Message) -> None:
        tools = [part for part in message.parts if part["type"] == "tool"]
        if (text := message.text()).strip():
            self._add(h.ModelSaid(at=message.at, text=text, final=message.info.get("finish") == "stop" and not tools))
        for part in tools:
            state = part["state"]
            self._add(tool := _in_plain_terms(part["tool"], state, message.at, self.history.directory))
            if tool.name == "question":
                self._asked(part["callID"], state, tool.at)
            elif tool.name == "todowrite" and not tool.failed:
                kept = (todo for todo in state["input"]["todos"] if todo["status"] != "cancelled")
                self._set(todos=tuple(todo_of(t["content"], t["status"]) for t in kept))
            elif tool.name == "skill" and not tool.failed:
                self._set(carryovers=(*self.history.carryovers, h.Carryover("skill", state["input"]["name"])))

    def _asked(self, call: str, state: Json, at: int) -> None:
        questions = [
            "\n- ".join([each["question"], *(option["label"] for option in each.get("options", ()))])
            for each in state["input"]["questions"]
        ]
        answers = state.get("metadata", {}).get("answers")
        if answers is None:
            self._set(questions=(*self.history.questions, *questions))
        for number, (question, answer) in enumerate(zip(questions, answers or (), strict=False)):
            if answer:
                self._add(h.PersonSaid(at=at, id=f"{call}/{number}", text="\n".join(answer), question=question))


def _attachments(message: Message) -> Iterator[str]:
    for part in message.parts:
        if attached := part.get("metadata", {}).get("attached"):
            yield attached
        elif part["type"] == "file" and message.mark.get("kind", "moved") == "moved":
            yield part.get("source", {}).get("path") or part.get("filename", "image")


def _in_plain_terms(name: str, state: Json, at: int, directory: str) -> h.ToolRan:
    given, meta = state.get("input", {}), state.get("metadata", {})
    tool = h.ToolRan(
        at=state.get("time", {}).get("end", at),
        name=name,
        arguments=msgspec.json.encode(given).decode(),
        output=state.get("output") or state.get("error") or meta.get("output") or "",
        failed=state["status"] != "completed" or (name == "bash" and meta.get("exit") != 0),
    )
    if name == "bash" and isinstance(command := given.get("command"), str):
        return replace(tool, arguments=command, shell=True)
    if name == "apply_patch" and not tool.failed:
        files = [(each.get("movePath") or each["filePath"], each["type"] == "add") for each in meta.get("files", ())]
        created, changed = (tuple(path for path, is_new in files if is_new == new) for new in (True, False))
        return replace(
            tool, arguments=", ".join(dict(files)), written=given["patchText"], created=created, changed=changed
        )
    if name not in ("read", "write", "edit") or not isinstance(named := given.get("filePath"), str):
        return tool
    path = str(PurePath(directory, named))
    paths = () if tool.failed else (path,)
    if name == "read":
        span = "".join(f" {key}={given[key]}" for key in ("offset", "limit") if given.get(key))
        return replace(tool, arguments=path + span, read=paths)
    tool = replace(tool, arguments=path, replaced=str(given.get("oldString", "")))
    tool = replace(tool, written=str(given.get("content", given.get("newString", ""))))
    is_new = meta.get("exists") is False
    return replace(tool, created=paths) if is_new else replace(tool, changed=paths)
