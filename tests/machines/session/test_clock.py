"""Sleeps of the machine, and clocks that are set back."""

import pytest

from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.session.owed import owed_alerts, wake_time
from machines.work import Running
from tests.machines.story import HOUR, policy, running


def test_a_wait_is_not_cut_by_a_clock_that_is_set_back_and_an_ending_that_is_dated_before_that():
    story = running()
    story.fail(429, retry_after_s=400)
    story.prompt().ask()
    died = story.now
    story.after(-HOUR).tell(i.ClockJumped, by_ms=-HOUR * 1000)
    story.feed(i.TurnFailed(at=died, late=True, turn=2, failure=Failure(code="INTERRUPTED")))
    story.tell(i.Rejoined, turn=2, turn_open=False)
    assert 400_000 <= story.state.retry.due - story.now < 500_000


def test_the_machines_sleep_is_no_work():
    story = running(policy(budget={"hours": 1})).after(5)
    story.after(2 * HOUR).tell(i.ClockJumped, by_ms=2 * HOUR * 1000)
    story.step()
    assert (story.state.meter.worked_ms, story.is_held) == (5000, False)


@pytest.mark.parametrize("while_down", [False, True])
def test_a_retry_follows_a_clock_that_is_set_back(while_down):
    story = running(policy(jitter=0, delay_s=4))
    story.fail(503)
    story.after(-HOUR)
    if while_down:
        story.tell(i.Rejoined, turn=1, turn_open=False)
    else:
        story.tell(i.ClockJumped, by_ms=-HOUR * 1000)
    assert wake_time(story.state) == story.now + 4000


@pytest.mark.parametrize("asked_meanwhile", [False, True])
def test_a_postponed_brief_and_alert_follow_a_set_back_that_is_found_after_a_restart(asked_meanwhile):
    briefing, stopped = running().fill_up(), running()
    briefing.tell(i.BriefFailed, effect=briefing.owed.id, failure=Failure(status=429, wait_s=30))
    stopped.fail(401)
    stopped.tell(i.EffectFailed, effect=owed_alerts(stopped.state)[0].id, reason="no route")
    for story in (briefing, stopped):
        story.after(-HOUR)
        if asked_meanwhile:
            story.tell(i.CheckSet, command="make test")
        story.tell(i.Rejoined, turn=1, turn_open=False)
        story.tell(i.Rejoined, turn=1, turn_open=False)
    assert wake_time(briefing.state) == briefing.now + 30_000
    assert owed_alerts(stopped.state)[0].due == stopped.now + 10_000


@pytest.mark.parametrize("left", [Running(jobs=("build",)), Running(goal_armed=True)])
def test_the_wait_for_a_job_or_a_goal_follows_a_clock_that_is_set_back(left):
    story = running()
    story.tell(i.GoalChanged, phase="active")
    story.tell(i.TurnEnded, turn=1, outcome="completed", running=left)
    wait_ms = wake_time(story.state) - story.now
    story.after(-HOUR).tell(i.ClockJumped, by_ms=-HOUR * 1000)
    assert wake_time(story.state) - story.now == wait_ms


def test_a_sleep_between_our_wake_and_its_turn_is_no_stall():
    story = running()
    story.fail(503)
    story.wake()
    story.send()
    story.after(HOUR).tell(i.ClockJumped, by_ms=HOUR * 1000)
    assert story.tell(i.Woke) == []
