import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.settings import Rule
from machines.session.owed import is_settled, wake_time
from machines.vocabulary import Abilities
from tests.machines.story import BACKUP, HOUR, MAIN, TINY, Story, capacity_of, only, policy, running


def fail_times(story, count, used=1000, **fields):
    for _ in range(count):
        story.fail(503, **fields)
        story.resumed(used)


def test_the_third_failure_moves_to_the_first_fallback_that_fits():
    story = running(policy(fallback_models=("no/such-model", TINY, BACKUP)), used=100_000)
    fail_times(story, 3, used=100_000)
    assert [retry.switch_to for retry in story.all(d.RetryPlanned)] == [None, None, BACKUP]
    assert story.all(d.RetryPlanned)[-1].unfit == ("no/such-model", TINY)
    assert story.phases[-3:] == ["backing-off", "switched-model", "running"]
    assert story.state.meter.model == BACKUP


def test_switched_model_lasts_until_the_resumed_turn_opens():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    story.fail(503)
    story.wake()
    story.send()
    assert story.state.phase == "switched-model"
    assert story.begin().state.phase == "running"


@pytest.mark.parametrize(("fallback", "waited"), [(BACKUP, False), ("main/other", True)])
def test_a_stated_wait_binds_only_the_provider_that_stated_it(fallback, waited):
    story = running(policy(fallback_models=(fallback,), switch_after=1))
    assert (only(d.RetryPlanned, story.fail(429, retry_after_s=90)).delay.total_s >= 90) == waited


def test_the_original_model_comes_back_after_its_rest():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    fail_times(story, 1)
    switched_at = story.now
    story.answer()
    story.end()
    story.wake()
    assert story.now == switched_at + 1800_000
    assert (story.owed.model, story.owed.expected) == (MAIN, BACKUP)


def test_a_return_that_waits_for_room_needs_an_actor_again_once_the_host_has_compacted():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    fail_times(story, 1)
    story.answer(900_000)
    story.end()
    only(d.ModelReturnPostponed, story.wake())
    assert is_settled(story.state)
    story.tell(i.HostCompacted, used_tokens=1000)
    assert not is_settled(story.state)
    assert only(d.ModelReturnRequested, story.wake()).to == MAIN


def test_it_comes_back_too_if_the_session_was_joined_in_the_step_that_failed():
    story = Story(policy(fallback_models=(BACKUP,), switch_after=1))
    story.tell(i.Rejoined, turn=1, turn_open=True, model=MAIN)
    fail_times(story, 1)
    story.answer()
    story.end()
    story.wake()
    assert (story.owed.model, story.owed.expected) == (MAIN, BACKUP)


def test_without_a_gate_it_comes_back_to_the_model_that_was_last_chosen():
    story = Story(policy(fallback_models=(BACKUP,), switch_after=1))
    story.tell(i.Rejoined, turn=0, turn_open=False, model=TINY, abilities=Abilities(gate=False))
    story.tell(i.ModelChosen, model=MAIN)
    story.prompt().fail(503)
    story.wake()
    assert (story.owed.expected, story.state.chain.fallback.original) == (MAIN, MAIN)


def test_without_a_gate_a_model_that_the_person_chose_ends_the_fallback_too():
    story = Story(policy(fallback_models=(BACKUP,), switch_after=1))
    story.tell(i.Rejoined, turn=1, turn_open=True, model=MAIN, abilities=Abilities(gate=False))
    fail_times(story, 1)
    story.tell(i.ModelChosen, model="main/other")
    story.fail(503)
    story.wake()
    assert story.state.chain.fallback.original == "main/other"


def test_a_crash_that_is_dated_before_a_set_back_does_not_bring_the_return_forward():
    story = running(policy(fallback_models=(BACKUP,)))
    story.fail(429, retry_after_s=3000)
    story.resumed()
    last_event_at = story.now
    story.after(-600).tell(i.Rejoined, turn=2, turn_open=True)
    due = story.state.chain.fallback.return_at
    story.feed(i.TurnFailed(at=last_event_at, turn=2, failure=Failure("INTERRUPTED"), late=True))
    story.tell(i.Rejoined, turn=2, turn_open=False)
    assert story.state.chain.fallback.return_at == due == story.now + 3000_000
    assert story.state.retry.due < story.now + 10_000


def test_a_model_that_the_person_chose_is_left_alone():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    fail_times(story, 1)
    story.model = TINY
    story.step().end()
    assert story.is_quiet


def test_continue_with_switches_on_the_first_retry():
    story = running(policy(rules=(Rule(when="quota", action="continue-with", to=BACKUP),)))
    story.fail(402)
    story.resumed()
    assert story.state.meter.model == BACKUP


