"""The words that inputs, decisions and effects share. Times are milliseconds since the epoch; `_s` means seconds."""

from typing import Annotated, Literal, dataclass_transform

from msgspec import Meta, Struct

# Conversation text. `decide` may copy it but never reads it, so a recording decides the same with it removed.
Text = Annotated[str, Meta(extra={"text": True})]

# Starts each line that a brief copies from a conversation. No pattern can vouch for those, so exports leave them out.
EXCERPT = "|| "

# "provider/model"
Model = str

Phase = Literal[
    "idle",
    "running",
    "waiting",
    "pressured",
    "briefing",
    "handed-off",
    "failed",
    "backing-off",
    "switched-model",
    "compacting",
    "checking",
    "stopped",
]

NoteStatus = Literal["pending", "delivered", "read", "unread", "cancelled", "refused"]
ON_ITS_WAY: tuple[NoteStatus, ...] = ("pending", "delivered")

StopReason = Literal[
    "rule",  # a rule said so
    "no-rule",
    "recovery-off",
    "too-many-resumes",
    "too-many-handoffs",
    "token-budget",
    "time-budget",
    "money-budget",
    "day-budget",
    "price-unknown",  # so a money budget cannot be kept
    "successor-too-full",
    "no-progress",
    "loop",
    "idle-goal",
    "handoff-failed",
    "handoff-called-off",
    "send-failed",
    "blocked",  # the host refused a step, and not because we asked
    "unanswered",
    "unwatched",
    "overdue",
    "earlier-not-done",  # the chain that its task is held for
    "bug",
]

BUDGET_STOPS: tuple[StopReason, ...] = ("token-budget", "time-budget", "money-budget", "day-budget", "price-unknown")

LoopReason = Literal["loop", "idle-goal"]  # calls and their results repeat, or a goal's rounds call no tool

# How a turn ended. "held": we cut it at a step, or keep its work for a successor. "blocked": the host cut it, unasked.
Ending = Literal["completed", "stopped", "failed", "held", "blocked"]
Standing = Literal["working", "done", "not-done"]  # of a chain that a task is held for
Wait = Literal["approval", "question"]
News = Literal["stop", "waiting", "loop", "silent-tool", "host-down", "handed-off", "inherited", "outcome", "end"]

# Every message that we send has an id with this prefix. It is the only way that we know our own.
OUR_PREFIX = "wk-"


@dataclass_transform(frozen_default=True, kw_only_default=True)  # type checkers do not see that `frozen` is inherited
class Value(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """Stored without its defaults, so changing a default changes the stored format."""


class Event(Value, tag_field="type"):
    """Anything in the log. The tag is its stored name."""


class Reason(Value):
    """Why, as a code with its figures. watchkeeper/explain/ has the sentence for each."""

    code: str
    values: tuple[str | int | float, ...] = ()
    text: Text = ""  # someone else's words, such as a file's name or a host's error


class Abilities(Value):
    """What a host can do. Nothing else is asked of it."""

    # It asks before each step, and can hold one, if only by ending the turn while the step waits. Without that,
    # handoffs wait for the end of a turn, and stops and budgets bind only what we start.
    gate: bool = True
    side_call: bool = True  # it can ask the model for a summary outside any turn
    withdrawal: bool = True  # a message can be taken out of its inbox. If not, it is `claimed` until its turn ends.
    goals: bool = True
    notices: bool = True
    view: bool = True  # it can move the person's view to a successor
    drops_images: bool = True  # it can leave an image of the history out of a request
    ends_commands: bool = True  # when it is killed, so are its agents' shell commands
    lasts: bool = True  # its process outlives a turn. If not, work that we cut for a handoff or a wait could not go on.

    # Nothing is decided by these. They say what tests/contract may not expect of it.
    rounds: bool = True  # a goal has a number of them, and can be kept without taking one
    queue: bool = True  # a person's message can wait in it for a turn of its own
    jobs: bool = True  # a command can run on after its step
    wakes: bool = True  # the end of a job or a subagent starts a turn
    stop_at_rest: bool = True  # with no turn open, and without us, the person can stop a session
    stored_inbox: bool = True  # it keeps unread messages by itself, in order, through a failure and its own death
    whole_errors: bool = True  # it passes on a 429's text and Retry-After
    capped_side_call: bool = True  # it takes an output limit for a side call


class Capacity(Value):
    """What a model holds, and when its host makes room, in tokens."""

    window: int | None = None
    compaction_point: int | None = None  # where the host would compact by itself
    latest_compaction: int | None = None  # how far we can have it put that off
    output_cap: int | None = None  # what every request keeps free for the reply, however full the window is
    input_limit: int | None = None  # past this, the host allows a reply too few tokens


class Attachment(Value):
    digest: str  # SHA-256 of the bytes, and their name in the attachment store
    name: Text
    size: int
    image_type: str | None = None  # the media type, if it goes to the model as an image


class Round(Value):
    """Why the model is sent back to work: the person's command fails, to-dos are open, or both."""

    number: int
    most: int
    command: Text = ""
    exit_code: int | None = None
    timed_out_s: float | None = None
    sandbox: str = ""
    output: Text = ""
    open_todos: int = 0
    next_todo: Text = ""


class Resume(Value):
    """What a resumed model has to be told."""

    after: str  # the failure's class, a `LoopReason`, "stop", "budget", "wait" or "check"
    action: str = "continue"  # what was done about it
    open_tools: tuple[str, ...] = ()  # whose outcome is unknown
    lost_jobs: tuple[str, ...] = ()  # that died with the host while the model waited for them
    lost_subagents: tuple[str, ...] = ()
    round: Round | None = None  # that the model has yet to hear of
    again: bool = False  # the history ends in such a message, which the model never answered


class Message(Value):
    id: str
    kind: Literal["resume", "brief", "note", "task"]  # notes and tasks are the person's own words
    text: Text = ""
    attachments: tuple[Attachment, ...] = ()
    resume: Resume | None = None  # in place of a text, until it is put into words on its way out


class Carried(Value):
    """What went into a brief's ledger."""

    messages: int = 0  # the person's, whole or shortened
    shortened: tuple[int, ...] = ()  # by their number in the chain, from 1
    left_out: tuple[int, ...] = ()
    files: int = 0
    todos: int = 0
    background: int = 0  # jobs and subagents still running
    goal: bool = False
    actions: int = 0  # distinct tool calls in the whole chain: it grows while the chain makes progress
    transcript: Text = ""  # path


def provider_of(model: Model | None) -> str:
    return (model or "").partition("/")[0]
