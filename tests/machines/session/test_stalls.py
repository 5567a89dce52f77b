"""A turn that has gone quiet is probed, and cancelled only if it has stalled."""

import pytest

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import wake_time
from tests.machines.story import only, policy, running


def test_a_request_that_hangs_after_our_hold_was_missed_is_found():
    story = running()
    story.ask(900_000)
    story.wake()
    only(d.StallFound, story.tell(i.Probed, effect=story.owed.id, quiet_s=600))


def test_a_host_that_will_not_say_whether_a_turn_moves_is_reported_and_the_turn_goes_on():
    story = running()
    story.wake()
    assert only(d.Notified, story.tell(i.EffectFailed, effect=story.owed.id, reason="No")).alert
    assert (story.step().state.phase, story.all(d.HoldRequested)) == ("running", [])


def test_a_stalled_turn_is_cancelled_and_continued():
    story = running()
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    assert isinstance(story.owed, fx.CancelTurn)
    story.tell(i.EffectDone, effect=story.owed.id)
    assert only(d.FailureJudged, story.end("cancelled")).failure_class == "stalled"
    story.resumed()


@pytest.mark.parametrize(
    ("moves", "phase"),
    [
        (lambda _: None, "running"),
        (lambda story: story.tell(i.WaitStarted, on="question"), "waiting"),
        (lambda story: story.ask(900_000), "pressured"),
    ],
)
def test_a_turn_that_moves_before_its_cancel_arrives_goes_on(moves, phase):
    story = running()
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    cancel = story.owed
    story.answer(tools=("bash",))
    moves(story)
    assert story.owed == cancel
    story.tell(i.Probed, effect=cancel.id, quiet_s=0, excused=True)
    assert (cancel.quiet_s, story.state.phase, story.owed) == (600, phase, None)
    story.end("cancelled")
    assert (story.state.halted, story.all(d.FailureJudged)) == (True, [])


@pytest.mark.parametrize(("budget", "purpose"), [({}, "handoff"), ({"tokens": 500_000}, "stop")])
def test_its_next_step_meets_the_gate_while_the_cancel_is_on_its_way(budget, purpose):
    story = running(policy(budget=budget))
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    cancel = story.owed
    story.answer(900_000)
    story.ask(900_000)
    story.tell(i.Probed, effect=cancel.id, quiet_s=0)
    assert story.state.turn.purpose == purpose
    story.end("blocked")
    assert story.state.phase == {"handoff": "briefing", "stop": "stopped"}[purpose]


@pytest.mark.parametrize(
    ("moves", "phase", "stop"),
    [
        (lambda story: story.ask(900_000), "backing-off", None),
        (lambda story: (story.tell(i.HandoffAsked), story.ask()), "briefing", None),
        (lambda story: (story.answer(2_000_000), story.ask()), "stopped", "token-budget"),
        (lambda story: (story.ask(900_000), story.answer()), "backing-off", None),
        (lambda story: story.tell(i.WaitStarted, on="question"), "stopped", "unanswered"),
        (lambda story: (story.tell(i.WaitStarted, on="question"), story.tell(i.WaitEnded)), "backing-off", None),
    ],
)
def test_our_cancel_is_not_the_persons_stop_wherever_the_turn_has_got_to(moves, phase, stop):
    story = running(policy(budget={"tokens": 1_500_000}))
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    story.answer()
    moves(story)
    story.end("cancelled")
    assert (story.state.halted, story.state.phase, story.state.stop and story.state.stop.reason) == (False, phase, stop)


@pytest.mark.parametrize("probe", [{"quiet_s": 600, "excused": True}, {"quiet_s": 3}])
def test_a_long_tool_or_a_slow_stream_is_no_stall(probe):
    story = running()
    story.wake()
    assert story.tell(i.Probed, effect=story.owed.id, **probe) == []
    assert wake_time(story.state) >= story.now + 597_000
