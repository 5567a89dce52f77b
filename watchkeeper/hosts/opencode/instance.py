"""One connected instance of opencode, and what it asks."""

import itertools
from contextlib import suppress

import psutil

from actors.clock import now_ms
from machines.events.inputs import StepAsked, SubagentAsked
from machines.vocabulary import Capacity, Model
from watchkeeper.hosts import repetition
from watchkeeper.hosts.link import Link, Wire
from watchkeeper.hosts.opencode.catalog import Catalog
from watchkeeper.hosts.processes import is_alive

PROTOCOL = 3  # as in plugin/index.js
_CLOCK_SLACK_S = 5

_numbers = itertools.count(1)


class Instance:
    """A process has one for each directory. Several processes may have one for the same."""

    def __init__(self, link: Link, catalog: Catalog) -> None:
        self.link, self.catalog = link, catalog
        self.pid, self.directory = link.connection.pid, link.connection.directory
        self.one_off = link.connection.one_off  # it has only the session that it was started for
        self.name = f"{self.pid}.{next(_numbers)}"
        self.since: int | None = None  # the watcher's `watched_until`, while we catch up
        self.caught_up = False
        self._connected_at = now_ms()

    @property
    def runs(self) -> bool:
        return _has_run_since(self.pid, self._connected_at)

    async def enter(self, directory: str) -> bool:
        """Have its process open an instance there too. Only the opencode that we started does."""
        return await self.link.call("enter", bool, directory=directory)


class Runner(Wire, frozen=True):
    """Who began a turn that is open, and that the instance which was asked does not run."""

    turn: int
    pid: int
    time: int


class Place(Wire, frozen=True):
    directory: str
    subagent: bool = False
    served: bool = False  # its last turn ran in an opencode that we started
    runner: Runner | None = None

    def is_open_to(self, instance: Instance) -> bool:
        """The opencode that we started, which alone tells its login, can enter any directory."""
        can_enter = self.served and bool(instance.link.connection.login_url)
        return not instance.one_off and (self.directory == instance.directory or can_enter)

    def runs_elsewhere(self, instance: Instance) -> bool:
        """In another process than that of this directory's `instance`."""
        runner = self.runner
        return runner is not None and runner.pid != instance.pid and _has_run_since(runner.pid, runner.time)


def _has_run_since(pid: int, at: int) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return is_alive(process) and process.create_time() < at / 1000 + _CLOCK_SLACK_S
    return False


async def locate(instance: Instance, session: str) -> Place | None:
    place: Place | None = await instance.link.call("locate", Place | None, session=session)  # type: ignore[arg-type]
    return place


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
