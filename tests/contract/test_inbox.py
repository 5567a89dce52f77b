"""`SetInbox` within one session."""

from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from msgspec.structs import replace

from actors.host import HostUnavailable
from machines.effects import SelectModel
from machines.events.inputs import (
    MessageRead,
    MessageRemoved,
    PersonSpoke,
    TurnStarted,
)
from tests.contract.scenes import (
    PNG,
    at_the_gate,
    busy,
    crash_at_the_gate,
    declared,
    finished,
    heard,
    message,
    new_id,
    set_inbox,
    turns_end,
)
from tests.world import until
from watchkeeper.demo.model import Reply

pytestmark = pytest.mark.anyio


async def test_the_same_effect_again_delivers_nothing_more(world):
    session = await world.host.open_session(world.directory)
    task = message("TASK! 汉字", "task")
    effect = await declared(world, session, task, wake=True)
    assert (await world.host.perform(session, effect)).woke
    await world.seen.ended(session)
    with pytest.raises(HostUnavailable):
        await world.host.perform(session, effect)
    again = await set_inbox(world, session, task, wake=True)
    assert (again.read, again.waiting, again.woke) == ((task.id,), (), False)
    assert heard(world, session) == ["TASK!"]
    assert [read.message for read in world.seen.of(session, MessageRead)] == [task.id]
    assert len(world.seen.of(session, TurnStarted)) == 1
    assert not world.seen.of(session, PersonSpoke)


async def test_effects_that_overlap_deliver_once(world):
    session, note = await finished(world), message("NOTE!")
    effect = await declared(world, session, note)
    async with anyio.create_task_group() as tasks:
        for each in (effect, effect, replace(effect, id=new_id())):
            tasks.start_soon(world.host.perform, session, each)
    assert await world.inbox(session) == ["NOTE!"]


@pytest.mark.needs("withdrawal")
async def test_just_the_declared_wait_in_their_order_and_without_a_wake_nothing_starts(world):
    session = await finished(world)
    one, two, three = message("ONE!"), message("TWO!"), message("THREE!")
    for messages in ([two], [one, two], [three, two, one], [one, three], [], [one, two, three]):
        outcome = await set_inbox(world, session, *messages)
        assert (outcome.waiting, outcome.woke) == (tuple(each.id for each in messages), False)
        assert await world.inbox(session) == [each.text for each in messages]
    assert len(world.seen.of(session, TurnStarted)) == 1

    await set_inbox(world, session, one, two, three, wake=True)
    await world.seen.ended(session, 2)
    assert heard(world, session) == ["TASK!", "ONE!", "TWO!", "THREE!"]
    assert not world.seen.of(session, MessageRemoved)


async def test_a_turn_about_to_finish_reads_notes_and_the_persons_messages_as_they_came(world):
    session, release = await busy(world)
    world.model.script(Reply("more", hold=release), session=session, repeat=True)
    one, two = message("ONE!"), message("TWO!")
    await set_inbox(world, session, one)
    await world.say(session, "STEER!", steer=True)
    await set_inbox(world, session, one, two)
    release.set()
    await world.seen.ended(session)
    first = ["ONE!", "STEER!"] if world.can.stored_inbox else ["STEER!", "ONE!"]
    assert heard(world, session) == ["TASK!", *first, "TWO!"]


async def failed_with_queued(world):
    session, release = await busy(world, first=world.failure)
    for text in ("FIRST!", "SECOND!"):
        await world.say(session, text)
    release.set()
    await world.seen.ended(session)
    return session


@pytest.mark.needs("queue")
async def test_a_wake_leaves_queued_messages_to_turns_of_their_own(world):
    session = await failed_with_queued(world)
    await set_inbox(world, session, message("RESUME!", "resume"), wake=True)
    await world.seen.ended(session, 4)
    assert [heard(world, session, request)[1:] for request in (1, 2, 3)] == [
        ["RESUME!"],
        ["RESUME!", "FIRST!"],
        ["RESUME!", "FIRST!", "SECOND!"],
    ]
    assert len(world.seen.of(session, PersonSpoke)) == 3


@pytest.mark.needs("stored_inbox")
async def test_a_wake_with_nothing_else_waiting_takes_the_first_queued_message(world):
    session = await failed_with_queued(world)
    assert (await set_inbox(world, session, wake=True)).woke
    await world.seen.ended(session, 2 + world.can.queue)
    assert heard(world, session, 1)[1:] == (["FIRST!"] if world.can.queue else ["FIRST!", "SECOND!"])
    assert heard(world, session)[1:] == ["FIRST!", "SECOND!"]


async def test_a_wake_after_a_later_turn_changes_nothing(world):
    session = await finished(world)
    effect = await declared(world, session, message("LATE!", "resume"), wake=True)
    await world.say(session, "AGAIN!")
    with pytest.raises(HostUnavailable):
        await world.host.perform(session, effect)
    assert len(world.seen.of(session, TurnStarted)) == 2
    await world.seen.ended(session, 2)
    assert (await world.inbox(session), heard(world, session)) == ([], ["TASK!", "AGAIN!"])


