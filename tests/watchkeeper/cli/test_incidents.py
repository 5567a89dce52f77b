"""why, replay, export and import, as a person runs them."""

import json

import pytest
from click.testing import CliRunner

from eventstore.log import Log
from eventstore.replay import check as checking
from machines.events import inputs as i
from machines.failures.classes import Failure
from tests.eventstore.stories import Story
from tests.watchkeeper.hosts.dsh.dsh_logs import DshLog
from watchkeeper.cli import main
from watchkeeper.explain.phrases import short_id

HOSTILE = "\x1b[2J\x1b]0;owned\x07\x9b2J\u202e\u200f"


@pytest.fixture(autouse=True)
def heir(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with Log(tmp_path / "home" / "log.db") as log:
        story = Story.begin(log, "night", f"Port {HOSTILE}").turn().step(60_000)
        story.give(i.TurnFailed, turn=1, failure=Failure(status=503, message=HOSTILE + "\nline" * 30))
        return story.retry().hand_off().step().end().session


def run(*words, status=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False, color=True)
    assert result.exit_code == status, result.output
    assert "\x1b[2J" not in result.output and not {*"\x07\x9b\u202e\u200f"} & {*result.output}
    return result.stdout if status != 2 and result.stdout else result.stderr


def rows(*words, status=0):
    return [json.loads(line) for line in run(*words, "--json", status=status).splitlines()]


def failed_at():
    return next(str(row["id"]) for row in rows("replay", "night") if row["kind"] == "turn.failed")


def test_why_shortens_a_long_quote_and_shows_escapes_as_text(heir):
    assert short_id(heir) in run("why", "night")
    short = run("why", "night", f"#{failed_at()}")
    assert "| \\x1b[2J" in short and "7 more lines" in short
    assert run("why", "night", failed_at(), "--full").count("| line") == 30
    assert rows("why", "night")[0]["subject"] == "handoff"


def test_an_export_escapes_what_a_terminal_would_obey_and_means_the_same():
    events = [json.loads(line).get("event", {}) for line in run("export", "night").splitlines()]
    assert f"Port {HOSTILE}" in [event.get("title") for event in events]


def test_replay_shows_states_for_a_session_or_its_chain(heir):
    assert "backing-off" in run("replay", "night")
    moves = [(row["state"], row["event"]["to"]) for row in rows("replay", "night") if row["kind"] == "state.changed"]
    assert ("backing-off", "backing-off") in moves
    assert all(shown == to for shown, to in moves)
    assert {row["session"] for row in rows("replay", heir)} == {heir}
    assert {row["session"] for row in rows("replay", heir, "--chain")} == {"night", heir}


def test_until_shows_the_full_state():
    *_, last, moment = rows("replay", "night", "--until", failed_at())
    assert (last["kind"], moment["as_of"]) == ("turn.failed", last["id"])
    assert (moment["full_state"]["meter"]["used_tokens"], moment["full_state"]["turn"]["ending"]) == (60_100, "failed")
    assert '"backing-off"' in run("replay", "night", "--until", "2026-05-28T20:26:46Z")
    move = next(row["id"] for row in rows("replay", "night") if row["event"].get("to") == "backing-off")
    assert rows("replay", "night", "--until", str(move))[-1]["full_state"]["phase"] == "backing-off"
    assert "no event that early" in run("replay", "night", "--until", "2020-01-01", status=1)
    assert "Event 9999 is not in night" in run("replay", "night", "--until", "9999", status=1)


@pytest.mark.parametrize("options", [(), ("--redact",)])
def test_an_export_is_checked_and_explained_where_there_is_no_log(tmp_path, monkeypatch, heir, options):
    run("export", heir, *options, "-o", "night.jsonl")
    assert (tmp_path / "night.jsonl").read_text() == run("export", "night", *options)
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path / "elsewhere"))
    assert "2 sessions" in run("replay", "night.jsonl", "--check")
    assert "It was handed off" in run("why", "night.jsonl")
    assert not (tmp_path / "elsewhere").exists()


def test_check_shows_the_difference_and_tells_a_change_from_a_divergence(tmp_path, monkeypatch):
    assert "no difference" in run("replay", "--all", "--check")
    (tmp_path / "edited.jsonl").write_text(run("export", "night").replace('"backoff_s":2.0', '"backoff_s":7.0'))
    shown = run("replay", "edited.jsonl", "--check", status=1)
    assert "diverged" in shown
    assert any('"backoff_s": 7.0' in line and '"backoff_s": 2.0' in line for line in shown.splitlines())
    monkeypatch.setattr(checking, "DECIDER_VERSION", 999)
    assert "behaviour changed since the version" in run("replay", "edited.jsonl", "--check", status=3)


def test_another_policy_is_tried_on_the_whole_log(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDOFF_THRESHOLD", "0.9")
    (tmp_path / "other.toml").write_text("[handoff]\nthreshold = 0.5\n")
    shown = run("replay", "--all", "--policy", "other.toml")
    assert "A handoff is due" in shown and "1 different, 1 the same" in shown
    (tmp_path / "other.toml").write_text("[handoff]\ntreshold = 0.5\n")
    assert "threshold" in run("replay", "night", "--policy", "other.toml", status=1)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("replay",), 2, "Name a SESSION"),
        (("replay", "--all"), 2, "--all goes with"),
        (("replay", "night", "--check", "--until", "3"), 2, "only one of"),
        (("replay", "night", "--until", "soon"), 2, "not a time"),
        (("replay", "night", "--policy", "missing.toml"), 2, "does not exist"),
        (("replay", "missing.jsonl"), 1, "Cannot read missing.jsonl"),
        (("why", "night", "last"), 2, "not an event's id"),
        (("export", "night", "-o", "no/where.jsonl"), 1, "Cannot write"),
        (("export", "night", "-o", "home/log.db"), 1, "watchkeeper's own file"),
    ],
)
def test_a_mistake_is_named(words, status, message):
    assert message in run(*words, status=status)


def test_import_goes_on_past_a_bad_log_and_says_what_it_found(tmp_path):
    DshLog("session-bad").save(tmp_path / "dsh").write_text("hello\n")
    DshLog("session-good").add("session/title", title=HOSTILE).turn().fail().save(tmp_path / "dsh")
    shown = run("import", "dsh", status=1)
    assert "not the header of a DSH session log" in shown and "1 failed turn; watchkeeper's answer: 1 retry" in shown
    assert "Nothing was done" in run("why", "good")
    assert [row["result"] for row in rows("import", "dsh", status=1)] == ["unreadable", "unchanged"]
