"""What the live end of a chain owns, and passes to its successor."""

from msgspec.structs import replace

from machines.asking import OpenRequest
from machines.check import Check
from machines.policy.settings import Budget
from machines.usage import Spending
from machines.vocabulary import Capacity, Message, Model, NoteStatus, Text, Value
from machines.work import Work


class Note(Value):
    """A steering note that may still change its status."""

    message: Message
    status: NoteStatus = "pending"
    cancelling: bool = False
    awaits_resume: bool = False  # unread only because the session stopped


class Arrival(Value):
    """Something that reached a handed-off session and waits in its inbox."""

    id: str
    source: str
    by_person: bool = False
    at: int | None = None  # when they wrote it
    quiet: bool = False  # the person has stopped the work since, so it is moved and starts nothing
    effects: tuple[str, ...] = ()  # that were to move it here; any one of them will do


class Fallback(Value):
    original: Model
    tried: tuple[Model, ...]  # the last is in use
    return_at: int
    since: int = 0  # when it left the original
    capacity: Capacity = Capacity()  # of the original
    at_reset: bool = False  # its provider has said that it will not answer before `return_at`
    overdue: bool = False  # the time has come, and the history was past the original's handoff point


class StatedWait(Value):
    at: int
    ms: int

    def left_ms(self, now: int) -> int:
        """A clock that is set back can only lengthen it, and never past its whole length."""
        return max(0, self.ms - max(0, now - self.at))


NO_WAIT = StatedWait(at=0, ms=0)


class Loop(Value):
    """What the brake has seen since a person last stepped in."""

    recent: tuple[int, ...] = ()  # the digests of the latest steps
    repeats: int = 0  # steps in a row
    idle_rounds: int = 0
    background: bool = False
    probation: int = 0  # after a redirect: the new steps that it takes to earn another
    set_aside: bool = False  # its turn was ended, to wait for a job or a subagent


class Chain(Value):
    earlier: tuple[str, ...] = ()  # the sessions before this one, oldest first
    title: Text = ""  # of the first
    # What the person said with the handoff of each earlier session. No history holds it, and later briefs must.
    directions: tuple[Text, ...] = ()
    paused: bool = False
    auto_handoff: bool = True
    budget: Budget | None = None  # what it sets takes the place of the policy's
    spending: Spending = Spending()
    notes: tuple[Note, ...] = ()
    arrivals: tuple[Arrival, ...] = ()
    fallback: Fallback | None = None
    work: Work = Work()
    check: Check = Check()
    requests: tuple[OpenRequest, ...] = ()
    named_windows: dict[Model, int] = {}  # noqa: RUF012  the limits that refusals have named
    waits: dict[Model, StatedWait] = {}  # noqa: RUF012  if that was the model's last word; "" if it had no name yet
    attempts: dict[str, int] = {}  # noqa: RUF012  by rule, since the last successful step
    loop: Loop = Loop()
    subagent_loops: dict[str, Loop] = {}  # noqa: RUF012  of those that took a step last
    # Since a person last spoke or resumed:
    resumes: int = 0
    handoffs: int = 0
    handoffs_without_progress: int = 0
    actions: int = 0  # `Carried.actions` at the last handoff
    # What the earlier sessions used of the budgets:
    spent_tokens: int = 0
    worked_ms: int = 0

    @property
    def wants_check(self) -> bool:
        """Once it is at rest."""
        check = self.check
        return not check.current and bool(check.command or (check.keep_going and self.work.open_todos))

    def corrected(self, model: Model | None, declared: Capacity) -> Capacity:
        """The host's window may be wrong, or only its default."""
        named = self.named_windows.get(model or "")
        return replace(declared, window=min(named, declared.window or named)) if named else declared


def numbered(first_title: str, number: int) -> str:
    # The number leads, because hosts cut long titles.
    return f"[{number}] {first_title}".rstrip()
