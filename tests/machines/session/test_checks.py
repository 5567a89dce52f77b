"""What keeps a check from running or from counting."""

import pytest

from machines import effects as fx
from machines.check import Run
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import is_settled
from machines.work import Running
from tests.machines.story import policy, running
from watchkeeper.ending import result_of
from watchkeeper.explain.outcomes import outcome_of

PASSED, FAILED = Run(exit_code=0), Run(exit_code=1, output="1 failed")


def at_work():
    story = running()
    story.tell(i.CheckSet, command="make test", keep_going=True)
    story.answer()
    return story


def checking():
    story = at_work()
    story.end()
    assert isinstance(story.owed, fx.RunCheck)
    return story


@pytest.mark.parametrize(
    ("kind", "fields", "outcome"),
    [
        (i.QuestionExpired, {}, "blocked"),
        (i.GoalChanged, {"phase": "blocked"}, "blocked"),
        (i.GoalChanged, {"phase": "paused"}, "cancelled"),
    ],
)
@pytest.mark.parametrize("in_turn", [True, False])
def test_nothing_goes_on_past_a_question_or_a_goal_that_is_blocked_or_paused(kind, fields, outcome, in_turn):
    story = at_work() if in_turn else checking()
    story.tell(i.TodosWritten, open=1)
    story.tell(kind, **fields)
    story.end()
    story.tell(i.CheckSet, command="make lint")
    assert story.owed is None and outcome_of(story.state) == outcome


def test_the_check_waits_for_a_job_and_a_server_does_not_keep_it_from_running():
    story = at_work()
    story.tell(i.TurnEnded, turn=1, outcome="completed", running=Running(jobs=("server",)))
    assert story.owed is None and result_of(story.state) is None
    story.wake()
    assert isinstance(story.owed, fx.RunCheck)


def test_with_no_check_a_job_that_outlasts_the_wait_leaves_the_work_unfinished_until_it_reports():
    story = running()
    story.tell(i.TurnEnded, turn=1, outcome="completed", running=Running(jobs=("build",), process="1"))
    assert [(news.about, news.alert) for news in story.wake() if isinstance(news, d.Notified)] == [("outcome", True)]
    story.tell(i.Rejoined, turn=1, turn_open=False, running=Running(process="2"))
    assert outcome_of(story.state) == "unfinished"
    story.begin().step().end()
    assert outcome_of(story.state) == "finished"


@pytest.mark.parametrize(("kind", "fields"), [(i.TodosWritten, {"open": 1}), (i.GoalChanged, {"phase": "spent"})])
def test_a_pass_counts_over_what_the_model_has_not_ticked_off(kind, fields):
    story = running()
    story.tell(i.CheckSet, command="make test")
    story.tell(kind, **fields)
    story.answer()
    story.end()
    story.tell(i.Checked, effect=story.owed.id, run=PASSED)
    assert (result_of(story.state), story.all(d.RoundStarted)) == ("done", [])
    assert story.all(d.Notified) == []


def test_a_pass_does_not_count_if_a_turn_ran_meanwhile():
    story = checking()
    stale = story.owed.id
    story.after(1).begin().step().end()
    story.tell(i.Checked, effect=stale, run=PASSED)
    assert story.state.phase == "checking" and story.owed.id != stale


def test_a_turn_that_only_the_catch_up_knows_of_ends_verified():
    story = checking()
    story.tell(i.Checked, effect=story.owed.id, run=PASSED)
    story.tell(i.Rejoined, turn=1, turn_open=False)
    assert outcome_of(story.state) == "verified"
    story.tell(i.Rejoined, turn=2, turn_open=False, ending="completed")
    assert result_of(story.state) is None


def test_a_chain_is_not_done_in_the_middle_of_a_catch_up():
    story = at_work()
    story.tell(i.TurnEnded, turn=1, outcome="completed", late=True)
    assert result_of(story.state) is None and not is_settled(story.state) and not story.all(d.Notified)


def test_a_round_that_was_lost_before_it_was_read_comes_with_the_resume_and_only_once():
    story = checking()
    story.tell(i.Checked, effect=story.owed.id, run=FAILED)
    story.send()
    story.begin().fail(503)
    assert story.resumed().messages[0].resume.round.output == "1 failed"
    story.fail(503)
    assert story.resumed().messages[0].resume.round is None


def test_the_end_is_told_once_and_only_when_no_round_is_to_come():
    story = at_work()
    story.adopt(policy(alerts={"on_end": True}))
    story.end()
    story.tell(i.Checked, effect=story.owed.id, run=FAILED)
    story.resumed()
    story.end()
    assert not story.all(d.Notified)
    story.tell(i.Checked, effect=story.owed.id, run=PASSED)
    assert [news.about for news in story.all(d.Notified)] == ["end"]
