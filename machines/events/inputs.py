"""Everything that can reach a session: what the host saw, what a person asked, what an effect led to, and time."""

from typing import Literal

from machines.asking import Reply, Request
from machines.chain import Arrival, Chain
from machines.check import Run
from machines.failures.classes import Failure
from machines.policy.settings import Budget, Policy
from machines.usage import Day, Purpose, Usage
from machines.vocabulary import (
    Abilities,
    Attachment,
    Capacity,
    Carried,
    Ending,
    Event,
    Message,
    Model,
    Reason,
    Standing,
    Text,
    Wait,
)
from machines.work import FileChange, GoalPhase, Running

# Of the policy's other models, with None for one that the host lacks. The actor adds them.
Windows = dict[Model, Capacity | None]


class Input(Event, kw_only=True):
    at: int


# What the host saw


class Observation(Input, kw_only=True):
    cursor: str | None = None  # where the host's log stood, in the adapter's own terms; None leaves it as it was
    late: bool = False  # read from the host's history afterwards, not seen as it happened


class SessionSeen(Observation, tag="session.seen", kw_only=True):
    """First contact, or a new title."""

    title: Text = ""
    directory: Text = ""
    imported: bool = False
    answer: Text = ""  # of its latest turn, at first contact
    host: str = ""  # the supervisor adds it


class Rejoined(Observation, tag="session.rejoined", kw_only=True):
    """The last word of a catch-up, or of first contact: how the session stands now."""

    turn: int  # the host's latest; after a crash it can be lower than one that we saw
    turn_open: bool
    waiting_on: Wait | None = None
    requests: tuple[str, ...] = ()  # all that are open; the catch-up has had a `RequestOpened` for each
    ending: Ending | None = None  # of the latest turn, if it is over
    person_waits: bool = False  # a message that they queued behind the latest turn is still in the inbox
    running: Running = Running()
    model: Model | None = None  # a host names it at least if a step may fail that the gate was not asked about
    successor: str | None = None  # by the host's own record, which a restored log may lack
    host: str = ""  # its name, and what it can do. The supervisor adds these, but a host may deny one session some.
    abilities: Abilities = Abilities()


class PersonSpoke(Observation, tag="person.spoke", kw_only=True):
    """A person's message reached the session's inbox. Never one of ours, nor one that we moved there."""


class PersonStopped(Observation, tag="person.stopped", kw_only=True):
    """A person stopped a session that had no open turn. The host remembers that while we are away."""


class TurnStarted(Observation, tag="turn.started", kw_only=True):
    turn: int
    by_person: bool = False  # a message of theirs woke the session, and not a job, a schedule or one of ours


class StepAsked(Observation, tag="step.asked", kw_only=True):
    """The gate's question, or without a gate just news. The numbers are for the model that the step would use."""

    turn: int
    step: int
    used_tokens: int | None = None  # the host's own measure
    window_tokens: int | None = None
    compaction_point: int | None = None
    latest_compaction: int | None = None
    output_cap: int | None = None
    input_limit: int | None = None
    fixed_tokens: int = 0  # the system prompt and the tools, which a fresh session would have too
    model: Model | None = None
    by_person: bool = False  # a person's message waits for this step; only for whoever reads the log
    goal_armed: bool = False
    digest: int | None = None  # of the calls of the step before, with their results
    waited: bool = False  # one of them slept, blocked, or looked at work that still runs
    after_idle_round: bool = False  # it opens a goal's round, and the round before called no tool
    background: bool = False  # a job or a subagent of the chain runs
    unlisted: bool = False  # the model has no list price
    day: Day | None = None  # the supervisor adds it

    @property
    def capacity(self) -> Capacity:
        return Capacity(
            window=self.window_tokens,
            compaction_point=self.compaction_point,
            latest_compaction=self.latest_compaction,
            output_cap=self.output_cap,
            input_limit=self.input_limit,
        )


class StepFinished(Observation, tag="step.finished", kw_only=True):
    """The model answered. A host may tell this before the tools that it called have run, or after."""

    turn: int
    step: int
    prompt_tokens: int | None = None  # as the provider reported, cache included
    output_tokens: int = 0
    tools: tuple[str, ...] = ()  # names only
    cut: bool = False  # by the output limit
    leaked: bool = False  # its tool call came as text, and so will not run
    usage: Usage | None = None


class SubagentAsked(Observation, tag="subagent.asked", kw_only=True):
    """The gate's question for a step of a subagent, however deep, put to the live end of its chain."""

    model: Model | None = None
    unlisted: bool = False
    day: Day | None = None
    subagent: str = ""
    digest: int | None = None  # as of the session's own steps; none at the start of its turn
    waited: bool = False  # as for those, or work runs that it may be waiting for


