"""The person's stop stands until they ask for more."""

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import wake_time
from tests.machines.story import Story, only, running


def test_a_stop_that_crosses_our_cancel_of_a_stalled_turn_is_still_a_stop():
    story = running()
    story.wake()
    only(d.StallFound, story.tell(i.Probed, effect=story.owed.id, quiet_s=600))
    story.tell(i.TurnEnded, turn=1, outcome="cancelled", by_person=True)
    assert (story.state.phase, story.state.retry) == ("idle", None)


def test_a_stop_that_a_message_left_without_starting_a_turn_is_not_forgotten():
    story = running()
    story.fail(402)
    story.tell(i.PersonSpoke)
    story.wake()
    story.set_inbox()
    assert (story.state.stop.failure_class, story.state.working) == ("quota", False)


def test_work_that_the_person_stopped_is_not_resumed_for_a_message_that_started_no_turn():
    story = running().fill_up()
    story.tell(i.PersonStopped)
    story.tell(i.PersonSpoke)
    story.wake()
    assert story.owed.messages == ()
    only(d.StartAbandoned, story.set_inbox())
    assert not story.state.working


def test_a_jobs_wake_up_that_the_host_refuses_leaves_a_finished_session_finished():
    story = running()
    story.end()
    story.begin().ask()
    story.end("blocked")
    assert (story.state.phase, story.state.turn.ending) == ("idle", "completed")
    story.prompt().ask()
    story.end("blocked")
    assert story.state.stop.reason == "blocked"


def test_a_successor_that_was_stopped_as_soon_as_it_was_made_keeps_its_brief_for_the_person():
    old = running().fill_up()
    old.hand_off()
    heir = Story(session=old.state.successor)
    heir.tell(i.PersonStopped)
    heir.feed(old.inheritance)
    assert ([message.kind for message in heir.owed.messages], heir.owed.wake) == (["brief"], False)


def test_a_stop_stands_when_the_turn_that_a_job_began_in_our_absence_stalls():
    story = running()
    story.end("cancelled")
    story.begin(late=True).tell(i.Rejoined, turn=2, turn_open=True)
    story.wake()
    only(d.StallFound, story.tell(i.Probed, effect=story.owed.id, quiet_s=600))
    story.end("cancelled")
    assert (story.state.halted, story.all(d.RetryPlanned)) == (True, [])


def test_a_job_that_ends_after_a_stop_starts_no_work():
    story = running()
    story.end("cancelled")
    story.begin().ask()
    assert story.is_held
    story.end("blocked")
    assert (story.state.phase, story.owed, story.state.halted) == ("idle", None, True)
    story.prompt().ask(by_person=True)
    assert not story.is_held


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
