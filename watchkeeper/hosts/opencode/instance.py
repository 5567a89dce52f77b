"""One connected instance of opencode, and the sessions that are open to it."""

import itertools
from contextlib import suppress

import psutil

from actors.clock import now_ms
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