@pytest.mark.needs("withdrawal")
async def test_a_note_that_is_taken_back_while_the_model_thinks_is_never_read(world):
    session, release = await busy(world)
    gone, kept = message("GONE!"), message("KEPT!")
    await set_inbox(world, session, gone, kept)
    assert (await set_inbox(world, session, kept)).claimed == ()
    release.set()
    await world.seen.ended(session)
    assert [heard(world, session, request) for request in (0, 1)] == [["TASK!"], ["TASK!", "KEPT!"]]


@pytest.mark.needs("withdrawal", "stored_inbox")
async def test_a_persons_deletion_is_reported_and_ours_is_not(world):
    session, release = await busy(world)
    gone, deleted, kept = message("GONE!"), message("DELETED!"), message("KEPT!")
    await set_inbox(world, session, gone, deleted, kept)
    await set_inbox(world, session, deleted, kept)
    await world.leave()
    await world.delete(session, deleted.id)
    await world.join()
    release.set()
    await world.seen.ended(session)
    assert heard(world, session) == ["TASK!", "KEPT!"]
    assert [removed.message for removed in world.seen.of(session, MessageRemoved)] == [deleted.id]


@pytest.mark.needs("withdrawal", "stored_inbox")
async def test_a_deleted_message_is_put_back_only_by_a_supervisor_that_knew_of_its_deletion(world):
    session, release = await busy(world)
    deleted, kept = message("DELETED!"), message("KEPT!")
    await set_inbox(world, session, deleted)
    unaware = await declared(world, session, deleted, kept)
    await world.delete(session, deleted.id)
    await world.seen.next(session, MessageRemoved)
    assert (await world.host.perform(session, unaware)).waiting == (kept.id,)
    assert (await set_inbox(world, session, kept, deleted)).waiting == (kept.id, deleted.id)
    release.set()
    await world.seen.ended(session)


@pytest.mark.needs("gate")
async def test_a_claimed_message_is_left_as_it_is_and_reported_whether_declared_or_not(world):
    session, note, outcomes = await finished(world), message("NOTE!"), []

    async def declare(*messages):
        outcomes.append(await set_inbox(world, session, *messages))

    async with at_the_gate(world, session, await declared(world, session, note, wake=True)) as tasks:
        tasks.start_soon(declare, note)
        tasks.start_soon(declare)
        await anyio.wait_all_tasks_blocked()
        assert await world.inbox(session) == []
    await world.seen.ended(session, 2)
    assert [(outcome.claimed, outcome.waiting) for outcome in outcomes] == [((note.id,), ())] * 2
    assert heard(world, session) == ["TASK!", "NOTE!"]


@pytest.mark.needs("gate", "stored_inbox")
async def test_one_that_a_crash_stranded_is_not_overtaken_while_we_are_away(world):
    session, one, two = await finished(world), message("ONE!"), message("TWO!")

    async def add_second():
        with suppress(HostUnavailable):
            await set_inbox(world, session, one, two)

    async def second_waits():
        return await world.inbox(session) == ["TWO!"]

    async with at_the_gate(world, session, await declared(world, session, one, wake=True)) as tasks:
        tasks.start_soon(add_second)
        await until(second_waits)
        await until(lambda: world.is_on_disk(session, "TWO!"))
        await crash_at_the_gate(world, session, tasks)
    await world.leave()
    await world.say(session, "MORE!")
    await turns_end(world, session, 3)
    assert heard(world, session) == ["TASK!", "ONE!", "TWO!", "MORE!"]


async def test_what_was_set_is_on_the_hosts_disk(world):
    session = await finished(world)
    await set_inbox(world, session, message("NOTE!"))
    await world.crash()
    assert await world.inbox(session) == ["NOTE!"]


async def test_attachments_arrive_and_a_bad_one_refuses_only_its_message(world):
    session = await finished(world)
    good = message("GOOD!", "note", world.attach("图 1.png", PNG, "image/png"), world.attach("a b.txt", b"words"))
    bad = message("BAD!", "note", world.attach("fake.png", b"not an image", "image/png"))
    sent = await set_inbox(world, session, bad, good, wake=True)
    assert (sent.waiting + sent.claimed + sent.read, list(sent.refused)) == ((good.id,), [bad.id])
    await world.seen.ended(session, 2)
    assert heard(world, session) == ["TASK!", "GOOD!"]
    assert world.images_in(world.model.requests(session=session)[-1]) == 1
    [said] = [entry for entry in (await world.host.history(session)).entries if getattr(entry, "id", "") == good.id]
    image, file = said.attachments
    assert image.startswith("图 1.png") and "a b.txt" in file
    assert Path(file.rpartition(", kept at ")[2]).read_bytes() == b"words"

    await world.host.perform(session, SelectModel(id="m", model=world.text_only_model, expected=None))
    assert not (await world.host.facts(session)).sees_images
    blind = message("BLIND!", "note", good.attachments[0])
    assert "images" in (await set_inbox(world, session, blind, wake=True)).refused[blind.id].text
    assert len(world.seen.of(session, TurnStarted)) == 2


async def test_a_message_needs_a_text_or_an_attachment_but_not_both(world):
    session = await finished(world)
    empty, wordless = message(""), message("", "note", world.attach("only.txt", b"words"))
    assert "empty" in (await set_inbox(world, session, empty, wordless, wake=True)).refused[empty.id].text
    await world.seen.ended(session, 2)
    assert [read.message for read in world.seen.of(session, MessageRead)] == [wordless.id]
