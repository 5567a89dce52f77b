"""backup and forget."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import msgspec
import pytest
from click.testing import CliRunner

from actors.clock import now_ms
from eventstore.log import Commit, Log, StorageError
from eventstore.reader import Reader
from machines.events import inputs as i
from machines.events.system import ActorRestarted
from machines.state import State
from machines.vocabulary import Attachment
from tests.eventstore.freeze import FORMATS
from tests.eventstore.stories import START, Story, a_night, tamper, tell
from watchkeeper.cli import main
from watchkeeper.home import Endpoint, Home
from watchkeeper.upkeep import forget as forgetting

DAY = 86_400_000


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path / "home"))
    return Home.locate().create()


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def forget(*arguments, **options):
    return anyio.run(lambda: forgetting.forget(*arguments, **options)).forgotten


def stored(home):
    return b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())


def finished_chain(log, home, name, words, digests, at=START):
    story = Story.begin(log, name, words, at).turn().step()
    files = tuple(Attachment(digest=digest, name=digest, size=1) for digest in digests)
    for digest in digests:
        (home.attachments / digest).write_text(digest)
    (home.transcripts / f"{name}.md").write_text(words)
    story.give(i.NoteWritten, note="wk-1", text=words * 500, attachments=files)
    return story.give(i.MessageRead, message="wk-1").hand_off().step().end()


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_forgotten_chain_leaves_no_byte_and_takes_nothing_shared(home):
    with Log(home.log_db) as log:
        kept = finished_chain(log, home, "private-2", "harmless", ["shared"])
        end = finished_chain(log, home, "private", "xyzzy", ["own", "shared"])
        last = tell(log, ActorRestarted(at=START, session="private", error="xyzzy"))
        assert sorted(forget(log, home, [end.session])) == sorted(["private", end.session])
        assert b"harmless" in stored(home)
        assert b"xyzzy" not in stored(home)
        assert end.session.encode() not in stored(home)
        assert (names(home.attachments), names(home.transcripts)) == (["shared"], ["private-2.md"])
        assert log.reader.state(kept.session) == kept.state
    with Log(home.log_db) as log:
        Story.begin(log, "next")
        assert next(log.reader.records("next")).id == last + 1


def test_sessions_that_shared_pages_are_forgotten_one_by_one_and_the_file_shrinks(home):
    dice, sessions = random.Random(1), [f"xyzzy{number}" for number in range(5)]
    with Log(home.log_db) as log:
        turns = [dice.choice(sessions) for _ in range(20_000)]
        seen = ((name, i.SessionSeen(at=START, title=name + "." * dice.randrange(300))) for name in turns)
        log.append([Commit(event, (), State(session=name)) for name, event in seen])
    for name in sessions:
        size = home.log_db.stat().st_size
        assert run("forget", name).exit_code == 0
        assert name.encode() not in stored(home) and home.log_db.stat().st_size < size
        with Reader(home.log_db) as reader:
            turns = [each for each in turns if each != name]
            assert [record.session for record in reader.records()] == turns
            reader.verify()


def test_a_released_log_loses_the_text_in_its_free_pages_and_keeps_its_views_indexes_and_triggers(home):
    shutil.copy(FORMATS / "version-1.sqlite", home.log_db)
    with closing(sqlite3.connect(home.log_db, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")  # as most builds of SQLite have it
        for text in ("Mind the tabs." * 9000, "Mind the tabs."):
            database.execute("UPDATE notes SET text = ?", (text,))
    assert run("forget", "aaaa1111").exit_code == 0
    assert b"Mind the tabs." not in stored(home) and b"Fix the parser" not in stored(home)
    with closing(sqlite3.connect(home.log_db)) as database:
        assert ("Deploy",) in database.execute("SELECT title FROM timeline").fetchall()
        for statement in ("DELETE FROM events", "UPDATE events SET at = 0"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                database.execute(statement)
    with Reader(home.log_db) as reader:
        plans, query = [], reader.query
        reader.query = lambda sql, values: plans.append(query(f"EXPLAIN QUERY PLAN {sql}", values)[0][3]) or []
        for streams, kinds in ((["a", "b"], None), ("a", [i.NoteWritten]), ("watchkeeper", [ActorRestarted])):
            list(reader.records(streams, kinds=kinds))
        assert [plan.split()[4].strip("_") for plan in plans] == [*["events_by_session"] * 2, "events_by_kind"]


@pytest.mark.parametrize("obstacle", ["writer", "reader", "no space", "space runs out"])
def test_a_forget_that_cannot_be_done_deletes_nothing(home, obstacle, monkeypatch):
    with Log(home.log_db) as log, closing(sqlite3.connect(home.log_db)) as other:
        finished_chain(log, home, "private", "xyzzy", ["own"])
        finished_chain(log, home, "large", "words" * 100, [])
        before = list(log.reader.records()), names(home.transcripts), names(home.attachments)
        log._connection.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        if obstacle == "no space":
            usage = shutil.disk_usage(home.root)._replace(free=0)
            monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
        elif obstacle == "space runs out":
            log._connection.executescript("PRAGMA incremental_vacuum; PRAGMA max_page_count = 1")
        else:
            other.executescript("BEGIN IMMEDIATE" if obstacle == "writer" else "BEGIN; SELECT * FROM events")
        with pytest.raises(StorageError, match=r"(Another program|free another 1 MiB|disk is full).* Nothing was del"):
            forget(log, home, ["private"])
        assert (list(log.reader.records()), names(home.transcripts), names(home.attachments)) == before

        other.rollback()
        monkeypatch.undo()
        log._connection.execute("PRAGMA max_page_count = 100000")
        assert len(forget(log, home, ["private"])) == 2 and b"xyzzy" not in stored(home)


def test_a_forget_that_ends_after_the_events_are_gone_is_finished_by_the_next(home):
    with Log(home.log_db) as log:
        finished_chain(log, home, "private", "xyzzy", ["own"])
    (home.transcripts / "private.in-the-way").mkdir()
    assert "Cannot delete" in run("forget", "private").stderr
    (home.transcripts / "private.in-the-way").rmdir()
    assert b"xyzzy" in stored(home)
    assert run("forget", "--older-than", "9999d").exit_code == 0
    assert b"xyzzy" not in stored(home) and b"private" not in stored(home) and names(home.attachments) == []


def test_older_than_keeps_what_still_needs_the_person_and_says_so(home):
    with Log(home.log_db) as log:
        for name in ("stopped", "unread", "done"):
            story = Story.begin(log, name).turn().step()
            if name != "done":
                story.give(i.NoteWritten, note="wk-1", text="Mind the tabs.")
            (story.fail(401) if name == "stopped" else story.end("cancelled")).settle()
    result = run("forget", "--older-than", "1s", "--json")
    assert result.stdout == '{"forgotten":"done"}\n'
    assert "Kept stopped, which needs you: stopped, because" in result.stderr
    assert "Kept unread, which needs you: 1 note went unread" in result.stderr
    assert "Forgot 1 session" in run("forget", "stopped").stdout


def test_a_chain_at_work_is_not_forgotten(home):
    with Log(home.log_db) as log:
        Story.begin(log, "busy").turn().step().hand_off()
    result = run("forget", "busy")
    assert result.exit_code == 1
    assert "is not finished (it is running)" in result.stderr
    assert run("status", "busy").exit_code == 0


def test_older_than_goes_by_a_chains_last_event(home):
    old = now_ms() - 40 * DAY
    with Log(home.log_db) as log:
        finished_chain(log, home, "old", "a", [], old)
        finished_chain(log, home, "revived", "b", [], old).turn(after_s=39 * 86_400).end()
        Story.begin(log, "busy", at=old).turn()
    assert "Forgot 2 sessions" in run("forget", "--older-than", "30d").stdout
    with Reader(home.log_db) as reader:
        assert {row.root for row in reader.sessions()} == {"revived", "busy"}


def test_older_than_takes_old_files_that_belong_to_no_chain(home):
    def put(path, days_ago):
        path.write_text("x")
        os.utime(path, (now_ms() / 1000 - days_ago * 86_400,) * 2)

    with Log(home.log_db) as log:
        finished_chain(log, home, "recent", "a", ["attached"], now_ms() - DAY)
        for name in ("attached", "never-attached", ".cut-short"):
            put(home.attachments / name, 40)
        for name in ("recent.md", ".recent.md.0a1b2c3d", "unwatched.changes"):
            put(home.transcripts / name, 40)
        put(home.attachments / "in-the-box", 2)
        assert forget(log, home, older_than_ms=30 * DAY) == []
        assert (names(home.attachments), names(home.transcripts)) == (["attached", "in-the-box"], ["recent.md"])

        put(home.attachments / ".arriving", 0)
        forget(log, home, older_than_ms=0)
        assert names(home.attachments) == [".arriving"]


def test_a_chain_takes_its_drafts_and_its_successors_files_along(home):
    with Log(home.log_db) as log:
        end = finished_chain(log, home, "private", "xyzzy", [])
        for name in (".private.md.0a1b2c3d", f"{end.session}.changes", "unwatched.changes"):
            (home.transcripts / name).write_text("xyzzy")
        home.unwatched.mkdir()
        (home.unwatched / end.session).touch()
        forget(log, home, ["private"])
    assert (names(home.transcripts), names(home.unwatched)) == (["unwatched.changes"], [])


@pytest.mark.parametrize("words", [[], ["a", "--older-than", "1d"], ["--older-than", "30"]])
def test_forget_must_be_told_clearly_what(home, words):
    assert run("forget", *words).exit_code == 2


def test_forget_asks_a_running_supervisor(home, monkeypatch):
    with Log(home.log_db) as log:
        finished_chain(log, home, "session-abc", "a", [])
        assert "is in use by process" in run("forget", "abc").stderr

        def call(method, route, body, timeout):
            assert (method, route, body) == ("POST", "/api/forget", {"session": "session-abc"})
            return msgspec.to_builtins(anyio.run(forgetting.forget, log, home, [body["session"]]))

        monkeypatch.setattr("watchkeeper.cli.api.call", call)
        Endpoint(port=1, pid=os.getpid(), token="t").write(home)
        assert "Forgot 2 sessions" in run("forget", "abc").stdout


def test_a_backup_beside_the_writer_is_whole_and_checkpoints_nothing(home, tmp_path):
    copy = Home(tmp_path / "monday")
    with Log(home.log_db) as log:
        a_night(log)
        end = finished_chain(log, home, "a", "words", ["file"])
        files = [home.log_db, Path(f"{home.log_db}-wal")]
        sizes = [file.stat().st_size for file in files]
        assert run("backup", copy.root).exit_code == 0
        assert [file.stat().st_size for file in files] == sizes
        with Log(copy.log_db) as restored:
            assert list(restored.reader.records()) == list(log.reader.records())
            assert restored.reader.state(end.session) == end.state
    assert (names(copy.attachments), names(copy.transcripts)) == (["file"], ["a.md"])
    assert "already exists" in run("backup", copy.root).stderr


def test_a_backup_that_fails_leaves_nothing(home, tmp_path):
    assert "nothing to back up" in run("backup").stderr
    home.log_db.write_bytes(b"rubbish" * 1000)
    assert "is damaged" in run("backup", tmp_path / "copy").stderr
    assert names(tmp_path) == ["home"]


@pytest.mark.parametrize("damage", ["1 byte cut", "100 bytes cut", "a page cut", "cut beside a WAL", "event", "index"])
def test_doctor_and_backup_name_damage_and_leave_it_as_it_is(home, tmp_path, damage):
    with Log(home.log_db) as log:
        a_night(log)
        Story.begin(log, "last").turn().give(i.NoteWritten, note="wk-1", text="x" * 20_000)
    whole = home.log_db.read_bytes()
    if damage == "event":
        tamper(home.log_db, "UPDATE events SET body = 'rubbish' WHERE id = 5")
    elif damage == "index":
        with Reader(home.log_db) as reader:
            ((page,),) = reader.query("SELECT rootpage FROM sqlite_master WHERE name = 'events_by_session'")
        home.log_db.write_bytes(whole[: page * 4096 - 4] + b"????" + whole[page * 4096 :])
    else:
        wal = Path(f"{home.log_db}-wal")
        with closing(sqlite3.connect(home.log_db)) as database:
            database.executescript("INSERT INTO log_info VALUES ('something', 1)")
            frames = wal.read_bytes()
        wal.write_bytes(frames if damage == "cut beside a WAL" else b"")
        home.log_db.write_bytes(whole[: -{"1 byte cut": 1, "a page cut": 4096}.get(damage, 100)])
    before = home.log_db.read_bytes()
    writers = [["forget", "--older-than", "1s"]] if "cut" in damage else []
    for words in (["doctor"], ["backup", tmp_path / "copy"], *writers):
        result = run(*words)
        assert result.exit_code == 1 and "is damaged" in result.output, words
    assert home.log_db.read_bytes() == before and names(tmp_path) == ["home"]
