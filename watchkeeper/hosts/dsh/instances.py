"""Which processes are a DSH."""

import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil

from watchkeeper.home import Home
from watchkeeper.hosts.dsh.profile import users_dsh_home
from watchkeeper.hosts.processes import search

_DSH_PROGRAM = re.compile(
    r"(^|[/\\])(dsh(\.\w+)?|deepseek-harness-sdk-runtime-[a-z]+-[a-z0-9]+(\.exe)?|DeepSeek Harness(\.exe)?)$"
    r"|@deepseek-ai[/\\]dsh[/\\]"
)


def started_with(patch: Path) -> list[psutil.Process]:
    """The DSH that was given this patch file, and any wrappers around it, oldest first."""
    return search(lambda process: ("--patch", str(patch)) in pairwise(process.cmdline()))


def using_home(dsh_home: Path) -> list[psutil.Process]:
    """Every DSH that runs on this home, whoever started it."""

    def uses_it(process: psutil.Process) -> bool:
        if not any(_DSH_PROGRAM.search(word) for word in process.cmdline()[:2]):
            return False
        return Path(process.cwd(), users_dsh_home(process.environ())).resolve() == dsh_home

    return search(uses_it)


def homes_asked_for(dsh_home: Path) -> list[Home]:
    """What `watchkeeper plugin home` answers to each DSH that runs on this home."""
    homes = []
    for process in using_home(dsh_home):
        with suppress(psutil.Error):
            homes.append(Home.locate(process.environ()))
    return homes
