"""Restarts a host that died, hangs or runs an outdated plugin."""

from collections.abc import Awaitable, Callable

import anyio
import anyio.to_thread
import msgspec

from machines.vocabulary import Reason
from watchkeeper.errors import UserError
from watchkeeper.hosts.setup import Launcher, Running


class Patience(msgspec.Struct, frozen=True, kw_only=True):
    check_every_s: float = 1
    answer_within_s: float = 5
    hung_after_s: float = 60
    first_backoff_s: float = 1
    max_backoff_s: float = 60
    max_restarts: int = 6
    """In a row, that is without the host staying up for `stable_after_s` in between."""
    stable_after_s: float = 300


async def keep_running(
    launcher: Launcher,
    responsive: Callable[[], Awaitable[bool]],
    *,
    can_be_renewed: Callable[[], Awaitable[bool]],
    on_restarted: Callable[[Reason, Running], Awaitable[None]],
    on_gave_up: Callable[[Reason], Awaitable[None]],
    patience: Patience = Patience(),  # noqa: B008 (frozen)
) -> None:
    """Watch a started host until cancelled, or until it is given up on.

    Cancelling leaves it running, and waits for a launch under way so that `launcher.stop` finds it.
    """
    restarts = 0
    while True:
        cause, healthy_s = await _watch(launcher, responsive, can_be_renewed, patience)
        if healthy_s >= patience.stable_after_s:
            restarts = 0
        # SIGTERM may make a host withdraw unread messages, which a kill leaves in the inbox.
        await anyio.to_thread.run_sync(launcher.stop, 0)
        running, error_text = None, ""
        while running is None:
            if restarts >= patience.max_restarts:
                await on_gave_up(
                    Reason(
                        code="host-cannot-start" if error_text else "host-keeps-failing",
                        values=(restarts,),
                        text=error_text,
                    )
                )
                return
            await anyio.sleep(min(patience.first_backoff_s * 2**restarts, patience.max_backoff_s))
            restarts += 1
            try:
                running = await anyio.to_thread.run_sync(launcher.start)
            except (UserError, OSError) as error:
                error_text = str(error)
        await on_restarted(cause, running)


async def _watch(
    launcher: Launcher,
    responsive: Callable[[], Awaitable[bool]],
    can_be_renewed: Callable[[], Awaitable[bool]],
    patience: Patience,
) -> tuple[Reason, float]:
    """Return, once the host needs a restart, why and for how long it was healthy.

    Time is counted in checks, not read from the clock, so a suspended supervisor or laptop does not look like a hang.
    """
    healthy_s = silent_s = 0.0
    while await anyio.to_thread.run_sync(launcher.find):
        answered = False
        with anyio.move_on_after(patience.answer_within_s) as waiting:
            answered = await responsive()
            if answered and await can_be_renewed():
                return Reason(code="host-outdated"), healthy_s
        if answered:
            healthy_s, silent_s = healthy_s + patience.check_every_s, 0
        else:
            silent_s += patience.check_every_s + (patience.answer_within_s if waiting.cancelled_caught else 0)
        if silent_s >= patience.hung_after_s:
            return Reason(code="host-hung", values=(patience.hung_after_s,)), healthy_s
        await anyio.sleep(patience.check_every_s)
    return Reason(code="host-ended"), healthy_s
