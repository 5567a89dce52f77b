"""A session that was handed off."""

import pytest

from actors.clock import now_ms
from machines.effects import Reopen
from machines.events.inputs import (
    PersonSpoke,
    Rejoined,
    StepAsked,
    TurnEnded,
)
from tests.contract.scenes import (
    busy,
    finished,
    flag_in,
    hand_off,
    handed_off,
    heard,
    message,
    new_id,
    set_inbox,
    succeed,
    turns_end,
)
from tests.world import until
from watchkeeper.demo.model import bash

pytestmark = [pytest.mark.anyio, pytest.mark.needs("gate")]


@pytest.mark.needs("wakes")
async def test_a_late_job_is_refused_with_no_supervisor_and_moves_once(world):
    flag = flag_in(world)
    old, new = await handed_off(world, world.job(flag))
    [running] = (await world.host.history(old)).background
    assert str(flag) in running

    await world.leave()
    flag.touch()
    await turns_end(world, old, 2)
    await world.join()
    assert (await world.seen.ended(old, 2)).outcome == "blocked"
    for woke in (True, False):
        assert (await set_inbox(world, new, wake=True, sources=(old,))).woke == woke
        await world.seen.ended(new, 2)
    assert heard(world, new).count("JOB!") == 1
    assert len(world.model.requests(session=old)) == 2
    assert (await world.host.history(old)).background == ()


async def test_a_persons_message_is_asked_about_refused_and_moves_behind_ours(world):
    old, new = await handed_off(world)
    await world.say(old, "LATE!")
    assert (await world.seen.ended(old, 2)).outcome == "blocked"
    assert world.seen.of(old, StepAsked)[-1].by_person
    await set_inbox(world, new, message("NOTE!"), wake=True, sources=(old,))
    await world.seen.ended(new, 2)
    assert heard(world, new) == ["BRIEF!", "NOTE!", "LATE!"]


@pytest.mark.parametrize("gently", [False, True])
async def test_with_no_supervisor_a_persons_message_is_kept_and_says_so(world, gently):
    old, new = await handed_off(world)
    await world.leave()
    world.seen.heard_until = now_ms()
    for turn, text in enumerate(("ONE!", "TWO!"), 2):
        await world.say(old, text)
        await turns_end(world, old, turn)
    assert len(world.model.requests(session=old)) == 1
    assert ["is kept" in notice for notice in await world.notices(old)] == [False, True, True]

    await world.crash(gently=gently)
    await world.join()
    assert len(world.seen.of(old, PersonSpoke)) == 3
    assert not await world.is_loaded(old)
    await set_inbox(world, new, wake=True, sources=(old,))
    await world.seen.ended(new, 2)
    assert heard(world, new) == ["BRIEF!", "ONE!", "TWO!"]


async def test_a_turn_that_is_open_at_the_takeover_takes_no_further_step(world):
    old, release = await busy(world, first=bash("true"))
    await set_inbox(world, await succeed(world, old), takes_over=old)
    release.set()
    assert (await world.seen.ended(old)).outcome == "blocked"
    assert len(world.model.requests(session=old)) == 1


async def test_it_stays_retired_across_a_crash_until_it_is_reopened(world):
    old, new = await handed_off(world)
    await world.crash()
    await world.say(old, "AGAIN!")
    assert (await world.seen.ended(old, 2)).outcome == "blocked"
    for _ in range(2):
        await world.host.perform(old, Reopen(id="r"))
    assert not (await set_inbox(world, new, wake=True, sources=(old,))).woke
    await set_inbox(world, old, wake=True)
    assert (await world.seen.ended(old, 3)).outcome == "completed"
    assert heard(world, old) == ["TASK!", "AGAIN!"]


async def test_a_message_that_has_moved_starts_no_turn_in_the_reopened_session(world):
    old, new = await handed_off(world)
    await world.say(old, "LATE!")
    await world.seen.ended(old, 2)
    await set_inbox(world, new, wake=True, sources=(old,))
    await world.seen.ended(new, 2)
    await world.host.perform(old, Reopen(id="r"))
    assert not (await set_inbox(world, old, wake=True)).woke
    assert len(world.model.requests(session=old)) == 1


async def test_after_a_restore_the_host_still_knows_each_successor_and_reopening(world):
    reopened, _ = await handed_off(world)
    restore = world.back_up()
    await world.host.perform(reopened, Reopen(id=new_id()))
    (old, new), (other, _) = await handed_off(world), await handed_off(world)
    await world.leave()
    restore()
    await world.crash()
    await world.say(other, "LATE!")
    await turns_end(world, other, 2)
    assert len(world.model.requests(session=other)) == 1

    world.seen.log.clear()
    world.seen.pending = [old]
    await world.join()
    assert world.seen.log[old][-1].successor == new
    assert (world.seen.log[new][-1].turn, world.seen.log[new][-1].successor) == (1, None)
    await world.say(reopened, "AGAIN!")
    await until(lambda: any(ended.turn == 2 for ended in world.seen.of(reopened, TurnEnded)))
    assert world.seen.of(reopened, TurnEnded)[-1].outcome == "completed"
    assert world.seen.of(reopened, Rejoined)[-1].successor is None


async def test_after_a_restore_a_chain_is_told_from_its_first_session_on(world):
    restore, world.seen.heard_until = world.back_up(), now_ms()
    chain = [await finished(world)]
    for _ in range(4):
        chain.append(await hand_off(world, chain[-1]))
    await world.leave()
    restore()
    await world.crash()
    world.seen.log.clear()
    await world.join()
    assert [session for session, told in world.seen.log.items() if told and session in chain] == chain
    assert [world.seen.log[session][-1].successor for session in chain] == [*chain[1:], None]
