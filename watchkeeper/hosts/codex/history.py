"""Turns one thread's record and journal into the history that a brief is built from. No I/O."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from watchkeeper.briefs import history as h
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.record import Line, is_subagents_result, is_terminals_result, text_in
from watchkeeper.hosts.codex.requests import script_in
from watchkeeper.hosts.codex.translate import Translator
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE
from watchkeeper.hosts.todos import todo_of

log = logging.getLogger(__name__)

_ENDINGS: dict[str | None, h.Ending] = {"completed": "finished", "stopped": "stopped"}
# What these do is in items of its own.
_WITH_ITEMS = ("exec_command", "write_stdin", "apply_patch", "exec", "wait", "shell", "shell_command")


def read_history(thread: str, items: Iterable[Line | Mark], attachments: Path, until: h.Takeover | None) -> h.History:
    reader, items = _Reader(attachments), list(items)
    retired = (each.at for each in items if until and isinstance(each, Mark) and each.key == until.successor)
    end = next(retired, until.at if until else None) or float("inf")
    for item in items:
        try:
            if item.at <= end:
                reader.read(item)
        except UNKNOWN_SHAPE:
            log.warning("Left a line of Codex's out of a history: its shape is unknown")
    return reader.history(thread)


class _Reader:
    def __init__(self, attachments: Path) -> None:
        self._state, self._attachments = Translator(), attachments
        self._entries: list[h.AnyEntry] = []
        self._found: dict[str, Any] = {}
        self._calls: dict[str, Line] = {}
        self._questions: dict[str, dict[str, str]] = {}  # by call, and then by id
        self._steering: set[str] = set()

    def history(self, thread: str) -> h.History:
        state, directory = self._state, self._state.settings.get("cwd", "")
        todos = (todo_of(each["step"], each["status"]) for each in state.plan or ())
        return h.History(
            session=thread,
            directory=directory,
            project=directory,
            entries=tuple(self._entries),
            ending=_ENDINGS.get(state.ending, "cut") if state.turns else None,
            planning=state.settings.get("collaboration_mode", {}).get("mode") == "plan",
            questions=tuple(text for asked in self._questions.values() for text in asked.values()),
            unread=tuple(text_in(each.parts) for each in state.mail.waiting if each.ours is None),
            todos=None if state.plan is None else tuple(todos),
            **self._found,
        )

    def read(self, item: Line | Mark) -> None:
        state = self._state
        unread, is_under_way = list(state.mail.unread), bool(state.turn and (state.turn.steps or state.turn.passed))
        state.feed(item)
        self._steering.update(each.id for each in state.mail.unread[len(unread) :] if is_under_way)
        for letter in unread if not state.mail.unread else ():
            self._told(letter, item.at)
        if isinstance(item, Line):
            self._happened(item)

    def _told(self, letter: Letter, at: int) -> None:
        ours, steering = letter.ours, letter.id in self._steering
        if ours and ours.kind == "brief":
            self._found |= {"brief": ours.text, "briefed_at": self._found.get("briefed_at", at)}
        elif ours and ours.kind != "resume":
            kept = tuple(f"{each.name}, kept at {self._attachments / each.digest}" for each in ours.attachments)
            self._entries.append(h.PersonSaid(at=at, id=ours.id, text=ours.text, attachments=kept, steering=steering))
        elif not ours and letter.parts:
            named = tuple(part.get("path", part["type"]) for part in letter.parts if "text" not in part)
            said = h.PersonSaid(at=at, id=letter.id, text=text_in(letter.parts), attachments=named, steering=steering)
            self._entries.append(said)
            self._questions.clear()

    def _happened(self, line: Line) -> None:
        body, at, add = line.body, line.at, self._entries.append
        match line.kind:
            case "AgentMessage" if (text := text_in(body["content"])).strip():
                add(h.ModelSaid(at=at, text=text))
            case "Plan":
                add(h.ModelSaid(at=at, text=body["text"]))
            case "task_complete" if self._entries and isinstance(last := self._entries[-1], h.ModelSaid):
                self._entries[-1] = replace(last, final=last.final or bool(body.get("last_agent_message")))
            case "CommandExecution" if is_terminals_result(line):
                add(_command(body, at))
            case "FileChange":
                add(_patch(body, at))
            case "McpToolCall":
                output, failed = json.dumps(body.get("result") or body.get("error")), body["status"] != "completed"
                name, arguments = f"{body['server']}.{body['tool']}", json.dumps(body["arguments"], ensure_ascii=False)
                add(h.ToolRan(at=at, name=name, arguments=arguments, output=output, failed=failed))
            case "function_call" if body["name"] not in _WITH_ITEMS and "mcp__" not in str(body.get("namespace")):
                self._calls[body["call_id"]] = line
                if body["name"] == "request_user_input":
                    self._questions[body["call_id"]] = dict(map(_question, json.loads(body["arguments"])["questions"]))
            case "function_call_output" if call := self._calls.pop(body.get("call_id", ""), None):
                output = text_in(body["output"])
                add(h.ToolRan(at=at, name=call.body["name"], arguments=call.body["arguments"], output=output))
                if body["call_id"] in self._questions and output.startswith("{"):
                    self._answered(body["call_id"], json.loads(output)["answers"], at)
            case "message" if is_subagents_result(line):
                add(h.Noticed(at=at, text=text_in(body["content"])))
            case "compacted":
                self._found["compacted"] = body.get("message", "")

    def _answered(self, call: str, answers: dict[str, Any], at: int) -> None:
        for name, question in self._questions.pop(call).items():
            if text := "\n".join(answers.get(name, {}).get("answers", ())):
                self._entries.append(h.PersonSaid(at=at, id=f"{call}/{name}", text=text, question=question))


def _question(asked: dict[str, Any]) -> tuple[str, str]:
    return asked["id"], "\n- ".join([asked["question"], *(each["label"] for each in asked.get("options") or ())])


def _command(body: dict[str, Any], at: int) -> h.ToolRan:
    return h.ToolRan(
        at=at,
        name="exec_command",
        arguments=script_in(body["command"]),
        output=body.get("aggregated_output") or "",
        failed=body["status"] != "completed" or bool(body.get("exit_code")),
        shell=True,
        read=tuple(each["path"] for each in body.get("parsed_cmd", ()) if each["type"] == "read"),
    )


def _patch(body: dict[str, Any], at: int) -> h.ToolRan:
    changes, failed = body["changes"], body["status"] != "completed"
    done = {} if failed else {each.get("move_path") or path: each["type"] for path, each in changes.items()}
    return h.ToolRan(
        at=at,
        name="apply_patch",
        arguments=", ".join(changes),
        output=body.get("stderr") or body.get("stdout") or "",
        failed=failed,
        written="\n".join(each.get("unified_diff") or each.get("content", "") for each in changes.values()),
        created=tuple(path for path, kind in done.items() if kind == "add"),
        changed=tuple(path for path, kind in done.items() if kind != "add"),
    )
