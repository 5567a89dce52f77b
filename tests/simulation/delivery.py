"""The simulated plugin's `delivery.js`, with the marks that `notices.js`, `stops.js` and `retired.js` keep."""

from typing import NamedTuple

from tests.simulation import inbox
from tests.simulation.dsh import Refusal
from tests.simulation.session import BY_PERSON, STEP, TEXT_ONLY, TURN, is_from_person, is_ours

_OWN_TEXTS = {
    "stopped": "Stopped. watchkeeper starts nothing here until you write or resume.",
    "kept": "Handed off. Your message is kept, and goes to the successor when watchkeeper runs again.",
    "archived": "This session is archived, so watchkeeper leaves it stopped.",
    "reopened": "This session is open again.",
}


class Wakening(NamedTuple):
    """A turn that we started, for the promises to judge."""

    session: str
    takes_over: str | None
    messages: list  # all that waited
    model: str
    tick: int
    passed: float


def mark_of(event):
    return event["data"]["args"].split()[1:] if event["type"] == "command/run" else []


def is_stop(event):
    return mark_of(event) == ["stopped"] or event["data"].get("reason") == BY_PERSON


def first_unseen(session, cursor):
    if not cursor:
        return 0
    events = session.events
    if 0 <= cursor["seq"] < len(events) and events[cursor["seq"]]["time"] == cursor["time"]:
        return cursor["seq"] + 1
    if session.loaded:
        loads = (event["seq"] for event in events if event["type"] == "session/end-seed")
        events = events[: max(loads, default=-1) + 1]
    seen = (event["seq"] for event in events if event["seq"] < cursor["seq"] and event["time"] <= cursor["time"])
    return max(seen, default=-1) + 1


def _since(session, cursor):
    return session.events[first_unseen(session, cursor) :]


def _ours(ids):
    return [each for each in ids if each.startswith("wk-")]


