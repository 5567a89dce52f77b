"""Finding and ending a host's processes, also those that are not our children."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

POLL_S = 0.02
_KILL_WAIT_S = 5


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        # A killed process shows as a zombie while its other threads still hold its port.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


def surroundings(pid: int) -> tuple[dict[str, str], Path]:
    """A process's environment and working directory, as far as we may see them."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.environ(), Path(process.cwd())
    return {}, Path()


def listens_on(process: psutil.Process, port: int, kind: Literal["tcp", "tcp4"] = "tcp") -> bool:
    """Whether the process or a child does. Connecting could not tell it from a stranger on the same port."""

    def listens(member: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return any(c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in member.net_connections(kind))
        return False

    # Finding the children takes a look at every process.
    return listens(process) or any(map(listens, _with_descendants([process])[1:]))


def end(processes: list[psutil.Process], grace_s: float) -> None:
    """Ask the processes to end. After `grace_s`, kill those that have not, with all that they are running."""
    if grace_s > 0:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
                process.resume()  # A suspended process would not see the signal.
        _wait_for_exit(processes, grace_s)
    remaining = _with_descendants(filter(is_alive, processes))
    for process in remaining:
        with suppress(psutil.Error):
            process.kill()
    _wait_for_exit(remaining, _KILL_WAIT_S)


def search(wanted: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """The live processes that we may inspect and that are wanted, oldest first."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if wanted(process) and is_alive(process):
                found.append((process.create_time(), pid, process))
    return [process for _, _, process in sorted(found)]


def _with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    family = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family += [process, *process.children(recursive=True)]
    return family


def _wait_for_exit(processes: list[psutil.Process], timeout_s: float) -> None:
    # psutil.wait_procs would wait in vain for a zombie whose parent never collects it.
    deadline = time.monotonic() + timeout_s
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_S)
