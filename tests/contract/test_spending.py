"""Calls that are no step of the session, and the gate before a subagent's."""

import threading
import uuid
from functools import partial

import pytest

from machines.events.inputs import Spent, StepFinished, SubagentAsked
from tests.contract.scenes import INSTRUCTION, finished, start, turns_end
from tests.world import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.anyio


def delegating(world, *replies):
    world.model.script(*replies, marker=(marker := uuid.uuid4().hex))
    return Reply(tools=[ToolCall("subagent", {"description": "help", "prompt": marker})]), marker


@pytest.mark.needs("side_call")
async def test_a_step_and_a_side_call_are_each_counted_once(world):
    session = await finished(world, Reply("Done", input_tokens=700))
    world.model.script(Reply("A brief", input_tokens=900), session=session, summary=True)
    await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    await world.seen.next(session, Spent)
    ((step,), (call,)) = (world.seen.of(session, kind) for kind in (StepFinished, Spent))
    assert (step.usage.model, step.usage.input) == (world.main_model, 700)
    assert (await world.seen.ended(session)).answer == "Done"
    assert (call.purpose, call.usage.model, call.usage.input) == ("brief", world.main_model, 900)


async def test_a_subagents_calls_count_once_whether_or_not_we_were_there(world):
    release = threading.Event()
    call, _ = delegating(world, bash("true", input_tokens=100), Reply("Found", input_tokens=200, hold=release))
    session = await start(world, call)
    await world.seen.next(session, Spent)
    if world.can.wakes:
        await world.seen.ended(session)
    assert len(world.seen.first_tools[session]) == 1
    await world.leave()
    release.set()
    await turns_end(world, session, 1 + world.can.wakes)
    for _ in range(2):
        await world.join()
        counted = [(each.purpose, each.usage.input) for each in world.seen.of(session, Spent)]
        assert counted == [("subagent", 100), ("subagent", 200)]
        await world.leave()


@pytest.mark.needs("gate")
async def test_a_subagent_whose_step_is_held_ends_and_its_parent_hears_of_it(world):
    call, marker = delegating(world, bash("true"), bash("true"))
    world.seen.hold = lambda session, asked: isinstance(asked, SubagentAsked) and world.seen.of(session, Spent)
    session = await start(world, call)
    requests = partial(world.model.requests, session=session)
    await until(lambda: any(world.subagent_ended in world.news_in(each) for each in requests()[1:]))
    assert [each.model for each in world.seen.of(session, SubagentAsked)] == [world.main_model] * 2
    assert len(world.model.requests(marker=marker)) == 1
