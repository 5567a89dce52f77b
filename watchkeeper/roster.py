"""The hosts of a running supervisor: which one has a session, which are in use, and where a new session goes."""

from collections.abc import Callable, Mapping

import anyio

from actors.host import HostUnavailable
from actors.supervisor import Supervisor
from machines.events.system import HostJoined
from watchkeeper.errors import UserError
from watchkeeper.hosts import FIRST_HOST, known
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.link import Connection

STARTS_WITHIN_S = 90
_REDIALS_WITHIN_S = 5  # a host that we do not start, if there is one


class Roster:
    def __init__(
        self, supervisor: Supervisor, adapters: Mapping[str, Adapter], named: str | None = None, launched: bool = False
    ) -> None:
        """`named` is the host that this run is for, if any, and `launched` says that we start it."""
        self.supervisor, self.adapters, self.named = supervisor, adapters, named
        self._launched = named if launched else None

    def name_of(self, session: str) -> str:
        state = self.supervisor.state(session)
        return (state and state.host) or FIRST_HOST

    def of(self, session: str) -> Adapter:
        """Raises `HostUnavailable` if the log names a host that this version does not have."""
        if (name := self.name_of(session)) not in self.adapters:
            raise HostUnavailable
        return self.adapters[name]

    def joined(self, name: str) -> list[Connection]:
        """Its connections, once we have caught up with it or know that we cannot before it restarts."""
        return [each for each in self.adapters[name].connections if self.supervisor.is_up(name) or each.outdated]

    def up(self) -> list[str]:
        return [name for name in self.adapters if self.supervisor.is_up(name)]

    def in_use(self) -> list[str]:
        """Those whose absence is worth a word. Never none."""
        used = [
            name
            for name, adapter in self.adapters.items()
            if name == self.named or adapter.connections or self.supervisor.waits_for(name)
        ]
        last = None if used else self.supervisor.log.reader.last_system(HostJoined)
        return used or [last.host if last and last.host in self.adapters else FIRST_HOST]

    def usual(self) -> str:
        """The one that is meant when a request names neither a host nor a session."""
        return self.named or (self.up() or self.in_use())[0]

    async def for_start(self, asked: str | None) -> str:
        """It need not be up."""
        if asked is not None:
            return known(asked)
        if self.named is None:
            await self.within_reason("", self.up)
            if len(up := self.up()) > 1 and FIRST_HOST not in up:
                raise UserError(f"Several hosts are connected, so choose one with --host: {', '.join(up)}.")
        return self.usual()

    async def within_reason(self, name: str, condition: Callable[[], object]) -> bool:
        """Wait for as long as that host may take to come back."""
        with anyio.move_on_after(STARTS_WITHIN_S if name == self._launched else _REDIALS_WITHIN_S):
            await self.supervisor.until(condition)
        return bool(condition())
