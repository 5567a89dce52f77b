"""Work that a session owes. Running an effect again under the same id must change nothing more."""

from typing import Literal

from machines.asking import Reply
from machines.chain import Arrival
from machines.vocabulary import Message, Model, News, Text, Value

Images = Literal["largest-suspect", "suspects", "all"]


class Effect(Value, tag_field="type", tag=True, kw_only=True):
    id: str


class SetInbox(Effect, kw_only=True):
    """Make these, and no other message of ours, wait for the session's next step, in this order. Outcome: `InboxSet`.

    One that a step has claimed, or that is in the history, is left as it is and reported. One that the person has
    deleted since `cursor` is left out.
    """

    messages: tuple[Message, ...] = ()
    # Start a turn, if anything at all waits for one. Its first step takes no message that is queued for a turn of its
    # own, unless nothing else waits. If a turn has started or the person has stopped the session since `cursor`, or
    # has stopped `takes_over` since `source_cursor`, change nothing, report that, and raise `HostUnavailable`. The
    # latter counts only if anything waits.
    wake: bool = False
    cursor: str | None = None
    # Earlier sessions of the chain. What waits there moves here once and in order, behind ours. Ours there are dropped.
    # One that has been reopened is left alone.
    sources: tuple[str, ...] = ()
    # The one among them that this session has just succeeded. It is retired first, so that the host runs no step in it
    # even without us, and its goal moves here with the rounds that are left.
    takes_over: str | None = None
    source_cursor: str | None = None
    show: bool = False  # move the person's view from `takes_over` to here
    arm_goal: bool = False  # unless a person has paused or cleared it since


class SelectModel(Effect, kw_only=True):
    """Choose the model for this session alone, unless it is no longer on `expected`. Outcome: `ModelSelected`.

    Going back to a model restores the effort that it had.
    """

    model: Model
    expected: Model | None


class Compact(Effect, kw_only=True):
    """Have the host compact the idle session. Outcome: `Compacted`."""


class DropImages(Effect, kw_only=True):
    """Have the host leave images out of later requests, and say in their place where they are. Outcome: `EffectDone`.

    The suspects are those that came since the model last answered, or all if none did.
    """

    which: Images


class Probe(Effect, kw_only=True):
    """Ask how long the running turn has been quiet. Outcome: `Probed`."""


class CancelTurn(Effect, kw_only=True):
    """End this turn if it is still open, keeping the inbox and not pausing the goal. Outcome: `EffectDone`.

    One that a probe would now excuse, or find quiet for less than `quiet_s`, is left to run. Outcome: `Probed`.
    """

    turn: int
    quiet_s: float = 0


class CreateSuccessor(Effect, kw_only=True):
    """Make a session, or find the unused one that was made under this key. Start nothing. Outcome: `SuccessorMade`.

    It has this session's workspace, directory, preset, model, effort, permission mode and plan mode, or this fails.
    """

    key: str
    title: Text
    preset: str | None = None  # the one thing that may differ


class Reopen(Effect, kw_only=True):
    """Undo the session's retirement. Outcome: `EffectDone`."""


class Notice(Effect, kw_only=True):
    """Show a line in the session that the model never reads and that starts no turn. Outcome: `EffectDone`."""

    about: News
    successor: str | None = None  # after a handoff, for the host to remember and to report in `Rejoined`
    text: Text = ""  # filled in on its way out


class RunCommand(Effect, kw_only=True):
    """Run it in the resting session's directory, as the agent's own shell would now. Outcome: `Checked`.

    That is, under the session's sandbox and with no more in its environment. If the sandbox cannot be had, this fails.
    The session's history is left as it is. The command's processes are killed when it ends or times out, when this is
    cancelled, and when the connection or the host goes. Run again, it starts afresh.
    """

    command: Text
    timeout_s: float


class PassAnswer(Effect, kw_only=True):
    """Settle this one request with the person's reply, and take it off the host's own screen. Outcome: `EffectDone`.

    If it is no longer open, change nothing. The `RequestClosed` that comes first says whose answer counted.
    """

    key: str
    reply: Reply


HostEffect = (
    SetInbox
    | SelectModel
    | Compact
    | DropImages
    | Probe
    | CancelTurn
    | CreateSuccessor
    | Reopen
    | Notice
    | RunCommand
    | PassAnswer
)


class RunCheck(Effect, kw_only=True):
    """Look at what has changed in the directory, and have the host run the command, if any. Outcome: `Checked`."""

    command: Text
    timeout_s: float
    since: int


class WriteBrief(Effect, kw_only=True):
    """Outcome: `BriefWritten` or `BriefFailed`."""

    sessions: tuple[str, ...]  # the chain so far, oldest first
    ask_model: bool
    unfinished: bool  # the work was cut in mid-turn, so the successor goes on with it
    model: Model | None = None  # to ask in place of the session's own
    direction: Text = ""
    unread: tuple[Text, ...] = ()  # notes that the successor is to get, and that the summary should allow for
    edited_brief: Text = ""
    edited_as_of: int | None = None


class Relay(Effect, kw_only=True):
    """Tell the chain's live end. Outcome: `EffectDone`."""

    arrival: Arrival


class Alert(Effect, kw_only=True):
    """Reach the person away from the host. Outcome: `EffectDone`."""

    about: News
    due: int = 0
    attempt: int = 1
    postponed_at: int = 0


AnyEffect = HostEffect | RunCheck | WriteBrief | Relay | Alert
