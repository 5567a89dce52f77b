"""Folding, checking, and trying another policy."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from eventstore.log import Commit, Log
from eventstore.recording import Recording
from eventstore.replay import check as checking
from eventstore.replay.check import check
from eventstore.replay.steps import state_at, timeline
from eventstore.replay.what_if import compare, compare_incidents
from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy.settings import Alerts, Budget, Handoff, Policy, Recovery, Rule
from machines.session.decide import DECIDER_VERSION
from machines.session.evolve import evolve
from machines.session.step import Step
from machines.vocabulary import Capacity
from tests.eventstore.stories import Story, exported


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log.db") as log:
        yield log


def outage(log, session="s", policy=None):
    return Story.begin(log, session, policy=policy).turn().step().fail(503).retry().step().end()


def first(log, kind):
    return next(log.reader.records(kinds=[kind]))


def forge_a_completed_turn_without_its_decision(story):
    ended = i.TurnEnded(at=story.at, turn=story.state.turn.number, outcome="completed")
    story.state = evolve(story.state, ended)
    story.log.append([Commit(ended, (), story.state)])


def test_the_state_at_an_event_is_the_one_that_the_session_had(log):
    story = Story.begin(log, "s").turn().step().fail(503)
    then, event = story.state, log.reader.last_id()
    story.retry().step().end()
    assert state_at(log.reader, "s", event) == then
    assert list(timeline(log.reader, ["s"], until_time=then.current.incident.at))[-1] == (
        log.reader.record(event),
        then,
    )


def test_rebuilding_never_decides(log, monkeypatch):
    story = outage(log)
    monkeypatch.setattr(Step, "emit", lambda *_: 1 / 0)
    assert state_at(log.reader, "s", log.reader.last_id()) == story.state
    assert "ZeroDivisionError" in check(log.reader, "s").difference.replayed["error"]


def test_a_true_record_passes(log):
    heir = Story.begin(log, "s").turn().give(i.NoteWritten, note="n", text="Mind the tests").settle().hand_off()
    assert [check(log.reader, session).result for session in ("s", heir.session)] == ["same", "same"]


def test_a_missing_decision_is_a_divergence(log):
    forge_a_completed_turn_without_its_decision(Story.begin(log, "s").turn())
    verdict = check(log.reader, "s")
    assert (verdict.result, verdict.difference.event) == ("diverged", first(log, i.TurnEnded).id)
    assert verdict.difference.recorded == []
    assert verdict.difference.replayed[0]["to"] == "idle"


def test_another_decider_is_a_change_and_hides_no_later_divergence(log, monkeypatch):
    story = Story.begin(log, "s").turn()
    forge_a_completed_turn_without_its_decision(story)
    story.state = log.reader.rebuild("s")
    story.give(i.PauseAsked)
    monkeypatch.setattr(checking, "DECIDER_VERSION", DECIDER_VERSION + 1)
    verdict = check(log.reader, "s")
    assert (verdict.result, verdict.difference.decider) == ("changed", DECIDER_VERSION)

    story.give(i.PolicyAdopted, version=Policy().version, decider=DECIDER_VERSION + 1, policy=Policy())
    forge_a_completed_turn_without_its_decision(story.turn())
    verdict = check(log.reader, "s")
    assert (verdict.result, verdict.difference.event) == ("diverged", log.reader.last_id())


@pytest.mark.parametrize(
    ("damage", "about"),
    [
        ("UPDATE sessions SET state = json_set(state, '$.turn.number', 9)", "state"),
        ("UPDATE sessions SET phase = 'stopped'", "state"),
        ("UPDATE notes SET status = 'read'", "notes"),
    ],
)
def test_a_projection_that_disagrees_with_the_events_is_found(log, damage, about):
    outage(log).give(i.NoteWritten, note="n", text="Too late")
    with closing(sqlite3.connect(log.path)) as connection, connection:
        connection.execute(damage)
    verdict = check(log.reader, "s")
    assert (verdict.result, verdict.difference.about) == ("diverged", about)


def test_a_successor_that_inherited_something_else_is_found(log):
    Story.begin(log, "s").turn().hand_off()
    recording = Recording(
        each._replace(event=replace(each.event, brief="Another")) if isinstance(each.event, i.Inherited) else each
        for each in log.reader.records()
    )
    assert check(recording, "s").difference.about == "inheritance"


def test_a_lower_threshold_hands_off_earlier(log):
    Story.begin(log, "s").turn().step(40_000).step(60_000).step(70_000).end()
    answer = compare(log.reader, "s", Policy(handoff=Handoff(threshold=0.55)))
    assert (answer.result, log.reader.record(answer.event).event.used_tokens) == ("different", 60_000)
    assert answer.did == ()
    assert d.HandoffRequested in map(type, answer.would)


def test_other_evidence_for_the_same_deeds_is_no_difference(log):
    Story.begin(log, "s").turn().step(60_000).fail(503).retry().hand_off()
    renamed = Rule(name="mine", when="server", action="continue")
    policy = Policy(
        handoff=Handoff(max_tokens=80_000), recovery=Recovery(rules=(renamed,)), budget=Budget(tokens=10**9)
    )
    assert compare(log.reader, "s", policy).result == "same"


def test_a_timer_that_only_the_other_policy_sets_is_a_difference(log):
    Story.begin(log, "s").turn().give(i.WaitStarted, on="approval").give(i.WaitEnded, 100).end()
    answer = compare(log.reader, "s", Policy(alerts=Alerts(waiting_after_s=60)))
    assert (answer.result, answer.by_timer, answer.at) == ("different", True, first(log, i.WaitStarted).at + 60_000)
    assert compare(log.reader, "s", Policy(alerts=Alerts(waiting_after_s=120))).result == "same"


def test_a_timer_that_was_late_for_both_is_none(log):
    Story.begin(log, "s").turn().fail(503).give(i.PauseAsked, 500)
    assert compare(log.reader, "s", Policy()).result == "same"


def test_a_probe_that_nobody_made_cannot_be_told(log):
    Story.begin(log, "s").turn().ask().give(i.TurnEnded, 100, turn=1, outcome="completed")
    answer = compare(log.reader, "s", Policy(recovery=Recovery(stall_after_s=30)))
    assert (answer.result, answer.missing) == ("cannot-tell", "probe")


def test_a_phrase_is_looked_for_again_unless_the_text_is_gone(log):
    outage(log)
    redacted = exported(log.reader, "s", redact=True)

    def stopping(phrase, when="server"):
        return Policy(recovery=Recovery(rules=(Rule(when=when, message=phrase, action="stop"),)))

    assert compare(log.reader, "s", stopping("http 503")).result == "different"
    assert compare(log.reader, "s", stopping("teapot")).result == "same"
    answer = compare(redacted, "s", stopping("redacted"))
    assert (answer.result, answer.missing, answer.event) == ("cannot-tell", "text", first(log, i.TurnFailed).id)
    assert compare(redacted, "s", stopping("teapot", when="auth")).result == "same"


def test_an_unrecorded_window_matters_only_where_a_switch_would_come(log):
    outage(log)

    def switching(after):
        return Policy(recovery=Recovery(fallback_models=("other/model",), switch_after=after))

    answer = compare(log.reader, "s", switching(1))
    assert (answer.result, answer.missing) == ("cannot-tell", "window")
    assert compare(log.reader, "s", switching(2)).result == "same"
    assert compare(log.reader, "s", switching(1), {"other/model": Capacity(window=1 << 20)}).result == "different"
    assert compare(log.reader, "s", switching(1), {"other/model": None}).result == "same"


def test_an_edit_is_tried_on_the_latest_incidents(log):
    outage(log, "old"), outage(log, "new")
    Story.begin(log, "quiet").turn().step().end()
    policy = Policy(recovery=Recovery(delay_s=30))
    assert [(each.session, each.result) for each in compare_incidents(log.reader, policy)] == [
        ("new", "different"),
        ("old", "different"),
    ]
    assert len(list(compare_incidents(log.reader, policy, limit=1))) == 1
