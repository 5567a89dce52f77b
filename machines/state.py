"""All that a session knows: its machines, and plain data in a few groups. Only `evolve` makes a new one."""

from typing import Literal

from machines.chain import Chain
from machines.effects import Alert, DropImages, Notice, PassAnswer, Reopen, SelectModel
from machines.events.decisions import FailureJudged, HandoffRequested, InboxDeclared, RetryPlanned, Stopped
from machines.events.inputs import PolicyAdopted, Windows
from machines.policy.settings import Policy
from machines.session import states
from machines.turn import Incident, InTurn, Resting, Starting, Turn
from machines.vocabulary import Abilities, Capacity, Message, Model, Phase, Standing, Text, Value


class Meter(Value):
    model: Model | None = None
    capacity: Capacity = Capacity()
    used_tokens: int | None = None
    fixed_tokens: int = 0
    first_prompt_tokens: int | None = None
    answered_by: Model | None = None
    windows: Windows = {}  # noqa: RUF012  as of the last failure or probe
    left_in_step: tuple[Model | None, ...] = ()  # the models that were selected earlier in this step
    chosen: tuple[Model, Capacity | None] | None = None  # for the next step
    # Why no handoff fires although the context is past the point. It lasts until the context is below it again.
    excuse: Literal["waived", "compaction"] | None = None
    compactions_allowed: int = 0
    tools_began_ms: int | None = None  # `worked_ms` when the running tools were called, until we have alerted
    # By the whole chain, towards its budgets:
    spent_tokens: int = 0
    worked_ms: int = 0


class Streak(Value):
    """The failures since the model last answered."""

    since: int = 0
    in_a_row: int = 0  # on the current model
    identical: int = 0
    last: str = ""  # what makes two failures identical
    resting: dict[Model, int] = {}  # noqa: RUF012  fallbacks that are not to be tried again before these times
    made_room: bool = False
    resume_read: bool = False


class Inbox(Value):
    ours: tuple[Message, ...] = ()  # tasks, a brief or a resume, not yet read; notes are in the chain
    takes_over: str | None = None  # the predecessor, until its inbox and goal have moved here
    source_cursor: str | None = None
    goal_armed: bool = False  # before whatever cut the work
    given_up: str | None = None  # the id of a resume that may still wait in the host
    resumed_at: int | None = None
    stopped_at: int | None = None  # by the person
    set_back_from: int = 0  # the latest time that the clock is known to have been set back from
    declared: InboxDeclared = InboxDeclared(effect="")
    # "claimed": set, but a step holds one of ours and may put it back. "doubted": the host may have lost or kept one.
    status: Literal["set", "owed", "claimed", "doubted"] = "set"

    @property
    def brief(self) -> Message | None:
        """The session's own, until it is read."""
        return next((message for message in self.ours if message.kind == "brief"), None)


class HeldTask(Value):
    task: Message
    after: str
    earlier: Standing = "working"


# Effects that belong to no state.
Pending = SelectModel | DropImages | Reopen | Notice | Alert | PassAnswer

NO_POLICY = PolicyAdopted(at=0, version="", decider=0, policy=Policy())


class State(Value):
    session: str
    current: states.Current = states.Idle()
    turn: Turn = Resting()
    inbox: Inbox = Inbox()
    meter: Meter = Meter()
    streak: Streak = Streak()
    chain: Chain = Chain()
    in_force: PolicyAdopted = NO_POLICY
    asked_handoff: HandoffRequested | None = None  # it begins when the turn is over
    held: HeldTask | None = None
    pending: tuple[Pending, ...] = ()
    successor: str | None = None  # the latest; it stays when the session is reopened

    title: Text = ""
    directory: Text = ""
    host: str = ""
    abilities: Abilities = Abilities()
    imported: bool = False
    cursor: str | None = None
    catching_up: bool = False
    serial: int = 0  # decisions so far; it keeps ids apart

    @property
    def phase(self) -> Phase:
        return self.current.phase

    @property
    def policy(self) -> Policy:
        return self.in_force.policy

    @property
    def predecessor(self) -> str | None:
        return self.chain.earlier[-1] if self.chain.earlier else None

    @property
    def sessions(self) -> tuple[str, ...]:
        """The chain as far as this one, oldest first."""
        return *self.chain.earlier, self.session

    @property
    def root(self) -> str:
        """The chain's first session."""
        return self.chain.earlier[0] if self.chain.earlier else self.session

    @property
    def first_title(self) -> str:
        return self.chain.title if self.chain.earlier else self.title

    @property
    def paused(self) -> bool:
        return self.in_force.all_paused or self.chain.paused

    @property
    def turn_open(self) -> bool:
        return isinstance(self.turn, InTurn)

    @property
    def halted(self) -> bool:
        """The person stopped it, and has not asked for more."""
        return self.turn.ending == "stopped" and not isinstance(self.turn, Starting)

    @property
    def handoff(self) -> HandoffRequested | None:
        return self.current.request if isinstance(self.current, states.Briefing) else self.asked_handoff

    @property
    def incident(self) -> Incident | None:
        return self.current.incident if isinstance(self.current, states.Recovering) else None

    @property
    def judged(self) -> FailureJudged | None:
        return self.current.judged if isinstance(self.current, states.Recovering) else None

    @property
    def retry(self) -> RetryPlanned | None:
        """The one that is still to come."""
        current = self.current
        return current.plan if isinstance(current, states.BackingOff) and isinstance(self.turn, Resting) else None

    @property
    def stop(self) -> Stopped | None:
        return self.current.why if isinstance(self.current, states.Stopped) else None

    @property
    def standing_stop(self) -> Stopped | None:
        """Unless the person has asked for the turn that will end it."""
        return None if self.working else self.stop

    @property
    def working(self) -> bool:
        """A turn runs, or one will without a person's help."""
        match self.current:
            case states.HandedOff():
                return False
            case states.Stopped():
                return isinstance(self.turn, Starting)
            case states.Recovering() | states.Briefing() | states.Checking():
                return True
        return not (isinstance(self.turn, Resting) or self.halted)

    @property
    def at_rest(self) -> bool:
        return self.phase in ("idle", "pressured") and not self.working

    @property
    def waits_for_background(self) -> bool:
        """Its turn is complete or was set aside, and a job, a subagent or a goal is to start another."""
        is_over = self.turn.ending == "completed" or (self.turn.ending == "held" and self.chain.loop.set_aside)
        return self.chain.work.goes_on and is_over and self.at_rest
