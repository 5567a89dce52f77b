"""Codex's own record of a thread, its "rollout". It has each step's usage and all past events, which the API lacks."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

log = logging.getLogger(__name__)


class _Stored(msgspec.Struct):
    timestamp: datetime
    type: str
    payload: dict[str, Any] = {}
    metadata: dict[str, Any] | None = None


class Line(NamedTuple):
    end: int  # the offset of the next
    at: int
    kind: str
    body: dict[str, Any]


def lines_in(path: Path, start: int = 0, end: int | None = None) -> Iterator[Line]:
    """Only whole ones, since Codex may be writing. Raises `OSError`."""
    with path.open("rb") as file:
        file.seek(start)
        for text in file:
            start += len(text)
            if not text.endswith(b"\n") or (end is not None and start > end):
                return
            try:
                stored = msgspec.json.decode(text, type=_Stored)
            except msgspec.DecodeError as error:
                log.warning("Ignored a line of %s: %s", path, error)
                continue
            yield _line(stored, start)


def inherited(path: Path, codex_home: Path) -> list[Line]:
    """A fork, and a thread that the person has taken back to an earlier turn, begin with a part of another file."""
    first = next(lines_in(path), None)
    if not (base := first and first.body.get("history_base")):
        return []
    for earlier in codex_home.glob(f"*sessions/**/rollout-*{base['thread_id']}.jsonl"):
        return [*inherited(earlier, codex_home), *lines_in(earlier, end=base["end_byte_offset"])]
    return []


def has_writer(codex_home: Path, thread: str) -> bool:
    """Whether any Codex has the thread open."""
    if sys.platform == "win32":
        return False
    import fcntl

    with suppress(FileNotFoundError), (codex_home / "thread-writer-locks" / f"{thread}.lock").open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def open_threads(codex_home: Path) -> list[str]:
    locked = (path.stem for path in codex_home.glob("thread-writer-locks/[!.]*.lock"))
    return [name for name in locked if has_writer(codex_home, name)]


def text_in(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def is_subagents_result(line: Line) -> bool:
    from_codex = line.kind == "message" and line.body["role"] == "user"
    return from_codex and text_in(line.body["content"]).startswith("<subagent_notification>")


def is_terminals_result(line: Line) -> bool:
    return line.kind == "CommandExecution" and line.body.get("source") != "user_shell"


def _line(stored: _Stored, end: int) -> Line:
    at, body = int(stored.timestamp.timestamp() * 1000), stored.payload
    if body.get("type") == "item_completed":
        body = body.get("item", {})
    if (stored.metadata or {}).get("compaction_output"):
        return Line(end, at, "compaction_output", body)
    return Line(end, at, body.get("type", stored.type), body)