class Spent(Observation, tag="call.counted", kw_only=True):
    """A model call that the chain pays for, and that no `StepFinished` stands for. Each is reported once."""

    purpose: Purpose
    usage: Usage


class ModelChosen(Observation, tag="model.chosen", kw_only=True):
    """For the next request, by anybody. Where a gate names each step's model, what is decided goes by that."""

    model: Model
    capacity: Capacity | None = None  # the supervisor adds it, from the host's catalog


class TurnEnded(Observation, tag="turn.ended", kw_only=True):
    turn: int
    outcome: Literal["completed", "cancelled", "blocked"]  # blocked: a gate refused a step
    by_person: bool = False  # the host says that they cancelled it, even if we were about to
    running: Running = Running()  # not known of a late one
    answer: Text = ""  # the last that the model said in the turn


class TurnFailed(Observation, tag="turn.failed", kw_only=True):
    """Also a turn cut by the host's death (code INTERRUPTED), or whose last step hit the output limit (MAX_TOKENS)."""

    turn: int
    failure: Failure
    open_tools: tuple[str, ...] = ()  # names of the tools whose outcome is unknown
    silent: bool = False  # nothing of a reply came to the last request
    answer: Text = ""
    windows: Windows = {}  # noqa: RUF012


class HostRetrying(Observation, tag="host.retrying", kw_only=True):
    """The provider has refused a request, and the host waits to try again by itself. With no `due`, it now does."""

    due: int | None = None
    failure: Failure | None = None


class WaitStarted(Observation, tag="wait.started", kw_only=True):
    on: Wait


class WaitEnded(Observation, tag="wait.ended", kw_only=True):
    """No approval or question is open any more. If a failure or our cancel cuts one off, only the turn ends."""


class RequestOpened(Observation, tag="request.opened", kw_only=True):
    """The person can answer this through us. A question that expires is closed, and then opened again as expired."""

    request: Request


class RequestClosed(Observation, tag="request.closed", kw_only=True):
    request: str
    how: Literal["relayed", "answered", "withdrawn", "expired"]  # relayed: by a `PassAnswer`; answered: in the host
    reply: Reply | None = None  # if it was answered in the host


class QuestionExpired(Observation, tag="question.expired", kw_only=True):
    """The host stopped waiting for the answer, and let the model go on without it."""


class TodosWritten(Observation, tag="todos.written", kw_only=True):
    """The model replaced its list."""

    open: int
    next: Text = ""
    later: tuple[Text, ...] = ()  # the other open ones


class GoalChanged(Observation, tag="goal.changed", kw_only=True):
    phase: GoalPhase
    reason: Text = ""  # why it is blocked
    reworded: bool = False  # and no more: it is armed or not as before


class BackgroundChanged(Observation, tag="background.changed", kw_only=True):
    """Between turns, on a host where the end of a job or a subagent wakes nobody."""

    running: Running


class MessageRead(Observation, tag="message.read", kw_only=True):
    """One of our messages is in the model's history, and the host has that on disk."""

    message: str


class MessageRemoved(Observation, tag="message.removed", kw_only=True):
    """A person deleted one of our messages from the inbox. Not our own withdrawal, nor the host's at shutdown."""

    message: str


class HostCompacted(Observation, tag="host.compacted", kw_only=True):
    """The history was compacted, by whomever."""

    used_tokens: int | None = None


# What a person asked


class Command(Input, kw_only=True):
    pass


class TaskGiven(Command, tag="task.given", kw_only=True):
    text: Text
    budget: Budget | None = None  # the chain's own
    goal: bool = False  # the session has a goal, to be armed with the task
    after: str | None = None  # a session whose chain must finish first


class CheckSet(Command, tag="check.set", kw_only=True):
    """In place of what the chain had. With neither, it has none."""

    command: Text = ""
    keep_going: bool = False
    untracked_tests: tuple[Text, ...] = ()  # the test files that git would not miss


class HandoffAsked(Command, tag="handoff.asked", kw_only=True):
    direction: Text = ""
    edited_brief: Text = ""
    edited_as_of: int | None = None  # how many history entries the edited brief covers
    preset: str | None = None  # for the successor, in place of this session's


class HandoffCancelAsked(Command, tag="handoff.cancel-asked", kw_only=True):
    pass


class AutoHandoffSet(Command, tag="handoff.auto-set", kw_only=True):
    enabled: bool


class PauseAsked(Command, tag="pause.asked", kw_only=True):
    pass


class ResumeAsked(Command, tag="resume.asked", kw_only=True):
    wrote_at: int | None = None  # of a message in this handed-off session that its live end has yet to take


