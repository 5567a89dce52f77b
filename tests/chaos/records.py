"""Each session's turns, from what the host itself stored."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from machines.vocabulary import OUR_PREFIX
from watchkeeper.hosts.codex import journal, record
from watchkeeper.hosts.dsh.logs import logs_in


class Message(NamedTuple):
    id: str
    kind: str  # resume, brief, or person
    text: str
    answered: bool = True  # or else it is in the history, and nothing has come from the model since


@dataclass
class Turn:
    end: str = "open"  # the host's reason, or "stop" for a person's
    ended_at: int = 0
    messages: list[Message] = field(default_factory=list)


def _message(name, text, by_person):
    automatic = "brief" if "This is a handoff brief." in text else "resume"
    return Message(name, "person" if by_person else automatic, text)


def in_dsh(lab):
    logs = (log.read() for log in logs_in(lab.home.dsh))
    return {header.id: _dsh_turns(events) for header, *events in logs}


def _dsh_turns(events):
    turns, cut = [], False
    for event in events:
        data = event.data
        if event.type == "turn/start":
            turns.append(Turn())
        elif event.type == "turn/end":
            by_person = data["reason"] == {"kind": "aborted", "reason": {"kind": "user"}}
            end = data["reason"]["kind"]
            went_on = end == "max-tokens" and not cut  # DSH keeps that reason even when a later step has finished
            turns[-1].end, turns[-1].ended_at = "stop" if by_person else "completed" if went_on else end, event.time
        elif event.type == "assistant/message":
            chunks = (each.get("chunk") or {} for each in data.get("stream", ()))
            cut = any(chunk.get("reason") == {"kind": "max-tokens"} for chunk in chunks)
        elif event.type == "user/message" and data["id"].startswith(OUR_PREFIX) and not event.rewrites:
            text = "".join(part.get("text", "") for part in data["content"])
            turns[-1].messages.append(_message(data["id"], text, data["source"]["kind"] == "user"))
    return turns


def in_opencode(lab):
    """What was read is from opencode's database. That has no turns, so their bounds are from the plugin's journal."""
    parts, messages = defaultdict(list), defaultdict(list)
    with closing(sqlite3.connect(lab.database)) as database:
        for message, data in database.execute("SELECT message_id, data FROM part ORDER BY id"):
            parts[message].append(json.loads(data))
        for session, name, data in database.execute(
            "SELECT session_id, id, data FROM message ORDER BY time_created, id"
        ):
            messages[session].append({**json.loads(data), "id": name, "parts": parts[name]})
    return {session: _opencode_turns(lab, session, stored) for session, stored in messages.items()}


def _opencode_turns(lab, session, stored):
    turns = [Turn(_opencode_end(end), end["time"]) for end in lab.turn_ends(session)]
    if len(lab.journal(session, "start")) > len(turns) or (not turns and any("parentID" in each for each in stored)):
        turns.append(Turn())
    places, answered = {each["id"]: place for place, each in enumerate(stored)}, 0
    for reply in (each for each in stored if each["role"] == "assistant"):
        turn = next((each for each in turns if each.ended_at >= reply["time"]["created"]), turns[-1])
        upto = places.get(reply["parentID"], -1) + 1
        for message in stored[answered:upto]:
            marks = [mark for part in message["parts"] if (mark := part.get("metadata", {}).get("watchkeeper"))]
            if marks and marks[0]["kind"] not in ("notice", "moved"):
                text = "".join(part.get("text", "") for part in message["parts"])
                turn.messages.append(_message(marks[0]["id"], text, marks[0]["kind"] in ("task", "note")))
        answered = max(answered, upto)
    return turns


def _opencode_end(end):
    if by := end.get("by"):
        return "completed" if by == "nothing-left" else by
    if error := end.get("error"):
        return "stop" if error["name"] == "MessageAbortedError" else "error"
    return {"stop": "completed", "length": "max-tokens"}.get(end.get("finish"), "stop")


def in_codex(lab):
    """From Codex's records. Our journal says only which interrupts were ours, and what kind each message is."""
    records = ([*record.lines_in(path)] for path in lab.codex_home.glob("sessions/**/rollout-*.jsonl"))
    return {first.body["id"]: _codex_turns(lab, first.body["id"], lines) for first, *lines in filter(None, records)}


def _codex_turns(lab, thread, lines):
    marks = journal.marks_in(lab.places.journal(thread))
    cuts = {mark.key: mark.why for mark in marks if mark.type == "cut"}
    ours = {each.text.strip(): _message(each.id, each.text, each.kind in ("task", "note")) for each in _ours_in(marks)}
    resumes = {each.id for each in _ours_in(marks) if each.kind == "resume"}
    successor = next((mark.thread for mark in marks if mark.type == "retired"), None)
    passed_on = _ours_in(journal.marks_in(lab.places.journal(successor))) if successor else []
    brief = "".join(message.text for message in passed_on if message.kind == "brief")
    answered_upto = max((line.end for line in lines if line.kind in ("AgentMessage", "function_call")), default=0)
    deaths = {mark.at for mark in marks if mark.type == "died"}

    def read_of(messages, line):
        """Codex records them ahead of their step. With no answer, they live on only in this thread or in its brief."""
        if line.end < answered_upto:
            return messages
        if successor:
            is_quoted = any(each.kind == "person" and f"\n{each.text}\n" in brief for each in messages)
            return messages if is_quoted else []
        return [each._replace(answered=False) for each in messages]

    turns, turn, briefs = [], Turn(), []
    for line in lines:
        if line.kind == "task_started":
            turns.append(turn := Turn("interrupted", line.at))
        elif line.kind == "CommandExecution" and line.body.get("source") == "user_shell":  # our word of a handoff
            turns.pop()
        elif line.kind == "message" and line.body["role"] == "user":  # as the model gets it, which is without ids
            found = [ours[text] for part in line.body["content"] if (text := part["text"].strip()) in ours]
            turn.messages += read_of([each for each in found if each.kind == "person"], line)
            briefs += [each for each in found if each.kind == "brief"]  # one may come between turns
        elif line.kind == "UserMessage":  # resumes can have the same text
            names = line.body["client_id"].split("+")
            turn.messages += read_of([Message(name, "resume", "") for name in names if name in resumes], line)
        elif line.kind == "task_complete":
            turn.end, turn.ended_at = "error" if line.body.get("error") else "completed", line.at
        elif line.kind == "turn_aborted":
            is_shutdown = line.at in deaths  # a daemon that ends just as a turn starts aborts it
            turn.end = cuts.get(line.body["turn_id"]) or ("interrupted" if is_shutdown else "stop")
            turn.ended_at = line.at
    for turn in turns[:1]:  # as on the other hosts, a brief in the history counts, answered or not
        turn.messages += briefs
    return turns


def _ours_in(marks):
    return [letter.ours for mark in marks for letter in mark.letters if letter.ours]


READERS = {"dsh": in_dsh, "opencode": in_opencode, "codex": in_codex}
