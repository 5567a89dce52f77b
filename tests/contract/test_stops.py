"""A person's stop outlasts the supervisor and the host, and no wake that did not know of it goes through."""

import pytest
from msgspec.structs import replace

from actors.host import HostError, HostUnavailable
from machines.effects import CreateSuccessor
from machines.events.inputs import (
    PersonStopped,
)
from tests.contract.scenes import (
    busy,
    declared,
    finished,
    hand_off,
    handed_off,
    heard,
    held,
    message,
    new_id,
    set_inbox,
    start,
    succeed,
    turns_end,
)

pytestmark = pytest.mark.anyio


async def refused(world, session, effect):
    """The effect changes nothing, and the stop has been reported by the time that it fails."""
    requests = len(world.model.requests())
    with pytest.raises(HostUnavailable):
        await world.host.perform(session, effect)
    assert len(world.seen.of(session, PersonStopped)) == 1
    assert (await world.inbox(session), len(world.model.requests())) == ([], requests)


async def failed(world):
    return await finished(world, world.failure)


async def test_a_stop_is_seen_with_or_without_an_open_turn(world):
    session, _ = await busy(world)
    await world.stop(session)
    ended = await world.seen.ended(session)
    assert (ended.outcome, ended.by_person) == ("cancelled", True)
    assert not world.seen.of(session, PersonStopped)
    for count in (1, 2):
        await world.stop(session)
        await world.seen.next(session, PersonStopped, count)


@pytest.mark.parametrize(
    "away",
    ["nobody", *(pytest.param(who, marks=pytest.mark.needs("stop_at_rest")) for who in ("the supervisor", "both"))],
)
async def test_a_stop_refuses_a_wake_until_it_is_known(world, away):
    session = await failed(world)
    resume = message("RESUME!", "resume")
    effect = await declared(world, session, resume, wake=True)
    if away != "nobody":
        await world.leave()
    await world.stop(session)
    if away == "both":
        await world.crash(gently=True)
    if away != "nobody":
        await world.join()
    await refused(world, session, effect)
    assert (await set_inbox(world, session, resume, wake=True)).woke
    await world.seen.ended(session, 2)
    assert heard(world, session) == ["TASK!", "RESUME!"]


@pytest.mark.needs("stop_at_rest")
async def test_first_contact_tells_of_a_stop_that_stands(world):
    await world.leave()
    session = await start(world, world.failure)
    await turns_end(world, session, 1)
    await world.stop(session)
    await world.join()
    assert world.seen.kinds(session) == ["SessionSeen", "PersonStopped", "Rejoined"]
    assert world.seen.log[session][-1].ending == "stopped"


@pytest.mark.parametrize("how", ["stop", "archive"])
async def test_a_stop_of_the_predecessor_stops_the_successor_once(world, how):
    old = await failed(world)
    new, brief = await succeed(world, old), message("BRIEF!", "brief")
    effect = await declared(world, new, brief, wake=True, takes_over=old)
    await getattr(world, how)(old)
    await refused(world, new, effect)
    outcome = await world.host.perform(new, replace(effect, id=new_id(), cursor=await world.seen.cursor(new)))
    assert (outcome.woke, outcome.took_over) == (True, True)
    await world.seen.ended(new)


@pytest.mark.parametrize("how", ["stop", "archive"])
async def test_a_stop_of_the_predecessor_leaves_a_finished_successor_with_nothing_to_read_as_it_is(world, how):
    old = await failed(world)
    new = await succeed(world, old)
    effect = await declared(world, new, message("BRIEF!", "brief"), wake=True, takes_over=old)
    await world.host.perform(new, effect)
    await world.seen.ended(new)
    await getattr(world, how)(old)
    again = replace(effect, id=new_id(), messages=(), cursor=await world.seen.cursor(new))
    outcome = await world.host.perform(new, again)
    assert (outcome.woke, outcome.took_over, world.seen.of(new, PersonStopped)) == (False, True, [])


@pytest.mark.needs("gate")
async def test_a_stop_of_the_predecessor_holds_back_what_waits_in_an_earlier_session(world):
    first, old = await handed_off(world)
    new = await hand_off(world, old)
    await world.say(first, "LATE!")
    await world.seen.ended(first, 2)
    effect = await declared(world, new, wake=True, takes_over=old, sources=(first,))
    await world.archive(old)
    with pytest.raises(HostUnavailable):
        await world.host.perform(new, effect)
    assert world.seen.of(new, PersonStopped) and "LATE!" not in heard(world, new)


async def test_a_second_stop_of_the_predecessor_counts_too(world):
    old = await failed(world)
    new = await succeed(world, old)
    effect = await declared(world, new, message("BRIEF!", "brief"), wake=True, takes_over=old)
    for count in (1, 2):
        await world.stop(old)
        await world.seen.next(old, PersonStopped, count)
        with pytest.raises(HostUnavailable):
            await world.host.perform(new, replace(effect, id=new_id(), cursor=await world.seen.cursor(new)))
        assert len(world.seen.of(new, PersonStopped)) == count


async def test_archiving_is_a_stop_when_we_come_to_wake_and_then_an_error(world):
    session, resume = await failed(world), message("RESUME!", "resume")
    await world.archive(session)
    await refused(world, session, await declared(world, session, resume, wake=True))
    with pytest.raises(HostError, match="archived"):
        await set_inbox(world, session, resume, wake=True)


@pytest.mark.needs("gate", "stored_inbox")
async def test_archiving_is_a_stop_too_when_only_the_persons_own_message_waits(world):
    session = await held(world)
    await world.archive(session)
    with pytest.raises(HostUnavailable):
        await set_inbox(world, session, wake=True)
    assert len(world.seen.of(session, PersonStopped)) == len(world.model.requests(session=session)) == 1


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.needs("stored_inbox"))])
async def test_archiving_is_a_stop_when_we_come_to_move_a_message_there(world, restart):
    old, new = await handed_off(world)
    await world.archive(new)
    await world.say(old, "LATE!")
    await world.seen.ended(old, 2)
    if restart:
        await world.crash(gently=True)
    await refused(world, new, await declared(world, new, wake=True, sources=(old,)))


async def test_archiving_is_a_stop_when_we_come_to_make_a_successor(world):
    session = await failed(world)
    await world.archive(session)
    await refused(world, session, CreateSuccessor(id=new_id(), key=new_id(), title=""))


async def test_archiving_a_finished_session_changes_nothing(world):
    session = await finished(world)
    known = len(world.seen.log[session])
    await world.archive(session)
    assert not (await set_inbox(world, session, wake=True)).woke
    await world.leave()
    world.seen.pending = [session]
    await world.join()
    assert [kind for kind in world.seen.kinds(session, known) if kind != "SessionSeen"] == ["Rejoined"]
    assert world.seen.log[session][-1].ending == "completed"
