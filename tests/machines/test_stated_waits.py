"""A model that has told a chain to wait is not asked again before its time, whichever call heard it."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import read_failure
from tests.machines.story import BACKUP, MAIN, capacity_of, only, policy, running

EAGER = policy(fallback_models=(BACKUP,), switch_after=1)


def refuse_brief(story, status, retry_after_s=None):
    failure = read_failure(
        code=None, status=status, message="", retry_after_s=retry_after_s, mask=str, now_ms=story.now
    )
    story.tell(i.BriefFailed, effect=story.owed.id, failure=failure, windows={BACKUP: capacity_of(BACKUP)})


def test_a_wait_binds_the_model_that_was_left_while_its_request_ran():
    story = running(EAGER)
    story.fail(503)
    story.resumed()
    story.now = story.state.chain.fallback.return_at
    story.tell(i.Woke)
    story.tell(i.ModelSelected, effect=story.owed.id, model=MAIN)
    plan = only(d.RetryPlanned, story.fail(429, retry_after_s=90))
    assert (plan.switch_to, plan.delay.total_s) == (None, 90)


@pytest.mark.parametrize("done", [0, 1, 2])
def test_a_wait_binds_a_fallback_whose_selection_and_return_both_cross_the_step(done):
    story = running(EAGER)
    story.fail(503)
    story.wake()
    story.now = story.state.chain.fallback.return_at
    story.prompt()
    for _ in range(done):
        story.tell(i.ModelSelected, effect=story.owed.id, model=story.owed.model)
        story.tell(i.Woke)
    story.fail(429, retry_after_s=90)
    assert story.state.chain.waits[BACKUP].left_ms(story.now) == 90_000


def test_a_wait_that_a_briefs_call_heard_binds_the_successor():
    story = running(EAGER, used=1000)
    story.answer()
    story.end()
    story.tell(i.HandoffAsked)
    refuse_brief(story, 400)
    assert story.owed.model == BACKUP
    refuse_brief(story, 429, retry_after_s=90)
    successor = story.hand_off()
    successor.tell(i.Rejoined, turn=0, turn_open=False)
    successor.resumed()
    assert only(d.RetryPlanned, successor.fail(503)).switch_to is None
    successor.after(90).resumed()
    assert only(d.RetryPlanned, successor.fail(503)).switch_to == BACKUP


@pytest.mark.parametrize("others", [(), ("main/other",)])
def test_a_wait_stands_when_the_host_refuses_the_switch(others):
    story = running(policy(fallback_models=(BACKUP, *others)))
    failed_at = story.now
    story.fail(429, retry_after_s=400)
    story.wake()
    plan = only(d.RetryPlanned, story.tell(i.EffectFailed, effect=story.owed.id, reason="No such model"))
    assert (story.owed, story.state.chain.fallback) == (None, None)
    assert plan.switch_to == "main/other" if others else (plan.switch_to, plan.due) == (None, failed_at + 400_000)


def test_a_wait_past_our_patience_is_not_cut_short_by_going_back():
    story = running(EAGER)
    story.fail(503)
    story.wake()
    story.prompt().ask()
    story.fail(429, retry_after_s=EAGER.recovery.patience_s + 3600)
    assert story.state.stop.reason == "rule"


def briefing_on_the_fallback():
    story = running(EAGER)
    story.answer()
    story.ask()
    story.fail(429, retry_after_s=7200)
    story.resumed(190_000)
    story.end("blocked")
    return story


@pytest.mark.parametrize(("later_s", "asked"), [(0, None), (7200, MAIN)])
def test_a_model_stands_in_for_a_summary_only_after_its_wait(later_s, asked):
    story = briefing_on_the_fallback()
    refuse_brief(story.after(later_s), 400)
    assert (story.owed.model, story.owed.ask_model) == (asked, bool(asked))


@pytest.mark.parametrize(("refused_for_s", "asked"), [(6 * 3600, MAIN), (7400, None), (3600, None)])
def test_a_summary_waits_for_a_stand_in_that_is_free_much_sooner(refused_for_s, asked):
    story = briefing_on_the_fallback()
    refuse_brief(story, 429, refused_for_s)
    main = story.state.chain.waits[MAIN]
    due = main.at + 7_200_000 if asked else story.now + refused_for_s * 1000
    assert story.owed is None
    assert only(d.BriefRequested, story.wake()).model == asked
    assert (story.now, story.owed.model, story.owed.ask_model) == (due, asked, True)


def test_a_stand_in_that_is_waited_for_is_not_asked_early_when_the_summary_starts_over():
    story = briefing_on_the_fallback()
    refuse_brief(story, 429, 6 * 3600)
    story.after(600).prompt().fail(503)
    assert (story.owed.model, story.owed.ask_model) == (None, True)


@pytest.mark.parametrize(("status", "retry_after_s"), [(429, 400), (503, None)])
def test_the_way_back_is_at_the_reset_that_an_earlier_failure_stated(status, retry_after_s):
    story = running(policy(fallback_models=("main/other", BACKUP), switch_after=1))
    story.fail(429, retry_after_s=7200)
    reset_at = story.now + 7_200_000
    story.wake()
    story.prompt().ask()
    story.fail(status, retry_after_s=retry_after_s)
    story.tell(i.EffectFailed, effect=story.owed.id, reason="No such model")
    switch = only(d.ModelSwitchRequested, story.wake())
    assert (switch.to, switch.return_at, switch.at_reset) == (BACKUP, reset_at, True)
