"""What the supervisor needs from the program that runs the agents, and what that program may tell it."""

from typing import Literal, Protocol

from msgspec import Struct

from machines.effects import HostEffect
from machines.events.inputs import Observation, Outcome, StepAsked, SubagentAsked, Windows
from machines.policy.settings import Policy
from machines.vocabulary import Abilities, Capacity, Model

# "uncompacted": go on, and do not compact before this step. Only for a question that gave a `latest_compaction`.
# "unchecked": go on, but the log may know nothing of this turn yet.
Verdict = Literal["go", "hold", "uncompacted", "unchecked"]


class HostUnavailable(Exception):
    """Not now: the host is away, or has moved on. The outcome is unknown, so the same call is made again."""


class HostError(Exception):
    """The host refused, and would again. The message is for the person."""


class ImageLimits(Struct, frozen=True, kw_only=True):
    count: int
    bytes_each: int
    bytes_total: int
    side_pixels: int
    pixels: int
    media_types: tuple[str, ...]


class SessionFacts(Struct, frozen=True, kw_only=True):
    subagent: bool
    model: Model | None
    sees_images: bool
    image_limits: ImageLimits


class Watcher(Protocol):
    """The supervisor, as one host sees it. A host may have several connections, each under a name of its choosing.

    After each connection the host catches up, from their cursors, on the `unsettled` sessions, on those that it has
    loaded, and on those that have changed since `watched_until`. It ends each with `Rejoined`, and then calls `joined`.
    Any other session is caught up in the same way when it next stirs. One with no cursor gets `SessionSeen`, the
    turns that went on after `watched_until`, and `Rejoined`. Of subagents, only `Spent` and `SubagentAsked` are
    reported, as their chain's. Only the person settles a request, in the host or through `PassAnswer`.
    """

    def unsettled(self) -> list[str]:
        """This host's sessions that had an open turn or owed work when we last heard of them."""

    def watched_until(self, connection: str = "") -> int | None:
        """When we last surely heard all that this connection said, or else any of this host's. None if never."""

    async def cursor(self, session: str, *, stored: bool = False) -> str | None:
        """The last cursor among all that `observe` and `gate` were given. `stored` waits until that is on disk."""

    async def observe(self, session: str, observation: Observation) -> None:
        """Take observations in the order that they happened. Waits only while that session's mailbox is full."""

    async def gate(self, session: str, question: StepAsked | SubagentAsked) -> Verdict:
        """What becomes of the step. Call it after `observe` has had all that came before the step. Never raises.

        A step that simply goes on is answered before the question is on disk, and any other after.
        A held step keeps its messages in the inbox, disarms the goal and ends the turn as "blocked". The steps that the
        host refuses by itself, in a retired session, are asked here too.
        """

    async def before_tools(self, session: str, at: int) -> None:
        """Await it before a turn's first tool runs, and after a catch-up that had one. It takes 2 s at most."""

    def takes_over_wait(self, session: str, wait_s: float, *, of_subagent: bool = False) -> bool:
        """Whether a host that means to wait this long for its own retry should fail the session's turn instead."""

    def joined(self, connection: str = "") -> None:
        """Caught up: effects may run."""

    def lost(self, connection: str = "") -> None:
        """The connection is gone."""

    def missed(self, since: int, steps: int) -> None:
        """That many steps went ahead without an answer from the gate."""


class Host(Protocol):
    """A program that runs agents. Every call may raise `HostUnavailable` or `HostError`.

    It names its sessions, with ids that no other host would use, and it knows which connection each is on.
    """

    name: str
    abilities: Abilities

    async def watch(self, watcher: Watcher) -> None:
        """Report to `watcher` until cancelled, across any number of connections."""

    def reaches(self, session: str) -> bool:
        """Whether a connection that has caught up can act on the session."""

    async def perform(self, session: str, effect: HostEffect) -> Outcome:
        """Do what the effect's docstring says, and have it on the host's disk before returning.

        The outcome comes after the observations that preceded it. Nothing is asked that `abilities` rules out.
        """

    async def open_session(self, directory: str, title: str = "", permission: str | None = None) -> str:
        """Make an empty session in that directory and report it. Without a title, the host gives it one later.

        `permission` is the host's name for a mode. It is on disk before this returns, and successors keep it.
        """

    async def introduce(self, session: str) -> None:
        """Report a session that has not stirred. It is not woken."""

    async def facts(self, session: str) -> SessionFacts | None:
        """None if the host has no such session. Wakes nothing."""

    def capacity_of(self, model: Model) -> Capacity | None:
        """From the catalog as of the last connection or change; None for a model that the host does not have."""


def windows_of(host: Host, policy: Policy) -> Windows:
    return {model: host.capacity_of(model) for model in policy.other_models}
