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
        self._last = self._offset()

    def since_last_look(self) -> int:
        last, self._last = self._last, self._offset()
        return self._last - last if abs(self._last - last) >= _LEAST_JUMP_MS else 0


def local_zone() -> tzinfo:
    """With its changes of the clocks, which the fixed offset that `astimezone` gives would miss."""
    from dateutil.tz import tzlocal  # type: ignore[import-untyped]

    zone: tzinfo = tzlocal()
    return zone
