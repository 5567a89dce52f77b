"""What the plugin asks, and that as a question for the watcher."""

from machines.events.inputs import StepAsked, SubagentAsked
from machines.vocabulary import Capacity, Model
from watchkeeper.hosts import repetition
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.opencode.catalog import Catalog


class _Call(Wire, frozen=True):
    tool: str
    input: str
    output: str
    failed: bool
    took_ms: int


class Question(Wire, frozen=True):
    """Any of the plugin's. Only the gate's has all the fields."""

    session: str
    time: int
    model: Model = ""
    turn: int = 0
    step: int = 0
    used: int | None = None
    fixed: int = 0
    by_person: bool = False
    calls: tuple[_Call, ...] = ()
    wait_ms: int = 0
    broke_off: bool = False
    subagent: bool = False
    child: str = ""  # the subagent whose step it is

    def of_subagent(self, catalog: Catalog) -> SubagentAsked:
        unlisted = catalog.is_unlisted(self.model)
        asked = SubagentAsked(at=self.time, model=self.model, unlisted=unlisted, subagent=self.child)
        return repetition.with_calls(asked, [_returned(call) for call in self.calls])

    def of_step(self, catalog: Catalog) -> StepAsked:
        capacity = catalog.capacity_of(self.model) or Capacity()
        asked = StepAsked(
            at=self.time,
            turn=self.turn,
            step=self.step,
            used_tokens=self.used,
            fixed_tokens=self.fixed,
            window_tokens=capacity.window,
            compaction_point=capacity.compaction_point,
            output_cap=capacity.output_cap,
            input_limit=capacity.input_limit,
            model=self.model,
            by_person=self.by_person,
            unlisted=catalog.is_unlisted(self.model),
        )
        return repetition.with_calls(asked, [_returned(call) for call in self.calls])


def _returned(call: _Call) -> repetition.Returned:
    kind = {"runs_code": call.tool == "bash", "waits": call.tool == "question"}
    return repetition.returned(call.tool, call.input, call.output, failed=call.failed, took_ms=call.took_ms, **kind)
