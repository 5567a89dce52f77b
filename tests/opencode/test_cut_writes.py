"""opencode commits a message part by part. A trigger in its database cuts our writes where a kill could."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from actors.host import HostError
from machines.events.inputs import MessageRemoved
from tests.contract.scenes import finished, heard, message, set_inbox, succeed
from tests.world import until

pytestmark = [pytest.mark.anyio, pytest.mark.opencode]

BEFORE_THE_MARK = "INSERT ON part WHEN json_extract(NEW.data, '$.metadata.watchkeeper') IS NOT NULL"


def once_stored(text, times):
    """opencode touches the session when a message is whole."""
    copies = f"SELECT count(*) FROM part WHERE session_id = NEW.id AND data LIKE '%{text}%'"
    return f"UPDATE ON session WHEN ({copies}) = {times}"


@contextmanager
def cut_at(world, write):
    with closing(sqlite3.connect(world.lab.database, timeout=60)) as database:
        database.execute(f"CREATE TRIGGER cut BEFORE {write} BEGIN SELECT RAISE(FAIL, 'cut'); END")
        try:
            with pytest.raises(HostError):
                yield
        finally:
            database.execute("DROP TRIGGER cut")


async def read_in_the_end(world, session, *notes, **options):
    await set_inbox(world, session, *notes, wake=True, **options)
    await until(lambda: world.model.requests(session=session) and notes[0].text in heard(world, session))
    return heard(world, session)


async def test_a_note_without_its_mark_does_not_pass_for_the_persons(world):
    session, note = await finished(world), message("NOTE!")
    with cut_at(world, BEFORE_THE_MARK):
        await set_inbox(world, session, note)
    assert await world.inbox(session) == ["NOTE!"]
    assert await read_in_the_end(world, session, note) == ["TASK!", "NOTE!"]


async def test_it_is_not_read_in_a_turn_that_the_person_starts_first(world):
    session, note = await finished(world), message("NOTE!")
    with cut_at(world, BEFORE_THE_MARK):
        await set_inbox(world, session, note)
    await world.say(session, "MORE!")
    await world.seen.ended(session, 2)
    assert await read_in_the_end(world, session, note) == ["TASK!", "MORE!", "NOTE!"]


async def test_it_does_not_move_to_a_successor(world):
    old, note = await finished(world), message("NOTE!")
    with cut_at(world, BEFORE_THE_MARK):
        await set_inbox(world, old, note)
    assert await read_in_the_end(world, await succeed(world, old), note, takes_over=old) == ["NOTE!"]


async def test_a_reply_whose_message_has_gone_still_answers_all_before_it(world):
    session = await finished(world)
    await read_in_the_end(world, session, message("NOTE!"))
    await world.seen.ended(session, 2)
    await world.say(session, "MORE!")
    await world.seen.ended(session, 3)
    gone = (await world.messages(session))[-1]["info"]["parentID"]
    await world.call("DELETE", f"/session/{session}/message/{gone}")
    assert await read_in_the_end(world, session, message("NEW!")) == ["TASK!", "NOTE!", "NEW!"]


async def test_a_note_that_was_copied_and_not_yet_removed_is_read_once(world):
    session, note = await finished(world), message("NOTE!")
    await set_inbox(world, session, note)
    with cut_at(world, once_stored("NOTE!", 2)):
        await set_inbox(world, session, message("AHEAD!"), note)
    assert await world.inbox(session) == ["NOTE!", "AHEAD!", "NOTE!"]
    await world.say(session, "MORE!")
    await world.seen.ended(session, 2)
    assert sorted(heard(world, session)) == ["AHEAD!", "MORE!", "NOTE!", "TASK!"]


async def test_the_deletion_of_a_note_from_a_call_that_was_cut_is_reported(world):
    session, note = await finished(world), message("NOTE!")
    with cut_at(world, once_stored("NOTE!", 1)):
        await set_inbox(world, session, note)
    await set_inbox(world, session, note)
    await world.delete(session, note.id)
    assert (await world.seen.next(session, MessageRemoved)).message == note.id
