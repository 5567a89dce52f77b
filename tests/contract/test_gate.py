"""The question before each step."""

import threading
from pathlib import Path

import anyio
import pytest
from PIL import Image

from machines.events.inputs import (
    PersonSpoke,
    StepAsked,
)
from tests.contract.scenes import (
    finished,
    held,
    message,
    set_inbox,
    start,
)
from tests.simulation.world import SimulatedWorld
from tests.world import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = [pytest.mark.anyio, pytest.mark.needs("gate")]


async def test_a_held_step_keeps_its_messages(world):
    session = await held(world)
    assert await world.inbox(session) == ["STEER!", "QUEUED!"]
    assert len(world.model.requests(session=session)) == 1
    assert len(world.seen.of(session, PersonSpoke)) == 3


async def test_a_question_tells_whether_the_step_before_was_new_or_a_wait(world):
    session = await finished(world, bash("true"), bash("true"), bash("sleep 0.01"), Reply("done"))
    first, same, again, wait = world.seen.of(session, StepAsked)
    assert first.digest is None
    assert same.digest == again.digest != wait.digest
    assert (again.waited, wait.waited) == (False, True)


async def test_an_image_that_has_changed_is_a_new_result(world):
    if isinstance(world, SimulatedWorld):
        pytest.skip("its tools read no files")
    shot, later = Path(world.directory, "shot.png"), Path(world.directory, "later.png")
    Image.new("RGB", (8, 8), "red").save(shot)
    Image.new("RGB", (8, 8), "blue").save(later)
    look = Reply(tools=[ToolCall("read_image", {"file_path": str(shot)})])
    session = await finished(world, look, look, bash(f"cp {later} {shot}"), look, Reply("done"))
    _, red, again, _, blue = world.seen.of(session, StepAsked)
    assert world.images_in(world.model.requests(session=session)[-1]) == 3
    assert red.digest == again.digest != blue.digest


@pytest.mark.needs("jobs")
async def test_a_question_tells_whether_a_job_runs(world):
    job = ToolCall("bash", {"command": "sleep 600", "description": "Serve", "run_in_background": True})
    session = await finished(world, Reply(tools=[job]), Reply("done"))
    assert [asked.background for asked in world.seen.of(session, StepAsked)] == [False, True]


@pytest.mark.needs("goals")
async def test_a_question_tells_of_a_goals_round_that_called_no_tool(world):
    session = await finished(world)
    replies = (Reply("Waiting"), bash("true"), Reply("Checked"), Reply("Waiting"))
    world.model.script(*map(world.in_own_words, replies), session=session)
    await world.set_goal(session, "Ship", 3)
    await world.seen.ended(session, 4)
    asked = (each for each in world.seen.of(session, StepAsked) if each.turn <= 4)
    assert [(each.turn, each.step) for each in asked if each.after_idle_round] == [(3, 1)]


@pytest.mark.needs("goals")
async def test_a_held_step_disarms_the_goal_and_a_wake_arms_it_again(world):
    session = await finished(world)
    world.seen.hold = lambda *_: True
    await world.set_goal(session, "Ship", 1)
    await world.seen.ended(session, 2)
    assert world.seen.of(session, StepAsked)[-1].goal_armed
    assert await world.goal(session) == ("Ship", world.rounds(1), "disarmed")

    world.seen.hold = lambda *_: False
    await set_inbox(world, session, message("RESUME!", "resume"), wake=True, arm_goal=True)
    await world.seen.ended(session, 4)
    assert "Ship" in world.model.requests(session=session)[-1].user_text


@pytest.mark.needs("goals")
async def test_a_goal_that_the_person_paused_is_not_armed(world):
    session = await finished(world)
    world.model.script(Reply("never", hold=threading.Event()), session=session)
    await world.set_goal(session, "Ship", 3)
    await until(lambda: len(world.model.requests(session=session)) == 2)
    await world.stop(session)
    await world.seen.ended(session, 2)
    await set_inbox(world, session, message("RESUME!", "resume"), wake=True, arm_goal=True)
    await world.seen.ended(session, 3)
    assert await world.goal(session) == ("Ship", world.rounds(3), "paused")


async def test_a_silent_supervisor_is_asked_once_and_again_when_it_answers(world):
    world.seen.thawed = anyio.Event()
    world.seen.hold = lambda *_: True
    world.seen.gaps.clear()
    session = await start(world, bash("true"), bash("true"))
    await until(lambda: world.turns_ended(session))
    assert len(world.model.requests(session=session)) == 3

    world.seen.thawed.set()
    assert (await world.seen.ended(session)).outcome == "completed"
    assert len(world.seen.of(session, StepAsked)) == 1
    assert [steps for _, steps in await until(lambda: world.seen.gaps)] == [3]
    await world.say(session, "again")
    assert (await world.seen.ended(session, 2)).outcome == "blocked"
