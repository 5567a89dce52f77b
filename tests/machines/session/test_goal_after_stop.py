"""Every stop disarms a goal. One that is armed afterwards is the person's wish for more, and nothing else is."""

import pytest
from msgspec.structs import replace

from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.work import Running
from tests.machines.story import Story, running

ARMED = Running(goal_armed=True)
SET, PAUSED = i.GoalChanged(at=0, phase="active"), i.GoalChanged(at=0, phase="paused")
BROKE = [i.TurnStarted(at=0, turn=2), i.TurnFailed(at=0, turn=2, failure=Failure("INTERRUPTED"))]
STILL_THE_PERSONS_STOP, REPORTED = ("idle", True), ("stopped", False)


def with_goal():
    story = running()
    story.tell(i.GoalChanged, phase="active")
    return story


def stopped_and_away(*missed):
    story = with_goal()
    story.tell(i.TurnEnded, turn=1, outcome="cancelled", by_person=True, running=ARMED)
    for each in missed:
        story.feed(replace(each, at=story.now, late=True))
    return story


def rejoined(story, **now):
    story.tell(i.Rejoined, turn=story.state.turn.number, turn_open=False, **now)
    assert not story.state.working
    return story.state.phase, story.state.halted


@pytest.mark.parametrize(
    ("missed", "standing"),
    [
        (BROKE, STILL_THE_PERSONS_STOP),
        ([SET], REPORTED),
        ([SET, *BROKE], REPORTED),
        ([*BROKE, SET], REPORTED),  # Codex tells of its goal last
        ([replace(SET, reworded=True), *BROKE], STILL_THE_PERSONS_STOP),
        ([SET, PAUSED, *BROKE], STILL_THE_PERSONS_STOP),
        ([SET, i.PersonStopped(at=0), *BROKE], STILL_THE_PERSONS_STOP),
    ],
)
def test_one_that_was_lost_while_we_were_away_is_reported(missed, standing):
    assert rejoined(stopped_and_away(*missed)) == standing


def test_so_is_one_that_codex_calls_active_after_its_daemon_died():
    assert rejoined(stopped_and_away(*BROKE, SET), ending="failed", running=ARMED) == REPORTED


@pytest.mark.parametrize("armed", [True, False])
def test_a_turn_that_began_unwatched_is_retried_only_if_the_host_has_a_goal_armed(armed):
    story = stopped_and_away(SET, BROKE[0])
    story.tell(i.Rejoined, turn=2, turn_open=True, running=Running(goal_armed=armed))
    story.fail(503)
    assert bool(story.state.retry) == armed


def test_its_retry_arms_the_goal_again_although_we_saw_none_of_its_steps():
    story = stopped_and_away(SET, BROKE[0])
    story.tell(i.Rejoined, turn=2, turn_open=True, running=ARMED)
    story.fail(503)
    story.wake()
    assert story.owed.arm_goal


def test_deleting_its_resume_is_a_stop_too():
    story = with_goal()
    story.fail(503)
    story.wake()
    story.set_inbox()
    story.tell(i.MessageRemoved, message=story.state.inbox.ours[0].id)
    assert rejoined(story, ending="failed") == STILL_THE_PERSONS_STOP


def test_one_whose_round_was_held_in_a_handed_off_session_is_over_when_that_is_reopened():
    story = running().fill_up()
    story.hand_off()
    story.tell(i.GoalChanged, phase="active")
    story.begin().ask(goal_armed=True)
    story.end("blocked")
    story.tell(i.ResumeAsked)
    assert rejoined(story, ending="blocked") == STILL_THE_PERSONS_STOP


def test_a_successor_that_was_stopped_at_once_inherits_none_that_is_armed():
    story = with_goal()
    story.tell(i.HandoffAsked)
    story.tell(i.TurnEnded, turn=1, outcome="completed", running=ARMED)
    story.write_brief()
    story.make_successor()
    successor = Story(story.state.policy, story.state.successor)
    successor.tell(i.PersonStopped)
    successor.feed(story.inheritance)
    assert rejoined(successor, ending="stopped") == STILL_THE_PERSONS_STOP


def test_a_message_that_a_handoff_holds_after_a_stop_does_not_arm_it_in_the_successor():
    story = with_goal().step(goal_armed=True)
    story.tell(i.TurnEnded, turn=1, outcome="cancelled", by_person=True)
    story.tell(i.HandoffAsked)
    story.prompt().ask(by_person=True)
    story.tell(i.HandoffCancelAsked)
    story.tell(i.HandoffAsked)
    story.end("blocked")
    send = story.hand_off().owed
    assert (send.wake, send.arm_goal) == (True, False)


@pytest.mark.parametrize("stopped_in", ["a step", "the wait for a retry"])
def test_the_retry_of_a_later_message_that_fails_before_its_first_step_does_not_arm_it(stopped_in):
    story = with_goal().step(goal_armed=True)
    if stopped_in == "a step":
        story.end("cancelled")
    else:
        story.fail(503)
        story.tell(i.PersonStopped)
    story.prompt().fail(503)
    story.wake()
    assert (story.owed.wake, story.owed.arm_goal) == (True, False)


def test_a_wake_up_that_breaks_during_a_handoff_after_a_stop_does_not_arm_it_in_the_successor():
    story = with_goal().step(goal_armed=True)
    story.end("cancelled")
    story.tell(i.HandoffAsked)
    story.begin().ask()
    story.tell(i.Rejoined, turn=2, turn_open=False)
    send = story.hand_off().owed
    assert (send.wake, send.arm_goal) == (True, False)


def test_a_step_that_the_host_blocked_is_no_stop_so_the_resume_arms_it():
    story = with_goal().step(goal_armed=True)
    story.end("blocked")
    story.tell(i.ResumeAsked)
    story.tell(i.EffectDone, effect=story.owed.id)
    assert (story.owed.wake, story.owed.arm_goal) == (True, True)
