"""Importing DSH's logs. tests/e2e/test_incidents.py does it with logs that real DSH wrote."""

import io
import time
import zipfile
from datetime import datetime

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from eventstore.log import Log
from eventstore.reader import Record
from eventstore.recording import Recording
from eventstore.replay.check import check
from eventstore.replay.what_if import compare
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.codec import decode_event, encode_event
from machines.policy.settings import Policy, Recovery, Rule
from machines.session.owed import is_settled, owed, owed_alerts
from tests.eventstore.stories import Story
from tests.watchkeeper.hosts.dsh.dsh_logs import DshLog
from watchkeeper.errors import UserError
from watchkeeper.hosts.dsh import importing, logs
from watchkeeper.hosts.dsh.importing import Import
from watchkeeper.hosts.dsh.logs import LogFile, logs_in

SESSION = "session-aaaa@imported"
DEFAULTS = Policy()


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log.db") as log:
        yield log


def job_of(data):
    return Import(LogFile("the log", lambda: io.BytesIO(data)))


def take(log, data, policy=DEFAULTS):
    job = job_of(data)
    for batch in job.batches(policy, log.reader.state):
        log.append(batch)
    return job.report


def events(log, *kinds):
    return [record.event for record in log.reader.records(kinds=kinds or None)]


def night():
    return DshLog().turn().step().fail().turn(3600).step(700_000).step(710_000).step(720_000).end()


def test_it_shows_what_would_have_been_done_and_owes_nothing(log):
    report = take(log, night().packed())
    assert (report.result, report.failures, report.retries, report.handoffs) == ("imported", 1, 1, 1)
    assert [resume.at for resume in events(log, d.ResumeRequested)] == [events(log, d.RetryPlanned)[0].due]
    assert events(log, d.HandoffRequested)[0].reading.limit.tokens == 678_464
    state = log.reader.state(SESSION)
    assert state.imported and is_settled(state) and owed(state) is None and not owed_alerts(state)
    assert check(log.reader, SESSION).result == "same"


def test_a_reset_time_is_read_on_the_local_clock_of_its_own_day(log, monkeypatch):
    dsh = DshLog()
    dsh.time = int(datetime.fromisoformat("2026-03-07T23:00:00-05:00").timestamp()) * 1000  # at 2:00 it becomes 3:00
    dsh.turn(0).fail(429, "Usage limit reached. It resets at 5am.")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
            time.tzset()
            take(log, dsh.plain())
    finally:
        time.tzset()
    [failed] = events(log, i.TurnFailed)
    assert failed.at / 1000 + failed.failure.wait_s == datetime.fromisoformat("2026-03-08T05:00:00-04:00").timestamp()


def test_a_compaction_between_steps_shows_that_the_point_was_reached(log):
    dsh = DshLog().turn().step(600_000).add("compaction/start").add("compaction/end").step(50_000).step(60_000).end()
    assert take(log, dsh.plain()).handoffs == 1
    assert events(log, d.HandoffRequested)[0].reading.used_tokens == 678_464


@pytest.mark.parametrize(("tokens", "handoffs", "stops"), [(700_000, 1, 0), (1000, 0, 1)])
def test_a_blocked_step_is_put_to_the_gate_as_any_other(log, tokens, handoffs, stops):
    report = take(log, DshLog().turn().step(tokens).add("turn/end", turn=1, reason={"kind": "blocked"}).plain())
    assert (report.handoffs, report.stops) == (handoffs, stops)
    assert [asked.step for asked in events(log, i.StepAsked)] == [1, 2]
    assert check(log.reader, SESSION).result == "same"


@pytest.mark.parametrize(
    ("history", "asked_by", "stops"),
    [
        ("step block retired", ["person"], 0),
        ("full block retired", ["limit"], 0),
        ("step end retired turn block turn block", ["person"], 0),
        ("step end retired reopened turn block", [], 1),
        ("step block turn step end retired", [], 1),
    ],
)
def test_a_step_that_was_held_for_a_handoff_is_no_stop(log, history, asked_by, stops):
    written, turn = DshLog().turn(), 1
    for word in history.split():
        if word in ("retired", "reopened"):
            written.add("command/run", name="watchkeeper", args=f" wk-{word} {word} session-bbbb")
        elif word == "block":
            written.add("turn/end", turn=turn, reason={"kind": "blocked"})
        elif word == "full":
            written.step(700_000)
        else:
            getattr(written, word)()
            turn += word == "turn"
    assert take(log, written.plain()).stops == stops
    assert [each.by for each in events(log, d.HandoffRequested)] == asked_by
    assert check(log.reader, SESSION).result == "same"


def test_the_policy_in_force_applies_with_its_phrases(log):
    policy = Policy(recovery=Recovery(rules=(Rule(when="server", message="busy", action="stop"),)))
    assert take(log, night().plain(), policy).stops == 1


def test_the_dsh_id_finds_it_unless_that_session_was_watched(log):
    take(log, night().plain())
    assert log.reader.resolve("session-aaaa") == SESSION
    watched = Story.begin(log, "session-aaaa").state
    assert log.reader.state(log.reader.resolve("session-aaaa")) == watched


def test_a_watched_stream_is_never_written_to(log):
    Story.begin(log, SESSION)
    assert "a watched session" in take(log, night().plain()).damage
    assert log.reader.last_id() == 2


def test_again_changes_nothing_and_a_grown_log_adds_its_end(log):
    dsh = night()
    take(log, dsh.packed())
    last = log.reader.last_id()
    assert take(log, dsh.plain(), Policy(recovery=Recovery(delay_s=9))).result == "unchanged"
    assert log.reader.last_id() == last
    assert take(log, dsh.turn().fail().packed()).failures == 1
    assert [failed.turn for failed in events(log, i.TurnFailed)] == [1, 3]


