"""What we did to a thread, or saw of it, that Codex's record does not show. Each mark has its place in that record."""

import heapq
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from machines.usage import Purpose, Usage
from machines.vocabulary import Message
from watchkeeper.hosts.codex.record import Line

Cut = Literal["hold", "cancel", "wait"]


class Letter(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message as Codex takes it."""

    id: str
    parts: list[dict[str, Any]]
    ours: Message | None = None  # or else it is the person's


class Mark(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    type: Literal[
        "file",  # the record is `key` from here on
        "asked",  # the gate was, in a turn that has no message
        "passed",  # a step went through the gate
        "cut",  # we are about to interrupt the turn `key`
        "died",
        "stopped",  # by the person, at rest; once for each `key`
        "declared",
        "sent",  # all that the open turn, or the one that we are about to start, may have of `ids`
        "moved",  # the person's `letters` came from an earlier thread
        "gave",  # and `ids` left for a later one
        "made",  # a `thread`, under `key`
        "retired",  # for `thread`
        "reopened",
        "spent",  # once for each `key`
        "planned",
        "aimed",  # with `wake`, we leave its goal paused only until a turn of ours
        "inherited",  # what the earlier threads `ids` have left running
        "relayed",  # a subagent's or terminal's result, to a later thread; once for each `key`
        "goal",  # has come to another phase
        "compacted",  # for the effect `key`
    ]
    at: int = 0
    offset: int = 0
    key: str = ""
    thread: str = ""
    ids: tuple[str, ...] = ()
    letters: tuple[Letter, ...] = ()
    wake: bool = False
    why: Cut | None = None
    data: dict[str, Any] = {}
    purpose: Purpose = "other"
    usage: Usage | None = None


def marks_in(path: Path) -> list[Mark]:
    marks = []
    with suppress(FileNotFoundError):
        for text in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError):  # cut by a crash, so nothing was done that relied on it
                marks.append(msgspec.json.decode(text, type=Mark))
    return marks


def append(path: Path, mark: Mark) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(b"\n" + msgspec.json.encode(mark))  # a line that was cut must not spoil the next
        if mark.type != "passed":  # the record soon says the same
            file.flush()
            os.fsync(file.fileno())


def merged(lines: Iterable[Line], marks: list[Mark], inherited: Iterable[Line] = ()) -> Iterator[Line | Mark]:
    """In the order in which they were first seen. `lines` are those of the latest file."""
    start = max((at + 1 for at, mark in enumerate(marks) if mark.type == "file"), default=0)
    yield from marks[:start]
    yield from inherited
    both: list[Iterable[Line | Mark]] = [lines, marks[start:]]
    yield from heapq.merge(*both, key=_offset)


def _offset(item: Line | Mark) -> int:
    return item.end if isinstance(item, Line) else item.offset
