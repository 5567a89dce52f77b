"""The same last twelve hours, alone in the log and on top of two million older events."""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from actors.clock import now_ms
from benchmarks.attached import attached, environment
from benchmarks.measuring import process_cost, ratio, rounds, seconds, table, typical
from benchmarks.workload import Chain, store
from eventstore.reader import Reader
from tests.e2e.product import WATCHKEEPER
from watchkeeper.home import Home

_HOUR_MS = 3_600_000
_OLD_BATCHES, _OLD_CHAINS, _OLD_EVENTS = 40, 50, 1000


def _fill(small, large):
    """Returns the chain to look at. Both logs have enough sessions to fill every list."""
    now = now_ms()
    for batch in range(_OLD_BATCHES):
        at = now - (_OLD_BATCHES + 10 - batch) * 24 * _HOUR_MS
        store(large.log_db, [Chain(f"{batch}.{each}", at).work(_OLD_EVENTS) for each in range(_OLD_CHAINS)])
    shown = Chain("shown", now - 6 * _HOUR_MS).work(1000).hand_off()
    recent = [shown, *(Chain(seed, now - 6 * _HOUR_MS).work(55) for seed in range(100))]
    for home in (small, large):
        store(home.log_db, recent)
    return shown


def _size(home):
    with Reader(home.log_db) as reader:
        return f"{reader.last_id():,} events"


def _start_up(home):
    with attached(home) as (_, _, took):
        return took


def _command(arguments, home):
    return process_cost([WATCHKEEPER, *arguments], environment(home)).seconds


def _page(path, client):
    return seconds(lambda: client.get(path).raise_for_status())


def _compare(name, repeats, measure, small, large):
    times = rounds(repeats, {"small": partial(measure, small), "large": partial(measure, large)})
    return name, typical(times["small"], 1e3), typical(times["large"], 1e3), ratio(times["large"], times["small"])


def scale():
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="watchkeeper-bench-")))
        homes = Home(root / "small").create(), Home(root / "large").create()
        chain = _fill(*homes)
        names = {"SESSION": chain.first[8:16], "TITLE": chain.exchanges[0].message.title}
        rows = [_compare("Start-up, until the API answers", 3, _start_up, *homes)]
        lines = ("status", "status TITLE", "why SESSION", "log", "log SESSION", "notes SESSION", "export SESSION")
        for line in (*lines, "report", "report --redact"):
            arguments = [names.get(word, word) for word in line.split()]
            rows.append(_compare(f"`{line}`", 5, partial(_command, arguments), *homes))
        clients = [stack.enter_context(attached(home))[1] for home in homes]
        pages = ("/", "/?q=shown", "/?state=stopped", "/report", "/sessions/SESSION", "/activity", "/rules")
        for page in (
            *pages,
            "/activity?topic=stops",
            "/sessions/SESSION/export",
            "/api/sessions/SESSION",
            "/api/sessions/SESSION/wait?timeout_ms=0",
            "/api/report",
        ):
            path = page.replace("SESSION", names["SESSION"])
            rows.append(_compare(f"`GET {page}`", 15, partial(_page, path), *clients))
        table("Milliseconds on a small and a large log", ("", *map(_size, homes), "Ratio"), rows)

        floor = [sys.executable, "-c", "import sqlite_utils"]
        times = rounds(
            9,
            {
                "status": partial(_command, ["status"], homes[1]),
                "floor": lambda: process_cost(floor, environment(homes[1])).seconds,
            },
        )
        table(
            "`status` as a whole process, on the large log",
            ("ms", '`python -c "import sqlite_utils"`, ms', "Ratio"),
            [(typical(times["status"], 1e3), typical(times["floor"], 1e3), ratio(times["status"], times["floor"]))],
        )
