"""The chain's budgets of tokens and time."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.turn import Open
from tests.machines.story import Story, only, policy, running


def test_a_step_that_ran_unsupervised_renews_no_budget():
    story = running(policy(budget={"tokens": 500})).step()
    story.ask()
    story.end("blocked")
    story.begin(late=True).answer(late=True)
    story.ask()
    assert only(d.Stopped, story.end("blocked")).reason == "token-budget"


@pytest.mark.parametrize(("budget", "reason"), [({"tokens": 1500}, "token-budget"), ({"hours": 0.1}, "time-budget")])
def test_a_budget_stops_the_chain_at_a_step_boundary_until_resumed(budget, reason):
    story = Story(policy(budget=budget)).prompt().step().after(300).step().after(300)
    assert only(d.HoldRequested, story.ask())
    assert only(d.Stopped, story.end("blocked")).reason == reason
    story.begin()  # a job's result tries to wake it
    assert only(d.HoldRequested, story.ask())
    story.end("blocked")
    story.tell(i.ResumeAsked)
    story.resumed()
    assert isinstance(story.state.turn, Open)
