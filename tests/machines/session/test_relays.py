"""What reaches a handed-off session moves to its successor, or is answered when it is reopened."""

import pytest

from machines.chain import Arrival
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import is_settled
from tests.machines.story import HOUR, only, running


def retired():
    story = running().fill_up()
    story.hand_off()
    assert story.owed is None
    return story


def written_to_when_retired():
    story = retired()
    story.prompt().ask(by_person=True)
    story.end("blocked")
    return story


def written_to_the_predecessor():
    old = running().fill_up()
    heir = old.hand_off()
    heir.resumed()
    old.after(10).prompt().ask()
    return only(d.RelayRequested, old.after(3).end("blocked")).arrival, heir


def test_a_message_that_is_queued_in_a_handed_off_session_is_relayed_as_the_persons():
    story = running().fill_up()
    story.hand_off()
    story.begin().tell(i.PersonSpoke)
    story.ask()
    assert only(d.RelayRequested, story.end("blocked")).arrival.by_person


def test_a_message_to_a_retired_session_is_relayed_although_the_host_died_before_its_turn():
    story = retired()
    story.tell(i.PersonSpoke, late=True)
    assert not is_settled(story.state)
    assert only(d.RelayRequested, story.tell(i.Rejoined, turn=1, turn_open=False)).arrival.by_person
    assert story.tell(i.Rejoined, turn=1, turn_open=False) == []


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


@pytest.mark.parametrize("by_person", [False, True])
@pytest.mark.parametrize("already_held", [False, True])
@pytest.mark.parametrize("written_to", [False, True])
def test_reopening_during_a_wake_up_does_not_take_the_cut_work_back(written_to, already_held, by_person):
    story = written_to_when_retired() if written_to else retired()
    if written_to:
        story.tell(i.EffectDone, effect=story.owed.id)
    story.prompt() if by_person else story.begin()
    if already_held:
        story.ask()
    story.tell(i.ResumeAsked)
    if not already_held:
        story.ask()
        assert story.is_held != by_person
    story.end("blocked" if story.is_held else "completed")
    assert (story.all(d.ResumeRequested), story.state.working) == ([], already_held and by_person)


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


def test_a_forwarded_message_that_starts_nothing_does_not_undo_a_persons_stop():
    successor = running().fill_up().hand_off()
    successor.resumed()
    successor.end("cancelled")
    successor.tell(i.Arrived, arrival=Arrival(id="late", source="s", by_person=True))
    only(d.StartAbandoned, successor.set_inbox(woke=False))
    assert successor.state.halted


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


@pytest.mark.parametrize("arrives_after", [1, 80, 100, 10 * HOUR])
@pytest.mark.parametrize("written_first", [True, False])
def test_a_set_back_that_we_saw_still_counts_once_the_clock_has_caught_up(written_first, arrives_after):
    heir = running().after(200)
    before = heir.now - 20_000
    heir.after(-90).tell(i.ClockJumped, by_ms=-90_000)
    heir.after(1).end("cancelled")
    heir.after(arrives_after)
    arrival = Arrival(id="late", source="old", by_person=True, at=before if written_first else heir.now)
    heir.tell(i.Arrived, arrival=arrival)
    assert heir.owed.wake != written_first


def test_a_message_and_then_a_stop_keep_their_order_after_a_set_back():
    heir = running().after(-HOUR)
    heir.tell(i.ClockJumped, by_ms=-HOUR * 1000)
    arrival = Arrival(id="late", source="old", by_person=True, at=heir.now)
    heir.after(1).end("cancelled")
    heir.after(1).tell(i.Arrived, arrival=arrival)
    assert not heir.owed.wake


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


def test_an_answer_that_nothing_waited_says_nothing_of_a_message_that_overtook_it():
    story = running()
    story.end()
    story.tell(i.Arrived, arrival=Arrival(id="late", source="old", by_person=True))
    waking = story.owed
    story.tell(i.PersonSpoke)
    story.set_inbox(waking, woke=False)
    assert story.state.working and story.owed.wake


def test_a_message_that_a_retired_session_refused_while_we_were_down_goes_to_the_successor():
    story = running().fill_up()
    assert story.hand_off().owed.takes_over == "s"  # which has the host refuse its steps without us
    story.tell(i.PersonSpoke, late=True)
    story.begin(by_person=True, late=True).tell(i.TurnEnded, turn=2, outcome="blocked", late=True)
    story.tell(i.Rejoined, turn=2, turn_open=False)
    assert (story.state.phase, story.owed.arrival.by_person) == ("handed-off", True)
