"""How any host's sessions reach the watcher: each in its own order, and first what was missed."""

from collections import deque
from collections.abc import Awaitable, Callable, KeysView, Sequence
from typing import Generic, TypeVar

from anyio.abc import TaskGroup

from actors.host import Watcher
from machines.events.inputs import Observation, StepFinished

T = TypeVar("T")


class Lanes(Generic[T]):
    """A session has a task while it has news, so a slow one delays no other and an idle one costs nothing."""

    def __init__(self, tasks: TaskGroup, follow: Callable[[str, deque[T]], Awaitable[None]]) -> None:
        """`follow` takes the news out of a lane, also what comes meanwhile. What it leaves there is dropped."""
        self._tasks, self._follow = tasks, follow
        self._lanes: dict[str, deque[T]] = {}

    @property
    def busy(self) -> KeysView[str]:
        return self._lanes.keys()

    def add(self, session: str, *news: T) -> None:
        if session not in self._lanes:
            self._lanes[session] = deque()
            self._tasks.start_soon(self._run, session)
        self._lanes[session].extend(news)

    async def _run(self, session: str) -> None:
        try:
            await self._follow(session, self._lanes[session])
        finally:
            del self._lanes[session]


async def report_missed(watcher: Watcher, session: str, missed: Sequence[Observation]) -> None:
    for observation in missed:
        await watcher.observe(session, observation)
    if first := next((each for each in missed if isinstance(each, StepFinished) and each.tools), None):
        await watcher.before_tools(session, first.at)
