"""What only opencode puts in the adapter's way. The contract suite has all that hosts have in common."""

import threading
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import pytest
from msgspec.structs import replace
from starlette.websockets import WebSocket

from actors.host import HostError, HostUnavailable
from machines.effects import Compact, Notice, Probe, RunCommand, SelectModel
from machines.events import inputs as i
from tests.contract.scenes import (
    INSTRUCTION,
    busy,
    declared,
    finished,
    flag_in,
    heard,
    message,
    set_inbox,
    start,
    succeed,
    turns_end,
    waiting,
)
from tests.world import until
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.demo.model import Reply, ToolCall, bash, todos
from watchkeeper.hosts.opencode.past import pasts_of
from watchkeeper.hosts.opencode.permissions import Rule, allows
from watchkeeper.hosts.processes import search

pytestmark = [pytest.mark.anyio, pytest.mark.opencode]

FULL = 970_000  # past opencode's own compaction point


async def say_with(world, session, text, **settings):
    await anyio.to_thread.run_sync(lambda: world.lab.prompt(session, text, **settings))


@asynccontextmanager
async def second_process(world):
    """The lab's own is running again afterwards."""
    other = await anyio.to_thread.run_sync(world.lab.start_another)
    try:
        yield other
    finally:
        other.kill()
        other.wait()
        await anyio.to_thread.run_sync(world.lab.start)


async def test_a_hold_comes_ahead_of_opencodes_compaction_and_the_summary_is_not_compacted(world):
    world.seen.hold = lambda _, asked: asked.used_tokens >= asked.compaction_point
    session = await finished(world, bash("true", input_tokens=FULL))
    assert (await world.seen.ended(session)).outcome == "blocked"
    world.model.script(Reply("A brief", input_tokens=FULL), summary=True)
    assert await world.host.ask_model(session, INSTRUCTION, 900, None, 60) == "A brief"
    assert [each.user_messages[-1] for each in world.model.requests()] == ["TASK!", INSTRUCTION]
    assert "'compaction'" not in str(await world.messages(session))


async def test_with_no_supervisor_opencode_compacts_and_retries_by_itself(world):
    await world.leave()
    world.seen.heard_until = 1
    session = await start(world, bash("true", input_tokens=FULL), Reply(status=429, headers={"retry-after-ms": "1"}))
    await turns_end(world, session, 1)
    await world.join()
    assert (await world.seen.ended(session)).outcome == "completed"
    assert [each.purpose for each in world.seen.of(session, i.Spent)] == ["compaction"]
    assert len(world.seen.of(session, i.HostCompacted)) == 1


async def test_a_long_wait_that_began_while_we_were_away_is_handed_over_when_we_come(world):
    refusal = Reply("Slow down", status=429, headers={"retry-after": "3600"})
    session, release = await busy(world, refusal, first=bash("true"))
    await world.leave()
    release.set()

    async def sleeps():
        return (await world.call("GET", "/session/status"))[session]["type"] == "retry"

    await until(sleeps)
    await world.join()
    failure = (await world.seen.ended(session)).failure
    assert failure.status is None  # nothing looked at the provider's answer
    assert (failure.guess, failure.wait_s) == ("rate-limit", pytest.approx(3600, abs=120))


async def test_a_wait_that_is_left_to_opencode_is_reported_from_start_to_end(world):
    session = await finished(world, Reply("Busy", status=503, headers={"retry-after-ms": "50"}), Reply("Done"))
    began, over = world.seen.of(session, i.HostRetrying)
    assert (began.failure.status, began.failure.message, over.due) == (503, "Busy", None)
    assert began.due


async def test_the_journal_has_no_text_and_a_catch_up_has_it_all(world):
    session = await finished(world)
    await world.restrict(session)
    await world.leave()
    plans = [world.in_own_words(todos([], [text])) for text in ("FIRST-TODO!", "LAST-TODO!")]
    asks = ToolCall("question", {"questions": [{"question": "QUESTION!", "header": "Choice", "options": []}]})
    replies = *plans, Reply(tools=[asks]), bash("echo COMMAND!"), Reply("ERROR!", status=400)
    world.model.script(*replies, session=session)
    await world.say(session, "PROMPT!")
    await world.call("PATCH", f"/session/{session}", {"title": "TITLE!"})
    for kind, reply in (("question", {"answers": [["CHOICE!"]]}), ("permission", {"reply": "once"})):
        [request] = await until(partial(world.call, "GET", f"/{kind}"))
        await world.call("POST", f"/{kind}/{request['id']}/reply", reply)
    await turns_end(world, session, 2)
    await anyio.to_thread.run_sync(world.lab.kill)  # so that nothing comes from the plugin's memory
    await anyio.to_thread.run_sync(world.lab.start)
    world.seen.pending = [session]
    await world.join()

    assert "!" not in world.lab.journal_file(session).read_text()
    assert [each.next for each in world.seen.of(session, i.TodosWritten)] == ["FIRST-TODO!", "LAST-TODO!"]
    question, approval = (each.request for each in world.seen.of(session, i.RequestOpened))
    assert (question.questions[0].text, approval.command) == ("QUESTION!", "echo COMMAND!")
    assert world.seen.of(session, i.RequestClosed)[0].reply.choices[0].text == "CHOICE!"
    assert world.seen.of(session, i.SessionSeen)[-1].title == "TITLE!"
    assert (await world.seen.ended(session, 2)).failure.message == "ERROR!"


