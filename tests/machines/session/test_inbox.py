"""Our tasks, resumes and notes are read once and in order, whatever crosses them."""

from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import is_settled
from tests.machines.story import BACKUP, Story, only, policy, running, with_task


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


def test_a_note_that_the_person_deleted_is_withdrawn_as_well():
    story = running()
    story.tell(i.NoteWritten, note="wk-1", text="Note")
    story.send()
    assert only(d.InboxDeclared, story.tell(i.MessageRemoved, message="wk-1")).messages == ()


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


def test_a_follow_up_is_answered_although_the_host_died_before_its_turn():
    story = running()
    story.tell(i.PersonSpoke)
    story.end()
    story.tell(i.Rejoined, turn=1, turn_open=False, person_waits=True)
    assert (story.owed.wake, story.owed.messages) == (True, ())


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


def test_a_resume_whose_turn_came_too_late_and_was_held_is_not_joined_by_a_second():
    story = running(policy(max_resumes=1))
    story.fail(503)
    story.wake()
    first = story.send().messages[0].id
    only(d.Stopped, story.wake())
    story.begin().ask()
    story.end("blocked")
    assert only(d.ResumeRequested, story.tell(i.ResumeAsked)).message == first


def test_a_follow_up_behind_a_cut_turn_does_not_take_the_resumes_place():
    story = running()
    story.tell(i.PersonSpoke)
    story.fail(503)
    assert [message.kind for message in story.resumed().messages] == ["resume"]  # which `wake` gives a step alone
    story.answer()
    story.end()
    assert not story.state.working


def test_a_resume_that_the_model_never_answered_is_not_repeated_in_full():
    story, again = running(), []
    for answered in (False, False, False, True, False):
        story.fail(429)
        again.append(story.resumed().messages[0].resume.again)
        if answered:
            story.answer()
    assert again == [False, True, True, True, False]
