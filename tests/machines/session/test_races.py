"""Inputs that cross one another. The simulation found each of these."""

import pytest

from machines import effects as fx
from machines.chain import Arrival
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.session.owed import is_settled, owed
from tests.machines.story import BACKUP, HOUR, MAIN, Story, only, policy, running


def with_task():
    story = Story()
    story.tell(i.TaskGiven, text="Task")
    return story


def briefed():
    story = running().fill_up()
    story.write_brief()
    return story


def test_a_session_settles_when_its_resume_is_withdrawn_unsent():
    story = running()
    story.fail(503)
    story.wake()
    story.tell(i.PersonStopped)
    assert story.owed is None
    assert is_settled(story.state)


def test_a_session_settles_when_the_note_that_was_to_start_it_is_cancelled():
    story = Story()
    story.tell(i.NoteWritten, note="wk-1", text="Note", start=True)
    story.tell(i.NoteCancelAsked, note="wk-1")
    only(d.StartAbandoned, story.set_inbox())
    assert is_settled(story.state)


def test_a_task_that_another_turn_overtook_still_starts_one():
    story = with_task().prompt().step()
    story.end()
    send = story.owed
    assert (send.wake, [message.text for message in send.messages]) == (True, ["Task"])


def test_the_answer_to_an_earlier_send_does_not_stand_in_for_a_start():
    story = with_task().prompt().step()
    earlier = story.owed
    story.end()
    story.set_inbox(earlier)
    assert (earlier.wake, story.owed.wake) == (False, True)


def test_a_task_that_was_never_read_goes_to_the_successor():
    story = with_task()
    story.send()
    story.tell(i.HandoffAsked)
    story.begin().ask()
    story.end("blocked")
    assert [message.kind for message in story.hand_off().owed.messages] == ["brief", "task"]


def test_a_task_for_a_handed_off_session_is_declined():
    story = running().fill_up()
    story.hand_off()
    only(d.Declined, story.tell(i.TaskGiven, text="Task"))
    assert story.owed is None


def test_notes_leave_the_old_inbox_before_the_brief_is_written():
    story = running()
    story.tell(i.NoteWritten, note="wk-1", text="Note")
    story.send()
    story.fill_up()
    assert (type(owed(story.state)), owed(story.state).messages) == (fx.SetInbox, ())
    assert [message.kind for message in story.hand_off().owed.messages] == ["brief", "note"]


def test_a_handoff_does_not_finish_beside_an_open_turn():
    story = briefed()
    creation = story.owed
    story.prompt()
    story.make_successor(creation)
    assert (story.state.phase, story.owed) == ("briefing", None)
    story.ask()
    story.end("blocked")
    story.make_successor()
    assert story.state.phase == "handed-off"


def test_the_brief_is_written_again_if_a_turn_got_past_the_gate_and_failed():
    story = briefed().prompt()
    story.fail(503)
    assert isinstance(story.owed, fx.WriteBrief)


def test_the_successor_is_the_session_that_the_host_made_and_a_reopened_one_gets_another():
    story = briefed()
    first = story.owed
    story.tell(i.SuccessorMade, effect=first.id, successor="not the one that the person has used")
    assert story.state.successor == "not the one that the person has used"
    story.tell(i.ResumeAsked)
    story.tell(i.EffectDone, effect=story.owed.id)
    story.tell(i.HandoffAsked)
    story.write_brief()
    assert story.owed.key != first.key


def test_giving_up_on_a_start_leaves_an_open_turn_running():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    story.fail(503)
    story.wake()
    story.send()
    story.begin()
    task = only(d.StartRequested, story.tell(i.TaskGiven, text="Task")).task
    story.tell(i.MessageRemoved, message=task)
    assert story.state.turn_open
    story.end()
    assert story.phases[-2:] == ["running", "idle"]


def test_recovery_goes_on_if_the_message_that_cancelled_it_starts_no_turn():
    story = running()
    story.fail(503)
    story.tell(i.PersonSpoke)
    story.wake()
    only(d.StartAbandoned, story.set_inbox())
    only(d.ResumeRequested, story.wake())


def test_notes_leave_the_inbox_together_so_that_none_is_read_without_an_earlier_one():
    story = running()
    for note in ("wk-1", "wk-2"):
        story.tell(i.NoteWritten, note=note, text="Note")
    story.send()
    assert only(d.InboxDeclared, story.end("cancelled")).messages == ()


def test_a_note_that_a_held_step_puts_back_while_briefing_is_withdrawn_again():
    story = running()
    story.tell(i.NoteWritten, note="wk-1", text="Note")
    story.send()
    story.fill_up().prompt().ask()
    story.set_inbox(claimed=("wk-1",))
    assert only(d.InboxDeclared, story.end("blocked")).messages == ()