def test_an_interrupted_import_is_finished_by_the_next(log, monkeypatch):
    monkeypatch.setattr(importing, "_COMMITS_PER_BATCH", 5)
    whole = [commit.cause for batch in job_of(night().plain()).batches(DEFAULTS, lambda _: None) for commit in batch]
    log.append(next(job_of(night().plain()).batches(DEFAULTS, log.reader.state)))
    take(log, night().plain())
    assert [event for event in events(log) if isinstance(event, i.Input)] == whole


def test_subagents_and_what_a_fork_repeats_are_skipped(log):
    assert take(log, DshLog(delegationDepth=1).turn().fail().plain()).result == "subagent"
    fork = DshLog(isSeeded=True).turn().fail().add("session/end-seed", inherited=True)
    assert take(log, fork.plain()).result == "empty"
    assert take(log, fork.turn().fail().add("session/end-seed").turn().end().plain()).failures == 1
    assert [turn.turn for turn in events(log, i.TurnStarted)] == [2, 3]


@pytest.mark.parametrize("form", [DshLog.plain, DshLog.packed])
def test_a_cut_log_imports_up_to_the_cut_and_says_so(log, form):
    report = take(log, form(night())[:-9])
    assert (report.result, report.failures, report.damage) == ("imported", 1, None)
    assert "cut off" in report.cut
    assert log.reader.state(SESSION).turn_open


def test_a_damaged_line_is_named(log):
    lines = DshLog().turn().fail().turn().fail().lines()
    lines[10] = b"{oops\n"
    report = take(log, b"".join(lines))
    assert report.failures == 1
    assert report.damage.startswith("line 11 is damaged")


def test_what_a_newer_dsh_or_javascript_writes_is_read(log):
    dsh = DshLog().add("new/thing", what=1).add("session/title", title="Half \ud83d").turn().step().end()
    assert take(log, b"\xef\xbb\xbf" + dsh.plain().replace(b"\n", b"\r\n\r\n")).title == "Half ?"


@pytest.mark.parametrize(("limit", "filler"), [("LONGEST_LINE", b"x"), ("LONGEST_LOG", b" " * 999 + b"\n")])
def test_a_small_file_cannot_unpack_past_the_limits(log, monkeypatch, limit, filler):
    monkeypatch.setattr(logs, limit, 100_000)
    bomb = zstandard.compress(filler * (10**7 // len(filler))) * 1000
    assert "limit of 100,000" in take(log, DshLog().packed() + bomb).damage


def test_logs_are_found_in_a_home_and_in_an_export(tmp_path):
    newest = night().save(tmp_path)
    newest.with_name("session.v3.jsonl.zstd").touch()
    assert [file.name for file in logs_in(tmp_path)] == [str(newest)]
    with zipfile.ZipFile(tmp_path / "Export.ZIP", "w") as archive:
        archive.writestr("session.v4.jsonl", night().plain())
        archive.writestr("notes.txt", "")
    (file,) = logs_in(tmp_path / "Export.ZIP")
    assert len(list(file.read())) == len(night().lines())


def test_a_path_without_logs_says_so(tmp_path):
    (tmp_path / "broken.zip").write_text("PK")
    for name, message in (("", "holds no DSH session log"), ("nowhere", "no file"), ("broken.zip", "not a zip")):
        with pytest.raises(UserError, match=message):
            logs_in(tmp_path / name)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["kind", "id", "x"]), inner),
    max_leaves=4,
)
MOVES = st.one_of(
    st.tuples(st.just(DshLog.turn), st.integers(0, 100_000)),
    st.tuples(st.just(DshLog.step), st.integers(0, 1_000_000)),
    st.tuples(st.just(DshLog.fail), st.sampled_from([400, 401, 429, 503]), st.sampled_from(["", "prompt is too long"])),
    st.tuples(st.just(DshLog.end)),
    st.tuples(
        st.just(lambda dsh, kind: dsh.add(kind, id="a")), st.sampled_from(["approval/asked", "approval/decided"])
    ),
    st.tuples(st.just(DshLog.add), st.sampled_from(["compaction/start", "compaction/end"])),
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(MOVES, max_size=25), st.booleans(), st.data())
def test_any_log_however_spoilt_imports_once_and_replays(moves, packed, data):
    dsh = DshLog()
    for move, *arguments in moves:
        move(dsh, *arguments)
    for event in data.draw(st.lists(st.sampled_from(dsh.events), max_size=3)) if dsh.events else ():
        event["data"][data.draw(st.sampled_from([*event["data"], "more"]))] = data.draw(JSON)
    content = dsh.packed() if packed else dsh.plain()
    content = content[: data.draw(st.none() | st.integers(0, len(content)))]
    policy = Policy(recovery=Recovery(fallback_models=("other/model",), switch_after=2))

    commits = [commit for batch in job_of(content).batches(policy, lambda _: None) for commit in batch]
    records = []
    for cause, decisions, _ in commits:
        first = len(records) + 1
        for number, event in enumerate((cause, *decisions), first):
            stored = decode_event(encode_event(event))
            records.append(Record(number, SESSION, cause.at, None if event is cause else first, stored))
    assert check(Recording(records), SESSION).result == "same"
    assert compare(Recording(records), SESSION, policy).result == "same"
    if commits:
        assert commits[0].state.imported
        assert list(job_of(content).batches(policy, lambda _: commits[-1].state)) == []
