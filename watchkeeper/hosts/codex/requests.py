"""Codex's approvals and questions as requests, and the person's replies as its answers."""

import shlex
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from machines.asking import Option, Question, Reply, Request
from machines.vocabulary import Wait
from watchkeeper.hosts.codex.daemon import Said
from watchkeeper.hosts.requests import approval, argument_line, id_for
from watchkeeper.hosts.shapes import Json

_COMMAND, _PATCH = "item/commandExecution/requestApproval", "item/fileChange/requestApproval"
_QUESTION = "item/tool/requestUserInput"
# The others that the daemon sends, such as a call to one of the TUI's tools, are not for a person.
WAITS: dict[str, Wait] = {
    _COMMAND: "approval",
    _PATCH: "approval",
    "item/permissions/requestApproval": "approval",
    _QUESTION: "question",
    "mcpServer/elicitation/request": "question",
}
_SHOWN = ("cwd", "networkApprovalContext", "additionalPermissions", "grantRoot")
_SHELLS = ("bash", "zsh", "sh")


def key_of(asked: Said, process: str) -> str:
    """Its ids start again with each daemon."""
    return f"{asked.params['threadId']}/{asked.params.get('turnId')}/{process}/{asked.id}"


def request_of(asked: Said, key: str, changes: list[Json] | None) -> Request | None:
    """None if it can be answered only in Codex: we could not show all of it, or its answer must not be logged."""
    given = asked.params
    lines, reason = [argument_line(name, given[name]) for name in _SHOWN if given.get(name)], given.get("reason") or ""
    if asked.method == _COMMAND and given.get("command") and given.get("kind", "command") == "command":
        with suppress(ValueError):
            return approval(key, "exec_command", script_in(shlex.split(given["command"])), lines, reason)
    if asked.method == _PATCH and changes:
        patch = [argument_line(f"{_kind(each['kind'])} {each['path']}", each["diff"]) for each in changes]
        return approval(key, "apply_patch", "", [*patch, *lines], reason)
    if asked.method == _QUESTION and not any(each.get("isSecret") for each in given["questions"]):
        return Request(id=id_for(key), key=key, kind="question", questions=tuple(map(_question, given["questions"])))
    return None


def result_for(asked: Said, reply: Reply) -> Json:
    """An approval holds for the one call. A denial lets the turn go on."""
    if asked.method != _QUESTION:
        return {"decision": "accept" if reply.verdict == "approve" else "decline"}
    answers = {}
    for question, choice in zip(asked.params["questions"], reply.choices, strict=False):
        labels = [question["options"][number - 1]["label"] for number in choice.options]
        answers[question["id"]] = {"answers": [*labels, *filter(None, [choice.text])]}
    return {"answers": answers}


def script_in(words: list[str]) -> str:
    """Without the system's shell that Codex put around it. A model can name a shell of its own, and that is shown."""
    shell = PurePath(words[0])
    is_usual = shell.name in _SHELLS and str(shell.parent) in ("/bin", "/usr/bin")
    return words[2] if is_usual and len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def _kind(kind: Json) -> str:
    return f"move to {kind['move_path']}, from" if kind.get("move_path") else str(kind["type"])


def _question(given: dict[str, Any]) -> Question:
    options = (Option(label=each["label"], description=each["description"]) for each in given.get("options") or ())
    return Question(text=given["question"], header=given["header"], options=tuple(options))
