"""The simulated plugin's `inbox.js`: where each message of a session is, and safe ways to move one."""

from typing import NamedTuple

from tests.simulation.session import SPLICED, STEP, TURN, is_ours

_SIGNS_OF_LIFE = ("turn/start", "step/start", "assistant/message")


class Trace(NamedTuple):
    arrived: set
    read: set
    claimed: list  # by a step
    deleted: dict  # the seq at which a person last removed each
    stranded: list  # (message, target) for those that a death of DSH dropped


def died(event):
    reason = event["data"]["reason"]
    return reason["kind"] == "interrupted" or reason.get("reason") == {"kind": "disposed"}


def emptied_at_shutdown(session, event):
    """As the plugin tells it from a person's deletion: by the silence after it."""
    data = event["data"]
    if data.get("outcome") != "canceled" or data["start"] or data["inserted"]:
        return False
    for later in session.events[event["seq"] + 1 :]:
        if later["type"] == "session/end-seed":
            return True
        if later["type"] in _SIGNS_OF_LIFE or later["data"].get("inserted"):
            return False
    return not session.loaded


def delete(session, message_id):
    """As a person does."""
    session.replace(message_id)
    confirm_deletion(session)


def confirm_deletion(session):
    source, content = {"kind": "watchkeeper", "withdrawn": True}, [{"type": "text", "text": "Deleted"}]
    session.splice(STEP, 0, 0, [{"id": "wk-deleted", "content": content, "source": source, "purpose": "deleted"}])
    session.replace("wk-deleted")


def trace(session):
    lists, arrived, read, claimed, deleted, stranded = {STEP: [], TURN: []}, set(), set(), {}, {}, {}
    for event in session.events:
        kind, data = event["type"], event["data"]
        if kind == SPLICED:
            span = slice(data["start"], data["start"] + data["removedCount"])
            removed, lists[data["target"]][span] = lists[data["target"]][span], data["inserted"]
            bound = claimed if "outcome" not in data else stranded if emptied_at_shutdown(session, event) else deleted
            where = {m["id"]: (m, data["target"]) for m in removed if not m["source"].get("withdrawn")}
            bound.update(dict.fromkeys(where, event["seq"]) if bound is deleted else where)
            for message in data["inserted"]:
                arrived.add(message["id"])
                for left in (claimed, stranded, deleted):
                    left.pop(message["id"], None)
        elif kind == "user/message":
            read.add(data["id"])
            claimed.pop(data["id"], None)
        elif kind == "assistant/message":
            stranded.clear()
        elif kind == "turn/end":
            if died(event):
                stranded = {key: (message, STEP) for key, (message, _) in claimed.items()} | stranded
            claimed.clear()
    return Trace(arrived, read, list(claimed), deleted, list(stranded.values()))


def unread(session):
    return [*session.waiting, *(message for message, _ in trace(session).stranded)]


def put_back(session, messages, target=STEP):
    present = {message["id"] for message in session.waiting}
    session.splice(target, 0, 0, [m for m in messages if m["source"]["kind"] != "goal" and m["id"] not in present])


def rescue(session):
    for message, target in reversed(trace(session).stranded):
        put_back(session, [message], target)


def keep_ours_in_order(session):
    if any(map(is_ours, session.waiting)) and any(is_ours(message) for message, _ in trace(session).stranded):
        rescue(session)


def take_out(session, message):
    session.replace(message["id"], {**message, "source": {**message["source"], "withdrawn": True}})
    session.replace(message["id"])
    return message


def arrange(session, ours, end):
    for message in reversed(ours):
        at = next((place for place, each in enumerate(session.inbox[STEP]) if each["id"] == message["id"]), -1)
        if at >= end:
            take_out(session, message)
        if 0 <= at < end:
            end = at
        else:
            session.splice(STEP, end, 0, [message])
    for message in session.waiting:
        if is_ours(message) and all(each["id"] != message["id"] for each in ours):
            take_out(session, message)


def start_turn(dsh, session):
    queued = session.splice(TURN, 0, len(session.inbox[TURN]), outcome="canceled")
    if session.inbox[STEP]:
        dsh.prompt(session, STEP, take_out(session, session.inbox[STEP][-1]))
    elif queued:
        dsh.prompt(session, TURN, queued.pop(0))
    session.splice(TURN, 0, 0, queued)
