"""When the brake redirects, stops, has the model wait, and keeps still."""

from itertools import cycle, islice

import pytest
from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.outcome import shortfall
from machines.policy.settings import Brake
from machines.session.owed import wake_time
from machines.work import Running
from tests.machines.story import HOUR, policy, running

JOB = Running(jobs=("build",), process="1")


def steps_until_held(story, digests, most=200, **signals):
    """The held turn is ended. None if no step is held."""
    beside = signals.pop("beside", Running())
    signals.setdefault("background", beside != Running())
    for number, digest in enumerate(islice(digests, most), 1):
        story.answer(tools=("bash",))
        if any(isinstance(each, d.HoldRequested) for each in story.ask(digest=digest, **signals)):
            story.tell(i.TurnEnded, turn=story.state.turn.number, outcome="blocked", running=beside)
            return number
    return None


def redirected():
    story = running()
    steps_until_held(story, cycle([1]))
    story.resumed()
    return story


def alerts(story):
    return [told.about for told in story.all(d.Notified) if told.alert]


@pytest.mark.parametrize("period", [1, 2, 3, 7, 20])
def test_a_cycle_is_redirected_once_and_then_stopped(period):
    story, digests = running(), cycle(range(period))
    assert steps_until_held(story, digests) == 2 * period + 8
    assert [message.resume.after for message in story.resumed().messages] == ["loop"]
    assert steps_until_held(story, digests) == 8
    assert (story.state.stop, alerts(story)) == (d.Stopped(reason="loop", used=8, limit=8), ["stop"])


def test_the_same_check_between_new_steps_is_no_loop():
    assert steps_until_held(running(), (step if step % 2 else 0 for step in range(200))) is None


def test_waits_are_no_loop():
    assert steps_until_held(running(), cycle([1]), waited=True) is None


def subagent_steps_until_held(story, steps):
    for number, (name, digest) in enumerate(islice(steps, 200), 1):
        if any(isinstance(each, d.SubagentHeld) for each in story.tell(i.SubagentAsked, subagent=name, digest=digest)):
            return number
    return None


def test_each_turn_of_each_subagent_has_its_own_count():
    story = running()
    assert subagent_steps_until_held(story, cycle([("a", 1), ("b", 1)])) == 2 * 18 - 1
    assert subagent_steps_until_held(story, cycle([("a", None), ("a", 1)])) is None
    assert subagent_steps_until_held(story, ((str(name), 1) for name in range(200))) is None
    assert (story.state.phase, len(story.state.chain.subagent_loops)) == ("running", 16)


def test_the_brake_can_be_turned_off():
    story = running(replace(policy(), brake=Brake(enabled=False)))
    assert steps_until_held(story, cycle([1]), after_idle_round=True) is None


@pytest.mark.parametrize(("new_steps", "redirects"), [(9, 1), (10, 2)])
def test_only_enough_new_work_earns_another_redirect(new_steps, redirects):
    story = redirected()
    steps_until_held(story, range(100, 100 + new_steps))
    steps_until_held(story, cycle([1]))
    assert (len(story.all(d.Redirected)), story.state.phase == "stopped") == (redirects, redirects == 1)


@pytest.mark.parametrize(
    ("kind", "fields"), [(i.PersonSpoke, {}), (i.ResumeAsked, {}), (i.NoteWritten, {"note": "n", "text": "Go on"})]
)
def test_a_person_starts_it_afresh(kind, fields):
    story = redirected()
    steps_until_held(story, [1] * 7)
    story.tell(kind, **fields)
    assert steps_until_held(story, cycle([1])) == 10
    assert len(story.all(d.Redirected)) == 2


@pytest.mark.parametrize(("goal_armed", "redirects"), [(False, 0), (True, 1)])
def test_the_same_check_in_each_turn_is_a_loop_only_in_a_goal(goal_armed, redirects):
    story = running()
    for _ in range(12):
        if steps_until_held(story, [1], goal_armed=goal_armed):
            break
        story.end()
        story.begin().ask(goal_armed=goal_armed)
    assert len(story.all(d.Redirected)) == redirects


def test_it_holds_across_a_crash_of_the_host():
    story = redirected()
    steps_until_held(story, [1] * 5)
    story.fail(code="INTERRUPTED")
    story.resumed()
    assert (steps_until_held(story, cycle([1])), story.state.stop.reason) == (3, "loop")


