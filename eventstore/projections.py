"""Tables that only repeat what the events say, so that no reader has to go through them all."""

import sqlite3
from typing import Any, get_args
from zlib import crc32

import msgspec
from msgspec.structs import replace

from eventstore.bulk import insert_rows
from eventstore.views import VIEWS
from machines.chain import Chain
from machines.check import Check, Run
from machines.events.decisions import NoteMoved
from machines.events.inputs import NoteWritten
from machines.outcome import shortfall
from machines.session.owed import is_settled
from machines.session.states import Current
from machines.state import Inbox, Meter, State, Streak
from machines.turn import Turn
from machines.usage import Spending
from machines.vocabulary import Event
from machines.work import Work

_TABLES = {
    "sessions": """(
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    phase TEXT NOT NULL,
    root TEXT NOT NULL,
    predecessor TEXT,
    successor TEXT,
    imported INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    unfinished INTEGER NOT NULL,
    as_of INTEGER NOT NULL,
    state TEXT NOT NULL,
    stirred INTEGER NOT NULL
)""",
    "policies": "(version TEXT PRIMARY KEY, policy TEXT NOT NULL)",
    "notes": """(
    root TEXT NOT NULL,
    id TEXT NOT NULL,
    session TEXT NOT NULL,
    event INTEGER NOT NULL,
    text TEXT NOT NULL,
    attachments TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    written_at INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    PRIMARY KEY (root, id)
)""",
    # Times do not rise with ids, and an index on them would slow every append. This says where a time can be.
    "spans": """(
    last_id INTEGER PRIMARY KEY,
    first_id INTEGER NOT NULL,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL
)""",
}
_INDEXES = (
    "CREATE INDEX sessions_by_recency ON sessions (stirred)",
    "CREATE INDEX sessions_unsettled ON sessions (id) WHERE NOT settled",
    "CREATE INDEX sessions_stopped ON sessions (id) WHERE phase = 'stopped' AND NOT imported",
    "CREATE INDEX sessions_unfinished ON sessions (id) WHERE unfinished",
)
NAMES = frozenset({*_TABLES, *VIEWS})

# Raise it when `evolve` makes another state of the same events. A change of tables or fields is noticed by itself.
_REVISION = 2
_PARTS = (State, Chain, Work, Check, Run, Spending, Meter, Streak, Inbox, *get_args(Current), *get_args(Turn))
_FIELDS = [kind.__struct_fields__ for kind in _PARTS]
VERSION = crc32(repr((_REVISION, _TABLES, _INDEXES, VIEWS, _FIELDS)).encode())

SPAN = 1024
NOTE_EVENTS = frozenset({NoteWritten, NoteMoved})

# The session's own last event. A new config, or a restart of ours, is nothing that it did.
LAST_OWN = """FROM events WHERE session = {session} AND (
    cause IS NULL AND kind NOT IN ('policy.adopted', 'session.rejoined', 'clock.jumped')
    OR id = (SELECT min(id) FROM events WHERE session = {session})
) ORDER BY id DESC LIMIT 1"""

_BLANK: Any = {}  # read back as the default policy
_encode = msgspec.json.Encoder().encode


def recreate(connection: sqlite3.Connection) -> None:
    """Empty tables of today's shape, and the views."""
    for name, columns in _TABLES.items():
        connection.execute(f"DROP TABLE IF EXISTS {name}")
        connection.execute(f"CREATE TABLE {name} {columns}")
    for statement in _INDEXES:
        connection.execute(statement)
    for name, query in VIEWS.items():
        connection.execute(f"DROP VIEW IF EXISTS {name}")
        connection.execute(f"CREATE VIEW {name} AS {query}")
    connection.execute("INSERT OR REPLACE INTO log_info VALUES ('projections', ?)", (VERSION,))


def save_policy(connection: sqlite3.Connection, state: State) -> None:
    policy = _encode(state.policy).decode()
    connection.execute("INSERT OR IGNORE INTO policies VALUES (?, ?)", (state.in_force.version, policy))


def _is_unfinished(state: State) -> bool:
    """A refused note leaves undone what the person had been told was on its way."""
    refused = state.phase != "handed-off" and any(note.status == "refused" for note in state.chain.notes)
    return not state.imported and (refused or shortfall(state) is not None)


def save_states(connection: sqlite3.Connection, states: list[tuple[State, int]]) -> None:
    """Each state with the id of the last event in it. The policy is left out: `save_policy` stores it once."""
    insert_rows(
        connection,
        f"INSERT INTO sessions SELECT *, (SELECT id {LAST_OWN.format(session='column1')})"
        " FROM (VALUES {}) WHERE true ON CONFLICT (id) DO UPDATE"
        " SET (title, phase, root, predecessor, successor, imported, settled, unfinished, as_of, state, stirred) ="
        " (excluded.title, excluded.phase, excluded.root, excluded.predecessor, excluded.successor, excluded.imported,"
        " excluded.settled, excluded.unfinished, excluded.as_of, excluded.state, excluded.stirred)",
        "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                state.session,
                state.title,
                state.phase,
                state.root,
                state.predecessor,
                state.successor,
                int(state.imported),
                int(is_settled(state)),
                int(_is_unfinished(state)),
                as_of,
                _encode(replace(state, in_force=replace(state.in_force, policy=_BLANK))).decode(),
            )
            for state, as_of in states
        ],
    )


def save_note(connection: sqlite3.Connection, state: State, event_id: int, at: int, event: Event) -> None:
    if isinstance(event, NoteWritten):
        connection.execute(
            "INSERT OR IGNORE INTO notes VALUES (?, ?, ?, ?, ?, ?, 'pending', 'null', ?, ?)",
            (state.root, event.note, state.session, event_id, event.text, _encode(event.attachments).decode(), at, at),
        )
    elif isinstance(event, NoteMoved):
        connection.execute(
            "UPDATE notes SET status = ?, reason = ?, changed_at = ? WHERE root = ? AND id = ?",
            (event.status, _encode(event.reason).decode(), at, state.root, event.note),
        )


def save_spans(connection: sqlite3.Connection, last_id: int) -> None:
    """Describe each full run of `SPAN` ids that has no row yet."""
    (done,) = connection.execute("SELECT coalesce(max(last_id), 0) FROM spans").fetchone()
    connection.executemany(
        "INSERT INTO spans SELECT * FROM (SELECT ?2, ?1, min(at) AS earliest, max(at)"
        " FROM events WHERE id BETWEEN ?1 AND ?2) WHERE earliest IS NOT NULL",
        [(end - SPAN + 1, end) for end in range(done + SPAN, last_id + 1, SPAN)],
    )
