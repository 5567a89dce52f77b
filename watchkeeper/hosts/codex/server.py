"""What all threads on one connection share."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from actors.host import HostError, Watcher
from watchkeeper.errors import UserError
from watchkeeper.hosts.codex import hooks
from watchkeeper.hosts.codex.catalog import Catalog
from watchkeeper.hosts.codex.daemon import Daemon
from watchkeeper.hosts.codex.failures import zone_in
from watchkeeper.hosts.codex.places import Places
from watchkeeper.hosts.shapes import Json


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
    _awaiting: set[str] = field(default_factory=set)  # the threads that we want to hear from when a step ends
    _is_quiet: bool | None = None

    @property
    def process(self) -> str:
        return str(self.daemon.pid)

    @property
    def zone(self) -> tzinfo:
        return zone_in(self.environ)

    def await_step_end(self, thread: str, wanted: bool) -> None:
        """The file stands for "no", since even a full disk lets one be deleted."""
        (self._awaiting.add if wanted else self._awaiting.discard)(thread)
        if self._is_quiet != (is_quiet := not self._awaiting):
            with suppress(OSError):
                if is_quiet:
                    self.places.quiet.touch(0o600)
                else:
                    self.places.quiet.unlink(missing_ok=True)
                self._is_quiet = is_quiet

    async def hooks_in(self, directory: str) -> hooks.Standing:
        return hooks.standing(await self._hooks_listed(cwds=[directory]), self.places)

    async def ignored_hooks(self) -> list[str]:
        with suppress(UserError):  # the file cannot be read
            return hooks.File(self.codex_home).ignored(await self._hooks_listed(cwds=[str(self.codex_home)]))
        return []

    async def has_gate(self, directory: str, loaded_thread: str | None = None) -> bool:
        """A project's configuration can turn hooks off. For a loaded thread, Codex need not read that again."""
        where: Json = {"threadId": loaded_thread} if loaded_thread else {"cwds": [directory]}
        return self.listens and hooks.standing(await self._hooks_listed(**where), self.places) == "trusted"

    async def _hooks_listed(self, **where: object) -> list[Json]:
        with suppress(HostError):
            listing = await self.daemon.call("hooks/list", **where)
            return [hook for each in listing["data"] for hook in each["hooks"]]
        return []
