"""Measures what each stretch of work changes, from its first tool call until the chain rests, and logs that."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from actors.session import ActorCrashed
from actors.supervisor import Supervisor
from eventstore.errors import StorageError
from machines.events.inputs import FilesMeasured
from machines.state import State
from watchkeeper.changes.baseline import Baseline, Difference, left_in
from watchkeeper.explain.outcomes import awaits_background, outcome_of
from watchkeeper.home import Home

logger = logging.getLogger(__name__)

T = TypeVar("T")

_TOOL_WAITS_S = 2
_CALLER_WAITS_S = 20
_MEASURE_EVERY_S = 300


class _Stretch:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.at_rest = False
        self.begun, self.logged = anyio.Event(), anyio.Event()


class Tracker:
    def __init__(self, supervisor: Supervisor, home: Home) -> None:
        self._supervisor, self._home = supervisor, home
        self._stretches: dict[str, _Stretch] = {}  # by the chain's first session
        self._tasks: TaskGroup | None = None

    def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        for baseline in left_in(self._home):
            stretch = self._stretches[baseline.root] = _Stretch(baseline)
            stretch.begun.set()
            tasks.start_soon(self._follow, stretch, None)

    async def before_tools(self, session: str, at: int) -> None:
        with anyio.move_on_after(_TOOL_WAITS_S):
            await self._supervisor.caught_up(session)
            state = self._supervisor.state(session)
            if not (self._tasks and state and state.directory):
                return
            stretch = earlier = self._stretches.get(state.root)
            if stretch is None or stretch.at_rest:
                stretch = self._stretches[state.root] = _Stretch(Baseline(state.root, state.directory, at))
                self._tasks.start_soon(self._follow, stretch, earlier)
            await stretch.begun.wait()

    async def logged(self, state: State) -> None:
        """Wait for the last measurement of a chain that rests, so that a report that follows has it."""
        if (stretch := self._stretches.get(state.root)) and self._rests(state.root):
            with anyio.move_on_after(_CALLER_WAITS_S):
                await stretch.logged.wait()

    async def _follow(self, stretch: _Stretch, earlier: _Stretch | None) -> None:
        baseline, root = stretch.baseline, stretch.baseline.root
        if earlier:
            await earlier.logged.wait()
        if not stretch.begun.is_set():
            self._note_neighbours(baseline)
            await _aside(lambda: baseline.take(self._home))
            stretch.begun.set()
        last = None
        while not stretch.at_rest:
            await self._time_to_measure(root)
            stretch.at_rest = self._rests(root)
            last = await self._measure(stretch, last)
        await _aside(lambda: baseline.discard(self._home))
        stretch.logged.set()
        if self._stretches[root] is stretch:
            del self._stretches[root]

    def _note_neighbours(self, baseline: Baseline) -> None:
        here = Path(baseline.directory)
        for other in (each.baseline for each in self._stretches.values() if not each.at_rest):
            if other is not baseline and (
                here.is_relative_to(other.directory) or here in Path(other.directory).parents
            ):
                baseline.shared = other.shared = True
                other.save(self._home)

    def _rests(self, root: str) -> bool:
        state = self._supervisor.live_state(root)
        busy = state and (state.working or state.turn_open or awaits_background(state))
        return not busy and self._supervisor.reaches(state.session if state else root)

    async def _time_to_measure(self, root: str) -> None:
        """When the chain rests, when it begins a wait that may be long, and now and then."""

        def waits() -> bool:
            state = self._supervisor.live_state(root)
            return state is not None and outcome_of(state) in ("waiting", "delegating")

        with anyio.move_on_after(_MEASURE_EVERY_S):
            await self._supervisor.until(lambda: self._rests(root) or not waits())
            await self._supervisor.until(lambda: self._rests(root) or waits())

    async def _measure(self, stretch: _Stretch, last: Difference | None) -> Difference | None:
        supervisor, baseline = self._supervisor, stretch.baseline
        try:
            state = supervisor.live_state(baseline.root)
            ended_unseen = stretch.at_rest and state and state.turn.at < supervisor.joined_at(state.host)
            until = state.turn.at if state and ended_unseen else None
            found = await _aside(lambda: baseline.difference(self._home, until))
            if (stretch.at_rest or found != last) and supervisor.live_state(
                baseline.root
            ):  # it may have been forgotten
                measured = FilesMeasured(
                    at=until or supervisor.now(),
                    since=baseline.since,
                    files=found.files,
                    in_git=found.in_git,
                    partial=found.partial,
                    shared=baseline.shared,
                    so_far=not stretch.at_rest,
                )
                await supervisor.tell_chain(baseline.root, measured)
        except (StorageError, ActorCrashed) as error:
            logger.warning("The files that %s changed are not recorded: %s", baseline.root, error)
            return None
        return found


async def _aside(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
