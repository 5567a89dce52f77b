"""Time for the simulated host: a wall clock that can jump, and everything that is due to happen, in one task."""

import heapq
import math
from itertools import count

import anyio

_MOST_TICKS = 20_000  # a busy night has under a thousand


class Process:
    """A generator that yields how many seconds to wait."""

    def __init__(self, agenda, steps):
        self._agenda, self._steps, self._wait = agenda, steps, 0

    def wake(self):
        self._advance(self._wait)

    def kill(self):
        self._steps = None

    def _advance(self, wait):
        if self._steps is None or wait != self._wait:
            return
        self._wait += 1
        seconds = next(self._steps, None)
        if seconds is None:
            self.kill()
        elif seconds < math.inf:
            self._agenda.after(seconds, self._advance, self._wait)


class Agenda:
    def __init__(self, epoch_ms):
        self._epoch_ms, self._slept = epoch_ms, 0
        self._ticks = 0
        self._origin = anyio.current_time()
        self._queue = []
        self._order = count()
        self._sleep = None

    @property
    def elapsed(self):
        """Seconds on a clock that never jumps."""
        return anyio.current_time() - self._origin

    @property
    def passed(self):
        """The same with the time that the machine slept."""
        return self.elapsed + self._slept

    def tick(self):
        """Puts all that happens, in any process, in one order."""
        self._ticks += 1
        return self._ticks

    def now(self):
        return self._epoch_ms + round(self.elapsed * 1000)

    def jump(self, seconds):
        """Moves the wall clock alone. Forwards, that is what a sleep looks like."""
        self._epoch_ms += round(seconds * 1000)
        self._slept += max(0, seconds)

    def after(self, seconds, action, *arguments):
        self.at(anyio.current_time() + seconds, action, *arguments)

    def at(self, due, action, *arguments):
        heapq.heappush(self._queue, (due, next(self._order), action, arguments))
        if self._sleep and due < self._sleep.deadline:
            self._sleep.deadline = due

    def spawn(self, steps):
        process = Process(self, steps)
        self.after(0, process._advance, 0)
        return process

    async def run(self):
        while True:
            self._sleep = None
            while self._queue and self._queue[0][0] <= anyio.current_time():
                _, _, action, arguments = heapq.heappop(self._queue)
                action(*arguments)
                assert self._ticks < _MOST_TICKS, "the night goes round in circles"
            with anyio.CancelScope(deadline=self._queue[0][0] if self._queue else math.inf) as self._sleep:
                await anyio.sleep_forever()
