"""Several hosts, and several connections of one. What befalls a connection touches only its own sessions."""

from contextlib import asynccontextmanager

import pytest
import trio

from actors.supervisor import Supervisor
from eventstore.log import Log
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.settings import Policy
from machines.vocabulary import Abilities
from tests.machines.story import HOUR, NOON
from watchkeeper.explain.messages import Messages
from watchkeeper.privacy.secrets import SecretStore

pytestmark = pytest.mark.trio


def now():
    return NOON + round(trio.current_time() * 1000)


class PlainHost:
    """A session's name begins with that of its connection. Every turn that it is asked to start completes at once."""

    abilities = Abilities(notices=False)

    def __init__(self, name):
        self.name, self.up, self.turns = name, set(), {}

    async def watch(self, watcher):
        self.watcher = watcher

    def reaches(self, session):
        return session[0] in self.up

    def capacity_of(self, model):
        return None

    async def perform(self, session, effect):
        assert self.reaches(session)
        if effect.wake:
            await self.run(session, i.TurnEnded, outcome="completed")
        return i.InboxSet(at=now(), effect=effect.id, read=tuple(each.id for each in effect.messages), woke=effect.wake)

    async def connect(self, connection):
        for session in (each for each in self.watcher.unsettled() if each[0] == connection):
            await self.watcher.observe(session, i.Rejoined(at=now(), turn=self.turns[session], turn_open=False))
        self.up.add(connection)
        self.watcher.joined(connection)

    def disconnect(self, connection):
        self.up.remove(connection)
        self.watcher.lost(connection)

    async def run(self, session, ending, **fields):
        self.turns[session] = turn = self.turns.get(session, 0) + 1
        await self.watcher.observe(session, i.TurnStarted(at=now(), turn=turn))
        await self.watcher.observe(session, ending(at=now(), turn=turn, **fields))

    async def fail(self, session):
        await self.watcher.observe(session, i.SessionSeen(at=now()))
        await self.watcher.observe(session, i.Rejoined(at=now(), turn=0, turn_open=False))
        await self.run(session, i.TurnFailed, failure=Failure(status=429, wait_s=30))


@asynccontextmanager
async def supervising(directory, hosts, alerts=None):
    async def alerter(title, text):
        alerts.append(text)

    parts = {"briefs": None, "words": Messages(), "secrets": SecretStore(directory), "alerter": alerter, "now": now}
    with Log(directory / "log.db") as log:
        async with trio.open_nursery() as tasks:
            supervisor = Supervisor(log, hosts, Policy(), checks=None, **parts)
            tasks.start_soon(supervisor.run)
            await trio.sleep(1)
            yield supervisor
            tasks.cancel_scope.cancel()


@pytest.fixture(params=["two hosts", "two connections of one"])
def ends(request):
    """The hosts of the connections "a" and "b"."""
    first = PlainHost("first")
    return first, PlainHost("second") if request.param == "two hosts" else first


def phases(supervisor):
    return [supervisor.state(session).phase for session in ("a1", "b1")]


async def test_one_going_away_holds_up_and_reports_only_its_own_sessions(autojump_clock, tmp_path, ends):
    (a, b), alerts = ends, []
    async with supervising(tmp_path, list(dict.fromkeys(ends)), alerts) as supervisor:
        for host, connection in ((a, "a"), (b, "b")):
            await host.connect(connection)
            await host.fail(f"{connection}1")
        b.disconnect("b")
        await trio.sleep(HOUR)
        assert (phases(supervisor), supervisor.is_up(a.name)) == (["idle", "backing-off"], True)
        [down] = supervisor.log.reader.records(kinds=["host.stayed-down"])
        assert (down.event.host, down.event.reason.values[1], len(alerts)) == (b.name, 1, 1)

        await b.connect("b")
        await trio.sleep(10)
        assert phases(supervisor) == ["idle", "idle"]
        assert (a.turns["a1"], b.turns["b1"]) == (2, 2)
        assert [record.session for record in supervisor.log.reader.records(kinds=[i.HostWasDown])] == ["b1"]


async def test_after_a_restart_each_session_waits_for_its_own_connection(autojump_clock, tmp_path, ends):
    a, b = ends
    async with supervising(tmp_path, list(dict.fromkeys(ends))):
        for host, connection in ((a, "a"), (b, "b")):
            await host.connect(connection)
            await host.fail(f"{connection}1")
        await trio.sleep(1)
    for host in ends:
        host.up.clear()
    async with supervising(tmp_path, list(dict.fromkeys(reversed(ends)))) as supervisor:
        await b.connect("b")
        await trio.sleep(60)
        assert phases(supervisor) == ["backing-off", "idle"]
        await a.connect("a")
        await trio.sleep(10)
        assert phases(supervisor) == ["idle", "idle"]


async def test_each_connection_catches_up_from_when_it_went_away(autojump_clock, tmp_path, ends):
    (a, b), left = ends, {}
    async with supervising(tmp_path, list(dict.fromkeys(ends))):
        assert a.watcher.watched_until("a") is None
        await a.connect("a")
        await b.connect("b")
        for host, connection in ((a, "a"), (b, "b")):
            await trio.sleep(HOUR)
            host.disconnect(connection)
            left[connection] = now()
        await trio.sleep(HOUR)
        assert [left[name] - host.watcher.watched_until(name) for host, name in ((a, "a"), (b, "b"))] == [60_000] * 2


async def test_a_session_is_its_hosts_from_the_first_word_about_it(autojump_clock, tmp_path):
    first, second = PlainHost("first"), PlainHost("second")
    async with supervising(tmp_path, [first, second]):
        await second.watcher.observe("b1", i.SessionSeen(at=now(), late=True))
        await second.watcher.observe("b1", i.TurnStarted(at=now(), turn=1, late=True))
        for _ in ("in its mailbox", "in the log"):
            assert (first.watcher.unsettled(), second.watcher.unsettled()) == ([], ["b1"])
            await trio.sleep(1)


async def test_the_sessions_of_a_host_that_is_left_out_are_left_alone(autojump_clock, tmp_path):
    first, second = PlainHost("first"), PlainHost("second")
    async with supervising(tmp_path, [first, second]):
        await second.connect("b")
        await second.fail("b1")
        await trio.sleep(1)
    async with supervising(tmp_path, [first]) as supervisor:
        await first.connect("b")
        await trio.sleep(HOUR)
        assert (supervisor.state("b1").phase, first.turns) == ("backing-off", {})
