"""What is reported afterwards, when the supervisor or the host was away."""

import threading
from collections import defaultdict

import pytest

from actors.clock import now_ms
from machines.effects import Notice
from machines.events.inputs import (
    MessageRemoved,
    PersonSpoke,
    Rejoined,
    SessionSeen,
    TurnFailed,
    WaitEnded,
    WaitStarted,
)
from tests.contract.scenes import (
    busy,
    finished,
    flag_in,
    heard,
    message,
    set_inbox,
    start,
    turns_end,
    waiting,
)
from tests.world import until
from watchkeeper.demo.model import Reply, bash

pytestmark = pytest.mark.anyio


async def test_what_happened_while_we_were_away_comes_once_and_late(world):
    session, release = await busy(world, world.failure)
    await world.seen.next(session, SessionSeen, 2)
    await world.leave()
    known = len(world.seen.log[session])
    release.set()
    await turns_end(world, session, 1)
    await world.say(session, "more")
    await turns_end(world, session, 2)
    await world.join()
    late = world.seen.log[session][known:-1]
    assert sorted(world.seen.kinds(session, known)) == sorted(
        ["StepFinished", "TurnEnded", "PersonSpoke", "TurnStarted", "TurnFailed", "Rejoined"]
    )
    assert all(item.late for item in late)
    assert [steps for _, steps in world.seen.gaps[-1:]] == [1]

    known = len(world.seen.log[session])
    await world.leave()
    await world.join()
    assert world.seen.kinds(session, known) == ["Rejoined"]


@pytest.mark.parametrize("ending", ["failed", "completed"])
async def test_first_contact_tells_only_how_an_old_turn_ended(world, ending):
    await world.leave()
    session = await start(world, world.failure if ending == "failed" else Reply("done"))
    await turns_end(world, session, 1)
    if ending == "completed":  # one that failed unwatched would be news
        world.seen.heard_until = now_ms() + 2  # the simulated clock can be that far ahead
    await world.join()
    assert world.seen.kinds(session) == ["SessionSeen", "Rejoined"]
    rejoined = world.seen.log[session][1]
    assert (rejoined.turn, rejoined.turn_open, rejoined.ending) == (1, False, ending)


async def test_first_contact_in_mid_turn_names_the_model(world):
    await world.leave()
    release = threading.Event()
    session = await start(world, Reply("done", hold=release))
    await until(lambda: world.model.requests(session=session))
    await world.join()
    rejoined = await world.seen.next(session, Rejoined)
    assert (rejoined.turn_open, rejoined.model) == (True, world.main_model)
    release.set()
    await world.seen.ended(session)


async def test_a_turn_that_began_and_died_while_we_were_away_is_found_without_loading_anything(world):
    old, known = await finished(world), await finished(world)
    await world.crash(gently=True)
    await world.leave()
    left_at, told = now_ms(), {session: list(log) for session, log in world.seen.log.items()}
    unknown, blank = await world.new_session(), await world.new_session()
    await world.say(unknown, "EARLIER!")
    await turns_end(world, unknown, 1)
    for session in (known, unknown):
        world.model.script(Reply("never", hold=threading.Event()), session=session)
        await world.say(session, "MORE!")
        await until(lambda session=session: len(world.model.requests(session=session)) == 2)
    await world.crash()

    for set_back_ms, earlier in ((3_600_000, []), (0, ["TurnStarted", "StepFinished", "TurnEnded", "PersonSpoke"])):
        world.seen.heard_until = left_at + set_back_ms
        world.seen.log = defaultdict(list, {session: list(log) for session, log in told.items()})
        await world.join()
        assert world.seen.kinds(unknown) == ["SessionSeen", *earlier, "TurnStarted", "TurnFailed", "Rejoined"]
        for session in (known, unknown):
            started, failed, now = world.seen.log[session][-3:]
            assert (started.turn, started.by_person, started.late) == (2, True, True)
            assert (failed.failure.code, now.turn, now.turn_open, now.ending) == ("INTERRUPTED", 2, False, "failed")
            assert not await world.is_loaded(session)
        assert world.seen.log[old] == told[old]
        assert blank not in world.seen.log
        await world.leave()


@pytest.mark.parametrize("gently", [False, True])
async def test_a_tool_or_a_wait_cut_by_the_hosts_death_is_found_once_and_without_waking_anything(world, gently):
    settled = await finished(world)
    asking = [await waiting(world, on) for on in ("question", "approval")]
    for each in asking:
        await world.seen.next(each, WaitStarted)
        await set_inbox(world, each)  # all before it is on disk
    flag = flag_in(world)
    session = await start(world, bash(f"touch {flag}; while [ -e {flag} ]; do sleep 0.1; done"))
    await until(flag.exists)
    note = message("NOTE!")
    await set_inbox(world, session, note)
    await world.say(session, "STEER!", steer=True)
    await world.host.perform(session, Notice(id="saved", about="stop", text="All before this is on disk."))
    known = len(world.seen.log[settled])
    world.seen.pending, before = [session, *asking, "no-such-session"], now_ms()
    await world.crash(gently=gently)
    flag.unlink()
    await world.leave()
    await world.join()

    for each in asking:  # nobody answered, and the wait lasted until then
        [failed] = world.seen.of(each, TurnFailed)
        assert failed.failure.code == "INTERRUPTED" and failed.at >= before
        assert not world.seen.of(each, WaitEnded)
    [failed] = world.seen.of(session, TurnFailed)
    assert (failed.turn, failed.failure.code, failed.open_tools) == (1, "INTERRUPTED", (world.shell,))
    assert not world.seen.of(session, MessageRemoved)
    assert not world.seen.log["no-such-session"][-1].turn_open
    assert len(world.seen.log[settled]) == known
    await world.host.facts(session)
    await world.host.history(session)
    assert not await world.is_loaded(session)

    await set_inbox(world, session, message("RESUME!", "resume"), note, wake=True)
    assert (await world.seen.ended(session, 2)).outcome == "completed"
    assert heard(world, session) == ["TASK!", "RESUME!", "NOTE!", *["STEER!"] * world.can.stored_inbox]
    assert len(world.seen.of(session, PersonSpoke)) == 1 + world.can.stored_inbox

    await world.say(settled, "again")
    await world.seen.ended(settled, 2)
    assert world.seen.kinds(settled, known)[:3] == ["Rejoined", "PersonSpoke", "TurnStarted"]
