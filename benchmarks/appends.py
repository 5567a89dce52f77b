"""Durable events a second, and the wait for a commit, through the real supervisor."""

import time
from typing import NamedTuple

import anyio
import httpx2

from actors.clock import now_ms
from actors.supervisor import Supervisor
from benchmarks import peers, texts
from benchmarks.measuring import forked, percentile, ratio, rounds, table, typical
from benchmarks.workload import POLICY, SPENT_TODAY, Chain, store
from eventstore.log import Log
from machines.events.inputs import Observation, Outcome, Spent, StepAsked
from machines.session.owed import owed
from machines.vocabulary import Abilities
from watchkeeper.briefs.writer import Writer
from watchkeeper.checks.runner import Runner
from watchkeeper.cli.run import tune_interpreter
from watchkeeper.explain.messages import Messages
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.passes import Passes
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.roster import Roster
from watchkeeper.web.app import create_app

_RUN_S = 1.5
_EVENTS = 150_000
_DAY_MS = 86_400_000


class Result(NamedTuple):
    events: int
    per_second: float
    cpu_per_event: float
    p50: float
    p99: float


class Meter:
    """Counts what is acknowledged until the time or the workload runs out."""

    def start(self):
        self._events, self._waits = 0, []
        self._cpu, self._began = time.process_time(), time.perf_counter()

    def acknowledged(self, sent, events, inputs=1):
        """Whether to go on."""
        self._last = now = time.perf_counter()
        self._events += events
        self._waits += [now - sent] * inputs
        return now - self._began < _RUN_S

    def result(self):
        events, cpu = self._events, time.process_time() - self._cpu
        waits = (percentile(self._waits, share) for share in (0.5, 0.99))
        return Result(events, events / (self._last - self._began), cpu / events, *waits)


class InstantHost:
    """Answers each effect as the workload recorded it. An effect that it does not know fails the count of events."""

    name, abilities = FIRST_HOST, Abilities()

    def __init__(self, chains):
        messages = (exchange.message for chain in chains for exchange in chain.exchanges)
        self._outcomes = {message.effect: message for message in messages if isinstance(message, Outcome)}
        self.long_history = None

    async def watch(self, watcher):
        watcher.joined()

    def reaches(self, session):
        return True

    async def introduce(self, session):
        pass

    async def perform(self, session, effect):
        return self._outcomes[effect.id]

    async def history(self, session, until=None):
        return self.long_history

    async def ask_model(self, session, instruction, max_tokens, model, silence_s):
        return "The work so far.\n" * 50


async def _session(supervisor, chain, meter):
    """Each input takes the way that it takes from a host, a person or a worker."""
    session, watcher = chain.first, supervisor.watchers[InstantHost.name]
    for message, _, events in chain.exchanges:
        sent = time.perf_counter()
        if type(message) is StepAsked:
            await watcher.gate(session, message)
            await supervisor.caught_up(session)  # the gate answers before the commit
        elif isinstance(message, Observation):
            await watcher.observe(session, message)
            await supervisor.caught_up(session)
        elif isinstance(message, Outcome):  # the supervisor's worker posts it
            await supervisor.until(lambda: not owed(supervisor.state(session)))
        else:
            await supervisor.command(session, message)
        if not meter.acknowledged(sent, len(events)) and not owed(supervisor.state(session)):
            return


async def _supervise(home, chains, meter, beside):
    with Log(home.log_db) as log:
        host, secrets = InstantHost(chains), SecretStore(home.transcripts)
        supervisor = Supervisor(
            log, [host], POLICY, briefs=Writer(host, secrets), checks=Runner(secrets), words=Messages(), secrets=secrets
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(supervisor.run)
            await supervisor.until(lambda: supervisor.is_up(host.name))
            spent = Spent(at=now_ms(), purpose="other", usage=SPENT_TODAY)  # the supervisor adds it to each question
            await supervisor.watchers[host.name].observe("session-other", spent)
            await supervisor.caught_up("session-other")
            if beside:
                await tasks.start(_keep_busy, beside, supervisor, home)
            first = log.reader.last_id()
            meter.start()
            async with anyio.create_task_group() as sessions:
                for chain in chains:
                    sessions.start_soon(_session, supervisor, chain, meter)
            result = meter.result()
            assert log.reader.last_id() - first == result.events, "the log does not hold what was counted"
            tasks.cancel_scope.cancel()
    return result


def supervised(directory, chains, meter, beside=None):
    tune_interpreter()
    return anyio.run(_supervise, Home(directory).create(), chains, meter, beside)


async def _keep_busy(work, supervisor, home, task_status):
    """Does `work` once to warm up, and then over and over."""
    transport = httpx2.ASGITransport(
        create_app(Roster(supervisor, {FIRST_HOST: DshHost("bench", Passes(home))}), home, "bench")
    )
    headers = {"authorization": f"Bearer {Passes(home).make()}"}
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers) as client:
        await work(supervisor, client)
        task_status.started()
        while True:
            await work(supervisor, client)


def _chains(count):
    # Tomorrow, so that no timer comes due: the workload has the wake-ups in it.
    return [Chain(seed, now_ms() + _DAY_MS).work(_EVENTS // count) for seed in range(count)]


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
