"""What is particular to DSH: pairing, the proxy, its settings and the ways that its log can break."""

import hashlib
import json
import os
import signal
import threading
import uuid
from contextlib import ExitStack, suppress

import anyio
import httpx2
import pytest
import zstandard
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed, InvalidStatus

from actors.clock import now_ms
from actors.host import HostError
from machines.effects import CreateSuccessor, Notice, SelectModel
from machines.events.inputs import StepAsked, TurnEnded, TurnFailed, TurnStarted
from machines.vocabulary import Message
from tests.contract.scenes import set_inbox, succeed, turns_end
from tests.lab import Lab
from tests.world import DshWorld, until
from watchkeeper.briefs.history import ModelSaid
from watchkeeper.demo.model import Reply, ToolCall, bash
from watchkeeper.home import Endpoint
from watchkeeper.hosts.link import proof
from watchkeeper.locales.dock import write_dock_words
from watchkeeper.passes import Passes

pytestmark = [pytest.mark.anyio, pytest.mark.dsh]

MAIN, BACKUP = "deepseek-official/deepseek-flash", "backup/backup-1"
HELLO = {"pid": 1, "version": "1", "loginUrl": "", "missing": []}


async def echo(request):
    digest = hashlib.sha256(await request.body()).hexdigest()
    return JSONResponse({"headers": dict(request.headers), "query": request.url.query, "sha256": digest}, 201)


async def refuse(request):
    return JSONResponse({"error": "Too large"}, 413)


async def endless(request):
    async def events():
        yield "data: first\n\n"
        await anyio.sleep_forever()

    return StreamingResponse(events(), media_type="text/event-stream")


ROUTES = [Route("/echo", echo, methods=["POST"]), Route("/refuse", refuse, methods=["POST"]), Route("/events", endless)]


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
async def world(lab):
    async with DshWorld.around(lab, ROUTES) as world:
        yield world


@pytest.fixture
async def browser(world):
    login = world.host.connection.login_url
    async with httpx2.AsyncClient(
        base_url=httpx2.URL(login).copy_with(query=None), trust_env=False, timeout=60
    ) as http:
        await http.get(login)
        yield http


async def run(world, *replies, session=None, text="Task"):
    session = session or await world.new_session()
    turns = len(world.seen.of(session, TurnStarted))
    world.model.script(*replies, session=session)
    await world.say(session, text)
    await world.seen.ended(session, turns + 1)
    return session


