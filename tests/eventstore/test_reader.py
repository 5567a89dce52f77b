import random

import pytest

from eventstore.log import Commit, Log, StorageError
from eventstore.reader import Reader, UnknownSession
from machines.events import inputs as i
from machines.events.codec import kind_of
from machines.events.system import AllPaused, HostLost
from machines.state import State
from machines.vocabulary import Attachment
from tests.eventstore.stories import START, Story, a_night, tamper, tell


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log.db") as log:
        yield log


def test_an_imported_copy_does_not_hide_the_session_that_was_watched(log):
    Story.begin(log, "session-cccc@imported", "Twice")
    assert log.reader.resolve("cc") == "session-cccc@imported"
    Story.begin(log, "session-cccc", "Twice")
    assert log.reader.resolve("cc") == log.reader.resolve("twice") == "session-cccc"
    assert log.reader.resolve("cc@imported") == "session-cccc@imported"


def test_no_log_reads_as_empty_until_there_is_one(tmp_path):
    with Reader(tmp_path / "log.db") as reader:
        assert (reader.last_id(), reader.state("a"), reader.last_system(HostLost)) == (0, None, None)
        assert reader.sessions() == reader.unsettled() == reader.notes("a") == list(reader.records(since=1)) == []
        assert not list(tmp_path.iterdir())
        with Log(reader.path) as log:
            Story.begin(log, "a")
        assert reader.resolve("a") == "a"


@pytest.mark.parametrize("typed", ["session-aaaa1111", "session-aaaa1", "aaaa1", " AAAA1 ", "fix the PARSER"])
def test_a_session_is_found_as_people_name_it(log, typed):
    a_night(log)
    assert log.reader.resolve(typed) == "session-aaaa1111"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("aaaa", 'fits 2 sessions: session-aaaa1111 .*session-aaaa2222 \\("Write the docs"\\)'),
        ("docs", "Did you mean session-aaaa2222"),
        ("%", "No session has"),
        (" ", "Name a session"),
    ],
)
def test_a_name_that_fits_none_or_many_lists_candidates(log, typed, message):
    a_night(log)
    with pytest.raises(UnknownSession, match=message):
        log.reader.resolve(typed)


def test_a_chain_is_followed_from_any_link_until_one_is_reopened(log):
    first = Story.begin(log, "a").turn().step()
    second = first.hand_off().step()
    third = second.hand_off()
    links = ["a", second.session, third.session]
    assert [log.reader.chain(link) for link in links] == [links] * 3
    assert {log.reader.live_end(link) for link in links} == {third.session}
    assert [row.session for row in log.reader.sessions(live_ends=True)] == [third.session]
    first.give(i.ResumeAsked)
    assert log.reader.live_end("a") == "a"


def test_a_note_is_followed_into_the_successor(log):
    file = Attachment(digest="ab", name="plan.txt", size=3)
    first = Story.begin(log, "a").turn().step().ask(90_000)
    written = first.give(i.NoteWritten, note="wk-1", text="Hello", attachments=(file,)).at
    assert log.reader.notes("a")[0].status == "pending"
    second = first.end("blocked").settle().heir
    second.at += 5000
    second.settle()
    (note,) = log.reader.notes(second.session)
    assert (note.text, note.attachments, note.status) == ("Hello", (file,), "read")
    assert (note.session, note.written_at, note.changed_at) == ("a", written, second.at)


def test_sessions_come_in_pages_newest_first(log):
    for name in "abcde":
        Story.begin(log, name)
    page = log.reader.sessions(limit=2)
    assert [row.session for row in page + log.reader.sessions(before=page[-1].place)] == list("edcba")


def test_a_new_config_or_a_restart_does_not_change_the_order_of_sessions(log):
    stories = [Story.begin(log, name).turn().step().end().settle() for name in "abc"]
    in_force = stories[0].state.in_force
    stories[0].give(i.PolicyAdopted, version=in_force.version, decider=in_force.decider, policy=in_force.policy)
    stories[1].give(i.Rejoined, turn=1, turn_open=False)
    assert [row.session for row in log.reader.sessions()] == list("cba")
    log.rebuild_projections()
    assert [row.session for row in log.reader.sessions()] == list("cba")


def test_the_last_system_event_of_a_kind(log):
    for paused in (True, False):
        tell(log, AllPaused(at=START, paused=paused))
    tell(log, HostLost(at=START))
    assert log.reader.last_system(AllPaused) == AllPaused(at=START, paused=False)


def test_filters_agree_with_a_plain_scan_when_times_are_out_of_order(log):
    dice = random.Random(1)
    commits = []
    for number in range(1, 5001):
        at = dice.randrange(5000) if dice.random() < 0.001 else number
        event = i.Woke(at=at) if dice.random() < 0.5 else i.StepAsked(at=at, turn=1, step=1)
        commits.append(Commit(event, (), State(session=dice.choice("ab"))))
    for start in range(0, 5000, 700):
        log.append(commits[start : start + 700])
    for _ in range(60):
        session, kinds = (
            dice.choice([None, "a", ["a", "b"], []]),
            dice.choice([None, ["timer.fired"], ["step.asked"], []]),
        )
        since, until = dice.choice([None, dice.randrange(5000)]), dice.choice([None, dice.randrange(5000)])
        limit, backwards = dice.choice([None, 3, 2000, 2500]), dice.random() < 0.5
        expected = [
            number
            for number, (event, _, state) in enumerate(commits, 1)
            if (session is None or state.session in session)
            and (kinds is None or kind_of(event) in kinds)
            and (since or 0) <= event.at <= (9999 if until is None else until)
        ]
        found = log.reader.records(session, kinds=kinds, since=since, until=until, limit=limit, newest_first=backwards)
        assert [record.id for record in found] == (expected[::-1] if backwards else expected)[:limit]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("body = '{\"type\":'", "Event 2 .* is damaged"),
        ("kind = 'moon.rose', body = '{\"type\":\"moon.rose\"}'", "Event 2 .* unknown kind, 'moon.rose'"),
    ],
)
def test_an_unreadable_event_is_named_by_its_id(log, change, message):
    Story.begin(log, "a").turn()
    tamper(log.path, f"UPDATE events SET {change} WHERE id = 2")
    with pytest.raises(StorageError, match=message):
        list(log.reader.records())
    with pytest.raises(StorageError, match=message):
        log.reader.rebuild("a")
