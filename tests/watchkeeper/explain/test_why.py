"""`why`, as data."""

import re
from typing import get_args

import pytest

from eventstore.errors import UnknownSession
from eventstore.log import Commit
from machines.events import decisions as d
from machines.events import inputs as i
from machines.outcome import Shortfall
from machines.policy.settings import Handoff, Policy, Recovery, Rule
from machines.session.decide import DECIDER_VERSION
from machines.work import Running
from tests.eventstore.stories import Story
from watchkeeper.explain.phrases import short_id
from watchkeeper.explain.why import explain
from watchkeeper.explain.why.present import _EVIDENCE
from watchkeeper.locales import Say


def told(explanation):
    sentences = [explanation.headline, *(each for section in explanation.sections for each in section.sentences)]
    return "\n".join(f"{each.text} {each.quote}" for each in sentences)


def ids(log, kind):
    return [record.id for record in log.reader.records(kinds=[kind])]


def test_a_handoff_names_its_evidence_and_not_a_later_policy(log):
    policy = Policy(handoff=Handoff(threshold=0.8, threshold_source="HANDOFF_THRESHOLD", max_tokens=95_000))
    story = Story.begin(log, "s", policy=policy).turn().step(10_000).step(15_000).step(75_000)
    heir = story.hand_off().step(9_000)
    story.give(i.PolicyAdopted, version="later", decider=DECIDER_VERSION, policy=Policy())

    explanation = explain(log.reader, "s")
    assert (explanation.subject, explanation.headline.events) == ("handoff", (*ids(log, d.HandoffRequested),))
    for fact in (
        "90,000 tokens, 90.0% of a window of 100,000",
        "DSH's own measure",
        "80,000: the threshold 0.8 (from HANDOFF_THRESHOLD)",
        "max_tokens would have allowed 95,000",
        f"version {policy.version}",
        "Step 2 of turn 1 added 60,000",
        "The brief.",
        short_id(heir.session),
        "prompt of 9,000 tokens",
    ):
        assert fact in told(explanation)


def test_any_event_of_a_handoff_leads_to_it_from_anywhere_in_the_chain(log):
    heir = Story.begin(log, "s").turn().hand_off()
    for kind in (d.HoldRequested, i.BriefWritten, d.HandedOff, i.Inherited):
        assert explain(log.reader, heir.session, *ids(log, kind)) == explain(log.reader, "s")
    assert "It began with a handoff from s." in told(explain(log.reader, heir.session))


def test_growth_is_counted_from_the_last_compaction(log):
    story = Story.begin(log, "s").turn().step(1_000).step(70_000).give(i.HostCompacted, used_tokens=5_000)
    story.step(6_000).hand_off()
    assert "from 6,000 to 90,000" in told(explain(log.reader, "s"))


def test_a_retry_shows_the_error_the_rules_and_the_arithmetic(log):
    rules = (Rule(name="theirs", when="rate-limit", provider="other", action="stop"),)
    story = Story.begin(log, "s", policy=Policy(recovery=Recovery(rules=rules, jitter=0))).turn()
    story.fail(429).retry().fail(429, wait_s=12).retry().step()
    text = told(explain(log.reader, "s"))
    for fact in (
        "Turn 2 failed with 429: HTTP 429",
        "Its class is rate-limit. What decided that: status 429",
        "It is failure 2 since the last good step",
        "Rule theirs was passed over: it is for the provider other.",
        "attempt 2 of 5",
        "min(2 s × 2^1, 60 s) = 4 s",
        "The longest of these counts: 12 s.",
        "It was resumed 12 s later.",
        "The model answered again.",
    ):
        assert fact in text
    assert "It failed again." in told(explain(log.reader, "s", ids(log, i.TurnFailed)[0]))


def test_a_switch_says_which_setting_chose_the_model(log):
    policy = Policy(recovery=Recovery(fallback_models=("other/model",), switch_after=1))
    Story.begin(log, "s", policy=policy).turn().step().fail(503).retry()
    text = told(explain(log.reader, "s", *ids(log, d.ModelSwitchRequested)))
    assert "recovery.switch_after (1), and other/model is the next" in text
    assert "from acme/large to other/model" in text


def test_a_stop_says_how_to_get_going_until_someone_has(log):
    story = Story.begin(log, "s").turn().fail(401)
    assert "Rule auth applied: stop." in told(explain(log.reader, "s"))
    assert "watchkeeper resume s" in told(explain(log.reader, "s"))
    story.give(i.ResumeAsked, 60)
    assert "You got it going again 1 min later." in told(explain(log.reader, "s"))


