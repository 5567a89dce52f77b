"""The effects on a session's model, history and turn."""

import pytest

from actors.host import HostError
from machines.effects import CancelTurn, Compact, DropImages, Notice, Probe, RunCommand, SelectModel
from machines.events.inputs import (
    HostCompacted,
    ModelChosen,
    StepAsked,
    WaitStarted,
)
from tests.contract.scenes import (
    PNG,
    blocked_on,
    finished,
    flag_in,
    heard,
    message,
    set_inbox,
    start,
    waiting,
)
from tests.world import until
from watchkeeper.demo.model import Reply, bash

pytestmark = pytest.mark.anyio


async def test_a_model_is_selected_for_one_session_unless_it_has_changed(world):
    session = await finished(world)
    for _ in range(2):
        assert (
            await world.host.perform(session, SelectModel(id="m", model=world.other_model, expected=world.main_model))
        ).model == world.other_model
    assert (
        await world.host.perform(session, SelectModel(id="n", model=world.text_only_model, expected=world.main_model))
    ).model == world.other_model
    with pytest.raises(HostError, match="no/such"):
        await world.host.perform(session, SelectModel(id="o", model="no/such", expected=None))
    assert (await world.seen.next(session, ModelChosen)).model == world.other_model
    await world.say(session, "again")
    await world.seen.ended(session, 2)
    asked = world.seen.of(session, StepAsked)[-1]
    assert (asked.model, asked.window_tokens, asked.compaction_point) == (
        world.other_model,
        200_000,
        world.compaction_points[world.other_model],
    )
    assert world.model.requests()[-1].model == "backup-1"
    assert (await world.host.facts(await world.new_session())).model == world.main_model
    assert (world.host.capacity_of(world.other_model).window, world.host.capacity_of("no/such")) == (200_000, None)


async def test_compaction_shrinks_once_and_the_history_keeps_everything(world):
    session = await finished(world, bash("seq 2000"), Reply("done"))
    before = await world.host.history(session)
    first, again = [await world.host.perform(session, Compact(id="c")) for _ in range(2)]
    assert first.after_tokens < first.before_tokens
    assert (again.before_tokens, again.after_tokens) == (first.before_tokens, first.after_tokens)
    assert len(world.model.requests(summary=True)) == 1
    assert [seen.used_tokens for seen in world.seen.of(session, HostCompacted)] == [first.after_tokens]
    assert (await world.host.history(session)).entries == before.entries


async def test_a_failed_compaction_says_why(world):
    session = await finished(world, bash("seq 2000"))
    world.model.script(Reply("Out of credit", status=402), summary=True)
    with pytest.raises(HostError, match="Out of credit"):
        await world.host.perform(session, Compact(id="c"))
    assert not world.seen.of(session, HostCompacted)


@pytest.mark.needs("drops_images")
@pytest.mark.parametrize(("which", "left"), [("largest-suspect", 2), ("suspects", 1), ("all", 0)])
async def test_images_are_left_out_of_later_requests_once(world, which, left):
    def with_images(*names):
        return message("LOOK!", "note", *(world.attach(name, PNG, "image/png") for name in names))

    session = await finished(world)
    world.model.script(Reply("seen"), Reply("Bad image", status=400), session=session)
    for turn, note in enumerate((with_images("old.png"), with_images("a.png", "b.png")), 2):
        await set_inbox(world, session, note, wake=True)
        await world.seen.ended(session, turn)
    for _ in range(2):
        await world.host.perform(session, DropImages(id="d", which=which))
    await world.say(session, "again")
    await world.seen.ended(session, 4)
    assert world.images_in(world.model.requests(session=session)[-1]) == left


async def test_a_probe_tells_a_quiet_model_from_a_working_tool(world):
    flag = flag_in(world)
    session = await start(world, blocked_on(flag), Reply("Hm", fault="stall"))
    await until(flag.exists)
    assert (await world.host.perform(session, Probe(id="p"))).excused
    flag.unlink()
    await until(lambda: len(world.model.requests(session=session)) == 2)

    async def stalled():
        probed = await world.host.perform(session, Probe(id="p"))
        return probed.quiet_s > 0.1 and not probed.excused

    await until(stalled)
    await world.stop(session)


@pytest.mark.parametrize("doing", ["tool", "approval", "thinking"])
async def test_a_turn_that_has_moved_since_its_stall_is_not_cancelled(world, doing):
    if doing == "approval":
        session = await waiting(world, "approval")
        await world.seen.next(session, WaitStarted)
    else:
        flag = flag_in(world)
        session = await start(world, blocked_on(flag) if doing == "tool" else Reply("Hm", fault="stall"))
        await until(flag.exists if doing == "tool" else lambda: world.model.requests(session=session))
    outcome = await world.host.perform(session, CancelTurn(id="c", turn=1, quiet_s=600 * (doing == "thinking")))
    assert (outcome.excused, await world.turns_ended(session)) == (doing != "thinking", 0)
    await world.stop(session)
    assert (await world.seen.ended(session)).by_person


async def leave_unread(world, session, text):
    """A host that stores no inbox would cut the reply short for a person's message."""
    if world.can.stored_inbox:
        await world.say(session, text, steer=True)
    else:
        await set_inbox(world, session, message(text))


async def test_cancelling_a_turn_keeps_the_inbox_and_is_no_stop_by_the_person(world):
    session = await start(world, Reply("Hm", fault="stall"))
    await until(lambda: world.model.requests(session=session))
    await leave_unread(world, session, "STEER!")
    await world.host.perform(session, CancelTurn(id="c", turn=1))
    ended = world.seen.log[session][-1]
    assert (ended.outcome, ended.by_person) == ("cancelled", False)
    assert await world.inbox(session) == ["STEER!"]


@pytest.mark.needs("goals")
async def test_cancelling_a_turn_keeps_the_inbox_and_the_goal(world):
    session = await finished(world)
    world.model.script(Reply("Hm", fault="stall"), session=session)
    await world.set_goal(session, "Ship", 3)
    await until(lambda: len(world.model.requests(session=session)) == 2)
    await leave_unread(world, session, "STEER!")
    await world.host.perform(session, CancelTurn(id="old", turn=1))
    assert await world.turns_ended(session) == 1
    for _ in range(2):
        await world.host.perform(session, CancelTurn(id="c", turn=2))
        assert world.seen.log[session][-1].outcome == "cancelled"
    assert await world.inbox(session) == ["STEER!"]
    assert await world.goal(session) == ("Ship", world.rounds(3), "disarmed")


@pytest.mark.needs("notices")
async def test_a_notice_is_shown_once_and_never_to_the_model(world):
    session = await finished(world)
    for notice in ("a", "a", "b"):
        await world.host.perform(session, Notice(id=notice, about="stop", text="NOTICE!\n<b>第二行</b>"))
    assert await world.notices(session) == ["NOTICE!\n<b>第二行</b>"] * 2
    await world.say(session, "AGAIN!")
    await world.seen.ended(session, 2)
    assert heard(world, session) == ["TASK!", "AGAIN!"]


async def test_a_command_is_run_beside_a_resting_session_and_killed_at_its_timeout(world):
    session = await finished(world)
    for command, timeout_s, ending in (("exit 3", 60, (3, False)), ("sleep 600; exit 0", 0.2, (None, True))):
        run = (await world.host.perform(session, RunCommand(id="c", command=command, timeout_s=timeout_s))).run
        assert (run.exit_code, run.timed_out) == ending
    assert await world.turns_ended(session) == 1 and not await world.inbox(session)
