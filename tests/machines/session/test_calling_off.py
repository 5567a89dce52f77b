"""A handoff that does not come about."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy.handoff_point import hands_off_at_point
from tests.machines.story import finished, only, running, with_task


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


@pytest.mark.parametrize("start", [False, True])
def test_a_note_written_during_a_brief_starts_a_turn_after_the_call_off_only_if_told_to(start):
    story = running()
    story.end()
    story.tell(i.HandoffAsked)
    story.tell(i.NoteWritten, note="a", text="a", start=start)
    story.tell(i.HandoffCancelAsked)
    assert story.state.working == start


def test_a_task_that_a_handoff_kept_waiting_starts_when_that_is_called_off_in_a_pause():
    story = with_task()
    story.tell(i.PauseAsked)
    story.tell(i.HandoffAsked)
    story.prompt().step().end()
    assert story.state.phase == "briefing"
    story.tell(i.HandoffCancelAsked)
    assert (story.owed.wake, [each.kind for each in story.owed.messages]) == (True, ["task"])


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
