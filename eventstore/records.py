"""Events as they were stored, found by stream, kind, id and time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

import msgspec

from eventstore import format_1
from eventstore.database import ReadOnlyDatabase
from eventstore.errors import StorageError
from eventstore.schema import NOT_A_STEP, STEPS, damaged
from machines.events.codec import KINDS, decode_event
from machines.events.system import SYSTEM, SystemEvent
from machines.session.evolve import fold
from machines.state import State
from machines.vocabulary import Event

Fact = TypeVar("Fact", bound=SystemEvent)

_PAGE = 2000
NO_END = 1 << 62


class Record(NamedTuple):
    id: int
    session: str
    at: int  # a decision has its cause's time
    cause: int | None  # for a decision, the id of the input that it answers
    event: Event


class Records(ReadOnlyDatabase):
    def last_id(self) -> int:
        """The highest id ever given out, even if that event has been forgotten."""
        rows = self.query(
            "SELECT max(coalesce((SELECT max(id) FROM events), 0),"
            " coalesce((SELECT value FROM log_info WHERE name = 'used_ids'), 0))"
        )
        return int(rows[0][0]) if rows else 0

    def record(self, event_id: int) -> Record | None:
        return next(self.records(after=event_id - 1, before=event_id + 1), None) if 0 < event_id < NO_END else None

    def last_system(self, kind: type[Fact]) -> Fact | None:
        record = next(self.records(SYSTEM, kinds=[kind], limit=1, newest_first=True), None)
        return cast(Fact, record.event) if record else None

    def records(
        self,
        session: str | Sequence[str] | None = None,
        *,
        after: int | None = None,
        before: int | None = None,
        kinds: Iterable[str | type[Event]] | None = None,
        since: int | None = None,
        until: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> Iterator[Record]:
        """In order of id. `after` and `before` are ids and exclusive; `since` and `until` are times and inclusive."""
        streams = [session] if isinstance(session, str) else None if session is None else list(session)
        names = None if kinds is None else [k if isinstance(k, str) else str(k.__struct_config__.tag) for k in kinds]
        if streams == [] or names == []:
            return
        source, terms, values = _selection(streams, names)
        after, before = after or 0, NO_END if before is None else before
        if since is not None or until is not None:
            period = (-NO_END if since is None else since, NO_END if until is None else until)
            first, last = self.ids_during(*period)
            after, before = max(after, first - 1), min(before, last + 1)
            terms, values = f"{terms} AND at BETWEEN ? AND ?", [*values, *period]
        sql = (
            f"SELECT id, session, at, cause, CAST(body AS BLOB) FROM {source} WHERE id > ? AND id < ?{terms}"
            f" ORDER BY id {'DESC' if newest_first else ''} LIMIT ?"
        )
        left = NO_END if limit is None else limit
        while left > 0:
            rows = self.query(sql, (after, before, *values, min(left, _PAGE)))
            for event_id, stream, at, cause, body in rows:
                try:
                    event = decode_event(body) if event_id > self._last_of_format_1 else format_1.decode(body)
                except (msgspec.DecodeError, UnicodeError) as error:
                    raise self._unreadable(event_id, error) from error
                yield Record(event_id, stream, at, cause, event)
            if len(rows) < _PAGE:
                return
            left -= _PAGE
            after, before = (after, rows[-1][0]) if newest_first else (rows[-1][0], before)

    def count(self, sessions: Sequence[str], before: int) -> int:
        """How many events `records` would give. It reads only an index."""
        source, terms, values = _selection(list(sessions), None)
        return int(self.query(f"SELECT count(*) FROM {source} WHERE id < ?{terms}", (before, *values))[0][0])

    def ids_during(self, since: int, until: int) -> tuple[int, int]:
        """The first and last id between which all events of this period lie."""
        rows = self.query(
            "SELECT min(first_id), max(last_id) FROM (SELECT first_id, last_id, earliest, latest FROM spans UNION ALL"
            " SELECT min(id), max(id), min(at), max(at) FROM events"
            " WHERE id > (SELECT coalesce(max(last_id), 0) FROM spans)) WHERE latest >= ? AND earliest <= ?",
            (since, until),
        )
        return rows[0] if rows and rows[0][0] else (1, 0)

    def rebuild(self, session: str) -> State:
        """The session's state from its events alone."""
        return self._fold(State(session=session), 0)

    def verify(self) -> None:
        """Raises `StorageError` for any damage. It reads the whole file, and each event, which SQLite cannot judge."""
        self.last_id()  # a file that is no log of ours is named as that
        self.refuse_if_cut()
        for (finding,) in self.query("PRAGMA integrity_check(1)"):
            if finding != "ok":
                raise damaged(self.path, " ".join(finding.splitlines()[-1:]))
        for _ in self.records():
            pass

    def _fold(self, state: State, after: int) -> State:
        sql = "SELECT id, CAST(body AS BLOB) FROM events WHERE session = ? AND id > ? ORDER BY id LIMIT ?"
        while rows := self.query(sql, (state.session, after, _PAGE)):
            events = []
            for after, body in rows:
                try:
                    events.append(decode_event(body) if after > self._last_of_format_1 else format_1.decode(body))
                except (msgspec.DecodeError, UnicodeError) as error:
                    raise self._unreadable(after, error) from error
            state = fold(state, events)
            if len(rows) < _PAGE:
                break
        return state

    def _unreadable(self, event_id: int, error: Exception) -> StorageError:
        ((kind,),) = self.query("SELECT kind FROM events WHERE id = ?", (event_id,))
        if kind not in KINDS and event_id > self._last_of_format_1:
            return StorageError(
                f"Event {event_id} in {self.path} is of an unknown kind, {kind!r}. A newer watchkeeper may read it."
            )
        return StorageError(f"Event {event_id} in {self.path} is damaged: {error}. Restore a backup.")


def _selection(streams: list[str] | None, kinds: list[str] | None) -> tuple[str, str, list[object]]:
    """The table, and the terms and their values. SQLite has no statistics to choose an index by, so + rules one out."""
    by_kind = bool(kinds) and not any(KINDS.get(kind) in STEPS for kind in kinds or ())
    if streams and streams != [SYSTEM]:  # that stream never ends, and its kinds are its own
        by_kind = False
    terms = f" AND {NOT_A_STEP}" if by_kind else ""
    if kinds:
        terms += f" AND {'' if by_kind else '+'}kind IN ({', '.join('?' * len(kinds))})"
    if streams:
        terms += f" AND {'+' if by_kind else ''}session IN ({', '.join('?' * len(streams))})"
    return "events" if by_kind or streams else "events NOT INDEXED", terms, [*(kinds or ()), *(streams or ())]
