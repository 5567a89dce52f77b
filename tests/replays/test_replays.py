"""Every file in replays/ is a test, and these tests can fail."""

import inspect
import re
import textwrap

import pytest
from msgspec.structs import replace

from eventstore.recording import read_recording
from eventstore.replay.check import check
from eventstore.replay.what_if import compare
from machines.events.inputs import BriefWritten, PolicyAdopted
from machines.policy import handoff_point as pressure
from machines.policy import rules
from machines.policy.settings import DEFAULT_RULES, Policy
from machines.session.actions import handoff
from machines.vocabulary import Capacity
from tests.eventstore.stories import exported
from tests.replays import REPLAYS, record
from tests.replays.renew import renewed
from tests.replays.rows import NAMES, rows_in
from watchkeeper.explain.why import explain

FILES = sorted(REPLAYS.glob("*.jsonl"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)

# The rows that no recording takes, by the reason. The exploration in tests/machines takes every row.
NOT_RECORDED = {
    "it is for a host that cannot hold a step, or does not close a crashed turn in its own log": [
        "ANY | GATE | no(can_hold)",
        "pressured | TurnEnded | no(has_gate), no(halted), due_for_handoff, no(limit_reached)",
        "ANY | Rejoined | turn_lost",
    ],
    "it is for a host that cannot take a note back": ["AT_REST | THEN | note_missed_last_step, no(budget_spent)"],
    "DSH would have to refuse a call, or take a message and start no turn": [
        "IN_TURN, briefing | EffectFailed | watch_refused",
        "OPEN_TO_WORK | InboxSet, EffectFailed | ours_refused",
        "OPEN_TO_WORK | Woke | start_missed, no(start_was_ours)",
        "AT_REST | Woke | start_missed, ended(stopped)",
        "BETWEEN_TURNS | Woke | start_missed",
        "ANY | Woke | start_missed",
    ],
    "something must happen in the milliseconds between a held step and the end of its turn": [
        "ANY | StepAsked, StepFinished | was_holding, no(holding)",
        "LIVE | THEN | handoff_asked_by(limit), no(turn_open)",
        "LIVE | THEN | handoff_asked_by(limit), no(holding)",
        "AT_REST | THEN | resting, ended(held), no(may_be_waiting)",
        "LIVE | HandoffAsked | handoff_asked, holding",
        "IN_TURN | ResumeAsked | turn_open, halted",
    ],
    "something must happen in the milliseconds between a message and its turn": [
        "LIVE, briefing | Rejoined | working, no(turn_open), no(retry_planned), no(paused), overdue",
        "briefing, handed-off | Rejoined | starting",
        "BETWEEN_TURNS | THEN | handoff_asked, resting",
        "AT_REST | THEN | resting, left_waiting, no(set_aside)",
        "OPEN_TO_WORK | MessageRemoved | starting, ours_deleted",
        "OPEN_TO_WORK | HandoffAsked | awaits_own_brief",
        "handed-off | THEN | person_waits, resting",
        "stopped | ShutDown | starting",
    ],
    "no scene lets a turn past the gate and then fails it, or gives a command before its step ends": [
        "briefing | FAILURES",
        "stopped | HandoffAsked | turn_open, no(holding), no(halted)",
        "stopped | ResumeAsked | turn_open, no(holding)",
    ],
    "no scene has an alert channel or a long outage of DSH": [
        "ANY | EffectFailed | alert_has_tries_left",
        "ANY | HostWasDown | down_for_long",
    ],
    "the API refuses it first": ["ANY | NoteCancelAsked | note_is_gone"],
    "it takes a bug of ours": ["NOT_RETIRED | ActorBroke | no(stopped_as(bug))"],
}


def broken(recordings=FILES):
    return {path.stem for path in recordings if not passes(read_recording(path))}


def passes(recording):
    return all(check(recording, session).result == "same" for session in recording.sessions)


def policy_of(recording):
    """The last that it was decided under."""
    return [*recording.records(kinds=[PolicyAdopted])][-1].event.policy


@each_file
def test_the_same_decisions_come_out(path):
    recording = read_recording(path)
    for session in recording.sessions:
        verdict = check(recording, session)
        assert verdict.result == "same", (
            f"`watchkeeper replay {path} --check` shows the difference; if it is meant, `make renew-recordings`"
        )


@each_file
def test_they_still_come_out_without_the_text(path):
    recording = read_recording(path)
    assert passes(exported(recording, recording.sessions[0], redact=True))


@each_file
def test_every_event_can_be_explained_from_evidence_in_the_file(path):
    recording = read_recording(path)
    ids = {record.id for record in recording.records()}
    events = [(record.session, record.id) for record in recording.records()]
    for session, event in [*((each, None) for each in recording.sessions), *events]:
        explanation = explain(recording, session, event)
        sentences = [explanation.headline, *(each for section in explanation.sections for each in section.sentences)]
        assert len(sentences) > 1
        assert all(set(each.events) <= ids and "None" not in each.text for each in sentences), explanation


@pytest.mark.parametrize("name", record.SCENES)
def test_todays_default_rules_do_what_a_scene_recorded(name):
    recording = read_recording(REPLAYS / f"{name}.jsonl")
    policy = replace(policy_of(recording), default_rules=DEFAULT_RULES)
    unmeasured = dict.fromkeys(policy.other_models, Capacity())  # as the session took one that it had not asked about
    assert {compare(recording, session, policy, unmeasured).result for session in recording.sessions} == {"same"}


@pytest.mark.parametrize("name", record.SCENES)
def test_a_scene_holds_no_path_of_the_machine_that_played_it(name):
    text = (REPLAYS / f"{name}.jsonl").read_text(encoding="utf-8")
    assert set(re.findall(r'(?<=[\s"`(])/\w+(?=/)', text)) <= {"/lab"}


def test_the_recordings_take_every_row_but_those_listed():
    taken = {row for path in FILES for row in rows_in(read_recording(path))}
    assert len(set(NAMES.values())) == len(NAMES)
    assert set(NAMES.values()) - taken == {row for rows in NOT_RECORDED.values() for row in rows}


@pytest.fixture
def mutate(monkeypatch):
    def change(function, old, new):
        source, made = textwrap.dedent(inspect.getsource(function)), {}
        assert source.count(old) == 1
        exec(source.replace(old, new), function.__globals__, made)
        mutant = made[function.__name__]
        monkeypatch.setattr(function, "__code__", getattr(mutant, "fget", mutant).__code__)

    return change


@pytest.mark.parametrize(
    ("function", "old", "new", "caught_by"),
    [
        (pressure.is_past_point, ">= limit.tokens", "> limit.tokens", "context-exactly-at-the-threshold"),
        (rules.delay_for, "base * 2 **", "base * 3 **", "outage-backs-off"),
        (rules.delay_for, "stated_s or 0.0", "0.0", "rate-limit-is-resumed"),
        (rules.judge, "in policy.table", "in reversed(policy.table)", "outage-backs-off"),
        (Policy.table.fget, "self.recovery.rules + defaults", "defaults + self.recovery.rules", "own-rules"),
    ],
    ids=["threshold comparison", "backoff", "stated wait", "rule order", "own rules last"],
)
def test_a_planted_change_breaks_a_recording(mutate, function, old, new, caught_by):
    mutate(function, old, new)
    assert any(name.startswith(caught_by) for name in broken())


def test_reordered_default_rules_are_noticed():
    (path,) = REPLAYS.glob("outage-backs-off*")
    recording = read_recording(path)
    policy = replace(policy_of(recording), default_rules=DEFAULT_RULES[::-1])
    assert compare(recording, recording.sessions[0], policy).result == "different"


def test_renewing_follows_a_change_that_shifts_every_later_id(mutate):
    (path,) = REPLAYS.glob("full-context-hands-off*")
    old = read_recording(path)
    rows = list(rows_in(old))
    mutate(handoff.note_pressure, "assert reading", "step.emit(d.PressureReached(reading=reading))")
    new, parted = renewed(old)
    assert not passes(old)
    assert passes(new) and parted is None
    was, now = (next(each.records(kinds=[BriefWritten])).event.effect for each in (old, new))
    assert was != now
    assert list(rows_in(new)) == rows


def test_renewing_says_when_something_else_is_done(mutate):
    mutate(rules.delay_for, "base * 2 **", "base * 3 **")
    (path,) = REPLAYS.glob("outage-backs-off*")
    new, parted = renewed(read_recording(path))
    assert passes(new)
    assert parted.cause.turn == 2
