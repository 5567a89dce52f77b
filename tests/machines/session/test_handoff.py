import pytest

from machines import effects as fx
from machines.chain import Arrival
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.handoff_point import limit_of
from machines.vocabulary import Carried
from tests.machines.story import HOUR, MAIN, Story, only, policy, running


def holds(decisions):
    return any(isinstance(decision, d.HoldRequested) for decision in decisions)


@pytest.mark.parametrize(
    ("handoff", "gauge", "point", "source"),
    [
        ({}, {"compaction_point": 678_464}, 678_464, "compaction"),
        ({}, {"window": 32_000}, 27_200, "threshold"),
        ({"threshold": 0.5}, {"compaction_point": 678_464}, 500_000, "threshold"),
        ({"models": {MAIN: 0.6}}, {}, 600_000, "threshold"),
        ({"max_tokens": 250_000}, {}, 250_000, "max_tokens"),
        ({"max_tokens": 250_000}, {"window_tokens": None}, 250_000, "max_tokens"),
    ],
)
def test_the_handoff_point_is_the_lowest_limit(handoff, gauge, point, source):
    story = Story(policy(handoff)).prompt()
    assert story.ask(point - 1, **gauge) == []
    reading = only(d.HandoffRequested, story.ask(point, **gauge)).reading
    assert (reading.used_tokens, reading.limit.tokens, reading.limit.source) == (point, point, source)


def test_an_unknown_window_has_no_point():
    story = Story().prompt()
    assert story.ask(5_000_000, window_tokens=None) == []
    assert limit_of(story.state) is None


def test_briefing_starts_only_once_the_step_is_held_and_ends_in_one_successor():
    story = running()
    assert holds(story.ask(900_000, goal_armed=True))
    assert (story.state.phase, story.owed) == ("pressured", None)
    story.end("blocked")
    successor = story.hand_off()
    assert story.phases == ["idle", "running", "pressured", "briefing", "handed-off"]
    assert story.owed is None
    send = successor.owed
    assert ([message.text for message in send.messages], send.takes_over, send.arm_goal) == (["BRIEF"], "s", True)
    assert successor.state.predecessor == "s"


def test_a_verdict_that_came_too_late_is_logged_and_decided_again():
    story = running()
    only(d.HandoffRequested, story.ask(900_000))
    assert only(d.VerdictMissed, story.answer(900_000))
    assert only(d.HandoffRequested, story.ask(910_000)).reading.used_tokens == 910_000


def test_a_turn_that_finishes_past_the_point_spends_nothing_until_the_next_message():
    story = running()
    story.answer(900_000)
    story.end()
    assert (story.state.phase, story.owed) == ("pressured", None)
    assert holds(story.prompt().ask(900_000, by_person=True))
    story.end("blocked")
    assert story.state.phase == "briefing"


def test_pressure_ends_when_the_history_shrinks():
    story = running()
    story.answer(900_000)
    story.end()
    story.tell(i.HostCompacted, used_tokens=50_000)
    assert story.state.phase == "idle"


@pytest.mark.parametrize("off", ["policy", "session", "pause"])
def test_automatic_handoff_can_be_turned_off(off):
    story = running(policy({"auto": off != "policy"}))
    if off != "policy":
        story.tell(i.AutoHandoffSet, enabled=False) if off == "session" else story.tell(i.PauseAsked)
    assert not holds(story.ask(900_000))
    assert story.state.phase == "pressured"


def test_a_handoff_by_hand_is_at_once_when_idle_and_else_at_the_next_boundary():
    idle, busy = running(), running()
    idle.end()
    for story in (idle, busy):
        story.tell(i.HandoffAsked, direction="docs last")
    assert (idle.owed.direction, idle.owed.unfinished) == ("docs last", False)
    assert busy.owed is None
    assert holds(busy.ask())
    busy.end("blocked")
    assert busy.owed.unfinished


def test_a_second_request_is_declined():
    story = running().fill_up()
    assert only(d.Declined, story.tell(i.HandoffAsked))
    story.hand_off()
    assert only(d.Declined, story.tell(i.HandoffAsked))


def test_a_failed_brief_is_retried_by_the_rules_and_then_left_out():
    story = running().fill_up()
    for _ in range(2):
        failed = story.tell(i.BriefFailed, effect=story.owed.id, failure=Failure(status=429, wait_s=30))
        assert only(d.BriefPostponed, failed).due == story.now + 30_000
        assert story.owed is None
        story.wake()
    story.tell(i.BriefFailed, effect=story.owed.id, failure=Failure(status=429))
    assert story.owed.ask_model is False
    story.hand_off()
    assert not story.state.current.summarised


def test_a_handoff_that_cannot_finish_leaves_the_session_usable_and_can_be_retried():
    story = running().fill_up()
    story.write_brief()
    creating = story.owed
    story.tell(i.EffectFailed, effect=creating.id, reason="no such preset")
    assert (story.state.stop.reason, story.state.stop.detail) == ("handoff-failed", "no such preset")
    assert not holds(story.prompt().ask(900_000, by_person=True))
    story.end()
    story.tell(i.HandoffAsked)
    assert story.write_brief() and story.owed.key == creating.key


@pytest.mark.parametrize("stop", [i.PersonStopped, i.HandoffCancelAsked])
def test_a_persons_stop_calls_the_briefing_off(stop):
    story = running().fill_up()
    brief = story.owed
    story.tell(stop)
    assert story.tell(i.BriefWritten, effect=brief.id, text="BRIEF", carried=Carried(), author="model") == []
    assert (story.state.phase, story.owed, story.inheritance) == ("stopped", None, None)


