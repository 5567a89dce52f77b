"""A chain's events as one self-contained JSON Lines file: a header, then one event a line."""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from eventstore import format_1, schema
from eventstore.errors import StorageError
from eventstore.lines import TooLarge, json_line, numbered_lines
from eventstore.reader import Reader
from eventstore.records import NO_END, Record, Records
from machines.events.codec import KINDS, decode_event, encode_event, kind_of
from machines.events.decisions import Decision
from machines.events.system import SystemEvent
from machines.state import State

FORMAT = "watchkeeper-recording"
VERSION = 2
REDACTED = "[redacted]"  # stands for each text in a redacted recording
LONGEST_LINE = 16_000_000
LONGEST_FILE = 256_000_000

_LAST_TIME = 253_402_214_400_000  # the end of year 9999, past which no calendar library goes


class BadRecording(StorageError):
    """The message names the file and the line."""


class _Header(Struct):
    format: str = ""
    version: int = 0
    redacted: bool = False
    events: int = 0  # without it, a file cut at the end of a line would pass for whole


class _Line(Struct, kw_only=True, omit_defaults=True):
    id: int
    session: str
    at: int
    cause: int | None = None
    event: Raw


class _Kind(Struct):
    type: str


class Recording(Records):
    """Answers what replay and audit ask of a `Reader`. SQLite keeps it in memory, and in a nameless file if large."""

    def __init__(self, records: Iterable[Record], *, redacted: bool = False) -> None:
        super().__init__(Path("the recording's temporary copy"))
        self.redacted = redacted
        self._connection = connection = sqlite3.connect("")
        weakref.finalize(self, connection.close)
        rows = ((*record[:4], kind_of(record.event), encode_event(record.event)) for record in records)
        try:
            for statement in schema.EVENTS_TABLE:
                connection.execute(statement)
            connection.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            raise schema.explain(error, self.path, "write") from error
        self.sessions = [name for (name,) in self.query("SELECT session FROM events GROUP BY 1 ORDER BY min(id)")]

    def last_id(self) -> int:
        return int(self.query("SELECT coalesce(max(id), 0) FROM events")[0][0])

    def chain(self, session: str) -> list[str]:
        return self.sessions

    def state(self, session: str) -> State:
        return self.rebuild(session)


# Where events are read from.
Source = Reader | Recording


def recording_lines(records: Iterable[Record], events: int, *, redacted: bool) -> Iterator[bytes]:
    """`events` is how many records there are."""
    yield json_line(_Header(FORMAT, VERSION, redacted, events))
    for event_id, session, at, cause, event in records:
        yield json_line(_Line(id=event_id, session=session, at=at, cause=cause, event=Raw(encode_event(event))))


def read_recording(path: Path) -> Recording:
    """Raises `BadRecording`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = numbered_lines(file, longest=LONGEST_LINE, most=LONGEST_FILE)
            header = _header(*next(lines, (1, "")))
            return Recording(_records(lines, header), redacted=header.redacted)
    except UnicodeDecodeError:
        raise BadRecording(
            f"{path} is not UTF-8 text. Save a recording as UTF-8; unpack one that is compressed; "
            "read a host's own logs with `watchkeeper import`."
        ) from None
    except OSError as error:
        raise BadRecording(f"Cannot read {path}: {error.strerror}.") from error
    except (TooLarge, ValueError) as error:
        raise BadRecording(f"{path}: {error}.") from error


def _records(lines: Iterator[tuple[int, str]], header: _Header) -> Iterator[Record]:
    record, held = None, 0
    for number, line in lines:
        try:
            record = _record(line, record, header.version)
        except msgspec.DecodeError as error:
            raise ValueError(f"line {number} is damaged: {error}") from error
        except RecursionError:
            raise ValueError(f"line {number} is nested too deeply") from None
        except ValueError as error:
            raise ValueError(f"line {number} {error}") from error
        held += 1
        yield record
    if held != header.events or not held:
        raise ValueError(
            f"it holds {held:,} events and its first line announces {header.events:,}. "
            "It was cut short or edited; export it again"
        )


def _header(number: int, line: str) -> _Header:
    if not line:
        raise ValueError("it is empty")
    try:
        header = msgspec.json.decode(line, type=_Header)
    except (msgspec.DecodeError, RecursionError) as error:
        if FORMAT in line and line.startswith("{"):
            raise ValueError(f"line {number} is damaged: {error}") from error
        header = _Header()
    if header.format != FORMAT:
        raise ValueError(
            f"line {number} is not the header of a recording. A recording has one JSON object a line, as "
            "`watchkeeper export` writes it; a host's own logs are read by `watchkeeper import`"
        )
    if header.version > VERSION:
        raise ValueError(
            f"line {number} says format {header.version}, and this watchkeeper reads up to {VERSION}. Upgrade it"
        )
    return header


def _record(text: str, previous: Record | None, version: int) -> Record:
    line = msgspec.json.decode(text, type=_Line)
    if version > 1 and (kind := msgspec.json.decode(line.event, type=_Kind).type) not in KINDS:
        raise ValueError(f"has an event of an unknown kind, {kind[:80]!r}. A newer watchkeeper may read it")
    event = (decode_event if version > 1 else format_1.decode)(bytes(line.event))
    if line.id <= (previous.id if previous else 0):
        raise ValueError(f"is out of order: ids must rise, and it has {line.id}")
    if line.id >= NO_END or not 0 <= line.at <= _LAST_TIME or isinstance(event, SystemEvent):
        raise ValueError("is not an event that a session can have")
    answers = (previous.cause or previous.id) if previous and previous.session == line.session else 0
    if line.cause != (answers if isinstance(event, Decision) else None) or line.cause == 0:
        raise ValueError("does not follow the input that caused it. A line before it may be missing")
    return Record(line.id, line.session, line.at, line.cause, event)
