"""What release 0.1.0 stored. Its simulation wrote `every-kind-1`, whose own tables and views say what it believed."""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest
from msgspec.structs import replace

from eventstore import format_1
from eventstore.log import Log
from eventstore.reader import Reader
from eventstore.recording import read_recording
from eventstore.replay.check import check
from eventstore.replay.steps import steps_in
from eventstore.views import VIEWS
from machines.effects import CreateSuccessor, SetInbox, WriteBrief
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.codec import KINDS, encode_event, kind_of
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.owed import owed, wake_time
from machines.state import State
from tests.eventstore.freeze import FORMATS
from tests.eventstore.stories import Story, a_night, exported

RENAMED = {"messages.sent": "inbox.set", "message.withdrawn": "inbox.set", "withdraw.requested": "inbox.declared"}
ADDED_SINCE = {
    "model.redirected",
    *RENAMED.values(),
    "clock.jumped",
    "earlier.changed",
    "task.held",
    "images.drop-requested",
    "model.return-postponed",
    "model.switch-undone",
    "successor.made",
}
ADDED_SINCE |= {"request.opened", "request.closed", "answer.given", "answer.passed"}
ADDED_SINCE |= {"background.changed", "host.retrying", "model.chosen"}
ADDED_SINCE |= {"todos.written", "goal.changed", "question.expired", "background.lost", "background.given-up"}
ADDED_SINCE |= {"subagent.asked", "subagent.held", "call.counted", "call.charged", "files.measured"}
ADDED_SINCE |= {"check.set", "check.requested", "check.finished", "check.called-off", "round.started", "rounds.ended"}


def every_kind(directory):
    (directory / "log.db").write_bytes(gzip.decompress((FORMATS / "every-kind-1.sqlite.gz").read_bytes()))
    return directory / "log.db"


def frozen(directory):
    return shutil.copy(FORMATS / "version-1.sqlite", directory / "log.db")


@pytest.fixture(params=[frozen, every_kind])
def path(request, tmp_path):
    return request.param(tmp_path)


def rows(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql).fetchall()


def contents(reader):
    """All that a reader can tell."""
    sessions = {row.session: (row.title, row.phase, reader.chain(row.session)) for row in reader.sessions()}
    return list(reader.records()), sessions, {name: (reader.state(name), reader.notes(name)) for name in sessions}


def test_every_kind_of_event_goes_through_the_door(tmp_path):
    stored = [kind for (kind,) in rows(every_kind(tmp_path), "SELECT kind FROM events ORDER BY id")]
    assert set(stored) == set(KINDS) - ADDED_SINCE | set(RENAMED)
    with Reader(tmp_path / "log.db") as reader:
        assert [kind_of(record.event) for record in reader.records()] == [RENAMED.get(kind, kind) for kind in stored]


def test_an_event_of_today_passes_unchanged_for_a_reader_that_outlasts_the_migration(tmp_path):
    with Reader(frozen(tmp_path)) as early:
        last = early.last_id()
        with Log(early.path) as log:
            Story.begin(log, "s").turn().fail(429).retry().give(i.HandoffCancelAsked).hand_off().fail(401).settle()
            assert list(early.records(after=last)) == list(log.reader.records(after=last))
    with Log(tmp_path / "new.db") as log:
        a_night(log)
        events = [record.event for record in log.reader.records()]
    assert [format_1.decode(encode_event(event)) for event in events] == events


def test_it_reads_the_same_before_and_after_a_writer_has_migrated_it(path):
    stored, believed = path.read_bytes(), dict(rows(path, "SELECT id, phase FROM sessions"))
    with Reader(path) as reader:
        reader.verify()
        before = contents(reader)
        assert {name: reader.state(name).phase for name in believed} == believed
    assert path.read_bytes() == stored
    with Log(path) as log:
        assert contents(log.reader) == before


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT * FROM {view} ORDER BY id" for view in VIEWS),
        "SELECT * FROM events ORDER BY id",
        "SELECT id, title, phase, root, predecessor, successor, imported, settled FROM sessions ORDER BY id",
        "SELECT root, id, session, text, attachments, status, written_at, changed_at FROM notes ORDER BY event",
    ],
)
def test_sql_gives_what_it_gave(path, sql):
    before = rows(path, sql)
    Log(path).close()
    assert before
    assert rows(path, sql) == before


