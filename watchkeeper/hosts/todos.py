"""A model's to-dos, whose statuses every host spells alike."""

from collections.abc import Sequence
from typing import Literal

from machines.events.inputs import TodosWritten
from watchkeeper.briefs.history import Todo

_STATUS: dict[str, Literal["in-progress", "done"]] = {"in_progress": "in-progress", "completed": "done"}


def todo_of(text: str, status: str) -> Todo:
    return Todo(text, _STATUS.get(status, "pending"))


def todos_left(left: Sequence[str], at: int) -> TodosWritten:
    return TodosWritten(at=at, open=len(left), next="".join(left[:1]), later=tuple(left[1:]))
