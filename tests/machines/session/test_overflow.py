"""A history that the provider refuses is compacted, or handed off."""

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from tests.machines.story import only, running

OVERFLOW = (400, "prompt is too long: 205030 tokens > 200000 maximum")


def test_an_overflow_is_compacted_and_continued_if_it_shrank():
    story = running()
    story.fail(*OVERFLOW)
    story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=300)
    assert story.resumed().messages[0].resume.action == "compact"
    assert story.phases[-3:] == ["failed", "compacting", "running"]


@pytest.mark.parametrize("after", [1000, 999, 2000])
def test_a_compaction_that_frees_nothing_leads_to_a_handoff(after):
    story = running()
    story.fail(*OVERFLOW)
    decisions = story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=after)
    assert only(d.HandoffRequested, decisions).by == "compaction"


def test_a_session_too_long_to_compact_or_summarise_hands_off_on_the_ledger_alone():
    story = running()
    story.fail(*OVERFLOW)
    story.tell(i.EffectFailed, effect=story.owed.id, reason="too long")
    story.tell(i.BriefFailed, effect=story.owed.id, failure=story.all(i.TurnFailed)[0].failure)
    assert story.owed.ask_model is False
    assert story.hand_off().owed.wake


def test_compactions_without_a_good_step_are_capped_and_so_is_the_handoff_after_them():
    story = running()
    for _ in range(2):
        story.fail(*OVERFLOW)
        story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=300)
        story.resumed()
    story.fail(*OVERFLOW)
    successor = story.hand_off()
    successor.resumed()
    assert only(d.Stopped, successor.fail(*OVERFLOW)).reason == "no-rule"


def test_malformed_history_is_handed_off_once():
    malformed = (400, "No tool call found for function call output with call_id abc.")
    story = running()
    story.fail(*malformed)
    successor = story.hand_off()
    successor.resumed()
    assert only(d.Stopped, successor.fail(*malformed)).reason == "rule"


def test_the_output_limit_is_continued_a_bounded_number_of_times_and_never_compacted():
    story = running()
    for _ in range(3):
        story.answer(cut=True)
        story.fail(code="MAX_TOKENS")
        story.resumed()
    story.answer(cut=True)
    story.fail(code="MAX_TOKENS")
    assert story.state.phase == "stopped"
    assert story.all(d.CompactionRequested) == []
