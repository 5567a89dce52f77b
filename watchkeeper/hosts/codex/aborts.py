"""Who aborted a turn. Codex records Esc and its own ending alike, but an ending daemon has given up its socket by then.

The `Interrupt` hook runs this just before the record is written, so it needs no supervisor.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from watchkeeper.home import Home
from watchkeeper.hosts.codex.places import Places, codex_home, socket_in

_MOST_BYTES = 64 << 10  # some 1,400 turns


def was_shutdown(places: Places, turn: str) -> bool | None:
    """None if the hook did not run."""
    causes: dict[str, str] = {}
    for file in (places.aborts, places.older_aborts):
        with suppress(OSError):
            causes.update(line.partition(" ")[::2] for line in file.read_text().splitlines())
    return {"shutdown": True, "asked": False}.get(causes.get(turn, ""))


def _runs_in_daemon() -> bool:
    """A TUI that is off the daemon runs our hooks too, and never had a socket. A shell may stand in between."""
    import psutil  # slow to import, and Codex waits

    return any("unix://" in word for parent in psutil.Process().parents()[:2] for word in parent.cmdline()[1:])


def _note(places: Places, turn: str) -> None:
    is_ending = not socket_in(codex_home(os.environ)).exists() and _runs_in_daemon()
    with suppress(OSError):
        if places.aborts.stat().st_size > _MOST_BYTES:  # a rewrite could lose what another hook is adding
            places.aborts.replace(places.older_aborts)
    with places.aborts.open("a") as file:
        file.write(f"\n{turn} {'shutdown' if is_ending else 'asked'}")


if __name__ == "__main__":
    _note(Places(Home(Path(sys.argv[1]).parent)), json.loads(sys.argv[2])["turn_id"])
