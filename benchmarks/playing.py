"""Plays a workload through the real supervisor, and counts what it commits."""

import time
from typing import NamedTuple
from unittest.mock import patch

import anyio
import httpx2

from actors.clock import now_ms
from actors.supervisor import Supervisor
from actors.timers import Timers
from benchmarks.measuring import percentile
from benchmarks.workload import POLICY, SPENT_TODAY
from eventstore.log import Log
from machines.events.inputs import Observation, Outcome, Spent, StepAsked
from machines.session.owed import owed
from machines.vocabulary import Abilities
from watchkeeper.briefs.writer import Writer
from watchkeeper.checks.runner import Runner
from watchkeeper.explain.messages import Messages
from watchkeeper.hosts import FIRST_HOST
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.passes import Passes
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.roster import Roster
from watchkeeper.web.app import create_app

_RUN_S = 1.5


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


async def play(home, chains, meter, beside=None):
    with Log(home.log_db) as log:
        host, secrets = InstantHost(chains), SecretStore(home.transcripts)
        parts = {"briefs": Writer(host, secrets), "checks": Runner(secrets), "words": Messages(), "secrets": secrets}
        # Timers are armed, but none comes due: the workload has the wake-ups in it.
        with patch("actors.supervisor.Timers", lambda _, *rest: Timers(lambda: 0, *rest)):
            supervisor = Supervisor(log, [host], POLICY, **parts)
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
