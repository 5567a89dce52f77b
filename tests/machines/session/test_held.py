"""A task that waits for another chain, and a chain's own budget."""

from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy.limits import budget_of
from machines.policy.settings import Budget
from tests.machines.story import Story, only, policy


def test_a_pause_keeps_a_held_task_from_starting_and_its_end_does_not_hurry_it():
    story = Story()
    story.tell(i.TaskGiven, text="Task", after="other")
    story.tell(i.PauseAsked)
    story.tell(i.ResumeAsked)
    story.tell(i.PauseAsked)
    story.tell(i.EarlierChanged, standing="done")
    assert story.state.held and not story.state.working
    assert only(d.StartRequested, story.tell(i.ResumeAsked)).text == "Task"


def test_a_chains_budget_replaces_only_the_units_that_it_names():
    story = Story(policy(None, {"tokens": 5, "hours": 2}))
    story.tell(i.TaskGiven, text="Task", budget=Budget(tokens=900))
    assert budget_of(story.state) == Budget(tokens=900, hours=2)


def test_a_handoff_does_not_start_a_held_task():
    story = Story()
    story.tell(i.TaskGiven, text="Task", after="other")
    assert only(d.Declined, story.tell(i.HandoffAsked)).reason.code == "task-held"
    assert story.state.held and not story.state.working
