"""Telling Esc from the end of the daemon, which leave the same record."""

import json
import subprocess
import threading
from pathlib import Path

import anyio
import pytest

from machines.events.inputs import (
    StepAsked,
    TurnFailed,
    TurnStarted,
)
from tests.contract.scenes import (
    busy,
    finished,
    message,
    set_inbox,
    turns_end,
)
from tests.world import until
from watchkeeper.demo.model import Reply
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.codex import aborts, hooks, record, thread
from watchkeeper.hosts.codex.places import Places

pytestmark = [pytest.mark.anyio, pytest.mark.codex]


@pytest.mark.parametrize("daemon_ends", [True, False])
async def test_a_turn_of_ours_that_a_daemon_aborts_as_it_ends_is_no_stop(world, monkeypatch, daemon_ends):
    """With no word from the hook. An Esc that we do not see leaves the same record."""
    monkeypatch.setattr(thread, "SHUTS_DOWN_WITHIN_MS", 3_600_000)
    session = await finished(world)
    world.model.script(Reply("never", hold=threading.Event()), session=session)
    world.seen.thawed = anyio.Event()
    await set_inbox(world, session, message("RESUME!", "resume"), wake=True)
    await world.seen.next(session, StepAsked, 2)
    await world.leave()
    await world.stop(session)
    await turns_end(world, session, 2)
    world.lab.places.aborts.unlink(missing_ok=True)
    if daemon_ends:
        await world.crash(gently=True)
    world.seen.pending = [session]
    for _ in range(2):
        await world.join()
        assert world.seen.log[session][-1].ending == ("failed" if daemon_ends else "stopped")
        await world.leave()
    assert [each.failure.code for each in world.seen.of(session, TurnFailed)] == ["INTERRUPTED"] * daemon_ends


async def test_a_turn_that_a_daemon_aborts_as_it_ends_is_no_stop_though_we_were_away(world):
    session = await finished(world)
    world.model.script(Reply("never", hold=threading.Event()), session=session)
    await world.leave()
    daemon = world.lab.launcher.find()
    world.lab.call("turn/start", threadId=session, input=[{"type": "text", "text": "MORE!"}])
    daemon.terminate()  # so soon after its start, it has not counted the turn yet
    await until(lambda: not processes.is_alive(daemon) or world.model.requests(session=session)[1:])
    if processes.is_alive(daemon):  # it had, and waits for it
        await world.crash()
    world.lab.start()
    world.seen.pending = [session]
    await world.join()
    began = len(world.seen.of(session, TurnStarted)) == 2  # not if it was cut before Codex had recorded the message
    assert world.seen.log[session][-1].ending == ("failed" if began else "completed")


def test_esc_in_a_codex_that_is_off_the_daemon_is_no_shutdown(lab, tmp_path):
    report = json.dumps({"turn_id": "t", "hook_event_name": "Interrupt"}, separators=",:")
    line = hooks.command(lab.places, "Interrupt")
    subprocess.run(line, shell=True, input=report.encode(), env={"CODEX_HOME": str(tmp_path)})
    assert aborts.was_shutdown(lab.places, "t") is False


def test_only_the_latest_aborts_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(aborts, "socket_in", lambda _: tmp_path)
    places, turns = Places(Home(tmp_path)), [f"{number:036}" for number in range(4000)]
    places.root.mkdir()
    for turn in turns:
        aborts._note(places, turn)
    assert [aborts.was_shutdown(places, turns[at]) for at in (0, -1400, -1)] == [None, False, False]


@pytest.mark.parametrize(
    ("hook_ran", "after_the_end_ms", "ending"),
    [(True, 0, "stopped"), (False, -999, "failed"), (False, -1000, "stopped")],
)
async def test_only_with_no_hook_do_the_times_tell_esc_from_a_daemons_end(world, hook_ran, after_the_end_ms, ending):
    session, _ = await busy(world)
    await world.leave()
    await world.stop(session)
    await turns_end(world, session, 1)
    [abort] = (line for line in record.lines_in(Path(world.lab.about(session)["path"])) if line.kind == "turn_aborted")
    if not hook_ran:
        world.lab.places.aborts.unlink(missing_ok=True)
    world.lab.places.note_end(world.lab.launcher.find().pid, abort.at - after_the_end_ms)
    await world.crash()
    world.seen.pending = [session]
    await world.join()
    assert world.seen.log[session][-1].ending == ending
