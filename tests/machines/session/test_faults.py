"""Faults that the first release had, each as the machines' side of its history."""

import pytest

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.handoff_point import hands_off_at_point
from machines.session.owed import owed_alerts, wake_time
from machines.turn import Holding
from machines.work import Running
from tests.machines.story import HOUR, NOON, Story, only, policy, running


def is_held(story):
    return isinstance(story.state.turn, Holding)


def finished():
    story = Story().prompt().step()
    story.end()
    return story


def waived(how):
    story = running().fill_up()
    if how == "called off":
        story.tell(i.HandoffCancelAsked)
    elif how == "failed":
        story.tell(i.EffectFailed, effect=story.owed.id, reason="No")
    else:
        story.hand_off()
        story.tell(i.ResumeAsked)
    story.prompt().step(900_000)
    assert not hands_off_at_point(story.state)
    return story


@pytest.mark.parametrize("how", ["called off", "failed", "reopened"])
@pytest.mark.parametrize(
    ("then", "fields"), [(i.HostCompacted, {"used_tokens": 9}), (i.AutoHandoffSet, {"enabled": True})]
)
def test_a_handoff_that_did_not_stand_turns_no_later_one_off(how, then, fields):
    story = waived(how)
    story.tell(then, **fields)
    only(d.HandoffRequested, story.ask(900_000))


def test_calling_off_a_handoff_below_the_point_waives_nothing():
    story = finished()
    story.tell(i.HandoffAsked)
    story.tell(i.HandoffCancelAsked)
    only(d.HandoffRequested, story.prompt().ask(900_000))


def test_a_message_that_came_during_a_brief_is_answered_when_the_handoff_is_called_off():
    story = finished()
    story.tell(i.HandoffAsked)
    story.prompt().ask(by_person=True)
    story.end("blocked")
    story.tell(i.HandoffCancelAsked)
    assert (story.owed.wake, story.owed.messages) == (True, ())


def test_a_job_that_ends_after_a_stop_starts_no_work():
    story = running()
    story.end("cancelled")
    story.begin().ask()
    assert is_held(story)
    story.end("blocked")
    assert (story.state.phase, story.owed, story.state.halted) == ("idle", None, True)
    story.prompt().ask(by_person=True)
    assert not is_held(story)


def test_a_stop_made_while_we_were_down_outranks_the_retry_that_is_due():
    story = running()
    story.fail(503)
    story.after(60).tell(i.PersonStopped, late=True)
    story.tell(i.Rejoined, turn=1, turn_open=False)
    assert (story.owed, wake_time(story.state)) == (None, None)


def test_a_stop_during_the_brief_leaves_no_successor_to_start():
    story = running().fill_up()
    story.write_brief()
    creation = story.owed
    story.tell(i.PersonStopped)
    story.make_successor(creation)
    assert (story.inheritance, story.state.successor, story.owed) == (None, None, None)


def test_a_message_that_a_retired_session_refused_while_we_were_down_goes_to_the_successor():
    story = running().fill_up()
    assert story.hand_off().owed.takes_over == "s"  # which has the host refuse its steps without us
    story.tell(i.PersonSpoke, late=True)
    story.begin(by_person=True, late=True).tell(i.TurnEnded, turn=2, outcome="blocked", late=True)
    story.tell(i.Rejoined, turn=2, turn_open=False)
    assert (story.state.phase, story.owed.arrival.by_person) == ("handed-off", True)


def test_a_turn_that_the_host_blocks_unasked_is_a_stop_that_can_be_resumed():
    story = running()
    story.fail(503)
    story.resumed()
    assert only(d.Stopped, story.end("blocked")).reason == "blocked"
    assert story.state.current.work_was_cut
    story.tell(i.ResumeAsked)
    assert isinstance(story.owed, fx.Reopen)
    story.tell(i.EffectDone, effect=story.owed.id)
    assert story.resumed().messages[0].kind == "resume"


def test_a_turn_that_began_and_died_while_we_were_away_is_not_finished():
    story = finished()
    story.tell(i.PersonSpoke, late=True)
    story.begin(by_person=True, late=True).tell(i.Rejoined, turn=2, turn_open=False)
    assert (story.state.stop.reason, story.state.current.work_was_cut) == ("unwatched", True)


def test_a_log_from_before_a_handoff_takes_the_hosts_successor_and_makes_no_other():
    story = running()
    story.answer(900_000)
    story.end()
    story.tell(i.Rejoined, turn=1, turn_open=False, successor="first")
    assert (story.state.successor, story.inheritance.message, story.inheritance.chain.earlier) == (
        "first",
        None,
        ("s",),
    )
    story.prompt().ask(900_000, by_person=True)
    story.end("blocked")
    assert (story.state.phase, story.all(d.SuccessorRequested)) == ("handed-off", [])


def test_a_follow_up_behind_a_cut_turn_does_not_take_the_resumes_place():
    story = running()
    story.tell(i.PersonSpoke)
    story.fail(503)
    assert [message.kind for message in story.resumed().messages] == ["resume"]  # which `wake` gives a step alone
    story.answer()
    story.end()
    assert not story.state.working


def test_an_approval_that_was_cancelled_leaves_the_next_step_supervised():
    story = running()
    story.tell(i.WaitStarted, on="approval")
    story.ask(900_000)
    assert (story.state.phase, is_held(story)) == ("pressured", True)


@pytest.mark.parametrize("on", ["question", "approval"])
def test_a_wait_keeps_its_kind_at_first_contact(on):
    story = Story()
    story.tell(i.Rejoined, turn=3, turn_open=True, waiting_on=on)
    assert (story.state.phase, story.state.turn.on) == ("waiting", on)


def test_the_machines_sleep_is_no_work():
    story = running(policy(budget={"hours": 1})).after(5)
    story.after(2 * HOUR).tell(i.ClockJumped, by_ms=2 * HOUR * 1000)
    story.step()
    assert (story.state.meter.worked_ms, is_held(story)) == (5000, False)


def test_neither_a_wait_nor_the_time_after_a_stop_in_it_is_work():
    story = running().after(5)
    story.tell(i.WaitStarted, on="question")
    story.after(HOUR).end("cancelled")
    story.after(HOUR).prompt().step()
    assert story.state.meter.worked_ms == 5000


def test_a_step_that_ran_unsupervised_renews_no_budget():
    story = running(policy(budget={"tokens": 500})).step()
    story.ask()
    story.end("blocked")
    story.begin(late=True).answer(late=True)
    story.ask()
    assert only(d.Stopped, story.end("blocked")).reason == "token-budget"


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


def test_a_crash_during_a_question_is_dated_when_it_is_found():
    story = running()
    story.tell(i.WaitStarted, on="question")
    lost = only(d.TurnLost, story.after(HOUR).tell(i.Rejoined, turn=1, turn_open=False))
    assert (lost.at, story.state.stop.reason, len(owed_alerts(story.state))) == (NOON + HOUR * 1000, "unanswered", 1)


def test_a_resume_that_the_model_never_answered_is_not_repeated_in_full():
    story, again = running(), []
    for answered in (False, False, False, True, False):
        story.fail(429)
        again.append(story.resumed().messages[0].resume.again)
        if answered:
            story.answer()
    assert again == [False, True, True, True, False]
