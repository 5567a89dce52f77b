"""Durable events a second, and the wait for a commit, through the real supervisor."""

import anyio

from actors.clock import now_ms
from benchmarks import peers, texts
from benchmarks.measuring import forked, ratio, rounds, table, typical
from benchmarks.playing import Meter, Result, play
from benchmarks.workload import Chain, store
from watchkeeper.briefs.writer import Writer
from watchkeeper.cli.run import tune_interpreter
from watchkeeper.home import Home

_EVENTS = 150_000
_DAY_MS = 86_400_000


def supervised(directory, chains, meter, beside=None):
    tune_interpreter()
    return anyio.run(play, Home(directory).create(), chains, meter, beside)


def _chains(count):
    return [Chain(seed, now_ms() - _DAY_MS // 6).work(_EVENTS // count) for seed in range(count)]


def appends():
    for count, repeats in ((100, 5), (1000, 3)):
        chains = _chains(count)
        contenders = {
            "watchkeeper": forked(supervised, chains, Meter()),
            "Raw SQLite": forked(peers.raw_appends, chains, Meter()),
            "`eventsourcing`, a save for each input": forked(peers.eventsourcing_appends, chains, Meter(), False),
            "`eventsourcing`, batched by hand": forked(peers.eventsourcing_appends, chains, Meter(), True),
            "DBOS": forked(peers.dbos_appends, chains, Meter()),
        }
        results = _by_field(rounds(repeats, contenders))
        ours = results["watchkeeper"]
        table(
            f"Durable events, {count:,} busy sessions",
            ("", "Events a second", "watchkeeper's rate", "CPU µs an event", "p50 ms", "p99 ms", "watchkeeper's p99"),
            [
                (
                    name,
                    typical(each.per_second),
                    "" if each is ours else ratio(ours.per_second, each.per_second),
                    typical(each.cpu_per_event, 1e6),
                    typical(each.p50, 1e3),
                    typical(each.p99, 1e3),
                    "" if each is ours else ratio(ours.p99, each.p99),
                )
                for name, each in results.items()
            ],
        )


def latency():
    chains, earlier = _chains(100), Chain("earlier", now_ms() - _DAY_MS // 3).work(10_000)
    history = texts.history(earlier.first, 700_000)

    async def export(_, client):
        (await client.get(f"/sessions/{earlier.first}/export")).raise_for_status()

    async def brief(supervisor, _):
        supervisor.host().long_history = history
        await Writer(supervisor.host(), supervisor.secrets).preview(earlier.state, "")

    async def dashboard(_, client):
        for path in ("/", "/report", f"/sessions/{earlier.first}", "/activity"):
            (await client.get(path)).raise_for_status()

    def beside(directory, work):
        store(Home(directory).log_db, [earlier])
        return supervised(directory, chains, Meter(), work)

    loads = {"Nothing": None, "Exports": export, "Briefs of 700k tokens": brief, "Dashboard pages": dashboard}
    results = _by_field(rounds(5, {name: forked(beside, work) for name, work in loads.items()}))
    quiet = results["Nothing"]
    table(
        "From input to commit, 100 busy sessions",
        ("Meanwhile, without a break", "Events a second", "p50 ms", "p99 ms", "p99 against quiet"),
        [
            (
                name,
                typical(each.per_second),
                typical(each.p50, 1e3),
                typical(each.p99, 1e3),
                "" if each is quiet else ratio(each.p99, quiet.p99),
            )
            for name, each in results.items()
        ],
    )


def _by_field(results):
    """Each field then holds the values of all rounds."""
    return {name: Result(*zip(*runs, strict=True)) for name, runs in results.items()}