def test_where_nothing_fired_it_says_why_not_and_how_far_off(log):
    story = Story.begin(log, "s").turn().step(10_000).step(20_000).step(30_000)
    explanation = explain(log.reader, "s")
    assert explanation.subject == "nothing"
    assert "54,900 tokens short" in explanation.headline.text
    assert "10,000 tokens each; at that pace it gets there in 6 more" in told(explanation)
    story.give(i.AutoHandoffSet, enabled=False).step(95_000)
    assert "you turned automatic handoff off" in explain(log.reader, "s").headline.text
    story.give(i.PauseAsked).fail(503)
    assert "because it is paused" in explain(log.reader, "s").headline.text


def test_a_note_is_followed_across_the_chain(log):
    story = Story.begin(log, "s").turn().ask(90_000).give(i.NoteWritten, note="n", text="{Mind} it")
    story.end("blocked").settle().heir.settle()
    explanation = explain(log.reader, "s", *ids(log, i.NoteWritten))
    assert explanation.headline.text == "Note n is read."
    assert "{Mind} it" in told(explanation)


def test_an_event_from_elsewhere_is_refused(log):
    Story.begin(log, "other")
    Story.begin(log, "s")
    with pytest.raises(UnknownSession, match="belongs to other"):
        explain(log.reader, "s", 1)
    with pytest.raises(UnknownSession, match="no event 99"):
        explain(log.reader, "s", 99)


def test_every_sentence_goes_through_the_translator(log):
    Story.begin(log, "s").turn().step().fail(429, 5).retry().fail(401).give(i.ResumeAsked).settle().turn().hand_off()
    for event in range(1, log.reader.last_id() + 1):
        explanation = explain(log.reader, log.reader.record(event).session, event, say=Say("zh"))
        lines = (each.text for section in explanation.sections for each in section.sentences)
        for text in (explanation.headline.text, *(section.title for section in explanation.sections), *lines):
            assert re.search("[一-鿿]", text) and not re.search(
                "[a-z]+ [a-z]+ [a-z]+", text.partition("watchkeeper")[0]
            )


def test_it_names_the_sessions_own_host(log):
    story = Story.begin(log, "s").give(i.Rejoined, turn=0, turn_open=False, host="opencode")
    story.turn().step().hand_off()
    text = told(explain(log.reader, "s"))
    assert "opencode's own measure" in text and "DSH" not in text


def test_a_handoff_that_was_called_off_is_not_promised_again(log):
    story = Story.begin(log, "s").turn().ask(90_000).end("blocked").give(i.HandoffCancelAsked)
    story.give(i.ResumeAsked).settle().turn().step(91_000)
    assert "No handoff is due so far, because its automatic handoff was called off" in told(explain(log.reader, "s"))


def test_a_step_that_the_host_blocked_is_explained_with_its_way_out(log):
    Story.begin(log, "s").turn().end("blocked")
    text = told(explain(log.reader, "s"))
    assert "because DSH refused a step by itself" in text and "watchkeeper resume s" in text


def test_a_long_session_is_not_read_whole(log, monkeypatch):
    story = Story.begin(log, "s").turn()
    step = i.StepFinished(at=story.at, turn=1, step=1, prompt_tokens=1_000)
    log.append([Commit(step, (), story.state)] * 30_000)
    story.hand_off()
    rows, query = [], log.reader.query
    monkeypatch.setattr(log.reader, "query", lambda *arguments: rows.append(query(*arguments)) or rows[-1])
    assert explain(log.reader, "s").subject == "handoff"
    assert sum(map(len, rows)) < 2_200


def test_a_job_that_never_reported_is_explained(log):
    story = Story.begin(log, "s").turn().step()
    story.give(i.TurnEnded, turn=1, outcome="completed", running=Running(jobs=("build",)))
    story.give(i.Woke, story.state.policy.recovery.job_wait_s)
    explanation = explain(log.reader, "s")
    assert "It needs you: job build has not reported" in explanation.headline.text
    sentences = [each for section in explanation.sections for each in section.sentences]
    assert [[*each.events] for each in sentences if "not reported" in each.text] == [ids(log, d.WaitGivenUp)]


def test_whatever_leaves_work_undone_has_its_evidence():
    assert _EVIDENCE.keys() == set(get_args(Shortfall))
