"""What a chain has left to do, has left running, or has changed. machines/outcome.py says what it comes to."""

from typing import Literal

from machines.vocabulary import Text, Value

# "over": complete or cleared, or there is none. "spent": it has used all its rounds.
GoalPhase = Literal["over", "active", "paused", "blocked", "spent"]


class Running(Value):
    """What goes on in the host between a chain's turns, and may wake it."""

    jobs: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()  # those of the jobs that are not meant to end
    subagents: tuple[str, ...] = ()
    goal_armed: bool = False
    process: str = ""  # tells one life of the host from the next; all this dies with it


class FileChange(Value):
    path: Text  # from the chain's directory
    added: int | None = None  # lines; None for a binary or very large file
    removed: int | None = None
    moved_from: Text = ""


class Work(Value):
    open_todos: int = 0
    next_todo: Text = ""
    goal: GoalPhase = "over"
    goal_reason: Text = ""
    goal_at: int = 0  # when it last changed
    question_expired: bool = False
    stuck_on: tuple[int, ...] = ()  # the digests of the steps before a redirect, until the model tries another
    told: bool = False  # the person has had news of the above as it stands
    end_to_tell: bool = False  # they want an alert when the work under way is done

    running: Running = Running()
    awaited_jobs: dict[str, int] = {}  # noqa: RUF012  since when
    unreported_jobs: tuple[str, ...] = ()  # outlasted the wait; only the person can say that they are servers
    lost: Running = Running()  # with the host, until the model has heard of it

    @property
    def goes_on(self) -> bool:
        return bool(self.awaited_jobs or self.running.subagents or self.running.goal_armed)