def test_a_stop_that_crosses_our_cancel_of_a_stalled_turn_is_still_a_stop():
    story = running()
    story.wake()
    only(d.StallFound, story.tell(i.Probed, effect=story.owed.id, quiet_s=600))
    story.tell(i.TurnEnded, turn=1, outcome="cancelled", by_person=True)
    assert (story.state.phase, story.state.retry) == ("idle", None)


def test_a_message_that_is_queued_in_a_handed_off_session_is_relayed_as_the_persons():
    story = running().fill_up()
    story.hand_off()
    story.begin().tell(i.PersonSpoke)
    story.ask()
    assert only(d.RelayRequested, story.end("blocked")).arrival.by_person


def test_a_note_that_the_person_deleted_is_withdrawn_as_well():
    story = running()
    story.tell(i.NoteWritten, note="wk-1", text="Note")
    story.send()
    assert only(d.InboxDeclared, story.tell(i.MessageRemoved, message="wk-1")).messages == ()


def test_a_handoff_that_is_asked_again_while_a_message_is_being_held_has_cut_work():
    story = running().step()
    story.end()
    story.tell(i.HandoffAsked)
    story.prompt().ask(by_person=True)
    story.tell(i.HandoffCancelAsked)
    story.tell(i.HandoffAsked)
    story.end("blocked")
    story.tell(i.HandoffCancelAsked)
    assert story.state.stop.reason == "handoff-called-off"


@pytest.mark.parametrize(("by_person", "takes_over"), [(False, None), (True, "s")])
def test_a_successor_that_we_woke_with_its_brief_does_not_take_over_again(by_person, takes_over):
    heir = running().fill_up().hand_off()
    heir.begin(late=True, by_person=by_person)
    heir.tell(i.MessageRead, message=heir.state.inbox.ours[0].id, late=True)
    heir.tell(i.TurnEnded, turn=1, outcome="completed", late=True)
    heir.tell(i.Rejoined, turn=1, turn_open=False)
    assert heir.state.inbox.declared.takes_over == takes_over


def retired():
    story = running().fill_up()
    story.hand_off()
    assert story.owed is None
    return story


def test_a_message_to_a_retired_session_is_relayed_although_the_host_died_before_its_turn():
    story = retired()
    story.tell(i.PersonSpoke, late=True)
    assert not is_settled(story.state)
    assert only(d.RelayRequested, story.tell(i.Rejoined, turn=1, turn_open=False)).arrival.by_person
    assert story.tell(i.Rejoined, turn=1, turn_open=False) == []


def written_to_when_retired():
    story = retired()
    story.prompt().ask(by_person=True)
    story.end("blocked")
    return story


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("relayed", [False, True])
def test_reopening_starts_a_turn_for_a_message_that_the_successor_has_not_taken(relayed, stopped):
    story = written_to_when_retired()
    relay = story.owed
    if relayed:
        story.tell(i.EffectDone, effect=relay.id)
    if stopped:
        story.after(1).tell(i.PersonStopped)
    story.tell(i.ResumeAsked, wrote_at=relay.arrival.at if relayed else None)
    assert (story.state.phase, story.state.working) == ("idle", not stopped)


def test_reopening_starts_no_turn_once_the_successor_has_taken_the_message():
    story = written_to_when_retired()
    story.tell(i.EffectDone, effect=story.owed.id)
    story.tell(i.ResumeAsked)
    assert not story.state.working


def test_a_stop_before_the_message_does_not_keep_a_reopened_session_from_answering():
    story = retired()
    story.tell(i.PersonStopped)
    story.after(1).tell(i.PersonSpoke, late=True)
    story.tell(i.Rejoined, turn=1, turn_open=False)
    story.tell(i.ResumeAsked)
    assert story.state.working


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_stop_keeps_a_message_that_is_still_to_be_relayed_from_starting_a_turn(in_turn):
    story = written_to_when_retired()
    assert not story.owed.arrival.quiet
    if in_turn:
        story.prompt().end("cancelled")
    else:
        story.tell(i.PersonStopped)
    assert story.owed.arrival.quiet


def test_a_successor_takes_over_before_it_is_handed_off_itself():
    successor = running().fill_up().hand_off().prompt()
    successor.fail(400, "No tool call found for function call output with call_id abc.")
    assert (successor.state.phase, successor.owed.takes_over, successor.owed.wake) == ("briefing", "s", False)


def test_a_stop_that_a_message_left_without_starting_a_turn_is_not_forgotten():
    story = running()
    story.fail(402)
    story.tell(i.PersonSpoke)
    story.wake()
    story.set_inbox()
    assert (story.state.stop.failure_class, story.state.working) == ("quota", False)


