"""Where Codex's files are, and ours for it."""

import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from watchkeeper.home import Home


class Places:
    """hook.py knows `gate`, `silent` and `retired` by their names."""

    def __init__(self, home: Home) -> None:
        self.root, self._journals = home.root / "codex", home.journals
        self.hook = self.root / "watchkeeper-hook.py"  # a copy of hook.py, whose own path has Python's version in it
        self.gate = self.root / "gate"
        self.silent = self.root / "silent"  # the hook got no answer, and does not ask while this exists
        self.quiet = self.root / "quiet"  # no turn has anything to be passed, so the end of a step starts no Python
        self.joined = self.root / "joined"  # names the Codex home whose daemon the person has asked us to join
        self._ended = self.root / "ended"  # a daemon's process, and when it began to end
        self.aborts = self.root / "aborts"  # of turns, and whether each was the daemon's ending
        self.older_aborts = self.root / "aborts.1"
        self.sizes = self.root / "sizes.json"  # of the records, when we last heard

    def journal(self, thread: str) -> Path:
        return self._journals / thread

    def retired(self, thread: str) -> Path:
        return self._journals / f"{thread}.retired"

    def note_end(self, pid: int, at: int) -> None:
        with suppress(OSError):
            self._ended.write_text(f"{pid} {at}")

    def last_end(self, other_than: int) -> int | None:
        with suppress(OSError, ValueError):
            pid, at = map(int, self._ended.read_text().split())
            return None if pid == other_than else at
        return None

    def asked_to_join(self) -> Path | None:
        with suppress(OSError):
            return Path(os.fsdecode(self.joined.read_bytes()))
        return None


def codex_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CODEX_HOME") or Path(environ.get("HOME") or Path.home(), ".codex")).absolute()


def socket_in(codex_home: Path) -> Path:
    return codex_home / "app-server-control" / "app-server-control.sock"


def peer_of(connection: socket.socket) -> int:
    """The process at the other end of a Unix socket."""
    level, option = (socket.SOL_SOCKET, socket.SO_PEERCRED) if sys.platform == "linux" else (0, 2)  # LOCAL_PEERPID
    return connection.getsockopt(level, option)
