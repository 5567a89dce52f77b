"""What DSH's events say of the work that is left: to-dos, the goal, what runs on, and an unanswered question."""

import msgspec
from msgspec.structs import replace

from machines.events.inputs import GoalChanged, TodosWritten
from machines.work import GoalPhase, Running
from watchkeeper.hosts.servers import is_server
from watchkeeper.hosts.shapes import Json
from watchkeeper.hosts.todos import todos_left

_PHASES: dict[str, GoalPhase] = {"active": "active", "paused": "paused", "blocked": "blocked"}


def todos_written(data: Json, at: int) -> TodosWritten:
    left = [msgspec.convert(todo["content"], str) for todo in data["todos"] if todo["status"] != "completed"]
    return todos_left(left, at)


def goal_changed(data: Json, at: int) -> GoalChanged:
    goal = data.get("goal") or {}
    why = goal.get("blockedReason") or {}
    if why.get("code") == "round-limit":
        return GoalChanged(at=at, phase="spent")
    reason = msgspec.convert(why.get("message", ""), str)
    phase = _PHASES.get(goal.get("phase", ""), "over")
    return GoalChanged(at=at, phase=phase, reason=reason, reworded=data.get("operation") == "edit")


def left_running(data: Json) -> Running:
    commands = msgspec.convert(data.get("commands", {}), dict[str, str])
    servers = tuple(job for job, command in commands.items() if is_server(command))
    return replace(msgspec.convert(data, Running), servers=servers)


def text_of(result: Json) -> str:
    return "".join(block["text"] for block in result.get("content") or () if block["type"] == "text")


def has_expired(result: Json) -> bool:
    """Of a question's result. DSH lets the model go on when a timed one is not answered."""
    return text_of(result).startswith('{"pending":true')
