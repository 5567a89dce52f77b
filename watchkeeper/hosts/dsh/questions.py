"""What the plugin's gate asks before a step, and that as a question for the watcher."""

from machines.events.inputs import StepAsked, SubagentAsked
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.gauge import Gauge
from watchkeeper.hosts.dsh.repetition import results_in
from watchkeeper.hosts.dsh.usage import is_unlisted
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.repetition import with_calls
from watchkeeper.hosts.servers import is_server


class Step(Gauge, frozen=True, kw_only=True):
    session: str
    time: int
    turn: int
    step: int
    by_person: bool
    goal_armed: bool
    fixed: int = 0
    background: bool = False

    def question(self) -> StepAsked:
        capacity = self.capacity
        return StepAsked(
            at=self.time,
            turn=self.turn,
            step=self.step,
            used_tokens=self.used,
            window_tokens=self.window,
            compaction_point=capacity.compaction_point,
            latest_compaction=capacity.latest_compaction,
            output_cap=capacity.output_cap,
            input_limit=capacity.input_limit,
            fixed_tokens=self.fixed,
            model=self.model,
            by_person=self.by_person,
            goal_armed=self.goal_armed,
            background=self.background,
            unlisted=is_unlisted(self.model),
        )


class SubagentStep(Wire, frozen=True):
    session: str  # that pays for it
    time: int
    model: str | None = None
    subagent: str = ""
    calls: tuple[SessionEvent, ...] = ()  # of its step before, with their results
    jobs: tuple[str, ...] = ()  # the commands that still run, its own and the chain's
    delegates: bool = False

    def question(self) -> SubagentAsked:
        asked = SubagentAsked(
            at=self.time,
            model=self.model,
            unlisted=is_unlisted(self.model),
            subagent=self.subagent,
            waited=self.delegates or not all(map(is_server, self.jobs)),
        )
        return with_calls(asked, results_in(self.calls))
