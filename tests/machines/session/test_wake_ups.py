"""A command does the same whether it comes during a job's wake-up that we hold, or after it."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from tests.machines.story import Story, finished, only, running

MOMENTS = ["before its step", "while it is held", "after it"]


def woken_around(story, moment, command):
    def at(now):
        return story.tell(command) if now == moment else []

    story.begin()
    decisions = at("before its step")
    story.ask()
    decisions += at("while it is held")
    if story.is_held:
        story.end("blocked")
    return decisions + at("after it")


def kinds_sent(story):
    return [message.kind for message in story.state.inbox.ours]


def stopped_by_the_person():
    story = Story().prompt().step(goal_armed=True)
    story.end("cancelled")
    return story


def stopped_for_a_bug_too():
    story = stopped_by_the_person()
    story.tell(i.ActorBroke, error="Bug")
    return story


def stopped_at_a_handoff():
    story = Story().prompt().step(goal_armed=True)
    story.ask(900_000, goal_armed=True)
    story.end("blocked")
    story.tell(i.HandoffCancelAsked)
    return story


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_session_that_the_person_stopped_is_handed_off(moment):
    story = running().step()
    story.end("cancelled")
    woken_around(story, moment, i.HandoffAsked)
    assert story.hand_off().state.working


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("stopped", [stopped_by_the_person, stopped_for_a_bug_too, stopped_at_a_handoff])
def test_a_resume_tells_the_model_and_arms_a_goal_that_we_disarmed(stopped, moment):
    story = stopped()
    woken_around(story, moment, i.ResumeAsked)
    assert kinds_sent(story) == ["resume"]
    assert story.owed.arm_goal == (stopped is stopped_at_a_handoff)


@pytest.mark.parametrize("moment", MOMENTS[1:])
@pytest.mark.parametrize("paused", [True, False])
def test_calling_a_handoff_off_starts_the_held_turn_unless_paused(moment, paused):
    story = finished()
    if paused:
        story.tell(i.PauseAsked)
    story.tell(i.HandoffAsked)
    woken_around(story, moment, i.HandoffCancelAsked)
    assert story.state.working != paused


@pytest.fixture
def with_held_task():
    story = Story()
    story.tell(i.TaskGiven, text="Task", after="other", goal=True)
    story.tell(i.PersonStopped)
    return story


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_held_task_is_not_handed_off(with_held_task, moment):
    assert only(d.Declined, woken_around(with_held_task, moment, i.HandoffAsked)).reason.code == "task-held"


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_resume_sends_only_the_held_task_with_its_goal(with_held_task, moment):
    woken_around(with_held_task, moment, i.ResumeAsked)
    assert kinds_sent(with_held_task) == ["task"]
    assert with_held_task.owed.arm_goal
