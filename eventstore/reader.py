"""Everything that can be asked of the log. It works whether or not the supervisor runs; use one per thread."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from eventstore import format_1
from eventstore.errors import Phrase, StorageError, UnknownSession
from eventstore.ids import IMPORTED, SHORT_ID, TIMED_IDS
from eventstore.projections import LAST_OWN
from eventstore.records import Record, Records
from machines.events.system import SYSTEM, HostJoined, HostLost, SupervisorStarted
from machines.policy.settings import Policy
from machines.state import State
from machines.vocabulary import Attachment, Event, NoteStatus, Phase, Reason

__all__ = ["NoteRow", "Reader", "Record", "SessionRow", "StorageError", "UnknownSession"]

_ID_PREFIX = "session-"
_CANDIDATES_SHOWN = 8
_WHERE_LISTED = Phrase("`watchkeeper status` lists them.")
_SESSION_ROWS = f"""SELECT s.id, title, phase, root, predecessor, successor, imported, settled, {{place}} AS place,
    (SELECT at FROM events WHERE session = s.id ORDER BY id LIMIT 1),
    (SELECT at {LAST_OWN.format(session="s.id")})
FROM sessions s"""
_MATCHES = "instr(casefold(title), ?5) OR instr(lower(id), ?5)"

_decode_reason = msgspec.json.Decoder(Reason | None).decode
_decode_state = msgspec.json.Decoder(State).decode


class SessionRow(NamedTuple):
    session: str
    title: str
    phase: Phase
    root: str
    predecessor: str | None
    successor: str | None
    imported: bool
    settled: bool
    place: int  # the rows' order; pass it as `before` for the next page
    started_at: int
    updated_at: int  # of its own last event


class NoteRow(msgspec.Struct, frozen=True):
    id: str
    session: str  # the one that it was written to
    event: int
    text: str
    attachments: tuple[Attachment, ...]
    status: NoteStatus
    reason: Reason | None
    written_at: int
    changed_at: int


class Reader(Records):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._policies: dict[str, Policy] = {}  # one object for all the sessions under a version

    def state(self, session: str) -> State | None:
        """The stored state with the few events since folded in."""
        rows = self.query("SELECT CAST(state AS BLOB), as_of FROM sessions WHERE id = ?", (session,))
        if not rows:
            return None
        if not self.has_current_projections():
            return self.rebuild(session)
        try:
            state = _decode_state(rows[0][0])
            if version := state.in_force.version:
                state = replace(state, in_force=replace(state.in_force, policy=self._policy(version)))
        except ValueError:  # only a projection is damaged
            return self.rebuild(session)
        return self._fold(state, rows[0][1])

    def unsettled(self) -> list[str]:
        """The sessions that need an actor."""
        return [session for (session,) in self.query("SELECT id FROM sessions WHERE NOT settled")]

    def stopped(self) -> list[str]:
        """The sessions that stay stopped until the person acts."""
        return [
            session for (session,) in self.query("SELECT id FROM sessions WHERE phase = 'stopped' AND NOT imported")
        ]

    def left_to_person(self) -> list[str]:
        """The stopped sessions, those that came to rest with their work not done, and those with a refused note."""
        if not self.has_current_projections():  # an earlier version's lack the column, until the next run
            return self.stopped()
        return [*self.stopped(), *(session for (session,) in self.query("SELECT id FROM sessions WHERE unfinished"))]

    def session(self, session: str) -> SessionRow | None:
        return next(iter(self._session_rows("WHERE s.id = ?", session)), None)

    def sessions(
        self,
        *,
        limit: int | None = None,
        before: int | None = None,
        phase: Phase | None = None,
        live_ends: bool = False,
        containing: str = "",
    ) -> list[SessionRow]:
        """Most recently changed first; an ordinary step is no change, nor is a new config.

        `live_ends` gives one row for each chain, and then `containing` finds it by any of its sessions.
        """
        return self._session_rows(
            "WHERE place < ?1 AND phase = coalesce(?2, phase) AND NOT (?3 AND phase = 'handed-off')"
            f" AND (?5 = '' OR {_MATCHES} OR ?3 AND root IN (SELECT root FROM sessions WHERE {_MATCHES}))"
            " ORDER BY place DESC LIMIT ?4",
            1 << 62 if before is None else before,
            phase,
            live_ends,
            -1 if limit is None else limit,
            containing.casefold(),
        )

    def resolve(self, text: str) -> str:
        """The session that a person means by an id, its short form, a unique start of one, or a title."""
        text = text.strip()
        if not text:
            raise UnknownSession("Name a session by its id, the start of its id, or its title.")
        if self.query("SELECT 1 FROM sessions WHERE id = ?", (text,)):
            return text
        start = text.removesuffix(IMPORTED) or text
        found = dict(self.query("SELECT id, title FROM sessions WHERE casefold(title) = ?", (start.casefold(),)))
        for prefix in {start, start.lower(), _ID_PREFIX + start.lower()}:
            found.update(
                self.query("SELECT id, title FROM sessions WHERE id BETWEEN ? AND ?", (prefix, prefix + "\U0010ffff"))
            )
        if len(start) == SHORT_ID:
            found.update(
                self.query(
                    "SELECT id, title FROM sessions WHERE (id GLOB ? OR id GLOB ?) AND substr(id, ?) = ?",
                    (*TIMED_IDS, -SHORT_ID, start),
                )
            )
        # A session that was both watched and imported means the watched one, unless the suffix is typed.
        if text.endswith(IMPORTED):
            found = {session: title for session, title in found.items() if session.endswith(IMPORTED)}
        else:
            copies = {session + IMPORTED for session in found}
            found = {session: title for session, title in found.items() if session not in copies}
        if len(found) == 1:
            return str(next(iter(found)))
        if found:
            raise UnknownSession(f'"{text}" fits {len(found)} sessions: {_listed(found)}. Give more of the id.')
        near = dict(self.query("SELECT id, title FROM sessions WHERE instr(casefold(title), ?)", (text.casefold(),)))
        hint = Phrase("Did you mean {names}?", names=_listed(near)) if near else _WHERE_LISTED
        raise UnknownSession(Phrase('No session has the id or title "{text}". {hint}', text=text, hint=hint))

    def live_end(self, session: str) -> str:
        """Where the session's work goes on: itself, unless it was handed off."""
        sql = (
            "SELECT next.id FROM sessions s JOIN sessions next ON next.id = s.successor"
            " WHERE s.id = ? AND s.phase = 'handed-off'"
        )
        while rows := self.query(sql, (session,)):
            session = rows[0][0]
        return session

    def chain(self, session: str) -> list[str]:
        """The session with those before and after it, oldest first."""
        links = [session]
        while (rows := self.query("SELECT predecessor FROM sessions WHERE id = ?", (links[0],))) and rows[0][0]:
            links.insert(0, rows[0][0])
        sql = "SELECT next.id FROM sessions s JOIN sessions next ON next.id = s.successor WHERE s.id = ?"
        while rows := self.query(sql, (links[-1],)):
            links.append(rows[0][0])
        return links

    def notes(self, session: str) -> list[NoteRow]:
        """The notes of the session's whole chain, oldest first."""
        rows = self.query(
            "SELECT id, session, event, text, attachments, status, reason, written_at, changed_at FROM notes"
            " WHERE root = (SELECT root FROM sessions WHERE id = ?) ORDER BY event",
            (session,),
        )
        read = _decode_reason if self.has_current_projections() else format_1.note_reason
        return [
            NoteRow(
                note,
                stream,
                event,
                text,
                msgspec.json.decode(files, type=tuple[Attachment, ...]),
                status,
                read(reason),
                *times,
            )
            for note, stream, event, text, files, status, reason, *times in rows
        ]

    def watched_until(self, host: str, connection: str | None = None) -> int | None:
        """When the log last surely had all that this host said, on that connection or on any. None if never."""
        kinds: list[type[Event]] = [HostJoined, HostLost, SupervisorStarted]
        end = None  # the event with which its last connection was over
        for record in self.records(SYSTEM, kinds=kinds, newest_first=True):
            is_others = connection is not None and getattr(record.event, "connection", connection) != connection
            if is_others or getattr(record.event, "host", "") not in (host, ""):
                continue
            if isinstance(record.event, HostJoined):
                # A late observation carries an old time, so the last event need not be the latest.
                return max(each.at for each in self.records(before=end, limit=50, newest_first=True))
            end = record.id + isinstance(record.event, HostLost)
        return None

    def _session_rows(self, terms: str, *values: object) -> list[SessionRow]:
        place = "stirred" if self.has_current_projections() else "as_of"  # an earlier version's lack the column
        rows = self.query(f"{_SESSION_ROWS.format(place=place)} {terms}", values)
        return [SessionRow._make((*row[:6], bool(row[6]), bool(row[7]), *row[8:])) for row in rows]

    def _policy(self, version: str) -> Policy:
        if version not in self._policies:
            ((stored,),) = self.query("SELECT policy FROM policies WHERE version = ?", (version,))
            self._policies[version] = msgspec.json.decode(stored, type=Policy)
        return self._policies[version]


def _listed(titles: dict[str, str]) -> str:
    names = [f'{session} ("{title}")' if title else session for session, title in sorted(titles.items())]
    more = f" and {len(names) - _CANDIDATES_SHOWN} more" if len(names) > _CANDIDATES_SHOWN else ""
    return ", ".join(names[:_CANDIDATES_SHOWN]) + more
