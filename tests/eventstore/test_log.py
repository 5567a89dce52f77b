import os
import shutil
import subprocess
import sys

import pytest

from eventstore import projections
from eventstore.log import STEPS_PER_SNAPSHOT, Commit, Log, LogBusy, StorageError
from eventstore.reader import Reader
from machines.events import inputs as i
from machines.events.system import HostJoined
from machines.policy.settings import Handoff, Policy
from machines.state import State
from tests.eventstore.stories import START, Story, a_night, tamper, tell


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log #1?.db"


@pytest.fixture
def log(path):
    with Log(path) as log:
        yield log


def dump(reader):
    sources = ("version FROM policies", "* FROM notes", "* FROM spans")
    rows = {source: sorted(reader.query(f"SELECT {source}")) for source in sources}
    return rows, {row.session: (row._replace(place=0), reader.state(row.session)) for row in reader.sessions()}


def test_decisions_name_their_cause_and_share_its_time(log):
    story = Story.begin(log, "a").turn()
    *_, started, moved = log.reader.records("a")
    assert (started.cause, moved.cause, moved.at) == (None, started.id, story.at)
    assert tell(log, HostJoined(at=START)) == moved.id + 1 == log.reader.last_id()
    assert [row.session for row in log.reader.sessions()] == ["a"]


def test_the_state_is_right_after_every_step_but_seldom_written(log):
    story = Story.begin(log, "a", policy=Policy(handoff=Handoff(threshold=0.6))).turn()
    snapshots = set()
    for used in range(STEPS_PER_SNAPSHOT + 5):
        story.step(1000 + used)
        assert log.reader.state("a") == story.state
        snapshots.add(log.reader.query("SELECT as_of FROM sessions")[0])
    assert len(snapshots) == 3
    assert log.reader.rebuild("a") == story.state


def test_sessions_share_one_stored_policy(log):
    for name in "ab":
        Story.begin(log, name)
    assert log.reader.state("a").policy is log.reader.state("b").policy
    assert log.reader.query("SELECT count(*) FROM sessions WHERE state LIKE '%default_rules%'") == [(0,)]


def test_projections_come_back_the_same_from_events_alone(path):
    with Log(path) as log:
        a_night(log)
        log.append([Commit(HostJoined(at=START + n), (), State(session="watchkeeper")) for n in range(2100)])
        before = dump(log.reader)
    assert all(before[0].values())
    tamper(path, "DROP TABLE sessions; DROP TABLE notes; DROP TABLE policies; DROP TABLE spans")
    with Reader(path) as reader, pytest.raises(StorageError, match="makes it again"):
        reader.sessions()
    with Log(path) as log:
        assert dump(log.reader) == before


def test_snapshots_of_another_version_are_not_believed(path):
    with Log(path) as log:
        story = Story.begin(log, "a").turn()
    tamper(path, 'UPDATE sessions SET state = \'{"session":"a"}\'; UPDATE log_info SET value = 0')
    with Reader(path) as reader:
        assert reader.state("a") == story.state
    with Log(path) as log:
        assert log.reader.has_current_projections()
        assert log.reader.state("a") == story.state


def test_a_full_disk_stores_nothing_and_work_goes_on_when_space_returns(log):
    story = Story.begin(log, "a").turn()
    before = log.reader.last_id()
    log._connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="the disk is full"):
        story.give(i.NoteWritten, note="wk-1", text="x" * 100_000)
    assert (log.reader.last_id(), log.reader.notes("a"), log.reader.state("a")) == (before, [], story.state)
    log._connection.execute("PRAGMA max_page_count = 100000")
    story.give(i.NoteWritten, note="wk-1", text="x" * 100_000)
    assert (log.reader.notes("a")[0].event, log.reader.state("a")) == (before + 1, story.state)


def test_a_failed_write_stores_nothing_and_the_next_one_works(log):
    resource = pytest.importorskip("resource")
    story = Story.begin(log, "a").turn()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.stat(f"{log.path}-wal").st_size, limits[1]))  # noqa: PTH116
    try:
        with pytest.raises(StorageError, match="Cannot write to"):
            story.end()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert log.reader.state("a").phase == "running"
    story.end()
    assert log.reader.state("a") == log.reader.rebuild("a") == story.state


def test_an_event_that_could_not_be_read_back_is_refused(log):
    with pytest.raises(ValueError, match="could not be read back"):
        log.append([Commit(i.HostWasDown(at=1, down_s=float("nan")), (), State(session="a"))])
    assert tell(log, HostJoined(at=1)) == 1


def test_a_second_writer_is_told_who_holds_the_log(path):
    with Log(path), pytest.raises(LogBusy, match=f"process {os.getpid()}"):
        Log(path)
    Log(path).close()


@pytest.mark.skipif(sys.platform == "win32", reason="no file modes")
def test_files_are_private(log):
    Story.begin(log, "a")
    assert {file.stat().st_mode & 0o777 for file in log.path.parent.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is damaged"),
        (lambda path: tamper(path, "PRAGMA user_version = 99"), "newer watchkeeper"),
        (lambda path: tamper(path, "PRAGMA application_id = 0"), "not a watchkeeper log"),
    ],
)
def test_a_file_that_is_not_for_us_is_refused_and_untouched(path, spoil, message):
    with Log(path) as log:
        a_night(log)
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=message):
        Log(path)
    with Reader(path) as reader, pytest.raises(StorageError, match=message):
        reader.sessions()
    assert path.read_bytes() == before


def test_a_page_that_a_checkpoint_left_half_written_is_no_damage(path, tmp_path):
    copy = tmp_path / "copy.db"
    with Log(path) as log:
        story = Story.begin(log, "a").turn().give(i.NoteWritten, note="wk-1", text="x" * 100_000)
        copy.write_bytes(path.read_bytes() + bytes(100))
        shutil.copy(f"{path}-wal", f"{copy}-wal")
    with Log(copy) as log:
        log.reader.verify()
        assert log.reader.state("a") == story.state


def test_what_a_killed_writer_acknowledged_is_read_and_its_lock_is_free(path):
    script = (
        "import os, pathlib, sys; from eventstore.log import Log; from tests.eventstore.stories import Story;"
        "story = Story.begin(Log(pathlib.Path(sys.argv[1])), 'a').turn().step(4242); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
    with Reader(path) as reader:
        assert reader.state("a").meter.used_tokens == 4342
    with Log(path) as log:
        assert log.reader.unsettled() == ["a"]


def test_every_view_has_rows_and_no_column_that_is_always_empty(log):
    a_night(log)
    for view in projections.VIEWS:
        rows = log.reader.query(f"SELECT * FROM {view}")
        assert rows, view
        assert all(any(value is not None for value in column) for column in zip(*rows, strict=True)), view