@pytest.mark.parametrize(
    ("provider", "end"),
    [("backup", "stop"), ("anthropic-wire", "stop"), ("responses-wire", "stop"), ("backup", "kill")],
)
async def test_a_step_that_is_cut_in_its_tools_is_paid_for_once(world, provider, end):
    session, flag = await world.new_session(), flag_in(world)
    slow = replace(bash(f"while [ ! -e {flag} ]; do sleep 0.05; done"), input_tokens=50_000, cache=(30_000, 0))
    world.model.script(bash("true", input_tokens=1000), slow, session=session)
    await say_with(world, session, "TASK!", model={"providerID": provider, "modelID": "backup-1"})
    await until(lambda: len(world.lab.journal(session, "billed")) == 2)
    world.seen.pending = [session]
    await (world.stop(session) if end == "stop" else world.crash())
    await world.seen.ended(session)
    flag.touch()
    told = [each.usage for each in world.seen.log[session] if isinstance(each, i.StepFinished | i.Spent)]
    assert [(each.input, each.cache_read) for each in told] == [(1000, 0), (20_000, 30_000)]
    assert told[1].listed_usd == pytest.approx(0.02 * 3 + 0.03 * 0.3 + told[1].output * 15e-6)


async def test_a_subagents_long_wait_fails_its_sessions_turn(world):
    world.model.script(Reply("Slow down", status=429, headers={"retry-after": "3600"}), marker="HELP!")
    session = await finished(world, Reply(tools=[ToolCall("subagent", {"description": "help", "prompt": "HELP!"})]))
    failure = (await world.seen.ended(session)).failure
    assert (failure.status, failure.wait_s) == (429, 3600)
    assert await world.call("GET", "/session/status") == {}


async def test_a_summary_after_a_compaction_extends_the_last_request(world):
    session = await finished(world, bash("seq 20000"))
    for turn in (2, 3):
        await world.say(session, f"TURN {turn}")
        await world.seen.ended(session, turn)
        if turn == 2:
            await world.host.perform(session, Compact(id="c"))
    await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    last, asked = (request.body for request in world.model.requests()[-2:])
    assert asked["messages"][: len(last["messages"])] == last["messages"]
    assert asked["tools"] == last["tools"]


@pytest.mark.parametrize("provider", ["anthropic-wire", "responses-wire"])
async def test_a_summary_can_be_read_from_the_providers_cache(world, provider):
    session = await world.new_session()
    await say_with(world, session, "TASK!", model={"providerID": provider, "modelID": "backup-1"})
    await world.seen.ended(session)
    await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    last, asked = world.model.requests()
    kept = [name for name in ("system", "tools", "prompt_cache_key") if name in last.body]
    assert len(kept) == 2 and [asked.body[name] for name in kept] == [last.body[name] for name in kept]
    assert (asked.session, asked.user_messages[:-1]) == (session, last.user_messages)


async def test_a_summary_runs_no_tool_and_does_not_outlive_a_crash(world):
    session, flag = await finished(world), flag_in(world)
    world.model.script(bash(f"touch {flag}"), Reply("never", hold=threading.Event()), summary=True)
    with pytest.raises(ModelCallFailed):
        await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    assert not flag.exists()

    async def children():
        return await world.call("GET", f"/session/{session}/children")

    async def crash():
        await until(lambda: len(world.model.requests(summary=True)) == 2)
        assert len(await children()) == 1
        await world.crash()

    async def none_is_left():
        return not await children()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(crash)
        with pytest.raises(HostUnavailable):
            await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    await until(none_is_left)


async def test_a_switch_stands_until_the_person_chooses_a_model(world):
    session = await finished(world)
    await world.host.perform(session, SelectModel(id="m", model=world.other_model, expected=None))
    for turn, name in enumerate(("deepseek-flash", "deepseek-v4-pro", "deepseek-flash"), 2):
        await say_with(world, session, "again", model={"providerID": "deepseek-official", "modelID": name})
        await world.seen.ended(session, turn)
    assert [each.model for each in world.model.requests()[1:]] == ["backup-1", "deepseek-v4-pro", "deepseek-flash"]