def test_a_models_wait_stands_when_a_failure_may_be_that_of_the_fallback_being_selected():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1))
    free_at = story.now + 60_000
    story.fail(429, retry_after_s=60)
    story.wake()
    plan = only(d.RetryPlanned, story.prompt().fail(400))
    assert plan.switch_to == MAIN and plan.due >= free_at


def test_the_way_back_waits_for_what_the_original_model_stated_before_the_switch_took_effect():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1, return_after_s=5))
    story.fail(503)
    story.wake()
    story.prompt().fail(429, retry_after_s=60)
    assert story.state.chain.fallback.return_at == story.now + 60_000


def failed_again_before_the_switch_was_answered():
    story = running(policy(fallback_models=("main/other", BACKUP), switch_after=1))
    story.fail(503)
    story.wake()
    story.prompt().ask()
    assert only(d.RetryPlanned, story.fail(429, retry_after_s=60)).switch_to == BACKUP
    return story


@pytest.mark.parametrize("was_made", [True, False])
def test_a_switch_starts_from_the_outcome_of_the_one_before(was_made):
    story = failed_again_before_the_switch_was_answered()
    assert story.after(10).tell(i.Woke) == []
    if was_made:
        story.model = "main/other"
        story.tell(i.ModelSelected, effect=story.owed.id, model=story.model)
    else:
        story.tell(i.EffectFailed, effect=story.owed.id, reason="No such model")
    story.resumed()
    assert (story.model, story.state.chain.fallback.original) == (BACKUP, MAIN)


def test_a_resume_by_hand_goes_to_the_fallback_being_selected_and_keeps_the_way_back():
    story = failed_again_before_the_switch_was_answered()
    story.tell(i.ResumeAsked)
    story.resumed()
    assert (story.model, story.state.chain.fallback.original) == ("main/other", MAIN)


def test_a_switch_that_follows_an_unanswered_return_still_goes_back_to_the_own_model():
    story = running(policy(fallback_models=(BACKUP, "main/other"), switch_after=1))
    fail_times(story, 1)
    story.now = story.state.chain.fallback.return_at
    only(d.ModelReturnRequested, story.tell(i.Woke))
    story.fail(503)
    story.after(10).tell(i.Woke)
    story.model = MAIN
    story.tell(i.ModelChosen, model=MAIN, capacity=capacity_of(MAIN))
    story.tell(i.ModelSelected, effect=story.owed.id, model=MAIN)
    story.resumed()
    fallback = story.state.chain.fallback
    assert (story.model, fallback.original, fallback.capacity) == ("main/other", MAIN, capacity_of(MAIN))


def test_a_return_starts_from_the_outcome_of_the_switch():
    story = running(policy(fallback_models=(BACKUP,), switch_after=1, return_after_s=5))
    story.fail(503)
    story.wake()
    assert story.after(10).tell(i.Woke) == []
    story.send()
    assert wake_time(story.state) <= story.now
    assert only(d.ModelReturnRequested, story.wake()).source == BACKUP


def test_a_resume_that_ends_a_long_pause_is_not_lost_to_an_unanswered_switch():
    story = failed_again_before_the_switch_was_answered()
    story.tell(i.PauseAsked)
    assert only(d.ResumeRequested, story.after(24 * HOUR).tell(i.ResumeAsked)).by_person


def test_a_switch_that_is_refused_after_a_turn_got_in_keeps_the_way_back():
    story = running(policy(fallback_models=("main/other", BACKUP), switch_after=1))
    fail_times(story, 1)
    story.fail(503)
    story.wake()
    story.prompt().tell(i.EffectFailed, effect=story.owed.id, reason="No such model")
    story.step().end()
    back = only(d.ModelReturnRequested, story.wake())
    assert (back.source, back.to) == ("main/other", MAIN)


def test_the_end_of_a_short_pause_keeps_the_switch_that_waits_for_the_one_before():
    story = failed_again_before_the_switch_was_answered()
    story.tell(i.PauseAsked)
    assert story.after(30).tell(i.ResumeAsked) == []
    story.tell(i.ModelSelected, effect=story.owed.id, model="main/other")
    assert only(d.ModelSwitchRequested, story.wake()).to == BACKUP


def test_a_switch_that_was_made_and_reported_as_failed_keeps_the_way_back():
    story = running(policy(fallback_models=(BACKUP,)))
    story.fail(429, retry_after_s=7200)
    story.wake()
    story.model = BACKUP
    story.prompt().ask()
    story.tell(i.EffectFailed, effect=story.owed.id, reason="Could not save the session")
    story.step().end()
    assert only(d.ModelReturnRequested, story.wake()).to == MAIN
