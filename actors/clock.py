"""This machine's time. Commands that must start quickly import it, so it imports little."""

import time
from collections.abc import Callable
from datetime import tzinfo

_LEAST_JUMP_MS = 3000


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Jumps:
    """Sees the wall clock part from the event loop's, which stands still during a sleep and is never set."""

    def __init__(self, now: Callable[[], int]) -> None:
        from anyio import current_time

        self._offset: Callable[[], int] = lambda: now() - round(current_time() * 1000)
        self._reported = self._offset()
        self._now = now
        self._set_back_at: int | None = None

    def since_last_look(self) -> int:
        """Small steps count once they add up."""
        by_ms = self._offset() - self._reported
        if abs(by_ms) < _LEAST_JUMP_MS:
            return 0
        self._reported, self._set_back_at = self._reported + by_ms, self._now() if by_ms < 0 else None
        return by_ms

    def redated(self, at: int) -> int:
        """A time that lies far ahead was read before the clock was set back. It gets the latest possible one."""
        return self._set_back_at if self._set_back_at and at - self._now() >= _LEAST_JUMP_MS else at


def local_zone() -> tzinfo:
    """With its changes of the clocks, which the fixed offset that `astimezone` gives would miss."""
    from dateutil.tz import tzlocal  # type: ignore[import-untyped]

    zone: tzinfo = tzlocal()
    return zone