def test_a_step_that_ran_during_the_briefing_calls_it_off():
    story = running().fill_up().prompt()
    assert only(d.HandoffCalledOff, story.answer(900_000)).reason == "step-ran"
    assert holds(story.ask(900_000))


def test_a_successor_that_starts_past_the_point_stops():
    successor = running().fill_up().hand_off()
    successor.resumed()
    successor.answer(900_000)
    successor.ask(900_000)
    assert only(d.Stopped, successor.end("blocked")).reason == "successor-too-full"


def test_a_chain_that_does_nothing_new_stops():
    story = running().fill_up().hand_off(actions=5)
    for _ in range(2):
        story.resumed()
        story = story.fill_up().hand_off(actions=5)
    story.resumed()
    assert only(d.Stopped, story.fill_up().write_brief(actions=5)).reason == "no-progress"


def test_ten_handoffs_with_no_word_from_the_person_stop_the_chain():
    story = running()
    for _ in range(10):
        story = story.fill_up().hand_off()
        story.resumed()
    assert story.fill_up().state.stop.reason == "too-many-handoffs"
    assert len(story.state.chain.earlier) == 10


def test_the_budget_belongs_to_the_chain():
    successor = running(policy(budget={"tokens": 1500})).fill_up().hand_off()
    successor.resumed()
    successor.answer(600)
    assert holds(successor.ask())


@pytest.mark.parametrize("by_person", [True, False])
def test_what_wakes_a_retired_session_is_held_and_relayed(by_person):
    story = running().fill_up()
    story.hand_off()
    assert holds(story.begin(by_person=by_person).ask(by_person=by_person))
    story.end("blocked")
    assert (story.owed.arrival.source, story.owed.arrival.by_person) == ("s", by_person)


@pytest.mark.parametrize("how", ["stopped", "paused", "halted", "backing-off"])
def test_only_a_persons_message_wakes_a_chain_that_is_held_back(how):
    story = running()
    if how == "paused":
        story.tell(i.PauseAsked)
        story.end()
    elif how == "halted":
        story.end("cancelled")
    else:
        story.fail(402 if how == "stopped" else 503)
    story.tell(i.Arrived, arrival=Arrival(id="job", source="old"))
    assert story.owed is None
    story.tell(i.Arrived, arrival=Arrival(id="person", source="old", by_person=True))
    assert (story.owed.sources, story.owed.wake) == (("old",), True)


def test_resume_reopens_a_retired_session_and_does_not_hand_it_off_again():
    story = running().fill_up()
    story.hand_off()
    story.tell(i.ResumeAsked)
    assert isinstance(story.owed, fx.Reopen)
    assert not holds(story.prompt().ask(900_000, by_person=True))


def test_the_host_can_be_left_to_compact_first():
    story = running(policy({"compact_first": 2}))
    for number in (1, 2):
        assert only(d.CompactionAllowed, story.ask(700_000, compaction_point=678_464)).number == number
        story.tell(i.HostCompacted, used_tokens=50_000)
    assert holds(story.ask(700_000, compaction_point=678_464))


def test_a_compaction_that_leaves_the_context_past_the_point_is_not_waited_for_again():
    story = running(policy({"compact_first": 2}))
    story.ask(700_000, compaction_point=678_464)
    story.tell(i.HostCompacted, used_tokens=690_000)
    assert holds(story.ask(690_000, compaction_point=678_464))


@pytest.mark.parametrize("then", [i.HandoffAsked, i.ResumeAsked])
def test_a_failed_handoff_of_a_finished_session_never_tells_a_model_to_go_on(then):
    story = running()
    story.end()
    story.tell(i.HandoffAsked)
    story.tell(i.EffectFailed, effect=story.owed.id, reason="no such preset")
    story.tell(then)
    assert story.owed.messages == () if then is i.ResumeAsked else not story.owed.unfinished


def at_rest_for_a_day(*failure):
    story = running()
    if failure:
        story.tell(i.PauseAsked)
        story.fail(*failure)
    else:
        story.end()
    return story.after(24 * HOUR)


@pytest.mark.parametrize(
    ("failure", "asked", "phase"),
    [((), i.HandoffAsked, "briefing"), ((400, "maximum context length exceeded"), i.ResumeAsked, "compacting")],
)
def test_work_is_overdue_from_when_it_was_asked_for_and_not_from_the_last_turn(failure, asked, phase):
    story = at_rest_for_a_day(*failure)
    story.tell(asked)
    story.after(5).tell(i.Rejoined, turn=1, turn_open=False)
    assert story.state.phase == phase
    story.after(9 * HOUR).tell(i.Rejoined, turn=1, turn_open=False)
    assert (story.state.stop.reason, story.state.stop.used) == ("overdue", 9)


@pytest.mark.parametrize("cut", [i.ShutDown, i.Rejoined])
def test_finished_work_is_not_told_to_go_on_after_its_handoff_was_cut(cut):
    story = at_rest_for_a_day()
    story.tell(i.HandoffAsked)
    story.after(9 * HOUR).tell(cut, **({"turn": 1, "turn_open": False} if cut is i.Rejoined else {}))
    assert story.state.phase == "stopped"
    story.tell(i.ResumeAsked)
    assert story.send().messages == ()
    assert (story.state.working, story.state.turn.ending) == (False, "completed")