def test_an_unread_note_that_a_stopped_step_put_back_is_withdrawn_once_more():
    story = running()
    story.tell(i.NoteWritten, note="a", text="a")
    story.end()
    assert only(d.InboxDeclared, story.set_inbox(claimed=("a",))).messages == ()
    assert story.set_inbox() == []


def test_a_resume_that_could_not_be_withdrawn_is_not_followed_by_another():
    story = running()
    story.end("cancelled")
    first = only(d.ResumeRequested, story.tell(i.ResumeAsked)).message
    story.send()
    story.tell(i.PersonStopped)
    story.tell(i.ResumeAsked)
    story.begin().set_inbox(waiting=(), claimed=(first,))
    story.tell(i.MessageRead, message=first)
    assert (story.owed, story.inbox, story.state.inbox.ours) == (None, (), ())


def test_a_forwarded_message_that_starts_nothing_does_not_undo_a_persons_stop():
    successor = running().fill_up().hand_off()
    successor.resumed()
    successor.end("cancelled")
    successor.tell(i.Arrived, arrival=Arrival(id="late", source="s", by_person=True))
    only(d.StartAbandoned, successor.set_inbox(woke=False))
    assert successor.state.halted


def test_notes_that_a_held_step_puts_back_reach_the_successor_in_order():
    story = running()
    for note in "ab":
        story.tell(i.NoteWritten, note=note, text=note)
    story.send()
    story.fill_up().prompt().ask()
    story.set_inbox(claimed=("a", "b"))
    assert owed(story.state) is None
    story.end("blocked")
    assert owed(story.state).messages == ()
    assert [message.id for message in story.hand_off().owed.messages[1:]] == ["a", "b"]


def test_work_that_the_person_stopped_is_not_resumed_for_a_message_that_started_no_turn():
    story = running().fill_up()
    story.tell(i.PersonStopped)
    story.tell(i.PersonSpoke)
    story.wake()
    assert story.owed.messages == ()
    only(d.StartAbandoned, story.set_inbox())
    assert not story.state.working


def written_to_the_predecessor():
    old = running().fill_up()
    heir = old.hand_off()
    heir.resumed()
    old.after(10).prompt().ask()
    return only(d.RelayRequested, old.after(3).end("blocked")).arrival, heir


def test_a_message_to_the_predecessor_does_not_undo_a_later_stop_of_the_successor():
    arrival, heir = written_to_the_predecessor()
    heir.after(11).end("cancelled")
    heir.after(5).tell(i.Arrived, arrival=arrival)
    assert (heir.owed.sources, heir.owed.wake, heir.state.halted) == (("s",), False, True)


def test_nor_if_the_stop_comes_between_its_arrival_and_its_turn():
    arrival, heir = written_to_the_predecessor()
    heir.end()
    heir.after(15).tell(i.Arrived, arrival=arrival)
    assert heir.owed.wake
    heir.tell(i.PersonStopped)
    assert (heir.owed.sources, heir.owed.wake, heir.state.halted) == (("s",), False, True)


def test_but_it_ends_an_earlier_stop_although_a_job_has_been_held_since():
    arrival, heir = written_to_the_predecessor()
    heir.after(9).end("cancelled")
    heir.after(5).begin().ask()
    heir.end("blocked")
    heir.tell(i.Arrived, arrival=arrival)
    assert heir.owed.wake


@pytest.mark.parametrize(
    ("stopped_at", "wrote_at", "now", "wakes"),
    [
        (200, 20, 198, False),  # a small step of the clock
        (200, 20, 200 - HOUR, False),
        (200, 210, 211 - HOUR, True),
        (200, 260 - HOUR, 261 - HOUR, True),
        (30 - HOUR, 20, 31 - HOUR, False),
    ],
)
def test_the_later_of_the_two_counts_when_the_clock_is_set_back(stopped_at, wrote_at, now, wakes):
    heir = running()
    began = heir.now
    heir.after(stopped_at).end("cancelled")
    arrival = Arrival(id="late", source="old", by_person=True, at=began + wrote_at * 1000)
    heir.after(now - stopped_at).tell(i.Arrived, arrival=arrival)
    assert heir.owed.wake == wakes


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


def test_a_follow_up_is_answered_although_the_host_died_before_its_turn():
    story = running()
    story.tell(i.PersonSpoke)
    story.end()
    story.tell(i.Rejoined, turn=1, turn_open=False, person_waits=True)
    assert (story.owed.wake, story.owed.messages) == (True, ())


