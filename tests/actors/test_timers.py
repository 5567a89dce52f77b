from itertools import pairwise

import pytest
import trio

from machines.events.decisions import ResumeRequested, StallFound, Stopped
from machines.events.inputs import TurnEnded, Woke
from tests.actors.shift import on_shift, slow_down
from tests.machines.story import HOUR, policy
from tests.simulation.session import BACKUP
from watchkeeper.demo.script import Reply, bash

pytestmark = pytest.mark.trio


@pytest.mark.parametrize("restarts", [0, 1, 3])
async def test_a_retry_happens_once_and_on_time_across_restarts(autojump_clock, tmp_path, restarts):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(120))
        await shift.reaches(session, "backing-off")
        for _ in range(restarts):
            shift.kill_supervisor()
            await trio.sleep(20)
            await shift.start()
        await shift.finishes(session)
        await trio.sleep(HOUR)
        failed, resumed = shift.requests[session]
        assert 120 <= resumed - failed < 121


async def test_a_retry_that_fell_due_while_we_were_down_happens_at_the_next_start(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(60))
        await shift.reaches(session, "backing-off")
        shift.kill_supervisor()
        await trio.sleep(HOUR)
        assert len(shift.requests[session]) == 1
        await shift.start()
        await shift.finishes(session)
        assert shift.requests[session][1] < HOUR + 5


async def test_a_laptops_sleep_counts_towards_a_wait(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(3000))
        await shift.reaches(session, "backing-off")
        shift.agenda.jump(HOUR)
        await shift.finishes(session)
        assert shift.requests[session][1] < 20


async def test_a_sleep_is_neither_work_nor_a_stall(autojump_clock, tmp_path):
    async with on_shift(tmp_path, policy(budget={"hours": 1})) as shift:
        session = shift.begin(Reply(tools=bash("sleep 20").tools, delay_s=60))
        for _ in range(2):  # while the model thinks, and while its tool runs
            await trio.sleep(35)
            shift.agenda.jump(5 * HOUR)
        await shift.finishes(session)
        assert not shift.logged(Stopped) + shift.logged(StallFound)
        assert shift.supervisor.state(session).meter.worked_ms == pytest.approx(80_000, abs=500)


@pytest.mark.parametrize("supervisor", ["up", "down"])
async def test_a_clock_that_is_set_back_an_hour_neither_stretches_a_wait_nor_cuts_it(
    autojump_clock, tmp_path, supervisor
):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(4))
        await shift.reaches(session, "backing-off")
        if supervisor == "down":
            shift.kill_supervisor()
            await shift.until(lambda: not shift.plugin.socket)
        shift.agenda.jump(-HOUR)
        if supervisor == "down":
            await shift.start()
        await shift.finishes(session)
        failed, resumed = shift.requests[session]
        assert 4 <= resumed - failed < 5


async def test_a_clock_that_is_set_back_while_the_host_is_away_moves_a_deadline_once(autojump_clock, tmp_path):
    async with on_shift(tmp_path, policy(fallback_models=(BACKUP,))) as shift:
        session = shift.begin(slow_down(3000), Reply(delay_s=30, text="Done"))
        await shift.until(lambda: len(shift.requests[session]) == 2)
        left_ms = shift.supervisor.state(session).chain.fallback.return_at - shift.agenda.now()
        shift.latency = lambda: 120  # for the next connection's first word
        shift.socket.cut(lossy=True)
        await trio.sleep(60)
        shift.latency = lambda: 0.002
        shift.agenda.jump(-600)
        await shift.finishes(session)
        assert [each.late for each in shift.logged(TurnEnded, session)] == [True]
        passed_ms = (shift.agenda.elapsed - shift.requests[session][1]) * 1000
        due = shift.supervisor.state(session).chain.fallback.return_at
        assert due - shift.agenda.now() == pytest.approx(left_ms - passed_ms, abs=100)


async def test_a_clock_that_is_set_back_does_not_delay_the_alert_about_a_host(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        await shift.reaches(shift.begin(bash("sleep 100")), "running")
        shift.dsh.kill(max)
        await trio.sleep(5)
        shift.agenda.jump(-HOUR)
        await trio.sleep(125)
        assert len(shift.alerts) == 1


async def test_work_that_is_long_overdue_is_left_to_the_person(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(60))
        await shift.reaches(session, "backing-off")
        shift.agenda.jump(9 * HOUR)
        await shift.reaches(session, "stopped")
        assert [stop.reason for stop in shift.logged(Stopped)] == ["overdue"]
        assert len(shift.requests[session]) == 1


async def test_sessions_that_share_a_provider_wake_one_after_another(autojump_clock, tmp_path):
    async with on_shift(tmp_path, policy(stagger_s=5)) as shift:
        crowd = [shift.begin(slow_down(30)) for _ in range(4)]
        other = shift.begin(slow_down(30))
        shift.dsh.sessions[other].select(BACKUP)
        for session in (*crowd, other):
            await shift.finishes(session)
        woken = sorted(shift.requests[session][1] for session in crowd)
        assert [round(later - earlier) for earlier, later in pairwise(woken)] == [5, 5, 5]
        assert shift.requests[other][1] == pytest.approx(woken[0], abs=0.1)


async def test_no_timer_fires_until_the_host_has_caught_us_up(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(60))
        await shift.reaches(session, "backing-off")
        shift.dsh.kill(max)
        await trio.sleep(100)
        assert not shift.logged(Woke)
        shift.start_dsh()
        shift.dsh.say(session, "I am back")
        await shift.finishes(session)
        await trio.sleep(HOUR)
        assert not shift.logged(ResumeRequested)
