"""What a handoff leaves to the successor, and the turns that cross it."""

import pytest

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import owed
from tests.machines.story import only, running, with_task


def briefed():
    story = running().fill_up()
    story.write_brief()
    return story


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


def test_a_note_that_a_held_step_puts_back_while_briefing_is_withdrawn_again():
    story = running()
    story.tell(i.NoteWritten, note="wk-1", text="Note")
    story.send()
    story.fill_up().prompt().ask()
    story.set_inbox(claimed=("wk-1",))
    assert only(d.InboxDeclared, story.end("blocked")).messages == ()


@pytest.mark.parametrize(("by_person", "takes_over"), [(False, None), (True, "s")])
def test_a_successor_that_we_woke_with_its_brief_does_not_take_over_again(by_person, takes_over):
    heir = running().fill_up().hand_off()
    heir.begin(late=True, by_person=by_person)
    heir.tell(i.MessageRead, message=heir.state.inbox.ours[0].id, late=True)
    heir.tell(i.TurnEnded, turn=1, outcome="completed", late=True)
    heir.tell(i.Rejoined, turn=1, turn_open=False)
    assert heir.state.inbox.declared.takes_over == takes_over


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("message_waited", [False, True])
def test_a_takeover_that_is_made_again_after_the_work_starts_a_turn_for_what_it_moves(late, message_waited):
    heir = running().fill_up().hand_off()
    heir.tell(i.ShutDown)
    heir.begin(late=late)
    heir.tell(i.MessageRead, message=heir.state.inbox.ours[0].id, late=late)
    heir.answer(late=late)
    heir.tell(i.TurnEnded, turn=1, outcome="completed", late=late)
    heir.tell(i.Rejoined, turn=1, turn_open=False)
    assert (heir.owed.takes_over, heir.owed.wake, heir.owed.messages) == ("s", True, ())
    heir.set_inbox(woke=message_waited)
    assert (heir.state.working, heir.owed, heir.state.turn.ending) == (message_waited, None, "completed")


def test_a_successor_takes_over_before_it_is_handed_off_itself():
    successor = running().fill_up().hand_off().prompt()
    successor.fail(400, "No tool call found for function call output with call_id abc.")
    assert (successor.state.phase, successor.owed.takes_over, successor.owed.wake) == ("briefing", "s", False)


@pytest.mark.parametrize("crashed", [False, True])
def test_a_handoff_by_hand_is_declined_until_the_successor_has_read_its_brief(crashed):
    successor = running().fill_up().hand_off()
    brief = successor.send().messages[0]
    successor.begin()
    if crashed:
        successor.fail(code="INTERRUPTED")
    assert only(d.Declined, successor.tell(i.HandoffAsked)).reason.code == "awaits-own-brief"
    successor.tell(i.MessageRead, message=brief.id)
    assert only(d.HandoffRequested, successor.tell(i.HandoffAsked)).by == "person"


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