async def test_with_no_supervisor_the_tuis_model_stands(world):
    session = await finished(world)
    await world.host.perform(session, SelectModel(id="m", model=world.other_model, expected=None))
    await world.leave()
    await world.say(session, "again")
    await turns_end(world, session, 2)
    assert world.model.requests()[-1].model == "deepseek-flash"


async def test_what_the_model_is_not_to_read_costs_no_step(world):
    session, release = await busy(world)
    await set_inbox(world, session, message("GONE!"))
    await set_inbox(world, session)
    await world.host.perform(session, Notice(id="n", about="stop", text="A notice"))
    await world.host.perform(session, SelectModel(id="m", model=world.other_model, expected=None))
    release.set()
    ended = await world.seen.ended(session)
    assert (ended.outcome, ended.answer, len(world.model.requests())) == ("completed", "thought", 1)


async def test_a_note_that_a_held_step_had_loaded_is_never_reported_as_read(world, monkeypatch):
    session, release = await busy(world, first=bash("true"))
    note, read = message("NOTE!"), []
    await set_inbox(world, session, note)
    effects = [await declared(world, session, note, message("LATER!")) for _ in range(20)]

    async def perform(effect):
        read.extend((await world.host.perform(session, effect)).read)

    async def hold(*_):
        for effect in effects:  # they are ahead of the turn's end in the plugin's queue, and outlast the abort
            tasks.start_soon(perform, effect)
        await anyio.wait_all_tasks_blocked()
        return "hold"

    monkeypatch.setattr(world.seen, "gate", hold)
    async with anyio.create_task_group() as tasks:
        release.set()
        await world.seen.ended(session)
    assert (read, await world.inbox(session)) == ([], ["NOTE!", "LATER!"])


async def test_a_notice_leaves_an_undo_as_it_is(world):
    session = await finished(world)
    messages = await world.messages(session)
    await world.call("POST", f"/session/{session}/revert", {"messageID": messages[0]["info"]["id"]})
    await world.host.perform(session, Notice(id="n", about="stop", text="A notice"))
    assert len(await world.messages(session)) == len(messages)
    assert "revert" in await world.call("GET", f"/session/{session}")


async def test_the_successor_has_the_agent_the_variant_and_the_permissions(world):
    old = await world.new_session()
    await world.restrict(old)
    model = {"providerID": "backup", "modelID": "backup-1"}
    await say_with(world, old, "TASK!", agent="plan", model=model, variant="high")
    await world.seen.ended(old)
    new = await succeed(world, old)
    await set_inbox(world, new, message("BRIEF!", "brief"), wake=True, takes_over=old)
    await world.seen.ended(new)
    before, after = [await world.call("GET", f"/session/{each}") for each in (old, new)]
    assert [after[key] for key in ("directory", "permission")] == [before["directory"], before["permission"]]
    reply = (await world.messages(new))[-1]["info"]
    assert (reply["agent"], reply["modelID"], reply["variant"]) == ("plan", "backup-1", "high")


async def test_a_dismissed_request_is_the_persons_stop(world):
    session = await waiting(world, "approval")
    key = (await world.seen.next(session, i.RequestOpened)).request.key
    await world.call("POST", f"/permission/{key}/reply", {"reply": "reject"})
    assert (await world.seen.ended(session)).by_person
    assert world.seen.of(session, i.RequestClosed)[0].reply.verdict == "deny"


async def test_a_check_has_no_more_rights_than_the_agent_and_leaves_nothing_running(world):
    session, flag = await finished(world), flag_in(world)
    command = f"(while sleep 0.05; do touch {flag}; done) & echo $! && echo 汉字 >&2"
    run = (await world.host.perform(session, RunCommand(id="c", command=command, timeout_s=60))).run
    pid, said = run.output.split()
    assert (run.exit_code, said) == (0, "汉字")
    await until(lambda: not search(lambda process: process.pid == int(pid)))
    await world.restrict(session)
    with pytest.raises(HostError, match="without asking"):
        await world.host.perform(session, RunCommand(id="d", command=f"touch {flag}.2", timeout_s=60))


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("make test", True),
        ("make", True),
        ("make lint && make test 2>&1", True),
        ("makeup", False),
        ("make deploy", False),
        ("make test; rm x", False),
        ("make test & rm x", False),
        ("make $(rm x)", False),
    ],
)
def test_every_command_of_a_check_must_be_allowed(command, allowed):
    rules = [("*", "*", "allow"), ("bash", "*", "ask"), ("bash", "make *", "allow"), ("bash", "make deploy", "deny")]
    assert allows([Rule(*rule) for rule in rules], command) == allowed