class TestConnection:
    async def test_the_plugin_says_which_dsh_it_is_in(self, world, lab):
        [connection] = world.host.connections
        assert (connection.pid, connection.version, connection.missing) == (lab.launcher.find().pid, "0.2.1-rc.2", ())
        assert connection.login_url == lab.login_url()
        token = httpx2.URL(connection.login_url).params["token"]
        assert token not in repr(connection)
        assert not [path for path in lab.home.root.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
        assert (await world.host.models())[BACKUP] == 200_000

    async def test_a_frozen_dsh_is_not_responsive(self, world, lab):
        assert await world.host.responsive(world.host.connection)
        lab.kill(signal.SIGSTOP)
        try:
            with anyio.move_on_after(0.1) as waiting:
                await world.host.responsive(world.host.connection)
            assert waiting.cancelled_caught
        finally:
            lab.kill(signal.SIGCONT)
        assert await world.host.responsive(world.host.connection)

    async def test_a_second_dsh_is_turned_away(self, world):
        with pytest.raises(InvalidStatus):
            await connect(f"ws://127.0.0.1:{world.endpoint.port}/plugin", proxy=None)
        assert await world.host.responsive(world.host.connection)

    @pytest.mark.parametrize("answer", ["its own proof", "another port", "not json", b"bytes"])
    async def test_the_supervisor_turns_a_stranger_away(self, world, lab, answer):
        await world.leave()
        lab.home.endpoint.unlink()
        world.start_supervisor()
        token, port = world.endpoint.token, world.endpoint.port
        async with connect(f"ws://127.0.0.1:{port}/plugin", proxy=None) as socket:
            await socket.send(json.dumps({"nonce": "n"}))
            challenge = json.loads(await socket.recv())
            assert token not in str(challenge)
            proofs = {
                "its own proof": challenge["proof"],
                "another port": proof(token, "plugin", port + 1, "n", challenge["nonce"]),
            }
            await socket.send(json.dumps({"proof": proofs[answer], "hello": HELLO}) if answer in proofs else answer)
            with pytest.raises(ConnectionClosed):
                await socket.recv()
        assert world.host.connection is None

    @pytest.mark.parametrize("has", ["nothing", "the token", "the proof of a later supervisor"])
    async def test_the_plugin_tells_a_stranger_nothing(self, world, lab, browser, has):
        await world.leave()
        heard, hung_up = [], anyio.Event()

        async def pretend(socket):
            heard.append(json.loads(await socket.recv()))
            signed = "0" * 64 if has == "nothing" else proof("secret", "supervisor", port, heard[-1]["nonce"], "n")
            with ExitStack() as stack:
                if has == "the proof of a later supervisor":
                    Endpoint(port, os.getpid(), "secret").write(lab.home)
                    stack.enter_context(Passes(lab.home).vouching_for(signed))
                await socket.send(json.dumps({"nonce": "n", "proof": signed, "id": 1, "op": "catalog"}))
                with suppress(ConnectionClosed):
                    heard.append(json.loads(await socket.recv()))
            hung_up.set()

        async with serve(pretend, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            Endpoint(port, os.getpid(), "secret").write(lab.home)
            await hung_up.wait()
            assert (await browser.get("/watchkeeper/")).status_code == 503
        assert {key for frame in heard for key in frame} == {"nonce"}


class TestProxy:
    async def test_it_swaps_dshs_login_for_our_pass_and_passes_a_big_upload(self, world, browser):
        body = os.urandom(30 << 20)
        origin = str(browser.base_url).rstrip("/")
        response = await browser.post("/watchkeeper/echo?a=%20b", content=body, headers={"origin": origin})
        seen = response.json()
        assert (response.status_code, seen["query"], seen["sha256"]) == (
            201,
            "a=%20b",
            hashlib.sha256(body).hexdigest(),
        )
        assert Passes(world.lab.home).admits(seen["headers"]["authorization"].removeprefix("Bearer "))
        assert seen["headers"]["x-forwarded-prefix"] == "/watchkeeper"
        assert seen["headers"]["host"] == f"127.0.0.1:{world.endpoint.port}"
        assert not {"cookie", "origin"} & set(seen["headers"])

    async def test_a_refusal_in_mid_upload_reaches_the_browser(self, browser):
        response = await browser.post("/watchkeeper/refuse", content=bytes(30 << 20))
        assert (response.status_code, response.json()) == (413, {"error": "Too large"})

    async def test_events_stream_through_as_they_come(self, browser):
        async with browser.stream("GET", "/watchkeeper/events") as response:
            assert await anext(response.aiter_lines()) == "data: first"

    async def test_it_needs_dshs_login_and_origin(self, browser):
        assert (await browser.get("/watchkeeper")).headers["location"] == "/watchkeeper/"
        assert (await browser.post("/watchkeeper/echo", headers={"origin": "http://other.test"})).status_code == 403
        browser.cookies.clear()
        assert (await browser.post("/watchkeeper/echo")).status_code == 401

    async def test_it_says_when_the_supervisor_is_down(self, world, browser):
        await world.leave()
        response = await browser.post("/watchkeeper/echo", content=b"x")
        assert (response.status_code, response.json()) == (503, {"error": "The watchkeeper supervisor is not running."})


class TestSessions:
    async def test_the_model_is_told_what_a_steering_note_is(self, world):
        session = await run(world)
        assert "it is not a new task" in json.dumps(world.model.requests(session=session)[0].body)

    @pytest.mark.parametrize(("offset", "compacts"), [(-1, False), (0, True)])
    async def test_the_compaction_point_is_where_dsh_compacts(self, world, offset, compacts):
        session = await run(world, Reply("x" * 400_000), text="First")
        await run(world, Reply("x" * 700_000, input_tokens=400_000), session=session)
        await run(world, Reply("ok", input_tokens=600_000), session=session)
        await run(world, session=session)
        asked = world.seen.of(session, StepAsked)[-1]
        reported = asked.compaction_point + offset - (asked.used_tokens - 600_000)
        await run(world, Reply("ok", input_tokens=reported), session=session)
        await run(world, session=session)
        assert world.seen.of(session, StepAsked)[-1].used_tokens == asked.compaction_point + offset
        assert bool(await world.events(session, "compaction/start")) == compacts

    async def test_the_gate_comes_before_dshs_own_compaction(self, world):
        session = await run(world, Reply("x" * 400_000))
        await run(world, Reply("x" * 700_000, input_tokens=700_000), session=session)
        world.seen.hold = lambda *_: True
        await run(world, session=session)
        assert not await world.events(session, "compaction/start")
        world.seen.hold = lambda *_: False
        await run(world, session=session)
        assert await world.events(session, "compaction/start")

    async def test_a_schedule_whose_step_was_held_moves_to_the_successor(self, world):
        reminder = ToolCall("schedule_create", {"prompt": "Water the plants", "title": "Plants", "after_seconds": 1})
        old = await world.new_session()
        world.seen.hold = lambda asker, question: asker == old and question.turn > 1
        await run(world, Reply(tools=[reminder]), session=old)
        await until(lambda: [end for end in world.seen.of(old, TurnEnded) if end.outcome == "blocked"])
        new = await succeed(world, old)
        await set_inbox(world, new, wake=True, takes_over=old)
        await world.seen.ended(new)
        assert "Water the plants" in world.model.requests(session=new)[0].user_text

    async def test_a_list_of_retired_sessions_from_the_first_release_holds_and_learns_the_successors(self, world, lab):
        reminder = ToolCall("schedule_create", {"prompt": "Make tea", "title": "Tea", "after_seconds": 9000})
        old = await run(world, Reply(tools=[reminder]))
        new = await succeed(world, old)
        await set_inbox(world, old)  # all before it is on disk
        (lab.home.root / "retired.json").write_text(json.dumps([old]))
        await world.crash()
        await run(world, session=old, text="LATE!")
        assert (await world.seen.ended(old, 2)).outcome == "blocked"

        world.model.script(Reply(tools=[ToolCall("schedule_list")]), session=new)
        await set_inbox(world, new, wake=True, sources=(old,))
        await world.seen.ended(new)
        request = world.model.requests(session=new)[-1]
        assert "LATE!" in request.user_text
        assert "Make tea" in json.dumps(request.body["messages"])

    async def test_a_successor_has_the_same_settings_also_after_a_crash(self, world, lab):
        old = await world.host.open_session(world.directory)
        (lab.work / "sub dir").mkdir()
        await run(world, Reply(tools=[ToolCall("working_directory", {"cd": "sub dir"})]), session=old)
        default = (await world.call("session/modelCatalog"))["default"]
        chosen = {"provider": "deepseek-official", "model": "deepseek-v4-pro", "reasoningEffort": "low"}
        await world.call("session/selectModel", request={"sessionId": old, **chosen})
        await until(lambda: default_is(world, chosen))
        await world.call("settings/replace", ns="agent-default-model", section=default)
        await world.command(old, "/permission read-only")
        await world.command(old, "/plan")
        new = (await world.host.perform(old, CreateSuccessor(id="s", key="same", title="任务 (2)"))).successor
        await world.host.perform(old, Notice(id="saved", about="stop", text="All before this is on disk."))
        await world.crash()

        before, after = await world.projections(old), await world.projections(new)
        for key in ("agentPreset", "permissions", "plan", "workingDirectory"):
            assert after[key] == before[key]
        assert (after["permissions"]["currentValue"], after["plan"]["active"]) == ("read-only", True)
        assert (after["modelSelection"]["next"], after["title"]) == (chosen, "任务 (2)")
        workspace = (await world.call("workspace/create", request={"path": world.directory}))["workspace"]
        assert {old, new} <= set(workspace["sessionIds"])
        assert await default_is(world, default)
        assert await world.turns_ended(new) == 0

        for model in (BACKUP, "deepseek-official/deepseek-v4-pro"):
            await world.host.perform(new, SelectModel(id=model, model=model, expected=None))
            await run(world, session=new)
        assert (await world.projections(new))["modelSelection"]["lastUsed"] == chosen
        assert await default_is(world, default)

    async def test_a_successor_keeps_the_preset(self, world):
        request = {"cwd": world.directory, "agentPreset": "minimal"}
        old = await run(world, session=(await world.call("session/create", request=request))["sessionId"])
        assert (await world.projections(await succeed(world, old)))["agentPreset"] == "minimal"
        other = await world.host.perform(old, CreateSuccessor(id="s", key="other", title="", preset="standard"))
        assert (await world.projections(other.successor))["agentPreset"] == "standard"

    async def test_an_unused_successor_is_given_the_settings_as_they_are_now(self, world, lab):
        (lab.work / "inner").mkdir()
        old = await run(world, Reply(tools=[ToolCall("working_directory", {"cd": "inner"})]))
        for line in ("/permission read-only", "/plan"):
            await world.command(old, line)
        new = await succeed(world, old)
        for line in ("/permission workspace-write", "/plan off"):
            await world.command(old, line)
        await run(world, Reply(tools=[ToolCall("working_directory", {"cd": ".."})]), session=old)
        assert await succeed(world, old) == new
        before, after = await world.projections(old), await world.projections(new)
        for key in ("permissions", "plan", "workingDirectory"):
            assert after[key] == before[key]
        assert (after["permissions"]["currentValue"], after["plan"]["active"]) == ("workspace-write", False)

    async def test_a_fork_has_neither_the_turns_nor_the_successor_of_its_parent(self, world):
        world.seen.heard_until = now_ms()
        old = await run(world)
        await world.host.perform(old, Notice(id="n", about="handed-off", successor=await succeed(world, old), text="x"))
        await world.leave()
        tip = (await world.events(old))[-1]["seq"]
        fork = (await world.call("session/fork", request={"sessionId": old, "atSeq": tip}))["sessionId"]
        await world.join()
        await run(world, session=fork)
        assert [turn.turn for turn in world.seen.of(fork, TurnStarted)] == [2]
        assert (await world.seen.ended(fork)).outcome == "completed"

    async def test_the_plugins_own_notices_are_in_chinese_too_in_a_chinese_conversation(self, world, lab):
        write_dock_words(lab.home)
        english, chinese = await run(world), await run(world, text="修好这个测试")
        for session in (english, chinese):
            await world.stop(session)
        [plain], [both] = [await until(lambda each=each: world.notices(each)) for each in (english, chinese)]
        assert plain.isascii() and both.endswith(plain) and both.startswith("已停止")

    async def test_a_missing_directory_or_attachment_is_named(self, world, lab):
        with pytest.raises(HostError, match="nowhere is not a directory"):
            await world.host.open_session(str(lab.work / "nowhere"))
        session, lost = await run(world), world.attach("lost.txt", b"lost")
        (lab.home.attachments / lost.digest).unlink()
        note = Message(id="wk-lost", kind="note", text="Look", attachments=(lost,))
        assert (await set_inbox(world, session, note)).refused[
            "wk-lost"
        ].text == "The attachment lost.txt is no longer on disk."

    async def test_a_history_over_the_sockets_message_limit_arrives_whole(self, world):
        text, session = "汉字😀" * 300_000, None  # 3 MB, and within the model's output limit
        for _ in range(6):
            session = await run(world, Reply(text, input_tokens=1000), session=session)
        entries = (await world.host.history(session)).entries
        assert [entry.text == text for entry in entries if isinstance(entry, ModelSaid)] == [True] * 6

    async def test_half_a_surrogate_pair_does_not_break_the_connection(self, world):
        session = await run(world, Reply("cut \ud83d here"))
        assert (await world.host.history(session)).entries[-1].text == "cut \ufffd here"

    async def test_cancelling_a_model_call_hangs_up_on_the_provider(self, world, lab):
        session, dsh = await run(world), lab.launcher.find()
        world.model.script(Reply("Hm", fault="stall"), summary=True)
        port = httpx2.URL(world.model.url).port

        def open_calls():
            return {
                c.laddr for c in dsh.net_connections() if c.raddr and c.raddr.port == port and c.status == "ESTABLISHED"
            }

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(world.host.ask_model, session, "Write it", 100, None, 60)
            await until(lambda: world.model.requests(summary=True))
            tasks.cancel_scope.cancel()
        await until(lambda: not open_calls())


async def default_is(world, expected):
    return (await world.call("session/modelCatalog"))["default"] == expected


class TestLostEnds:
    """A crash loses what DSH had not saved yet. These cut the log on disk as a crash at the worst moment would."""

    async def crash_losing(self, world, session, kind):
        await world.host.perform(session, Notice(id=uuid.uuid4().hex, about="stop", text="All before this is on disk."))
        await world.leave()
        await anyio.to_thread.run_sync(world.lab.kill)
        path = world.log_file(session)
        with zstandard.open(path) as file:
            header, *lines = file.read().splitlines(keepends=True)
        cut = max(index for index, line in enumerate(lines) if json.loads(line)["type"] == kind)
        path.write_bytes(zstandard.compress(header) + zstandard.compress(b"".join(lines[:cut])))
        await anyio.to_thread.run_sync(world.lab.start)
        world.seen.pending = [session]
        return len(world.seen.log[session])

    async def test_a_turn_that_we_saw_complete_is_not_reported_as_interrupted(self, world):
        session = await run(world)
        known = await self.crash_losing(world, session, "assistant/message")
        await world.join()
        assert (await world.events(session, "turn/end"))[-1]["data"]["reason"]["kind"] == "interrupted"
        assert world.seen.kinds(session, known) == ["Rejoined"]

    async def test_new_events_under_seqs_that_we_have_seen_are_reported(self, world):
        session = await world.new_session()
        world.model.script(*[bash("true")] * 4, Reply("never", hold=threading.Event()), session=session)
        await world.say(session, "Task")
        await until(lambda: len(world.model.requests(session=session)) == 5)
        known = await self.crash_losing(world, session, "request/header")
        await world.say(session, "Again")
        await turns_end(world, session, 2)
        await world.join()
        assert [kind for kind in world.seen.kinds(session, known) if kind != "SessionSeen"] == [
            "TurnFailed",
            "PersonSpoke",
            "TurnStarted",
            "StepFinished",
            "TurnEnded",
            "Rejoined",
        ]
        assert world.seen.of(session, TurnFailed)[0].failure.code == "INTERRUPTED"
