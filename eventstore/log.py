"""The one writer of the log."""

import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import filelock
import msgspec

from eventstore import projections, schema
from eventstore.bulk import insert_rows
from eventstore.errors import LogBusy, StorageError
from eventstore.forgetting import Forgetting
from eventstore.reader import Reader
from machines.events.codec import decode_event, encode_event, kind_of
from machines.events.decisions import Decision
from machines.events.inputs import Input
from machines.events.system import SYSTEM
from machines.session.evolve import evolve
from machines.session.owed import is_settled
from machines.state import State
from machines.vocabulary import Event

__all__ = ["Commit", "Log", "LogBusy", "StorageError"]

# A reader folds at most this many steps on top of a stored state.
STEPS_PER_SNAPSHOT = 64
# Each busy session changes a page of the index at every commit, and SQLite's defaults hold only 500 to 1,000 pages.
SETTINGS = (
    *("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "journal_size_limit = 67108864"),
    *("cache_size = 2000", "wal_autocheckpoint = 4000"),
)


class Commit(NamedTuple):
    cause: Input
    decisions: Sequence[Decision]
    state: State  # after them; its `session` names the stream


class Log:
    """Holds the writer's lock from when it is made until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reader = Reader(path)
        self._last_id = 0
        self._steps_left: dict[str, int] = {}  # until the next snapshot, for unsettled sessions
        self._policies: set[str] = {""}
        with ExitStack() as stack:
            try:
                self._lock(stack)
                self._open(stack)
            except OSError as error:
                raise StorageError(f"Cannot open {path}: {error.strerror}.") from error
            except sqlite3.Error as error:
                raise schema.explain(error, path, "open") from error
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def append(self, commits: Sequence[Commit]) -> int:
        """Store all of them durably, or none. Returns the last event's id.

        Raises `StorageError` if the write fails, and `ValueError` for an event that could not be read back.
        """
        rows: list[tuple[int, str, int, int | None, str, str]] = []
        snapshots: dict[str, tuple[State, int]] = {}
        notes: list[tuple[State, int, int, Event]] = []
        steps_left, last_id = self._steps_left, self._last_id
        with self._transaction() as connection:
            for cause, decisions, state in commits:
                session = state.session
                cause_id = last_id = last_id + 1
                if not decisions and type(cause) in schema.STEPS and steps_left.get(session) and not is_settled(state):
                    rows.append((last_id, session, cause.at, None, kind_of(cause), encode_event(cause).decode()))
                    steps_left[session] -= 1
                    continue
                for last_id, event in enumerate((cause, *decisions), cause_id):
                    caused_by = None if event is cause else cause_id
                    rows.append((last_id, session, cause.at, caused_by, kind_of(event), _readable_body(event)))
                    if type(event) in projections.NOTE_EVENTS:
                        notes.append((state, last_id, cause.at, event))
                if session != SYSTEM:
                    snapshots[session] = state, last_id
                    if is_settled(state):
                        steps_left.pop(session, None)
                    else:
                        steps_left[session] = STEPS_PER_SNAPSHOT
            # OR FAIL spares SQLite a journal for each statement. A function among the values triples the cost.
            insert_rows(connection, "INSERT OR FAIL INTO events VALUES {}", "(?, ?, ?, ?, ?, ?)", rows)
            for note in notes:
                projections.save_note(connection, *note)
            if snapshots:
                self._save_states(list(snapshots.values()))
            if last_id // projections.SPAN != self._last_id // projections.SPAN:
                projections.save_spans(connection, last_id)
        self._last_id = last_id
        return last_id

    def rebuild_projections(self) -> None:
        """Drop everything but the events, and make it again from them."""
        self._assume_nothing_saved()
        with self._transaction() as connection:
            projections.recreate(connection)
            # In order of birth, since a successor moves the notes that its predecessor was given.
            streams = connection.execute(
                "SELECT session, max(id) FROM events WHERE session != ? GROUP BY session ORDER BY min(id)", (SYSTEM,)
            )
            for session, as_of in streams.fetchall():
                state = State(session=session)
                for record in self.reader.records(session):
                    state = evolve(state, record.event)
                    if type(record.event) in projections.NOTE_EVENTS:
                        projections.save_note(connection, state, record.id, record.at, record.event)
                self._save_states([(state, as_of)])
            projections.save_spans(connection, self._last_id)
        self.reader.close()  # it reopens by itself, and sees that the projections are today's

    def _save_states(self, states: list[tuple[State, int]]) -> None:
        for state, _ in states:
            if state.in_force.version not in self._policies:
                projections.save_policy(self._connection, state)
                self._policies.add(state.in_force.version)
        projections.save_states(self._connection, states)

    def _assume_nothing_saved(self) -> None:
        self._steps_left.clear()
        self._policies = {""}

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        connection = self._connection
        try:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")
        except BaseException as error:
            self._assume_nothing_saved()
            with suppress(sqlite3.Error):
                connection.rollback()
            if isinstance(error, sqlite3.Error):
                raise schema.explain(error, self.path, "write to") from error
            raise

    def _lock(self, stack: ExitStack) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        holder = Path(f"{self.path}.holder")  # beside the lock, since Windows lets nobody read a locked file
        try:
            stack.enter_context(filelock.FileLock(f"{self.path}.lock", timeout=0, mode=0o600, thread_local=False))
        except filelock.Timeout:
            who = "another process"
            with suppress(OSError):
                who = holder.read_text(encoding="utf-8") or who
            raise LogBusy(f"{self.path} is in use by {who}. Stop that one, or use another WATCHKEEPER_HOME.") from None
        with suppress(OSError):  # a full disk must not keep `forget` out
            holder.touch(0o600)
            holder.write_text(f"process {os.getpid()} ({_program()})", encoding="utf-8")
        stack.callback(holder.unlink, missing_ok=True)

    def _open(self, stack: ExitStack) -> None:
        # Looked at read-only first: even closing a writing connection changes the file.
        stack.enter_context(self.reader)
        self._last_id = self.reader.last_id()
        self.reader.refuse_if_cut()  # the first checkpoint would fill the gap with zeros, and hide it
        current = self.reader.has_current_projections()
        self.reader.close()
        if not self.path.exists():
            self.path.touch(0o600)
        self.path.chmod(0o600)  # SQLite gives the WAL the same mode
        self._connection = connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        stack.callback(connection.close)
        stack.callback(self.reader.close)  # first, so that the writer is last out and folds the WAL into the file
        for setting in SETTINGS:
            connection.execute(f"PRAGMA {setting}")
        connection.execute("PRAGMA secure_delete = ON")  # a free page may be used again before it is cut off
        if schema.format_of(connection, self.path) < schema.FORMAT:
            schema.migrate(connection)
        if not current:
            self.rebuild_projections()
        self.forgetting = Forgetting(self.path, connection, self._transaction)
        with suppress(StorageError):  # the log works all the same, and `forget` tries again and says why
            for _ in self.forgetting.wipe():
                pass


def _program() -> str:
    # Only the command's name: later arguments may hold a person's text.
    return " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])


def _readable_body(event: Event) -> str:
    """NaN, for one, is written as null and would fail every later replay."""
    body = encode_event(event)
    try:
        decode_event(body)
    except msgspec.DecodeError as error:
        raise ValueError(f"A {kind_of(event)} event could not be read back: {error}") from error
    return body.decode()
