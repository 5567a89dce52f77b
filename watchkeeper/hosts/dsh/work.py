"""What DSH's events say of the work that is left: to-dos, the goal, and a question that nobody answered."""

import msgspec

from machines.events.inputs import GoalChanged, TodosWritten
from machines.work import GoalPhase
from watchkeeper.hosts.dsh.events import Json

_PHASES: dict[str, GoalPhase] = {"active": "active", "paused": "paused", "blocked": "blocked"}


def todos_written(data: Json, at: int) -> TodosWritten:
    left = [msgspec.convert(todo["content"], str) for todo in data["todos"] if todo["status"] != "completed"]
    return TodosWritten(at=at, open=len(left), next="".join(left[:1]), later=tuple(left[1:]))


def goal_changed(data: Json, at: int) -> GoalChanged:
    goal = data.get("goal") or {}
    why = goal.get("blockedReason") or {}
    if why.get("code") == "round-limit":
        return GoalChanged(at=at, phase="spent")
    reason = msgspec.convert(why.get("message", ""), str)
    return GoalChanged(at=at, phase=_PHASES.get(goal.get("phase", ""), "over"), reason=reason)


def text_of(result: Json) -> str:
    return "".join(block["text"] for block in result.get("content") or () if block["type"] == "text")


def has_expired(result: Json) -> bool:
    """Of a question's result. DSH lets the model go on when a timed one is not answered."""
    return text_of(result).startswith('{"pending":true')