def test_finished_chains_are_settled_so_an_upgrade_wakes_none(tmp_path):
    with Log(every_kind(tmp_path)) as log:
        assert {row.phase for row in log.reader.sessions()} >= {"idle", "handed-off", "stopped"}
        assert log.reader.unsettled() == []


def test_the_check_finds_changes_and_no_divergence(path):
    def results(reader):
        names = [row.session for row in reader.sessions()]
        return {
            check(source, name).result for name in names for source in (reader, exported(reader, name, redact=True))
        }

    with Reader(path) as reader:
        assert results(reader) - {"same"} == {"changed"}
    with Log(path) as log:
        assert results(log.reader) - {"same"} == {"changed"}


@pytest.mark.parametrize("file", sorted(FORMATS.glob("recordings-1/*.jsonl")), ids=lambda file: file.stem)
def test_a_recording_opens_whole_and_has_changed(file):
    recording = read_recording(file)
    lines = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()[1:]]
    assert [record.id for record in recording.records()] == [line["id"] for line in lines]
    for line, record in zip(lines, recording.records(), strict=True):
        if line["event"]["type"] not in RENAMED:
            assert leaves(line["event"]) - leaves(json.loads(encode_event(record.event))) <= {
                line["event"].get("successor") if isinstance(record.event, d.HandoffRequested) else None,
                *leaves(line["event"].get("alert", {})),  # put into words again when it is sent
                *(size for size in line["event"].get("windows", {}).values() if size == 0),  # now null
            }
    assert {check(recording, session).result for session in recording.sessions} - {"same"} == {"changed"}


def leaves(value):
    if isinstance(value, dict | list):
        return {leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in leaves(each)}
    return {value}


def upgraded(state, at):
    """As today's supervisor takes a session over."""
    state = take_step(state, replace(state.in_force, at=at, decider=DECIDER_VERSION)).state
    return take_step(state, i.Rejoined(at=at, turn=state.turn.number, turn_open=state.turn_open)).state


def test_work_carries_on_wherever_the_upgrade_comes(tmp_path):
    carried = set()
    with Reader(every_kind(tmp_path)) as reader:
        for row in reader.sessions():
            old = State(session=row.session)
            for step in steps_in(reader.records(row.session)):
                old = step.applied_to(old)
                new = upgraded(old, step.cause.at)
                if not old.working or old.paused or not old.in_force.decider:
                    continue
                if isinstance(inbox := owed(new), SetInbox):
                    ids = tuple(message.id for message in inbox.messages)
                    if new.turn_open and {note.message.id for note in old.chain.notes} & set(ids):
                        carried.add("note")
                    done = {"waiting": ids, "woke": inbox.wake, "took_over": bool(inbox.takes_over)}
                    new = take_step(new, i.InboxSet(at=step.cause.at, effect=inbox.id, **done)).state
                assert new.turn_open or owed(new) or wake_time(new), step.id
                carried |= {type(owed(new)), new.retry and new.retry == old.retry and "retry"}
    assert carried >= {"note", "retry", WriteBrief, CreateSuccessor}


def migrate_and_die(path, statements):
    """Whether it died, which it does just before that many SQL statements have begun."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] >> 8 == 9
    connect, begun = sqlite3.connect, count(1)

    def doomed(*given, **named):
        connection = connect(*given, **named)
        connection.set_trace_callback(lambda _: next(begun) == statements and os._exit(9))
        return connection

    try:
        sqlite3.connect = doomed
        Log(path).close()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_migration_that_is_killed_at_any_point_loses_nothing(tmp_path):
    with Reader(frozen(tmp_path)) as reader:
        whole = contents(reader)
    formats = set()
    for statements in count(1):
        (directory := tmp_path / str(statements)).mkdir()
        if not migrate_and_die(path := frozen(directory), statements):
            break
        formats.add(rows(path, "PRAGMA user_version")[0][0])
        with Reader(path) as reader:
            assert contents(reader) == whole, statements
        with Log(path) as log:
            assert contents(log.reader) == whole, statements
            story = Story.begin(log, "new").turn()
            assert log.reader.rebuild("new") == story.state
    assert formats == {1, 2}