async def test_a_providers_key_never_leaves_the_plugin(world, monkeypatch):
    providers = str(await world.call("GET", "/config/providers"))
    key = "k3y-of-the-backup-0001"
    assert key in providers
    frames, receive = [], WebSocket.receive

    async def overheard(websocket):
        frames.append(await receive(websocket))
        return frames[-1]

    monkeypatch.setattr(WebSocket, "receive", overheard)
    session = await finished(world, bash(f"echo {key}"), Reply(f"It is {key}"))
    history = await world.host.history(session)
    await world.host.models()
    assert "echo [masked]" in str(frames) and key not in str(frames)
    [exported] = await anyio.to_thread.run_sync(pasts_of, [session], world.lab.environ)
    assert exported.history == history


async def test_our_server_wants_its_password_which_is_in_no_file(world):
    assert world.lab.request("GET", "/session", auth=None).status_code == 401
    password = world.lab.launcher.find().environ()["OPENCODE_SERVER_PASSWORD"]
    assert not [file for file in world.lab.root.rglob("*") if file.is_file() and password.encode() in file.read_bytes()]


async def test_each_directory_has_its_instance_and_one_that_goes_takes_only_its_own_sessions(world):
    (elsewhere := world.lab.root / "elsewhere").mkdir()
    there = await world.host.open_session(str(elsewhere))
    world.model.script(Reply("never", hold=threading.Event()), session=there)
    await set_inbox(world, there, message("THERE!", "task"), wake=True)
    here, release = await busy(world)
    await until(lambda: world.model.requests(session=there))
    assert len(world.seen.connections) == 2
    assert world.seen.of(there, i.SessionSeen)[0].directory == str(elsewhere)

    await anyio.to_thread.run_sync(lambda: world.lab.call("POST", "/instance/dispose", directory=elsewhere))
    await until(lambda: len(world.seen.connections) == 1)
    await set_inbox(world, here, message("NOTE!"))
    release.set()
    assert (await world.seen.ended(here)).outcome == "completed"
    assert heard(world, here) == ["TASK!", "NOTE!"]

    assert world.host.reaches(there)  # our own server enters the directory again
    world.seen.pending = [there]
    with suppress(HostUnavailable):
        await world.host.introduce(there)
    assert (await world.seen.ended(there)).failure.code == "INTERRUPTED"


async def test_a_session_is_with_the_process_that_runs_it_until_that_dies(world):
    world.seen.pending = [session := await start(world, Reply("never", hold=threading.Event()))]
    await until(lambda: world.model.requests(session=session))
    earlier = len(world.seen.connections)
    async with second_process(world) as other:
        await until(lambda: len(world.seen.connections) > earlier)
        assert len(world.seen.of(session, i.Rejoined)) == 1
        assert (await world.host.perform(session, Probe(id="p"))).quiet_s > 0

        await anyio.to_thread.run_sync(world.lab.kill)
        assert (await world.seen.ended(session)).failure.code == "INTERRUPTED"
        await set_inbox(world, session, message("RESUME!", "resume"), wake=True)
        assert (await world.seen.ended(session, 2)).running.process == str(other.pid)
        assert heard(world, session) == ["TASK!", "RESUME!"]


async def test_a_persons_opencode_never_enters_another_directory_for_us(world):
    (elsewhere := world.lab.root / "private").mkdir()
    world.seen.pending = [session := await world.host.open_session(str(elsewhere))]
    await set_inbox(world, session, message("TASK!", "task"), wake=True)
    await world.seen.ended(session)
    async with second_process(world):
        await anyio.to_thread.run_sync(world.lab.kill)
        await world.leave()
        await world.join()
        with pytest.raises(HostUnavailable, match="private"):
            await world.host.history(session)
        with pytest.raises(HostError, match="No opencode is open"):
            await world.host.open_session(str(elsewhere))
        assert not world.host.reaches(session)
        await world.leave()
        await world.join()  # an instance that had been opened would dial by now
        assert [each.directory for each in world.host.connections] == [world.directory]


async def test_a_request_that_is_cut_off_with_its_turn_was_waited_on_to_the_end(world):
    session = await waiting(world, "approval")
    await world.seen.next(session, i.RequestOpened)
    await world.stop(session)
    await world.seen.ended(session)
    assert "WaitEnded" not in world.seen.kinds(session)


async def test_a_tool_of_a_reply_that_broke_does_not_excuse_the_silence_of_its_retry(world):
    session, breaks = await world.new_session(), threading.Event()
    broken = replace(world.question, fault="reset", hold_end=breaks)
    world.model.script(broken, Reply("never", hold=threading.Event()), session=session)
    await world.say(session, "TASK!")
    await world.seen.next(session, i.RequestOpened)
    assert (await world.host.perform(session, Probe(id="asking"))).excused
    breaks.set()
    await until(lambda: world.model.requests(session=session)[1:])
    await world.seen.next(session, i.WaitEnded)
    assert not (await world.host.perform(session, Probe(id="retrying"))).excused
    await world.stop(session)
