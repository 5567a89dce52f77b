"""What the commands ask of a host that need not be running: to start it, install in it, check it and read its files."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.upkeep.health import Finding

if TYPE_CHECKING:
    from machines.failures.classes import Failure
    from machines.vocabulary import Capacity, Model
    from watchkeeper.briefs.history import History
    from watchkeeper.hosts.adapter import Adapter
    from watchkeeper.hosts.link import Connection


class LaunchError(UserError):
    """The host could not be started."""


class Running(NamedTuple):
    pid: int
    port: int
    adopted: bool


class Said(NamedTuple):
    """A line for the person."""

    text: str
    warning: bool = False


class Past(NamedTuple):
    history: "History"
    model: "Model | None"
    capacity: "Capacity"
    cut: str | None  # where a crash, or a write under way, ended the record


class Launcher(Protocol):
    """The one process of a host that belongs to a home. It outlives a killed supervisor. The methods may block."""

    def find(self) -> object | None:
        """The process, whether this supervisor or an earlier one started it, if it still runs."""

    def start(self) -> Running:
        """Adopt it, or start it so that it connects by itself. Raises `UserError` with the cause."""

    def stop(self, grace_s: float = ...) -> None:
        """Ask it to end, and kill it after `grace_s`. Does nothing if it is not running."""

    def error_output(self) -> str:
        """The end of NAME.log in the home, which has its standard error, masked."""

    def owns(self, connection: "Connection") -> bool:
        """Whether that is to this process, and not to one of the person's. This one does not block."""


class Setup(Protocol):
    """A host's `SETUP`. Commands import every host's, so its module leaves what is slow to import to the methods.

    Any method may raise `UserError`. Inherit from this class: a method that has a body is the answer of a host that
    lacks the thing.
    """

    profiles: Sequence[str] = ()  # the places that `install` can choose among, the usual one first
    package: Path | None = None  # the plugin, as the host's own command for adding one takes it

    @property
    def tested_version(self) -> str:
        """`doctor` warns of any other."""

    def adapter(self, home: Home, token: str, workspace: Path | None, environ: Mapping[str, str]) -> "Adapter":
        """`token` is the one in `endpoint.json`. There is a `workspace` only if this host is launched, there.

        Find the person's files by `environ` alone: the demo's leads to none of them.
        """

    def launcher(self, home: Home, workspace: Path, command: str | None, arguments: Sequence[str]) -> Launcher:
        """For `run`. `command` is a command line in place of the usual program. Nothing is started yet."""

    def demo_launcher(self, home: Home, workspace: Path, model_url: str) -> Launcher:
        """One that has the models of `demo/night.py`, reaches nothing else, and has `home`'s parent for `HOME`."""

    def install(self, home: Home, profile: str | None) -> Iterable[Said]:
        """Have the person's own copy of the host connect to this home's supervisor."""

    def remove(self, home: Home, profile: str | None) -> Iterable[Said]:
        """Undo `install`."""

    def mend(self, home: Home) -> Iterable[Said]:
        """At each `run`: bring what `install` left up to date after an upgrade. Never raises."""
        return ()

    def check_program(self) -> Finding:
        """For `doctor`, while the host is not connected: whether it could be started, or else how to get it."""

    def check_plugin(self, home: Home) -> Iterable[Finding]:
        """For `doctor`: how what `install` left stands. Nothing, if there is none."""

    def stored_secrets(self, home: Home, environ: Mapping[str, str], directory: Path) -> Iterable[str]:
        """The keys in the files that the host reads when it is started so. Asked often, to mask them. Never raises."""

    def read_error(self, code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo) -> "Failure":
        """An error that a person types in, as if the host had reported it."""

    def pasts_of(self, home: Home, sessions: Sequence[str]) -> Sequence[Past]:
        """A chain's histories from the host's files, oldest first. Nothing, if only a running host can read them."""
        return ()

    def pasts_in(self, path: Path) -> Sequence[Past]:
        """The same for the chain that ends in this file. Nothing, if the host keeps no file for each session."""
        return ()
