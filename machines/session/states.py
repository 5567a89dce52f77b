"""The session's states. Each owns its data, and leaving it drops the data."""

from typing import ClassVar

from machines.effects import Relay
from machines.events.decisions import FailureJudged, HandoffRequested, RetryPlanned
from machines.events.decisions import Stopped as Stop
from machines.events.inputs import BriefWritten
from machines.turn import Incident
from machines.vocabulary import Carried, Model, Phase, Value


class _State(Value, tag_field="phase"):
    phase: ClassVar[Phase]

    @property
    def work_was_cut(self) -> bool:
        """Whether something is left that no turn is doing."""
        return False


class Idle(_State, tag="idle"):
    pass


class Running(_State, tag="running"):
    pass


class Waiting(_State, tag="waiting"):
    """On the person."""


class Pressured(_State, tag="pressured"):
    """Past the handoff point, in a turn or at rest."""


class Recovering(_State, kw_only=True):
    """From a failed turn until the next one opens. So if that never comes, recovery goes on where it stood."""

    incident: Incident
    judged: FailureJudged | None = None

    @property
    def work_was_cut(self) -> bool:
        return True


class Failed(Recovering, tag="failed"):
    """A session stays here only while it is paused."""


class BackingOff(Recovering, tag="backing-off", kw_only=True):
    plan: RetryPlanned


class SwitchedModel(Recovering, tag="switched-model"):
    pass


class Compacting(Recovering, tag="compacting", kw_only=True):
    effect: str | None  # None once the host has answered


class Checking(_State, tag="checking", kw_only=True):
    """Between turns, while the person's check runs."""

    effect: str
    timeout_s: float


class Closed(_State):
    """To work: whatever wakes the session is held."""

    woken: bool = False
    wrote_at: int | None = None  # a message of the person's has waited here since, and nobody has taken it up


class Briefing(Closed, tag="briefing", kw_only=True):
    request: HandoffRequested
    unfinished: bool
    ask_model: bool = True
    stand_ins: tuple[Model, ...] = ()  # asked for the summary in place of the session's model
    attempts: dict[str, int] = {}  # noqa: RUF012  by rule
    due: int | None = None  # of the next try
    waits_for: Model | None = None  # the stand-in that it goes to
    postponed_at: int = 0
    effect: str | None = None  # writing the brief, or once there is one, making the successor
    brief: BriefWritten | None = None
    key: str = ""  # of the successor

    @property
    def stand_in(self) -> Model | None:
        return self.stand_ins[-1] if self.stand_ins else None

    @property
    def work_was_cut(self) -> bool:
        return self.unfinished


class HandedOff(Closed, tag="handed-off"):
    carried: Carried = Carried()
    summarised: bool = True
    relays: tuple[Relay, ...] = ()


class Stopped(_State, tag="stopped", kw_only=True):
    why: Stop

    @property
    def work_was_cut(self) -> bool:
        return not self.why.finished


Current = (
    Idle
    | Running
    | Waiting
    | Pressured
    | Failed
    | BackingOff
    | SwitchedModel
    | Compacting
    | Checking
    | Briefing
    | HandedOff
    | Stopped
)

for _state in Current.__args__:
    _state.phase = _state.__struct_config__.tag
