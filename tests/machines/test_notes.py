import pytest

from machines import notes
from machines.chain import Arrival
from machines.events import decisions as d
from machines.events import inputs as i
from machines.vocabulary import Reason
from tests.machines.story import NOON, Story, only, policy, running


def write(story, note, **fields):
    return story.tell(i.NoteWritten, note=note, text=f"text of {note}", **fields)


def statuses(story, note):
    return [moved.status for moved in story.all(d.NoteMoved) if moved.note == note]


def ids(send):
    return [message.id if message.kind == "note" else message.kind for message in send.messages]


def test_a_note_is_read_only_when_it_is_in_the_history():
    story = running()
    write(story, "a")
    assert not story.send().wake
    assert story.owed is None
    story.tell(i.MessageRead, message="a")
    assert story.tell(i.MessageRead, message="a") == []
    assert statuses(story, "a") == ["pending", "delivered", "read"]


def test_a_note_that_the_turn_outran_is_unread_and_leaves_the_inbox():
    story = running()
    write(story, "a")
    story.send()
    story.end()
    assert (story.owed, story.inbox) == (None, ())
    assert statuses(story, "a")[-1] == "unread"
    assert story.prompt().owed is None


def test_a_note_starts_an_idle_session_only_when_told_to():
    story = Story()
    write(story, "a")
    assert (statuses(story, "a"), story.owed) == (["unread"], None)
    write(story, "b", start=True)
    assert ids(story.resumed()) == ["b"]


def test_notes_wait_out_a_backoff_and_arrive_in_order():
    story = running()
    write(story, "a")
    story.send()
    story.fail(429, retry_after_s=60)
    write(story, "b", start=True)
    assert not story.send().wake
    assert ids(story.resumed()) == ["resume", "a", "b"]
    assert story.now == NOON + 60_000


def test_notes_wait_out_a_compaction():
    story = running()
    story.fail(400, "Prompt exceeds maximum context length")
    write(story, "a")
    story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=10)
    assert ids(story.resumed()) == ["resume", "a"]


def test_notes_follow_the_brief_into_the_successor():
    story = running()
    write(story, "a")
    story.send()
    story.fill_up()
    write(story, "b")
    assert ids(story.hand_off().resumed()) == ["brief", "a", "b"]
    assert story.state.chain.notes == ()


def test_notes_kept_through_a_stop_go_with_the_resume():
    story = running()
    write(story, "a")
    story.fail(402)
    write(story, "b")
    assert (statuses(story, "a")[-1], statuses(story, "b"), story.owed) == ("unread", ["unread"], None)
    story.tell(i.ResumeAsked)
    assert ids(story.resumed()) == ["resume", "a", "b"]


def test_a_delivered_note_is_offered_again_after_a_reconnection():
    story = running()
    write(story, "a")
    story.send()
    story.tell(i.Rejoined, turn=1, turn_open=True)
    assert ids(story.owed) == ["a"]


def test_cancelling_takes_a_note_back_unless_a_step_has_it():
    story = running()
    write(story, "a")
    write(story, "b")
    story.send()
    story.tell(i.NoteCancelAsked, note="a")
    assert ids(story.send()) == ["b"]
    story.tell(i.NoteCancelAsked, note="b")
    story.set_inbox(claimed=("b",))
    assert statuses(story, "b")[-1] == "delivered"
    story.tell(i.MessageRead, message="b")
    assert (statuses(story, "a")[-1], statuses(story, "b")[-1]) == ("cancelled", "read")
    assert only(d.Declined, story.tell(i.NoteCancelAsked, note="b"))


def test_a_cancelled_note_that_a_stop_put_back_leaves_the_inbox():
    story = running(policy(budget={"tokens": 5000}))
    story.answer(6000)
    write(story, "a")
    story.send()
    story.ask()
    story.tell(i.NoteCancelAsked, note="a")
    story.set_inbox(claimed=("a",))
    story.end("blocked")
    assert (story.owed, story.inbox, story.state.phase) == (None, (), "stopped")
    assert statuses(story, "a")[-1] == "cancelled"
    story.tell(i.ResumeAsked)
    assert ids(story.resumed()) == ["resume"]


def test_a_refusal_waits_for_the_person_only_if_the_note_had_been_accepted():
    story = running()
    story.tell(i.NoteWritten, note="at-once", text="", refusal=Reason(code="note-empty"))
    write(story, "later")
    story.set_inbox(refused={"later": Reason(code="no-vision")})
    story.fill_up()
    successor = story.hand_off()
    assert ids(successor.resumed()) == ["brief"] and notes.open_notes(successor.state) == {"later"}
    successor.tell(i.NoteCancelAsked, note="later")
    assert notes.open_notes(successor.state) == set()


def test_a_refused_note_holds_up_no_other():
    story = running()
    write(story, "a")
    write(story, "b")
    story.set_inbox(waiting=("b",), refused={"a": Reason(code="no-vision")})
    assert (statuses(story, "a")[-1], statuses(story, "b")[-1], story.owed) == ("refused", "delivered", None)


def test_a_note_for_a_turn_that_completed_after_a_stop_stays_unread_when_a_relayed_message_begins_another():
    story = running().step()
    story.tell(i.Arrived, arrival=Arrival(id="late", source="old", by_person=True))
    story.tell(i.ActorBroke, error="Bug")
    write(story, "a")
    story.end()
    assert story.all(d.NoteMoved)[-1].reason == Reason(code="turn-ended")
    assert ids(story.resumed()) == []
    assert statuses(story, "a")[-1] == "unread"


def test_rows_that_undo_each_other_raise_and_do_not_hang(monkeypatch):
    monkeypatch.setattr(notes, "TABLE", (notes.Row(("pending",), lambda *_: True, "pending"),))
    with pytest.raises(RuntimeError, match="go round in 'pending'"):
        write(running(), "a")
