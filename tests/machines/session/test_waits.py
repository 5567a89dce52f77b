"""A turn that waits on the person."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import owed_alerts
from tests.machines.story import HOUR, NOON, Story, only, running


def test_an_approval_that_was_cancelled_leaves_the_next_step_supervised():
    story = running()
    story.tell(i.WaitStarted, on="approval")
    story.ask(900_000)
    assert (story.state.phase, story.is_held) == ("pressured", True)


@pytest.mark.parametrize("on", ["question", "approval"])
def test_a_wait_keeps_its_kind_at_first_contact(on):
    story = Story()
    story.tell(i.Rejoined, turn=3, turn_open=True, waiting_on=on)
    assert (story.state.phase, story.state.turn.on) == ("waiting", on)


def test_neither_a_wait_nor_the_time_after_a_stop_in_it_is_work():
    story = running().after(5)
    story.tell(i.WaitStarted, on="question")
    story.after(HOUR).end("cancelled")
    story.after(HOUR).prompt().step()
    assert story.state.meter.worked_ms == 5000


def test_a_crash_during_a_question_is_dated_when_it_is_found():
    story = running()
    story.tell(i.WaitStarted, on="question")
    lost = only(d.TurnLost, story.after(HOUR).tell(i.Rejoined, turn=1, turn_open=False))
    assert (lost.at, story.state.stop.reason, len(owed_alerts(story.state))) == (NOON + HOUR * 1000, "unanswered", 1)


def test_a_wait_on_the_person_is_reported_once_and_never_probed_or_answered():
    story = running()
    story.tell(i.WaitStarted, on="question")
    assert only(d.Notified, story.wake()).alert
    assert story.now == NOON + 300_000
    assert story.is_quiet
    assert only(d.Stopped, story.fail(code="INTERRUPTED")).reason == "unanswered"
