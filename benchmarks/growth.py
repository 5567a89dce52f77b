"""Commands whose work grows with their input, at one size and at ten times that."""

import os
import signal
import uuid

import psutil
import zstandard

from actors.clock import now_ms
from benchmarks.attached import environment
from benchmarks.features import dsh_log, features
from benchmarks.measuring import Cost, figure, forked, process_cost, seconds, table
from benchmarks.workload import Chain, store
from tests.e2e.product import WATCHKEEPER, Product
from watchkeeper.home import Home

_DAY_MS = 86_400_000


def _offline(directory, size):
    """`size` is 1 or 10."""
    home, costs = Home(directory / "home").create(), {}

    def run(name, *arguments):
        costs[name] = process_cost([WATCHKEEPER, *arguments], environment(home))

    long, linked = (
        Chain("long", now_ms() - 4 * _DAY_MS).work(10_000 * size),
        Chain("linked", now_ms() - _DAY_MS),
    )
    for _ in range(2 * size - 1):
        linked.work(500).hand_off()
    store(home.log_db, [long, linked])
    recording, policy = directory / "recording.jsonl", directory / "policy.toml"
    policy.write_text("[handoff]\nthreshold = 0.9\n")
    events = "10,000 events"
    run(f"`export`, {events}", "export", long.first, "-o", recording)
    run(f"`replay`, {events}", "replay", long.first)
    run(f"`replay --check`, {events}", "replay", long.first, "--check")
    run(f"`replay FILE --check`, {events}", "replay", recording, "--check")
    run(f"`replay --policy`, {events}", "replay", long.first, "--policy", policy)
    run(f"`why`, {events}", "why", long.first)
    run(f"`log --all`, {events}", "log", long.first, "--all")
    run(f"`report --since 7d`, {events}", "report", "--since", "7d")
    run(f"`backup`, {events}", "backup", directory / "backup")
    run(f"`forget`, {events}", "forget", long.first)
    run("`export`, a chain of 2", "export", linked.first)
    run("`replay --chain --check`, a chain of 2", "replay", linked.first, "--chain", "--check")
    run("`why`, a chain of 2", "why", linked.state.predecessor)

    run("`import`, 2,000 steps", "import", dsh_log(directory / "dsh", 2000 * size))
    return costs


def _copy_session(log, count):
    """Under new ids, as DSH stores a session: a directory with its name, and a compressed frame for each line."""
    with zstandard.open(log, "rt") as file:
        header, *events = file
    rest = zstandard.compress("".join(events).encode())
    for _ in range(count):
        copy = log.parent.with_name(f"session-{uuid.uuid4()}")
        copy.mkdir()
        (copy / log.name).write_bytes(zstandard.compress(header.replace(log.parent.name, copy.name).encode()) + rest)
        os.utime(copy / log.name, (0, 0))  # one that has changed since the last run is caught up on, and so is not cold


def _on_dsh():
    costs = [{}, {}]
    with Product() as product:
        lab, session = product.lab, product.start("Say ok.")
        product.rests(session)
        for cost, megabytes in zip(costs, (5, 50), strict=True):
            file = lab.work / f"{megabytes}.bin"
            file.write_bytes(os.urandom(megabytes * 10**6))
            steer = [WATCHKEEPER, "steer", session, "Look at this.", "--file", file, "--start", "--wait"]
            cost["`steer --file --wait`, 5 MB"] = process_cost(steer, lab.environ)
            product.rests(session)
        for cost, total, more in zip(costs, (200, 2000), (199, 1800), strict=True):
            product.kill(signal.SIGINT)
            _copy_session(next(lab.launcher.dsh_home.glob(f"sessions/*/{session}/*.zstd")), more)
            took = seconds(product.run)
            memory = psutil.Process(product.process.pid).memory_info().rss / 2**20
            cost["`run` until it watches, 200 cold DSH sessions"] = Cost(took, memory)
            assert len(lab.call("session/list", _request={})["items"]) == total
    return costs


def growth():
    small, large = (forked(_offline, size)() | more for size, more in zip((1, 10), _on_dsh(), strict=True))
    table(
        "One run each, as a whole process",
        ("", "ms", "At ten times the size", "Peak MiB", "At ten times the size"),
        [
            (name, *map(figure, (one.seconds * 1e3, ten.seconds * 1e3, one.peak_mib, ten.peak_mib)))
            for name, one in small.items()
            for ten in [large[name]]
        ],
    )
    features()
