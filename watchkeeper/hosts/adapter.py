"""What the running program asks of a host, beyond what the actors and the writer of briefs do."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from starlette.routing import BaseRoute

from actors.host import Host
from machines.vocabulary import Capacity, Model
from watchkeeper.briefs.source import Source
from watchkeeper.hosts.link import Connection
from watchkeeper.upkeep.health import Finding


class Adapter(Host, Source, Protocol):
    """Every supervisor makes one of each host, so it must cost nothing while its host is absent.

    Any `async` call may raise `HostUnavailable`, at once if nothing is connected, or `HostError`.
    Inherit from this class: a method that has a body is the answer of a host that lacks the thing.
    """

    @property
    def connections(self) -> Sequence[Connection]:
        """Those that are open, oldest first, each from the moment when it can be called. `login_url` may be empty."""

    @property
    def known_models(self) -> Mapping[Model, int | None]:
        """The catalog as the host last told it, with each model's window if that is known."""

    @property
    def projects(self) -> Collection[Path]:
        """The directories at work whose own settings the host reads, beside that of its process. For their keys."""
        return {Path(each.directory) for each in self.connections if each.directory}

    def routes(self) -> Sequence[BaseRoute]:
        """Its own on our port. A socket at /plugin/NAME needs no pass, so it must `pair`. All others are guarded."""
        return ()

    async def responsive(self, connection: Connection) -> bool:
        """Whether that connection answers. The caller limits the time. Never raises."""

    async def can_be_renewed(self, connection: Connection) -> bool:
        """Whether that connection is outdated, and a restart would now cut no turn."""
        return False

    def too_old(self, connection: Connection) -> Finding | None:
        """Why this version can never be supervised. It ends a `run` that has no other host to serve."""
        return None

    async def obstacles(self, home: Path) -> list[Finding]:
        """What now keeps a new session from working ("problem") or puts `home` at risk, for `run` and `doctor`."""

    async def models(self) -> Mapping[Model, int | None]:
        """`known_models`, asked for afresh."""

    async def default_gauge(self) -> tuple[Model, Capacity] | None:
        """A new session's model and its capacity; None if the host cannot say. Never raises."""

    async def permission_for(self, asked: str | None, directory: str, home: Path) -> str | None:
        """The mode to give `open_session`.

        Raises `UserError` if the host has no such mode, or if the agent could leave its sandbox by writing in `home`.
        """

    async def presets(self) -> Sequence[str]:
        """What `CreateSuccessor` may name."""
        return ()

    async def command_in(self, text: str) -> str | None:
        """The command that the host would run, were a person to type this text as a message."""
        return None

    async def set_goal(self, session: str, objective: str) -> None:
        """It waits for a `SetInbox` to arm it. Asked only of a host whose `abilities` have goals."""
        return

    async def goes_on(self, session: str) -> bool:
        """Whether a turn runs or is about to. All that happened before the answer has been reported."""

    async def stop(self, session: str) -> None:
        """As the person would in the host, so it is reported as their stop, and before this returns."""
