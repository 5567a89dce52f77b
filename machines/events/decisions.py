"""What `decide` can answer. Each decision carries its evidence; the log adds the input that caused it."""

from typing import Literal

from machines.chain import Arrival
from machines.effects import Alert, DropImages, PassAnswer
from machines.failures.classes import FailureClass
from machines.policy.settings import Action
from machines.vocabulary import Event, LoopReason, Model, News, NoteStatus, Phase, Reason, StopReason, Text, Value


class Decision(Event):
    pass


class Moved(Decision, tag="state.changed", kw_only=True):
    trigger: str
    source: Phase
    to: Phase


class Declined(Decision, tag="command.declined", kw_only=True):
    reason: Reason


# Context and handoff


class Limit(Value):
    """The handoff point, and every candidate that it was the lowest of."""

    tokens: int
    source: Literal["threshold", "compaction", "output_cap", "max_tokens"]
    threshold: float
    threshold_source: str
    threshold_tokens: int | None = None
    compaction_point: int | None = None
    max_tokens: int | None = None
    early_compaction: int | None = None  # where the host would have compacted, had we not put it off
    input_tokens: int | None = None  # what the output cap leaves
    model: Model | None = None  # if this is the point of the model to go back to, and not of the one in use


class Reading(Value):
    used_tokens: int
    window_tokens: int | None
    source: Literal["gate", "provider"]  # the host's measure before a step, or the usage reported after one
    limit: Limit


class PressureReached(Decision, tag="pressure.reached", kw_only=True):
    reading: Reading


Purpose = Literal["handoff", "briefing", "retired", "stopped", "stop", "loop"]


class HoldRequested(Decision, tag="hold.requested", kw_only=True):
    turn: int
    step: int
    purpose: Purpose


class VerdictMissed(Decision, tag="hold.missed", kw_only=True):
    """The step ran although we asked to hold it."""

    turn: int
    step: int


class CompactionAllowed(Decision, tag="compaction.allowed", kw_only=True):
    """The step goes ahead although it is past the point, so that the host compacts."""

    number: int
    most: int


class HandoffRequested(Decision, tag="handoff.requested", kw_only=True):
    by: Literal["limit", "person", "rule", "compaction"]
    reading: Reading | None = None
    direction: Text = ""
    edited_brief: Text = ""
    edited_as_of: int | None = None
    preset: str | None = None


class BriefRequested(Decision, tag="brief.requested", kw_only=True):
    effect: str
    ask_model: bool
    unfinished: bool
    model: Model | None = None  # in place of the session's own, which could not write the summary


class BriefPostponed(Decision, tag="brief.postponed", kw_only=True):
    at: int = 0
    rule: str
    due: int
    model: Model | None = None  # that is asked then, in place of the session's own


class SuccessorRequested(Decision, tag="successor.requested", kw_only=True):
    effect: str
    key: str


class HandedOff(Decision, tag="handoff.finished", kw_only=True):
    successor: str


class HandoffCalledOff(Decision, tag="handoff.called-off", kw_only=True):
    reason: Literal["person", "step-ran", "turn-ended", "stopped"]


class Reopened(Decision, tag="session.reopened", kw_only=True):
    effect: str


class RelayRequested(Decision, tag="relay.requested", kw_only=True):
    arrival: Arrival


# Recovery


class PassedOver(Value):
    """A rule that was meant for this kind of failure, and why it did not apply."""

    rule: str
    why: Reason


class FailureJudged(Decision, tag="failure.judged", kw_only=True):
    failure_class: FailureClass
    signal: Reason
    rule: str | None
    action: Action
    attempt: int = 0
    max_attempts: int = 0
    passed_over: tuple[PassedOver, ...] = ()


class Delay(Value):
    """total = max(backoff + jitter, stated, cooldown), where backoff = min(base x 2^(attempt - 1), cap)."""

    base_s: float
    cap_s: float
    backoff_s: float
    jitter_s: float
    total_s: float
    stated_s: float | None = None
    cooldown_s: float = 0.0  # what was left of it


SwitchReason = Literal["rule", "failures", "silence", "long-wait", "refused"]


class RetryPlanned(Decision, tag="retry.planned", kw_only=True):
    due: int
    delay: Delay
    switch_to: Model | None = None
    switch_reason: SwitchReason | None = None
    unfit: tuple[Model, ...] = ()  # passed over: unknown to the host, or the history is past their handoff point


class RetryCancelled(Decision, tag="retry.cancelled", kw_only=True):
    reason: Literal["person", "turn-started", "handoff", "stopped"]


class ModelSwitchRequested(Decision, tag="model.switch-requested", kw_only=True):
    effect: str
    source: Model | None
    to: Model
    return_at: int
    at_reset: bool = False  # the provider named that time