class NoteWritten(Command, tag="note.written", kw_only=True):
    note: str
    text: Text
    attachments: tuple[Attachment, ...] = ()
    start: bool = False
    refusal: Reason | None = None  # why it cannot be sent; it is logged anyway, so that the text is not lost


class NoteCancelAsked(Command, tag="note.cancel-asked", kw_only=True):
    note: str


Via = Literal["cli", "dashboard", "api"]


class AnswerGiven(Command, tag="answer.given", kw_only=True):
    request: str
    reply: Reply
    via: Via = "api"  # as the caller says


class ShutDown(Command, tag="supervisor.quit", kw_only=True):
    """The person ended the supervisor with Ctrl-C."""


# What an effect led to


class Outcome(Input, kw_only=True):
    effect: str


class EffectDone(Outcome, tag="effect.done", kw_only=True):
    recipients: int | None = None  # of an alert


class EffectFailed(Outcome, tag="effect.failed", kw_only=True):
    reason: Text


class InboxSet(Outcome, tag="inbox.set", kw_only=True):
    """Where our messages are now."""

    waiting: tuple[str, ...] = ()
    claimed: tuple[str, ...] = ()  # a step has them, declared or not, and will read them or put them back
    read: tuple[str, ...] = ()
    refused: dict[str, Reason] = {}  # noqa: RUF012
    took_over: bool = False
    woke: bool = False


class SuccessorMade(Outcome, tag="successor.made", kw_only=True):
    successor: str


class ModelSelected(Outcome, tag="model.selected", kw_only=True):
    model: Model  # the session's model now, whether or not we changed it


class Compacted(Outcome, tag="compaction.finished", kw_only=True):
    before_tokens: int  # 0 if no request has been measured yet
    after_tokens: int


class Probed(Outcome, tag="progress.probed", kw_only=True):
    quiet_s: float  # without a word from the model; the host's own retries are not one
    excused: bool = False  # in a tool or the host's own compaction, or waiting on a person
    windows: Windows = {}  # noqa: RUF012

    @property
    def moved_at(self) -> int:
        return self.at if self.excused else self.at - round(self.quiet_s * 1000)


class Checked(Outcome, tag="check.finished", kw_only=True):
    run: Run


class BriefWritten(Outcome, tag="brief.written", kw_only=True):
    text: Text
    carried: Carried
    author: Literal["model", "person", "ledger"]  # of the first part; "ledger" means that there is none
    direction: Text = ""  # in place of the request's, with the lines that the person wrote into the brief


class BriefFailed(Outcome, tag="brief.failed", kw_only=True):
    failure: Failure
    windows: Windows = {}  # noqa: RUF012


# Time, policy, and other sessions of the chain


class Woke(Input, tag="timer.fired", kw_only=True):
    pass


class PolicyAdopted(Input, tag="policy.adopted", kw_only=True):
    version: str
    decider: int
    policy: Policy
    all_paused: bool = False


class ClockJumped(Input, tag="clock.jumped", kw_only=True):
    """The machine slept, or its clock was set. No work was done in that time."""

    by_ms: int


class HostWasDown(Input, tag="host.was-down", kw_only=True):
    down_s: float


class ActorBroke(Input, tag="actor.broke", kw_only=True):
    """A bug of ours came back after the actor was restarted from the log."""

    error: Text


class Arrived(Input, tag="arrival.relayed", kw_only=True):
    arrival: Arrival


class Charged(Input, tag="call.charged", kw_only=True):
    """A call that was reported to a handed-off session of the chain. It commits with that report, so it comes once."""

    usage: Usage


class EarlierChanged(Input, tag="earlier.changed", kw_only=True):
    """Of the chain that this session's task is held for."""

    standing: Standing


class FilesMeasured(Input, tag="files.measured", kw_only=True):
    """What one stretch of work has changed in the directory. Nothing is decided from it."""

    since: int  # when the stretch began. A later measurement of it takes the place of this one.
    files: tuple[FileChange, ...] = ()
    in_git: bool = True
    partial: bool = False
    shared: bool = False  # another chain worked there too
    so_far: bool = False


class Inherited(Input, tag="session.inherited", kw_only=True):
    """A session becomes a successor. It commits with its predecessor's `HandedOff`, so each stream replays alone."""

    chain: Chain
    message: str | None = None  # the id under which the brief is sent; None if it had one that our log has lost
    brief: Text = ""
    source_cursor: str | None = None  # the predecessor's
    tasks: tuple[Message, ...] = ()  # that the predecessor never read, so no history has them
    directory: Text = ""
    host: str = ""
    abilities: Abilities = Abilities()
    model: Model | None = None
    goal_armed: bool = False
    wake: bool = True  # or else the brief waits for the person's next message
