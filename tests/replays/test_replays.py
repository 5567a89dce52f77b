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
from tests.replays.simulated_stage import SIMULATED, perform
from watchkeeper.explain.why import explain

FILES = sorted(REPLAYS.rglob("*.jsonl"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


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
    recording = read_recording(record.path_of(name))
    policy = replace(policy_of(recording), default_rules=DEFAULT_RULES)
    unmeasured = dict.fromkeys(policy.other_models, Capacity())  # as the session took one that it had not asked about
    assert {compare(recording, session, policy, unmeasured).result for session in recording.sessions} == {"same"}


@pytest.mark.parametrize("name", record.SCENES)
def test_a_scene_holds_no_path_of_the_machine_that_played_it(name):
    text = record.path_of(name).read_text(encoding="utf-8")
    assert set(re.findall(r'(?<=[\s"`(])/\w+(?=/)', text)) <= {"/lab"}


@pytest.mark.parametrize("name", [name for name, (lab, *_) in record.SCENES.items() if lab == SIMULATED])
def test_a_simulated_scene_still_goes_as_it_should(name, tmp_path):
    _, play, config = record.SCENES[name]
    (tmp_path / "played.jsonl").write_text(perform(play, config, tmp_path), encoding="utf-8")
    assert passes(read_recording(tmp_path / "played.jsonl"))


def test_the_recordings_take_every_row():
    taken = {row for path in FILES for row in rows_in(read_recording(path))}
    assert len(set(NAMES.values())) == len(NAMES)
    assert set(NAMES.values()) - taken == set()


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