@pytest.mark.parametrize("start", [False, True])
def test_a_note_written_during_a_brief_starts_a_turn_after_the_call_off_only_if_told_to(start):
    story = running()
    story.end()
    story.tell(i.HandoffAsked)
    story.tell(i.NoteWritten, note="a", text="a", start=start)
    story.tell(i.HandoffCancelAsked)
    assert story.state.working == start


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


def test_a_relayed_message_wakes_once_although_the_inbox_was_declared_again_before_the_answer():
    story = running()
    story.end()
    story.tell(i.Arrived, arrival=Arrival(id="late", source="old", by_person=True))
    waking = story.owed
    story.tell(i.NoteWritten, note="a", text="a")
    story.begin().set_inbox(waking)
    story.step().end()
    assert not story.state.working


def test_a_relayed_message_that_the_host_would_not_move_comes_with_the_next_turn():
    story = running()
    story.end()
    story.tell(i.Arrived, arrival=Arrival(id="late", source="old", by_person=True))
    assert only(d.Stopped, story.tell(i.EffectFailed, effect=story.owed.id, reason="No")).reason == "send-failed"
    assert story.owed is None
    assert story.prompt().owed.sources == ("old",)


def test_a_stop_stands_when_the_turn_that_a_job_began_in_our_absence_stalls():
    story = running()
    story.end("cancelled")
    story.begin(late=True).tell(i.Rejoined, turn=2, turn_open=True)
    story.wake()
    only(d.StallFound, story.tell(i.Probed, effect=story.owed.id, quiet_s=600))
    story.end("cancelled")
    assert (story.state.halted, story.all(d.RetryPlanned)) == (True, [])


def test_a_models_wait_stands_when_a_failure_may_be_that_of_the_fallback_being_selected():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    free_at = story.now + 60_000
    story.fail(429, retry_after_s=60)
    story.wake()
    plan = only(d.RetryPlanned, story.prompt().fail(400))
    assert plan.switch_to == MAIN and plan.due >= free_at


def test_a_wait_is_not_cut_by_a_clock_that_is_set_back_and_an_ending_that_is_dated_before_that():
    story = running()
    story.fail(429, retry_after_s=400)
    story.prompt().ask()
    died = story.now
    story.after(-HOUR).tell(i.ClockJumped, by_ms=-HOUR * 1000)
    story.feed(i.TurnFailed(at=died, late=True, turn=2, failure=Failure(code="INTERRUPTED")))
    story.tell(i.Rejoined, turn=2, turn_open=False)
    assert 400_000 <= story.state.retry.due - story.now < 500_000


def test_the_way_back_waits_for_what_the_original_model_stated_before_the_switch_took_effect():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1, return_after_s=5))
    story.fail(503)
    story.wake()
    story.prompt().fail(429, retry_after_s=60)
    assert story.state.chain.fallback.return_at == story.now + 60_000


def test_a_task_that_a_handoff_kept_waiting_starts_when_that_is_called_off_in_a_pause():
    story = Story()
    story.tell(i.TaskGiven, text="Task")
    story.tell(i.PauseAsked)
    story.tell(i.HandoffAsked)
    story.prompt().step().end()
    assert story.state.phase == "briefing"
    story.tell(i.HandoffCancelAsked)
    assert (story.owed.wake, [each.kind for each in story.owed.messages]) == (True, ["task"])


def test_a_resume_that_a_refused_turn_left_in_the_host_is_not_joined_by_a_second():
    story = running()
    story.fail(503)
    first = only(d.ResumeRequested, story.wake())
    story.send()
    story.begin().end("blocked")
    assert only(d.ResumeRequested, story.tell(i.ResumeAsked)).message == first.message
    story.tell(i.EffectDone, effect=story.owed.id)  # it is reopened
    story.send()
    story.tell(i.PersonStopped)
    assert only(d.ResumeRequested, story.tell(i.ResumeAsked)).message == first.message
    story.resumed()
    story.fail(503)
    assert only(d.ResumeRequested, story.wake()).message != first.message


def test_an_answer_that_nothing_waited_says_nothing_of_a_message_that_overtook_it():
    story = running()
    story.end()
    story.tell(i.Arrived, arrival=Arrival(id="late", source="old", by_person=True))
    waking = story.owed
    story.tell(i.PersonSpoke)
    story.set_inbox(waking, woke=False)
    assert story.state.working and story.owed.wake


def test_a_resume_whose_turn_came_too_late_and_was_held_is_not_joined_by_a_second():
    story = running(policy(max_resumes=1))
    story.fail(503)
    story.wake()
    first = story.send().messages[0].id
    only(d.Stopped, story.wake())
    story.begin().ask()
    story.end("blocked")
    assert only(d.ResumeRequested, story.tell(i.ResumeAsked)).message == first
