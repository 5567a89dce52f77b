"""Making a successor, and its taking over."""

import threading

import pytest

from machines.effects import SelectModel
from machines.events.inputs import (
    MessageRemoved,
    PersonSpoke,
    PersonStopped,
    SessionSeen,
)
from tests.contract.scenes import (
    at_the_gate,
    crash_at_the_gate,
    declared,
    finished,
    heard,
    held,
    message,
    new_id,
    set_inbox,
    succeed,
)
from tests.world import until
from watchkeeper.demo.model import Reply

pytestmark = pytest.mark.anyio


def first_heard(world):
    """By the successor of a session that was `held`."""
    return ["BRIEF!", "STEER!"] if world.can.queue else ["BRIEF!", "STEER!", "QUEUED!"]


async def test_a_key_finds_the_same_session_until_that_is_used(world):
    old = await finished(world)
    first = await succeed(world, old)
    await world.crash()
    await world.host.perform(old, SelectModel(id=new_id(), model=world.other_model, expected=None))
    assert await succeed(world, old) == first
    assert (await world.host.facts(first)).model == world.other_model
    assert await world.turns_ended(first) == 0
    assert await succeed(world, old, key=new_id()) != first

    await world.say(first, "MINE!")
    second = await succeed(world, old)
    assert second != first
    await set_inbox(world, second, message("BRIEF!", "brief"))
    assert await succeed(world, old) not in (first, second)


async def test_a_key_that_is_the_id_of_an_unused_session_finds_it(world):
    old = await finished(world)
    made = await succeed(world, old)
    assert await succeed(world, old, key=made) == made


@pytest.mark.needs("gate")
async def test_the_successor_gets_the_brief_and_then_all_that_waited_once(world):
    old = await held(world)
    await set_inbox(world, old, message("OURS!"))
    new, brief = await succeed(world, old), message("BRIEF!", "brief")
    for _ in range(2):
        assert (await set_inbox(world, new, brief, wake=True, takes_over=old, show=world.can.view)).took_over
        await world.seen.ended(new, 1 + world.can.queue)
    assert heard(world, new, 0) == first_heard(world)
    assert heard(world, new) == ["BRIEF!", "STEER!", "QUEUED!"]
    assert len(world.model.requests(session=new)) == 1 + world.can.queue
    assert await world.inbox(old) == []
    assert world.seen.of(new, SessionSeen)[-1].title == "Task (2)"
    assert not world.seen.of(new, PersonSpoke)
    assert not world.seen.of(old, MessageRemoved)


@pytest.mark.needs("gate")
@pytest.mark.parametrize("gently", [False, True])
async def test_the_hosts_death_at_each_step_loses_and_repeats_nothing(world, gently):
    """One successor has only been made, and the other's first step has claimed its brief."""
    olds = [await held(world), await held(world)]
    chains = [(old, await succeed(world, old), message("BRIEF!", "brief")) for old in olds]
    (early, made, _), (old, new, brief) = chains
    world.seen.pending = [old, new]
    async with at_the_gate(world, new, await declared(world, new, brief, wake=True, takes_over=old)) as tasks:
        await crash_at_the_gate(world, new, tasks, gently=gently)
    assert await succeed(world, early) == made

    for old, new, brief in chains:
        await set_inbox(world, new, brief, wake=True, takes_over=old)
        await until(lambda new=new: world.model.requests(session=new) and "QUEUED!" in heard(world, new))
        assert heard(world, new, 0) == first_heard(world)
        assert heard(world, new) == ["BRIEF!", "STEER!", "QUEUED!"]
        assert await world.inbox(old) == await world.inbox(new) == []


@pytest.mark.needs("gate", "goals")
@pytest.mark.parametrize("armed", [True, pytest.param(False, marks=pytest.mark.needs("rounds"))])
async def test_the_goal_moves_with_its_remaining_rounds(world, armed):
    old = await finished(world)
    world.seen.hold = lambda asker, question: asker == old and question.turn == 3
    await world.set_goal(old, "Ship", 3)
    await world.seen.ended(old, 3)
    new, brief = await succeed(world, old), message("BRIEF!", "brief")
    world.model.script(Reply("thinking", hold=threading.Event()), session=new)
    for wake in (True, False):
        await set_inbox(world, new, brief, wake=wake, takes_over=old, arm_goal=armed)
    assert await world.goal(new) == ("Ship", world.rounds(2), "armed" if armed else "disarmed")
    assert await world.goal(old) == ("Ship", world.rounds(3), "disarmed" if world.can.rounds else "paused")
    await world.stop(new)


async def test_a_session_that_the_person_has_stopped_counts_as_used(world):
    old = await finished(world)
    first = await succeed(world, old)
    await world.stop(first)
    await world.seen.next(first, PersonStopped)
    assert await succeed(world, old) != first
