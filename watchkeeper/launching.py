"""Starts a host for a running supervisor, and keeps it running."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from actors.supervisor import Supervisor
from machines.events.system import HostRestarted
from machines.vocabulary import Reason
from watchkeeper.hosts import written
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.restarts import keep_running
from watchkeeper.hosts.setup import Launcher, LaunchError, Running
from watchkeeper.roster import STARTS_WITHIN_S, Roster

T = TypeVar("T")

_LOOK_EVERY_S = 0.1
_LOOK_AGAIN_S = 1


async def launch(hosts: Roster, name: str, launcher: Launcher, tasks: TaskGroup) -> tuple[Running, Connection]:
    """Start or adopt the host, and wait until we have caught up with it."""
    adapter, running = hosts.adapters[name], await anyio.to_thread.run_sync(launcher.start)
    keep = partial(tasks.start_soon, _keep_running, hosts.supervisor, adapter, launcher)
    if running.adopted:
        keep()
    with anyio.move_on_after(STARTS_WITHIN_S) as limit:
        while not any(map(launcher.owns, adapter.connections)):
            # A host may open its port before it loads its plugins. One that fails there would fail at every restart.
            if not running.adopted and await anyio.to_thread.run_sync(launcher.find) is None:
                raise LaunchError(f"{written(name)} ended while loading its plugins.\n{launcher.error_output()}")
            await anyio.sleep(_LOOK_EVERY_S)
    if limit.cancelled_caught:
        raise LaunchError(f"{written(name)} started, but our plugin in it never connected.\n{launcher.error_output()}")
    if not running.adopted:
        keep()
    # It takes as long as there is to read.
    return running, await first_of(hosts, lambda: [each for each in hosts.joined(name) if launcher.owns(each)])


async def first_of(hosts: Roster, found: Callable[[], list[T]]) -> T:
    """Waits until something is found. An outdated connection comes without an event, so it also looks now and then."""
    while not (some := found()):
        with anyio.move_on_after(_LOOK_AGAIN_S):
            await hosts.supervisor.until(found)
    return some[0]


async def _keep_running(supervisor: Supervisor, adapter: Adapter, launcher: Launcher) -> None:
    async def restarted(reason: Reason, _: Running) -> None:
        supervisor.record(HostRestarted(at=supervisor.now(), reason=reason, host=adapter.name))

    async def gave_up(reason: Reason) -> None:
        supervisor.watchers[adapter.name].alarm.give_up(reason)

    async def of_all(ask: Callable[[Connection], Awaitable[bool]]) -> bool:
        answers = [await ask(each) for each in list(adapter.connections) if launcher.owns(each)]
        return bool(answers) and all(answers)

    await keep_running(
        launcher,
        partial(of_all, adapter.responsive),
        can_be_renewed=partial(of_all, adapter.can_be_renewed),
        on_restarted=restarted,
        on_gave_up=gave_up,
    )