class Delivery:
    def __init__(self, dsh, attachments):
        self.dsh, self._attachments = dsh, attachments
        self.retired = {}  # each with its successor; on disk
        self.wakenings = []

    # Marks

    def show(self, agent, id, text, *mark):
        args = " ".join(["", id, *mark])
        if all(shown["args"] != args for shown in agent.all("command/run")):
            agent.append("command/run", {"name": "watchkeeper", "args": args})
            agent.append("command/done", {"id": id, "text": text})
        agent.flush()

    def say(self, agent, what, occasion, *mark):
        self.show(agent, f"{what}-{occasion}", _OWN_TEXTS[what], *mark)

    def mark_stop(self, agent, occasion):
        self.say(agent, "stopped", occasion, "stopped")

    def learn_retirement(self, agent):
        marks = [mark for mark in map(mark_of, agent.events) if mark[:1] in (["retired"], ["reopened"])]
        match marks[-1:]:
            case [["retired", successor]]:
                self.retired[agent.id] = successor
            case [["reopened", successor]] if self.retired.get(agent.id) == successor:
                del self.retired[agent.id]

    def op_notice(self, session, id, about, text, successor):
        self.show(agent := self.dsh.load(session), id, text, *(("retired", successor) if successor else ()))
        if successor:
            self.learn_retirement(agent)

    def op_reopen(self, session, id):
        agent = self.dsh.load(session)
        if session in self.retired:
            self.say(agent, "reopened", id, "reopened", self.retired.pop(session))

    # The declared inbox

    def op_setInbox(self, session, id, messages, wake, cursor, sources, takesOver, sourceCursor, armGoal):
        agent, earlier = self.dsh.load(session), [self.dsh.load(source) for source in sources]
        old, composed, refused = takesOver and self.dsh.load(takesOver), [], {}
        read, waiting = inbox.trace(agent).read, {message["id"]: message for message in agent.waiting}
        for message in (each for each in messages if each["id"] not in read):
            try:
                composed.append(waiting.get(message["id"]) or self._compose(agent, **message))
            except Refusal as refusal:
                refused[message["id"]] = str(refusal)

        if wake:
            waits = [message for each in (agent, *earlier) for message in inbox.unread(each)]
            self._require_unmoved(agent, cursor, old if messages or waits else None, sourceCursor)
            theirs = any(map(is_from_person, waits))
            for each in filter(None, (agent, old) if messages or theirs else ()):
                self.require_unarchived(agent, each)
        if old:
            self.retired[old.id] = session
            self._move_goal(old, agent)
        inbox.rescue(agent)
        before, unseen = inbox.trace(agent), first_unseen(agent, cursor)
        gone = {*before.claimed, *(each for each, seq in before.deleted.items() if seq >= unseen)}
        taken = (place for place, each in enumerate(agent.inbox[STEP]) if old and each["source"].get("movedFrom"))
        due = [message for message in composed if message["id"] not in gone]
        inbox.arrange(agent, due, next(taken, len(agent.inbox[STEP])))
        spare = [(source, self._copy_from(source, agent)) for source in earlier if source.id in self.retired]
        if wake and not agent.turn_open and agent.waiting and not agent.archived:
            clock = self.dsh.agenda
            self.wakenings.append(Wakening(session, takesOver, agent.waiting, agent.model, clock.tick(), clock.passed))
            inbox.start_turn(self.dsh, agent)
        if armGoal and agent.turn_open and (goal := agent.goal) and goal["phase"] == "active":
            agent.armed = agent.armed or goal["started"] < goal["max"]

        agent.flush()
        for source, originals in spare:
            for message in originals:
                inbox.take_out(source, message)
            source.flush()
        after = inbox.trace(agent)
        return {
            "waiting": _ours(message["id"] for message in agent.waiting),
            "claimed": _ours(after.claimed),
            "read": [message["id"] for message in messages if message["id"] in after.read],
            "refused": refused,
            "woke": wake and agent.turn_open,
        }

    def _require_unmoved(self, agent, cursor, old, old_cursor):
        def moved():
            return any(event["type"] == "turn/start" or is_stop(event) for event in _since(agent, cursor))

        stops = old and [event["seq"] for event in _since(old, old_cursor) if is_stop(event)]
        if stops and not moved():
            self.mark_stop(agent, f"{old.id}-{stops[-1]}")
        if moved():
            raise Refusal("The session has moved on.", "not-now")

    def require_unarchived(self, agent, archived):
        if archived.archived:
            length = len(agent.events)
            self.say(agent, "archived", agent.turn, "stopped")
            if len(agent.events) > length:
                raise Refusal("The session was archived.", "not-now")
            if archived is agent:
                raise Refusal("The session is archived in DSH. Unarchive it there first.")

    def _compose(self, agent, id, kind, text="", attachments=()):
        if not (text.strip() or attachments):
            raise Refusal("The message is empty.")
        content = [{"type": "text", "text": text}]
        for each in attachments:
            if each.get("image_type") and agent.model == TEXT_ONLY:
                raise Refusal(f"The model {agent.model} does not take images.")
            if each.get("image_type") and not (self._attachments / each["digest"]).read_bytes().startswith(b"\x89PNG"):
                raise Refusal(f"{each['name']} is not a PNG.")
            stored = {"attachmentId": each["digest"], "name": each["name"]}
            content.append({"type": "image" if each.get("image_type") else "file", "attachment": stored})
        source = {"kind": "user" if kind in ("note", "task") else "watchkeeper"}
        return {"id": id, "content": content, "source": source, "purpose": kind}

    def _copy_from(self, old, agent):
        inbox.rescue(old)
        arrived, originals = inbox.trace(agent).arrived, [m for m in old.waiting if m["source"]["kind"] != "goal"]
        for target in (STEP, TURN):
            moving = [m for m in old.inbox[target] if m in originals and not is_ours(m) and m["id"] not in arrived]
            copies = [message | {"source": message["source"] | {"movedFrom": old.id}} for message in moving]
            agent.splice(target, len(agent.inbox[target]), 0, copies)
        return originals

    def _move_goal(self, old, agent):
        old.armed = False
        if old.goal and not agent.goal:
            self.dsh.set_goal(agent, old.goal["objective"], max(1, old.goal["max"] - old.goal["started"]), armed=False)
            if old.goal["phase"] != "active" and not agent.turn_open:
                self.dsh.change_goal(agent, phase="paused")
