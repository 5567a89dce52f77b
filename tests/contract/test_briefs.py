"""What a brief is made from: the history, and a call to the model outside any turn."""

import threading
import uuid
from pathlib import Path

import pytest

from tests.contract.scenes import (
    INSTRUCTION,
    finished,
    message,
    set_inbox,
    start,
)
from tests.world import until
from watchkeeper.briefs.history import ModelSaid, PersonSaid, Todo, ToolRan
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.anyio


@pytest.mark.needs("side_call")
async def test_a_side_call_extends_the_last_request_and_leaves_no_trace(world):
    session = await finished(world, bash("true"))
    before = await world.host.history(session)
    world.model.script(Reply("A brief"), session=session, summary=True)
    assert await world.host.ask_model(session, INSTRUCTION, 900, None, 60) == "A brief"
    last, asked = world.model.requests(session=session)[-2:]
    assert world.conversation_in(asked)[: len(world.conversation_in(last))] == world.conversation_in(last)
    assert (asked.body["tools"], asked.body.get("system")) == (last.body["tools"], last.body.get("system"))
    assert asked.output_limit == (900 if world.can.capped_side_call else None)
    assert await world.host.history(session) == before


@pytest.mark.needs("side_call")
@pytest.mark.parametrize(
    ("reply", "field", "value"),
    [(Reply("No", status=429), "guess", "rate-limit"), (bash("true"), "code", "UNFINISHED_REPLY")],
)
async def test_an_error_or_a_reply_without_text_is_a_failure(world, reply, field, value):
    session = await finished(world)
    world.model.script(reply, session=session, summary=True)
    with pytest.raises(ModelCallFailed) as raised:
        await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    assert getattr(raised.value.failure, field) == value


async def test_the_history_has_the_persons_words_and_what_the_tools_did(world):
    name = f"{uuid.uuid4().hex}.txt"
    path, release = str(Path(world.directory, name)), threading.Event()
    todos = [{"content": "Test", "status": "in_progress"}]
    session = await start(
        world,
        Reply(tools=[ToolCall("write", {"file_path": name, "content": "a"})], hold=release),
        Reply(tools=[ToolCall("edit", {"file_path": name, "old_string": "a", "new_string": "b"})]),
        Reply(tools=[ToolCall("todo_write", {"todos": todos})]),
        bash("echo broken; exit 3"),
        Reply("Done"),
    )
    await until(lambda: world.model.requests(session=session))
    await set_inbox(world, session, message("不要改测试"))
    release.set()
    await world.seen.ended(session)
    await set_inbox(world, session, message("RESUME!", "resume"), wake=True)
    await world.seen.ended(session, 2)

    history = await world.host.history(session)
    said = [(entry.text, entry.steering) for entry in history.entries if isinstance(entry, PersonSaid)]
    assert said == [("TASK!", False), ("不要改测试", True)]
    write, edit, _, command = (entry for entry in history.entries if isinstance(entry, ToolRan))
    assert (write.created, edit.changed, edit.failed) == ((path,), (path,), False)
    assert (command.arguments, command.failed) == ("echo broken; exit 3", True)
    assert "broken" in command.output
    assert [entry.text for entry in history.entries if isinstance(entry, ModelSaid)] == ["Done", "ok"]
    assert (history.directory, history.todos) == (world.directory, (Todo("Test", "in-progress"),))
