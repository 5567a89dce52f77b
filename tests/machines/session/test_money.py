"""The day's budget, and calls whose cost cannot be known."""

from machines.chain import Chain
from machines.events import decisions as d
from machines.events import inputs as i
from machines.usage import Day, Spending, Usage
from tests.machines.story import Story, policy


def is_held(story, date, usd):
    return any(isinstance(each, d.SubagentHeld) for each in story.tell(i.SubagentAsked, day=Day(date=date, usd=usd)))


def stopped_at(story, **asked):
    story.tell(i.TurnStarted, turn=1)
    story.tell(i.StepAsked, turn=1, step=1, **asked)
    story.tell(i.TurnEnded, turn=1, outcome="blocked")
    return story.state.stop


def test_a_resume_allows_one_more_days_budget_and_the_next_day_counts_from_nothing():
    story = Story(policy(budget={"day_usd": 10}))
    assert stopped_at(story, day=Day(date="monday", usd=10)).reason == "day-budget"
    story.tell(i.ResumeAsked)
    readings = (("monday", 13), ("monday", 22.9), ("monday", 23), ("tuesday", 9.9), ("tuesday", 10))
    assert [is_held(story, *reading) for reading in readings] == [False, False, True, False, True]


def test_a_call_with_no_record_of_its_usage_stops_a_money_budget_once():
    story = Story(policy(budget={"usd": 10}))
    story.tell(i.Spent, purpose="subagent", usage=Usage(model="main/large", input=5, listed_usd=9))
    story.tell(i.Spent, purpose="subagent", usage=Usage())
    assert stopped_at(story) == d.Stopped(reason="price-unknown", model="")
    story.tell(i.ResumeAsked)
    assert not is_held(story, "monday", 0)
    story.tell(i.Spent, purpose="subagent", usage=Usage(model="main/large", input=5, listed_usd=1))
    assert is_held(story, "monday", 0)


def test_a_stream_that_broke_before_its_count_stops_no_chain():
    story = Story(policy(budget={"usd": 10}))
    story.tell(i.Spent, purpose="other", usage=Usage())
    assert not is_held(story, "monday", 0)


def test_what_a_successor_spent_before_it_inherited_still_counts():
    story, usage = Story(policy(budget={"usd": 10})), Usage(model="main/large", input=5, listed_usd=5)
    story.tell(i.Spent, purpose="subagent", usage=usage)
    chain = Chain(earlier=("old",), spending=Spending(by_model={usage.model: usage}), spent_tokens=5)
    story.tell(i.Inherited, chain=chain)
    assert is_held(story, "monday", 0)
    assert story.state.meter.spent_tokens == 10