@pytest.mark.parametrize(
    ("then", "signals", "left"),
    [([], {}, "stuck"), ([1, 1], {}, "stuck"), ([2], {}, None), ([1], {"waited": True}, None)],
)
def test_a_model_that_ends_after_a_redirect_is_done_only_if_it_tried_something_else(then, signals, left):
    story = redirected()
    steps_until_held(story, then, **signals)
    story.end()
    assert (shortfall(story.state), alerts(story)) == (left, ["outcome"] if left else [])


def test_a_model_that_was_redirected_to_wait_for_its_job_is_done_when_that_reports():
    story = running()
    steps_until_held(story, cycle([1]), beside=JOB)
    story.resumed()
    story.tell(i.TurnEnded, turn=story.state.turn.number, outcome="completed", running=JOB)
    story.begin().step().end()
    assert (shortfall(story.state), alerts(story)) == (None, [])


def test_a_loop_beside_a_known_server_is_stopped_at_once():
    story = redirected()
    steps_until_held(story, cycle([1]), beside=replace(JOB, servers=JOB.jobs))
    assert (story.state.stop.reason, alerts(story)) == ("loop", ["stop"])


def set_aside(beside=JOB, **signals):
    story = redirected()
    assert steps_until_held(story, cycle([1]), beside=beside, **signals) == 8
    assert (story.owed, story.state.waits_for_background, alerts(story)) == (None, True, [])
    return story


@pytest.mark.parametrize("others_run", [False, True])
@pytest.mark.parametrize("goal_armed", [False, True])
def test_a_loop_beside_a_job_rests_and_goes_on_when_that_reports(goal_armed, others_run):
    story = set_aside(goal_armed=goal_armed)
    story.begin()
    assert (story.send().arm_goal if story.owed else False) == goal_armed
    assert steps_until_held(story, [1] * 7, background=others_run) is None


def test_a_loop_that_rests_goes_on_when_a_job_ends_that_wakes_nobody():
    story = set_aside()
    story.tell(i.BackgroundChanged, running=Running(process=JOB.process))
    assert [each.resume.after for each in story.state.inbox.ours] == ["wait"]
    story.resumed()
    assert (steps_until_held(story, [1] * 7), alerts(story)) == (None, [])


def test_a_loop_beside_a_server_is_stopped_when_the_wait_for_that_is_over():
    story = set_aside()
    began = story.now
    story.wake()
    assert (story.now - began, story.state.stop.reason, alerts(story)) == (1800_000, "loop", ["stop"])


def test_a_loop_beside_a_subagent_rests_for_as_long_as_that_runs():
    assert wake_time(set_aside(Running(subagents=("child",), process="1")).state) is None


def test_a_job_that_ends_as_the_step_is_held_stops_nothing():
    story = redirected()
    steps_until_held(story, cycle([1]), background=True)
    story.resumed()
    assert (steps_until_held(story, [1] * 9), alerts(story)) == (None, [])


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (i.ResumeAsked, {}),
        (i.NoteWritten, {"note": "n", "text": "Go on"}),
        (i.Rejoined, {"turn": 2, "turn_open": False, "running": Running(process="2")}),
    ],
)
def test_a_person_or_a_crash_ends_the_rest(kind, fields):
    story = set_aside()
    story.tell(kind, **fields)
    story.resumed()
    assert steps_until_held(story, [1] * 7) is None


def test_a_paused_session_is_stopped_without_a_redirect():
    story = running()
    story.tell(i.PauseAsked)
    assert steps_until_held(story, cycle([None]), after_idle_round=True) == 3
    assert (story.state.stop.reason, story.all(d.ResumeRequested)) == ("idle-goal", [])


def test_a_silent_tool_alerts_once_and_sleep_does_not_count():
    story = running()
    story.answer(tools=("bash",))
    began = story.now
    story.after(5 * HOUR).tell(i.ClockJumped, by_ms=5 * HOUR * 1000)
    while wake_time(story.state) < began + 48 * HOUR * 1000:
        story.wake()
        if probe := story.owed:
            story.tell(i.Probed, effect=probe.id, quiet_s=(story.now - began) / 1000, excused=True)
        assert alerts(story) == ["silent-tool"] * (story.now >= began + 6 * HOUR * 1000)
    assert (story.state.phase, story.all(d.StallFound)) == ("running", [])


def test_a_step_that_brings_our_message_is_not_judged_before_the_model_has_read_it():
    story = running(replace(policy(), brake=Brake(idle_rounds=1)))
    story.fail(503)
    story.wake()
    story.send()
    story.begin().ask(after_idle_round=True)
    assert not story.all(d.HoldRequested)
