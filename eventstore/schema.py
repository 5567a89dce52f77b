"""The stored format: what marks a file as our log, and the migrations that make it."""

import sqlite3
from pathlib import Path

from eventstore.errors import StorageError
from machines.events.inputs import StepAsked, StepFinished

APPLICATION_ID = 0x574B4C47  # "WKLG"
FORMAT = 2
# bulk.py binds more than the 999 values that older ones allow. The newest syntax that we use is FILTER, of 3.30.
OLDEST_SQLITE = (3, 32)

# Steps are most of any log, so they stay out of the index of kinds. A query must repeat this term to use that index.
STEPS = frozenset({StepAsked, StepFinished})
NOT_A_STEP = "kind NOT IN ('step.asked', 'step.finished')"

EVENTS_TABLE = (
    """CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    at INTEGER NOT NULL,
    cause INTEGER,
    kind TEXT NOT NULL,
    body TEXT NOT NULL
)""",
    "CREATE INDEX events_by_session ON events (session)",
    f"CREATE INDEX events_by_kind ON events (kind) WHERE {NOT_A_STEP}",
)
_VERSION_1 = (
    *EVENTS_TABLE,
    "CREATE TRIGGER events_are_final BEFORE UPDATE ON events BEGIN SELECT raise(ABORT, 'events are append-only'); END",
    "CREATE TRIGGER events_stay BEFORE DELETE ON events BEGIN SELECT raise(ABORT, 'events are append-only'); END",
    "CREATE TABLE log_info (name TEXT PRIMARY KEY, value NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)


def refuse_old_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(
            f"watchkeeper needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, and this Python has "
            f"{sqlite3.sqlite_version}. Install watchkeeper with a Python that has a newer one, such as uv's own."
        )


def migrate(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations("watchkeeper")

    @migrations()
    def version_1(db: Database) -> None:
        for statement in _VERSION_1:
            db.execute(statement)

    @migrations()
    def version_2(db: Database) -> None:
        """Events are never rewritten. Those of format 1 are translated as they are read."""
        db.execute("INSERT INTO log_info SELECT 'last_of_format_1', coalesce(max(id), 0) FROM events")
        db.execute("PRAGMA user_version = 2")

    migrations.apply(Database(connection, execute_plugins=False))


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """The file's format, or 0 if nothing has been stored yet. Anything that we must not touch is refused."""
    application, version, tables = connection.execute(
        "SELECT application_id, user_version,"
        " (SELECT count(*) FROM sqlite_master WHERE tbl_name != '_sqlite_migrations')"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise StorageError(f"{path} is a SQLite database, but not a watchkeeper log. It was left as it is.")
    if version > FORMAT:
        raise StorageError(
            f"{path} was written by a newer watchkeeper (format {version}; this one reads up to {FORMAT}). "
            "It was left as it is. Upgrade watchkeeper."
        )
    return int(version)


def damaged(path: Path, how: str) -> StorageError:
    return StorageError(
        f"{path} is damaged ({how}) and was left as it is. Restore a backup, or move it away to start a new log."
    )


def explain(error: sqlite3.Error, path: Path, doing: str) -> StorageError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return damaged(path, str(error))
    if name == "SQLITE_FULL":
        return StorageError(f"Cannot {doing} {path}: the disk is full. Free some space.")
    if name in ("SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):  # a quota or a file size limit looks like this
        return StorageError(f"Cannot {doing} {path}: {error}. The disk may be full, over its quota, or failing.")
    return StorageError(f"Cannot {doing} {path}: {error}.")
