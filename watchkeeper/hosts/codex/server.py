"""What all threads on one connection share."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from actors.host import HostError, Watcher
from watchkeeper.hosts.codex import hooks
from watchkeeper.hosts.codex.catalog import Catalog
from watchkeeper.hosts.codex.daemon import Daemon
from watchkeeper.hosts.codex.places import Places


@dataclass(kw_only=True)
class Server:
    daemon: Daemon
    watcher: Watcher
    places: Places
    codex_home: Path
    program: str
    environ: dict[str, str] = field(repr=False)
    catalog: Catalog
    listens: bool  # for the hooks
    joined_at: int
    since: int | None  # the watcher's `watched_until`, as it was then
    last_heard: int | None
    grown: set[str] = field(default_factory=set)  # the threads whose records changed while we were away
    unasked: list[int] = field(default_factory=list)  # when steps ran without the gate; not yet reported

    @property
    def process(self) -> str:
        return str(self.daemon.pid)

    async def hooks_in(self, directory: str) -> hooks.Standing:
        """A project's configuration can turn hooks off."""
        with suppress(HostError):
            listing = await self.daemon.call("hooks/list", cwds=[directory])
            return hooks.standing([hook for each in listing["data"] for hook in each["hooks"]], self.places)
        return "absent"

    async def has_gate(self, directory: str) -> bool:
        return self.listens and await self.hooks_in(directory) == "trusted"