class ModelSwitchUndone(Decision, tag="model.switch-undone", kw_only=True):
    """The host would not select it, so the failure is judged again without that model."""

    to: Model


class ModelReturnRequested(Decision, tag="model.return-requested", kw_only=True):
    effect: str
    source: Model
    to: Model


class ModelReturnPostponed(Decision, tag="model.return-postponed", kw_only=True):
    """The history is past the handoff point of the model to go back to."""

    to: Model


class ImagesDropRequested(Decision, tag="images.drop-requested", kw_only=True):
    drop: DropImages


class CompactionRequested(Decision, tag="compaction.requested", kw_only=True):
    effect: str


class ResumeRequested(Decision, tag="resume.requested", kw_only=True):
    at: int
    message: str
    after: FailureClass | LoopReason | Literal["stop", "budget", "wait", "check"]
    by_person: bool = False


class StartRequested(Decision, tag="start.requested", kw_only=True):
    """A turn is to begin: with a task under this id, or with whatever waits."""

    at: int
    by_person: bool = True
    task: str | None = None
    text: Text = ""


class TaskHeld(Decision, tag="task.held", kw_only=True):
    """Until the chain of the session `after` has finished."""

    task: str
    text: Text
    after: str


class StartAbandoned(Decision, tag="start.abandoned", kw_only=True):
    """A turn that we expected never showed, or nothing waited for it."""

    vetoed: bool = False  # the person deleted our message, which counts as a stop


class InboxDeclared(Decision, tag="inbox.declared", kw_only=True):
    """What should wait in the host's inbox, by id, and whether a turn should start."""

    effect: str
    messages: tuple[str, ...] = ()
    arrivals: tuple[str, ...] = ()
    takes_over: str | None = None
    wake: bool = False


class ProbeRequested(Decision, tag="probe.requested", kw_only=True):
    effect: str


class StallFound(Decision, tag="stall.found", kw_only=True):
    effect: str
    turn: int
    quiet_s: float
    limit_s: float


class TurnLost(Decision, tag="turn.lost", kw_only=True):
    """A failure that no observation reported."""

    at: int  # when the work was last known to move
    code: Literal["INTERRUPTED", "STALLED"]
    unanswered: bool = False  # our cancel met a question


class Redirected(Decision, tag="model.redirected", kw_only=True):
    """The resume that follows tells the model to change course."""

    reason: LoopReason
    count: int
    limit: int


class BackgroundLost(Decision, tag="background.lost", kw_only=True):
    """What the model waited for has died with the host."""

    jobs: tuple[str, ...] = ()
    subagents: tuple[str, ...] = ()


class WaitGivenUp(Decision, tag="background.given-up", kw_only=True):
    """These jobs may never end, or the goal's next round has not come. Nothing is killed."""

    jobs: tuple[str, ...] = ()
    goal: bool = False


class Stopped(Decision, tag="session.stopped", kw_only=True):
    reason: StopReason
    failure_class: FailureClass | None = None
    used: float | None = None  # for a cap, a budget or a deadline: how far it went, and the limit
    limit: float | None = None
    detail: Text = ""
    model: Model | None = None  # whose price is unknown
    finished: bool = False  # the last turn had completed, so there is nothing to go on with


class SubagentHeld(Decision, tag="subagent.held", kw_only=True):
    """Its step does not run, which ends its turn. The session hears of that. A budget stops it at its next step."""

    why: Stopped


# The person's check

Obstacle = Literal["work", "stopped", "blocked", "paused", "changed"]


class CheckRequested(Decision, tag="check.requested", kw_only=True):
    effect: str
    timeout_s: float


class CheckCalledOff(Decision, tag="check.called-off", kw_only=True):
    reason: Obstacle


class RoundStarted(Decision, tag="round.started", kw_only=True):
    """The resume that follows tells the model what is left."""

    number: int  # since a person last stepped in
    most: int


class RoundsEnded(Decision, tag="rounds.ended", kw_only=True):
    """Work is left, and the model is not sent back."""

    reason: Literal["rounds", "unchanged"]
    count: int


# The person


class Notified(Decision, tag="person.notified", kw_only=True):
    effect: str
    about: News
    alert: bool = False


class AnswerPassed(Decision, tag="answer.passed", kw_only=True):
    answer: PassAnswer


class AlertPostponed(Decision, tag="alert.postponed", kw_only=True):
    alert: Alert


class NoteMoved(Decision, tag="note.changed", kw_only=True):
    note: str
    status: NoteStatus
    reason: Reason | None = None
    awaits_resume: bool = False
    late: bool = False  # refused after it was accepted, so its sender does not know
