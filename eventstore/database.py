"""A read-only connection to a log that may not exist yet."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from eventstore import projections, schema
from eventstore.errors import StorageError

_WAL_HEADER, _FRAME_HEADER = 32, 24
_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


class ReadOnlyDatabase:
    def __init__(self, path: Path) -> None:
        schema.refuse_old_sqlite()
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._current = False
        self._last_of_format_1 = 0
        self._wal = Path(f"{path.resolve()}-wal")
        self._unlocked_at: object = None  # how the files stood, if the connection cannot notice a writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """All rows at once: an open cursor would hide later commits and keep the WAL from being emptied."""
        if self._unlocked_at and self._unlocked_at != self._sizes_and_times():
            self.close()
        try:
            connection = self._connection or self._connect()
            return connection.execute(sql, parameters).fetchall() if connection else []
        except sqlite3.Error as error:
            if str(error).removeprefix("no such table: ") in projections.NAMES:
                raise StorageError(f"{self.path} has {error}. `watchkeeper run` makes it again.") from error
            raise schema.explain(error, self.path, "read") from error

    def has_current_projections(self) -> bool:
        return bool(self._connection or self.query("SELECT 1")) and self._current

    def refuse_if_cut(self) -> None:
        """SQLite notices whole pages that are missing, but reads the rest of a cut one as zeros."""
        for (page_size,) in self.query("PRAGMA page_size"):
            pages, rest = divmod(self.path.stat().st_size, page_size)
            if rest and not self._wal_has(pages + 1, page_size):
                raise schema.damaged(self.path, "its end is cut off")

    def copy_to(self, target: Path) -> None:
        """Write one consistent moment to a new file. The writer is not held up, and nothing is checkpointed."""
        target.touch(0o600, exist_ok=False)
        try:
            if connection := self._connection or self._connect():
                connection.execute("VACUUM INTO ?", (str(target),))
        except sqlite3.Error as error:
            raise schema.explain(error, self.path, "copy") from error

    def _connect(self) -> sqlite3.Connection | None:
        if not self.path.exists():
            return None
        options, self._unlocked_at = "mode=ro", None
        has_wal = self._wal.exists()
        # Readers share a file beside the WAL, which on a read-only disk cannot be made.
        if not os.access(self._wal.parent, os.W_OK) and not (has_wal and Path(f"{self.path.resolve()}-shm").exists()):
            self._unlocked_at = self._sizes_and_times()
            options += f"&vfs={_NO_LOCKS}" if has_wal else "&immutable=1"  # which would pass over a WAL
        uri = f"{self.path.resolve().as_uri()}?{options}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            if self._unlocked_at:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the WAL's index in memory
            if schema.format_of(connection, self.path):
                info = dict(connection.execute("SELECT name, value FROM log_info"))
                if "projections" in info or connection.execute("SELECT max(id) FROM events").fetchone()[0]:
                    names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
                    self._current = info.get("projections") == projections.VERSION and names >= projections.NAMES
                    self._last_of_format_1 = info.get("last_of_format_1", 1 << 62)
                    connection.create_function("casefold", 1, str.casefold)  # SQLite's lower() knows only ASCII
                    self._connection = connection
        finally:
            if self._connection is None:
                connection.close()
        return self._connection

    def _sizes_and_times(self) -> object:
        found = (file.stat() for file in (self.path, self._wal) if file.exists())
        return [(each.st_size, each.st_mtime_ns) for each in found]

    def _wal_has(self, page: int, page_size: int) -> bool:
        """A checkpoint that met a full disk leaves part of a page in the file, and all of it here."""
        with suppress(FileNotFoundError), self._wal.open("rb") as wal:
            wal.seek(_WAL_HEADER)
            while frame := wal.read(_FRAME_HEADER + page_size):
                if int.from_bytes(frame[:4]) == page:
                    return True
        return False
