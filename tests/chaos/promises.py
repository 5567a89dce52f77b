"""The promises, checked against what the host itself stored."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from machines.events.system import SYSTEM, ActorRestarted
from machines.session.owed import is_settled
from tests.chaos.records import READERS, Turn


class Evidence(NamedTuple):
    turns: dict[str, list[Turn]]  # by session, from the host
    chains: list  # what the person asked for and was told
    sessions: dict[str, list[str]]  # by first session, from our log
    notes: dict  # by text, from our log
    states: dict  # of each chain's last session, by first session
    alerts: list[str]
    complaints: list[str]


def gather(product, chains, alerts, output):
    turns = READERS[product.lab.host](product.lab)
    replay = product.cli("replay", "--all", "--check", check=False)
    complaints = [f"replay --all --check failed:\n{replay.stdout}{replay.stderr}"] if replay.returncode else []
    if "Traceback" in output:
        complaints.append(f"`run` printed {output[output.index('Traceback') :][:4000]}")

    def read(log):
        sessions = {chain.root: log.chain(chain.root) for chain in chains}
        notes = {note.text: note for root in sessions for note in log.notes(root)}
        states = {root: log.state(links[-1]) for root, links in sessions.items()}
        crashes = [f"an actor crashed: {each.event}" for each in log.records(SYSTEM, kinds=[ActorRestarted])]
        titles = [alert["title"] + alert["message"] for alert in alerts]
        return Evidence(turns, chains, sessions, notes, states, titles, complaints + crashes)

    return product.read(read)


def broken(evidence):
    """A sentence for each breach."""
    known = {session for links in evidence.sessions.values() for session in links}
    strays = [
        f"{session} worked, but is in no chain"
        for session, turns in evidence.turns.items()
        if turns and session not in known
    ]
    checks = _one_successor, _once_each, _nothing_lost, _nothing_after_the_end, _finished_or_reported
    breaches = [
        f"{chain.marker} ({chain.root}): {breach}"
        for chain in evidence.chains
        for check in checks
        for breach in check(evidence, chain)
    ]
    return [*evidence.complaints, *strays, *breaches]


def figures(evidence):
    turns = [turn for each in evidence.turns.values() for turn in each]
    kinds = Counter(message.kind for turn in turns for message in turn.messages)
    return {
        "handoffs": kinds["brief"],
        "resumes": kinds["resume"],
        "notes acknowledged": sum(sum(chain.notes.values()) for chain in evidence.chains),
        "notes by status": dict(Counter(note.status for note in evidence.notes.values())),
        "turns by how they ended": dict(Counter(turn.end for turn in turns)),
        "chains by state": dict(Counter(state.phase for state in evidence.states.values())),
    }


def _turns_of(evidence, chain):
    return [turn for session in evidence.sessions[chain.root] for turn in evidence.turns.get(session, [])]


def _messages(turns):
    return [message for turn in turns for message in turn.messages]


def _one_successor(evidence, chain):
    task_was_read = False  # if not, it follows the brief as a message
    for link, session in enumerate(evidence.sessions[chain.root]):
        read = _messages(evidence.turns.get(session, []))
        briefs = [message for message in read if message.kind == "brief"]
        stopped_before_its_first_step = not read and chain.stop_pressed and session == evidence.sessions[chain.root][-1]
        if len(briefs) != min(link, 1) and not stopped_before_its_first_step:
            yield f"{session} read {len(briefs)} briefs"
        if task_was_read and any(chain.marker not in brief.text for brief in briefs):
            yield f"the brief of {session} lacks the task"
        task_was_read |= any(message.text == f"Work on {chain.marker}" for message in read)


def _once_each(evidence, chain):
    turns = _turns_of(evidence, chain)
    for name, times in Counter(message.id for message in _messages(turns)).items():
        if times > 1:
            yield f"{name} was read {times} times"
    for turn in turns:
        if (resumes := sum(message.kind == "resume" for message in turn.messages)) > 1:
            yield f"one turn read {resumes} resumes"


def _nothing_lost(evidence, chain):
    turns = _turns_of(evidence, chain)
    read = Counter(message.text for message in _messages(turns) if message.kind == "person")
    if (times := read[f"Work on {chain.marker}"]) != 1:
        yield f"the task was read {times} times"
    unanswered = {message.text for message in _messages(turns) if not message.answered}
    for text, acknowledged in chain.notes.items():
        note = evidence.notes.get(text)
        if note is None:
            if acknowledged or read[text]:
                yield f"{text} is not in the log"
        elif read[text] != (note.status == "read") and not (note.status == "unread" and text in unanswered):
            yield f"{text} is {note.status}, and was read {read[text]} times"
        elif note.status in ("cancelled", "refused"):
            yield f"{text} is {note.status}, though nobody wanted that: {note.reason}"
        elif note.status in ("pending", "delivered") and note.written_at < turns[-1].ended_at:
            yield f"{text} was neither read nor reported as unread"


def _nothing_after_the_end(evidence, chain):
    for session in evidence.sessions[chain.root]:
        turns = evidence.turns.get(session, []) if chain.handed_off_by_hand else _turns_of(evidence, chain)
        for turn, following in pairwise(turns):
            if turn.end in ("completed", "stop"):
                yield f"a turn that read {following.messages} followed one that ended with {turn.end!r}"
        if not chain.handed_off_by_hand:
            return


def _finished_or_reported(evidence, chain):
    state, end = evidence.states[chain.root], _turns_of(evidence, chain)[-1].end
    if not is_settled(state):
        yield f"{state.session} is still {state.phase}"
    elif state.phase == "stopped":
        if chain.fate != "runs-dry" and not chain.stop_pressed:
            yield f"{state.session} was stopped for no good reason: {state.stop}"
        elif chain.fate == "runs-dry" and not any(chain.marker in alert for alert in evidence.alerts):
            yield "no alert told of its stop"
    elif end != "completed" and not chain.stop_pressed:
        yield f"its last turn ended with {end!r}, and it was neither resumed nor reported"
