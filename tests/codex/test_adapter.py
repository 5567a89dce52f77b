"""What is particular to Codex. tests/contract has the rest."""

import json
import subprocess
from pathlib import Path

import anyio
import pytest

from actors.clock import now_ms
from actors.host import HostError
from machines import asking
from machines.effects import DropImages, PassAnswer, RunCommand
from machines.events.inputs import (
    GoalChanged,
    MessageRead,
    Rejoined,
    RequestClosed,
    RequestOpened,
    Spent,
    StepAsked,
    TurnStarted,
)
from machines.failures.classes import classify
from tests.codex.world import needs_approval, sandboxed
from tests.contract.scenes import (
    INSTRUCTION,
    blocked_on,
    busy,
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
from watchkeeper.briefs.history import PersonSaid
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.briefs.workspace import read_workspace
from watchkeeper.changes.baseline import Baseline, Difference
from watchkeeper.demo.model import Reply, ToolCall, bash
from watchkeeper.errors import UserError
from watchkeeper.hosts import processes
from watchkeeper.hosts.codex import gate, hooks, host, thread, watching

pytestmark = [pytest.mark.anyio, pytest.mark.codex]


async def test_a_note_at_the_gate_is_read_in_that_step(world):
    note, ask = message("NOTE!"), world.seen.gate

    async def offer(session, question):
        if question.step == 2:
            await set_inbox(world, session, note)
        return await ask(session, question)

    world.seen.gate = offer
    session = await finished(world, bash("true"), Reply("Unaware", fault="stall"))
    assert heard(world, session) == ["TASK!", "NOTE!"]
    assert [each.step for each in world.seen.of(session, StepAsked)] == [1, 2]
    assert [each.message for each in world.seen.of(session, MessageRead)] == [note.id]
    assert [(each.purpose, each.usage.model) for each in world.seen.of(session, Spent)] == [("other", "")]


async def test_a_steer_is_sent_again_only_once_its_turn_has_lost_it(world):
    flag, resume = flag_in(world), message("RESUME!", "resume")
    session = await start(world, blocked_on(flag))
    await until(flag.exists)
    for _ in range(2):
        assert (await set_inbox(world, session, resume)).claimed == (resume.id,)
        await world.leave()
        await world.join()
    await world.stop(session)
    await world.seen.ended(session)
    flag.unlink()
    assert (await set_inbox(world, session, resume)).waiting == (resume.id,)
    await set_inbox(world, session, resume, wake=True)
    await world.seen.ended(session, 2)
    assert heard(world, session) == ["TASK!", "RESUME!"]


async def test_a_note_stays_ours_while_a_tool_runs_and_costs_no_request(world):
    flag, gone, kept = flag_in(world), message("GONE!"), message("KEPT!")
    session = await start(world, blocked_on(flag))
    await until(flag.exists)
    for notes in ((gone, kept), (kept,)):
        assert (await set_inbox(world, session, *notes)).claimed == ()
    flag.unlink()
    await world.seen.ended(session)
    assert len(world.model.requests(session=session)) == 2 and heard(world, session) == ["TASK!", "KEPT!"]


async def test_the_end_of_a_step_asks_us_only_while_a_note_waits(world, monkeypatch):
    asked, answer, flag = [], gate._answer, flag_in(world)
    monkeypatch.setattr(gate, "_answer", lambda *given: asked.append(given[1]) or answer(*given))
    more_than_a_pipe_holds = Reply("word " * 40_000)
    session = await start(world, bash("true"), blocked_on(flag), bash("true"), more_than_a_pipe_holds)
    await until(flag.exists)
    await set_inbox(world, session, message("NOTE!"))
    flag.unlink()
    await world.seen.ended(session)
    events = [report.hook_event_name for report in asked if report.session_id == session]
    assert events == ["PreModelRequest", "PreModelRequest", "PostToolUse", "PreModelRequest", "PreModelRequest"]

    def outcomes():
        told = (each["params"] for each in world.lab.heard if each["method"] == "hook/completed")
        return {(ran["run"]["eventName"], ran["run"]["status"]) for ran in told if ran["threadId"] == session}

    await until(lambda: "stop" in dict(outcomes()))
    assert outcomes() == {(event, "completed") for event in ("preModelRequest", "postToolUse", "stop")}


async def test_a_note_after_a_denied_command_is_read_in_the_next_step(world):
    session = await waiting(world, "approval")
    request = (await world.seen.next(session, RequestOpened)).request
    world.model.script(
        lambda asked: Reply("Seen") if "NOTE!" in asked.user_text else Reply(fault="stall"),
        session=session,
        repeat=True,
    )
    assert (await set_inbox(world, session, message("NOTE!"))).claimed == ()
    await world.host.perform(session, PassAnswer(id="a", key=request.key, reply=asking.Reply(verdict="deny")))
    assert (await world.seen.ended(session)).answer == "Seen"


async def test_a_note_costs_no_request_after_a_call_that_leaves_its_command_running(world):
    first = Reply(tools=[ToolCall("exec_command", {"cmd": "sleep 600", "yield_time_ms": 1500})])
    session, release = await busy(world, first=first)
    await set_inbox(world, session, message("NOTE!"))
    release.set()
    await world.seen.ended(session)
    assert len(world.model.requests(session=session)) == 2 and heard(world, session) == ["TASK!", "NOTE!"]


async def test_the_persons_queue_moves_and_their_thread_only_grows(world):
    old, release = await busy(world)
    queued = {"input": [{"type": "text", "text": "QUEUED!"}], "clientUserMessageId": "theirs"}
    world.lab.call("thread/queue/add", threadId=old, **queued)
    world.seen.hold = lambda asker, _: asker == old
    await world.say(old, "STEER!")
    release.set()
    assert (await world.seen.ended(old)).outcome == "blocked"
    file = Path(world.lab.about(old)["path"])
    before, new = file.read_bytes(), await succeed(world, old)
    await set_inbox(world, new, message("BRIEF!", "brief"), wake=True, takes_over=old)
    await world.seen.ended(new)
    assert heard(world, new) == ["BRIEF!", "STEER!", "QUEUED!"]
    assert world.lab.call("thread/queue/list", threadId=old)["data"] == []
    assert world.lab.messages(old) == ["TASK!", "STEER!"]
    assert world.lab.about(old)["path"] == str(file) and file.read_bytes().startswith(before)


async def test_a_silent_sleep_on_retry_after_is_cut_short_and_is_a_failure(world, monkeypatch):
    monkeypatch.setattr(watching, "LONGEST_OWN_WAIT_MS", 100)
    session = await finished(world, Reply("Slow down", status=429, headers={"retry-after": "3600"}))
    failure = (await world.seen.ended(session)).failure
    assert (classify(failure).failure_class, failure.status, len(world.model.requests())) == ("rate-limit", 429, 1)


async def test_an_approval_stays_open_until_the_person_answers(world, project):
    flag = flag_in(world)
    patch = ToolCall("apply_patch", {"freeform": f"*** Begin Patch\n*** Add File: {flag}-2\n+words\n*** End Patch"})
    session = await sandboxed(world, project, needs_approval(f"touch {flag}"), Reply(tools=[patch]))
    request = (await world.seen.next(session, RequestOpened)).request
    await world.leave()
    await world.join()
    assert world.lab.about(session)["status"]["activeFlags"] == ["waitingOnApproval"] and not flag.exists()
    await world.host.perform(session, PassAnswer(id="a", key=request.key, reply=asking.Reply(verdict="approve")))
    request = (await world.seen.next(session, RequestOpened, 3)).request
    assert flag.exists() and request.arguments.startswith(f"add {flag}-2: words")
    await world.host.perform(session, PassAnswer(id="b", key=request.key, reply=asking.Reply(verdict="deny")))
    await world.seen.ended(session)
    assert not Path(f"{flag}-2").exists()


async def test_what_the_sandbox_mounts_on_is_no_changed_file_and_no_repository(world):
    (directory := world.lab.root / "mounted").mkdir()
    since, home = now_ms() - 1000, world.lab.home
    session = world.lab.open_session(cwd=str(directory), sandbox="workspace-write")
    command = "mkdir .own && touch .own/file && until [ -e go ]; do sleep 0.05; done"
    world.model.script(world.in_own_words(bash(command)), session=session)
    await world.say(session, "TASK!")
    await until((directory / ".own/file").exists)
    assert {".git", ".codex"} <= {each.name for each in directory.iterdir()}
    assert [each.path for each in read_workspace(directory, since, home).files] == [".own/file"]
    assert Baseline(session, str(directory), since).difference(home) == Difference(in_git=False)
    (directory / "go").touch()
    await world.seen.ended(session)


async def test_the_sandbox_binds_a_check_a_successor_and_a_thread_that_we_load_again(world, project):
    session, outside = await sandboxed(world, project), flag_in(world)
    await world.seen.ended(session)
    await world.crash()  # the daemon's own directory is another, and its default is full access
    command = f"touch own more/own && ! touch {outside} && ! touch /tmp/{outside.name}"
    run = (await world.host.perform(session, RunCommand(id="c", command=command, timeout_s=60))).run
    assert (run.exit_code, run.sandbox) == (0, "workspace-write") and "Read-only" in run.output
    new = await succeed(world, session)
    await world.crash()
    for name, turns in ((session, 2), (new, 1)):
        world.model.script(world.in_own_words(bash(f"touch more/{name} {outside}")), session=name)
        await set_inbox(world, name, message("GO!"), wake=True)
        await world.seen.ended(name, turns)
        assert (project / "more" / name).exists() and not outside.exists()
    with pytest.raises(UserError, match="leave its sandbox"):
        await world.host.permission_for("workspace-write", str(world.lab.root), world.lab.home.root)
    assert await world.host.permission_for("workspace-write", str(project), world.lab.home.root)


@pytest.mark.parametrize(("command", "timeout_s"), [("sleep 600 & echo $!", 60), ("sleep 600 & echo $!; wait", 1)])
async def test_a_check_leaves_no_process(world, command, timeout_s):
    session = await finished(world)
    run = (await world.host.perform(session, RunCommand(id="c", command=command, timeout_s=timeout_s))).run
    assert run.timed_out == command.endswith("wait")
    await until(lambda: not processes.search(lambda each: each.pid == int(run.output)))


async def test_without_trust_a_thread_has_no_gate_and_is_still_watched(world):
    edit = {"keyPath": "hooks.state", "value": {}, "mergeStrategy": "replace"}
    world.lab.call("config/batchWrite", edits=[edit], reloadUserConfig=True)
    try:
        flag = flag_in(world)
        session = await start(world, blocked_on(flag), Reply("never", fault="stall"))
        await until(flag.exists)
        flag.unlink()
        await until(lambda: [each for each in world.seen.of(session, StepAsked) if each.step == 2 and each.digest])
        await until(lambda: len(world.model.requests(session=session)) == 2)
        await set_inbox(world, session, message("NOTE!"))
        await world.seen.ended(session)
        assert heard(world, session) == ["TASK!", "NOTE!"]
        assert not world.seen.of(session, Rejoined)[-1].abilities.gate and not world.seen.gaps
        [finding] = await world.host.obstacles(world.lab.home.root)
        assert "not trusted" in finding.detail and "/hooks" in finding.remedy
    finally:
        await anyio.to_thread.run_sync(world.lab.trust_hooks)
    await world.say(session, "AGAIN!")
    await world.seen.ended(session, 2)
    assert world.seen.of(session, Rejoined)[-1].abilities.gate


async def test_a_step_that_passes_codexs_compaction_point_is_held_before_that(world):
    world.seen.hold = lambda _, asked: asked.step == 2
    session = await finished(world, bash("true", input_tokens=950_000))
    assert (await world.seen.ended(session)).outcome == "blocked"
    assert not world.model.requests(summary=True)


async def test_a_thread_that_the_person_takes_back_or_forks_keeps_its_past(world):
    session = await finished(world)
    await world.say(session, "SECOND!")
    await world.seen.ended(session, 2)
    [last] = world.lab.call("thread/turns/list", threadId=session, limit=1)["data"]
    world.lab.call("thread/revert", threadId=session, beforeTurnId=last["id"])
    await world.say(session, "THIRD!")
    await world.seen.ended(session, 3)
    assert len(world.seen.of(session, TurnStarted)) == 3
    fork = world.lab.call("thread/fork", threadId=session, excludeTurns=True)["thread"]["id"]
    for name in (session, fork):
        entries = (await world.host.history(name)).entries
        assert [each.text for each in entries if isinstance(each, PersonSaid)] == ["TASK!", "THIRD!"]


async def test_a_crash_is_found_even_if_a_tui_has_loaded_the_thread_again_before_us(world):
    session, _ = await busy(world)
    await world.leave()
    await world.crash()
    world.lab.call("thread/resume", threadId=session, excludeTurns=True)
    await world.join()
    assert (await world.seen.ended(session)).failure.code == "INTERRUPTED"
    world.model.script(Reply("A brief"), session=session, summary=True)
    assert await world.host.ask_model(session, INSTRUCTION, 900, None, 60) == "A brief"


async def test_a_failed_goal_that_is_resumed_after_a_stop_is_told_though_it_failed_again_while_we_were_away(world):
    session = await finished(world)
    world.model.script(world.failure, session=session, repeat=True)
    await world.set_goal(session, "GOAL!", None)
    await world.seen.ended(session, 2)
    await world.host.stop(session)
    await world.leave()
    world.lab.call("thread/goal/set", threadId=session, status="active")
    await turns_end(world, session, 3)
    for _ in range(2):
        await world.join()
        assert [each.phase for each in world.seen.of(session, GoalChanged) if each.late] == ["active"]
        await world.leave()


async def test_a_side_call_that_hangs_is_given_up_and_another_can_follow(world):
    session = await finished(world)
    world.model.script(Reply("Hm", fault="stall"), Reply("A brief"), session=session, summary=True)
    with pytest.raises(ModelCallFailed, match="went silent"):
        await world.host.ask_model(session, INSTRUCTION, 1, None, 1)
    await until(lambda: world.model.requests(summary=True))
    assert await world.host.ask_model(session, INSTRUCTION, 900, None, 60) == "A brief"


async def test_what_codex_cannot_do_is_refused(world):
    with pytest.raises(HostError, match="rewriting"):
        await world.host.perform(await finished(world), DropImages(id="d", which="all"))


async def test_the_tui_is_left_to_be_a_new_daemons_first_client(world, monkeypatch):
    monkeypatch.setattr(host, "TUI_CONNECTS_WITHIN_S", 3600)
    monkeypatch.setattr(world, "make_host", lambda: host.CodexHost(world.lab.home))
    dials, is_young = [], host._awaits_its_tui
    monkeypatch.setattr(host, "_awaits_its_tui", lambda folder: dials.append(folder) or is_young(folder))
    world.lab.places.joined.write_text(str(world.lab.codex_home))
    await world.leave()
    await world.crash()
    world.start_supervisor()
    await until(lambda: dials[1:] or world.seen.connected)
    session = await start(world)
    await until(lambda: world.seen.connected)
    assert world.lab.about(session)["originator"] == "lab"


@pytest.mark.parametrize("given", [b"", b"\xff", json.dumps({"session_id": "a"}).encode()])
def test_the_hook_lets_a_step_run_with_no_supervisor_and_on_any_input(lab, given):
    ran = subprocess.run(hooks.command(lab.places, "PreModelRequest"), shell=True, input=given, capture_output=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"", b"")


async def test_a_request_that_is_cut_off_with_its_turn_was_waited_on_to_the_end(world, monkeypatch):
    """Even if that happens just after we have read the record."""
    session = await waiting(world, "approval")
    await world.seen.next(session, RequestOpened)

    async def stop_meanwhile(self, late):
        if self.id == session and self.waits.open:
            await world.stop(session)
            await until(lambda: all(each.params["threadId"] != session for each in self.server.daemon.asked.values()))

    monkeypatch.setattr(thread.Thread, "_count_subagents", stop_meanwhile)
    await world.seen.ended(session)
    assert [each.how for each in world.seen.of(session, RequestClosed)] == ["withdrawn"]
    assert "WaitEnded" not in world.seen.kinds(session)
