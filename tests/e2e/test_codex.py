"""The whole product on real Codex: the person's own TUI and daemon, and the daemon that `run` starts."""

import json
import signal
import struct
import threading
import time

import pytest

from machines.events.inputs import InboxSet, StepAsked, StepFinished, TurnFailed
from machines.events.system import HostJoined, HostRestarted
from tests.codex.lab import CodexLab
from tests.codex.world import call, in_codexs_words
from tests.e2e.product import Product
from tests.lab import until
from tests.opencode.tui import Tui
from watchkeeper.demo.model import Reply, bash

pytestmark = pytest.mark.codex


@pytest.fixture
def product():
    with Product(start=False, lab=CodexLab(start=False)) as product:
        yield product


def test_a_handoff_in_mid_turn_tells_the_person_how_to_follow_and_forwards_what_they_type(product):
    lab, model = product.lab, product.model
    theirs = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    (lab.codex_home / "hooks.json").write_text(json.dumps(theirs))
    settings = (lab.codex_home / "config.toml").read_text()
    daemon = lab.start()
    product.run("--attach", wait=False)
    until(lambda: "Waiting for" in product.output)
    assert product.cli("doctor", "--host", "codex", check=False).returncode == 1
    assert product.read(lambda log: log.last_system(HostJoined)) is None

    product.cli("plugin", "install", "--host", "codex")
    until(lambda: "You have not trusted our hooks" in product.output, "`run` to join and warn")
    assert (lab.codex_home / "config.toml").read_text() == settings
    lab.trust_hooks()
    tui = Tui(lab, program="codex")
    tui.shows("Ask Codex")
    first = in_codexs_words(bash("touch first-half", "Doing the first half", input_tokens=850_000))
    model.script(first, Reply("The second half is done"), marker="Port the parser")
    summary = "Half of it is ported.\nDone: the first half, with its tests.\nNext steps: the second half."
    model.script(Reply(summary), summary=True)
    tui.enter("Port the parser")
    old = until(lambda: model.requests(marker="Port the parser"))[0].session
    new = product.successor(old)
    tui.shows(f"/resume {new}")
    assert product.rests(new).turn.ending == "completed"
    [after] = model.requests(session=new)
    assert "Half of it is ported." in after.user_text and "touch first-half" in after.user_text
    assert f"/resume {new}" in product.cli("status", old).stdout

    tui.enter("Now the docs")
    tui.shows("Your message is kept")
    assert until(lambda: model.requests(session=new)[1:])[0].user_messages[-1] == "Now the docs"
    assert len(model.requests(session=old, summary=False)) == 1
    tui.press("-l", f"/resume {new}")
    tui.shows(f"› /resume {new}")
    tui.press("Enter")
    tui.shows("The second half is done")

    product.cli("plugin", "remove", "--host", "codex")
    assert json.loads((lab.codex_home / "hooks.json").read_text()) == theirs
    product.kill(signal.SIGINT)
    assert lab.launcher.find().pid == daemon.pid
    assert list(product.home.journals.iterdir())
    product.cli("forget", old)
    assert not list(product.home.journals.iterdir())


def test_a_frozen_supervisor_delays_one_step_and_does_not_take_its_question_for_a_new_one():
    with Product(start=False, lab=CodexLab()) as product:
        lab, release = product.lab, threading.Event()
        product.run("--host", "codex").kill(signal.SIGSTOP)
        product.model.script(in_codexs_words(bash("true")), Reply("Done", hold=release), marker="Go")
        thread = lab.open_session("Go")
        until(lambda: len(product.model.requests()) == 2)
        assert lab.places.silent.exists()
        product.kill(signal.SIGCONT)
        until(lambda: not lab.places.silent.exists() and product.events(thread, StepFinished))
        release.set()
        assert product.rests(thread).turn.ending == "completed"
        assert not product.events(thread, StepAsked)


def test_run_keeps_a_daemon_running_and_works_without_hooks(product):
    lab, model = product.lab, product.model
    product.run("--host", "codex")
    steps = (bash("touch begun; sleep 600"), bash("touch built"), Reply("Built"))
    model.script(*map(in_codexs_words, steps), marker="Build it")
    session = product.cli("start", "Build it", "--until", "test -e built").stdout.strip()
    until((lab.work / "begun").exists)
    assert "it has no gate" in product.cli("status").stdout
    lab.kill()

    assert product.cli("wait", session).stdout.strip() == "Built"
    assert product.state(session).chain.check.verified
    assert product.read(lambda log: log.last_system(HostRestarted)).host == "codex"
    assert "Codex does not have our hooks" in product.cli("doctor", check=False).stdout
    assert not (lab.codex_home / "hooks.json").exists()


def test_a_plans_limit_is_waited_out_through_a_restart_and_the_goal_goes_on(tmp_path):
    # Codex names only the minute. In this zone one began a little before now, and so ends soon.
    midnight = int(time.time()) - 48
    header = struct.pack(">4s16x6l", b"TZif", 0, 0, 0, 0, 1, 4)
    (zone := tmp_path / "zone").write_bytes(header + struct.pack(">lBB4s", -(midnight % 86400), 0, 0, b"ODD"))
    reset = midnight + 59
    limit = Reply(status=429, error_type="usage_limit_reached", error_fields={"resets_at": reset, "plan_type": "plus"})
    with Product(start=False, lab=CodexLab(zone=str(zone))) as product:
        product.run("--host", "codex")
        steps = (call("create_goal", objective="Win"), limit, Reply("Back"), call("update_goal", status="complete"))
        product.model.script(*steps, Reply("Won"), marker="All night")
        session = product.start("All night")
        product.waits_by_rule(session, "quota-reset")
        assert "12:00 AM" in product.events(session, TurnFailed)[0].failure.message
        product.kill()
        product.run("--host", "codex")
        assert product.cli("wait", session).stdout.strip() == "Won"
        assert product.model.requests(session=session)[2].time > reset


def test_a_goal_that_was_set_after_a_stop_and_failed_while_we_were_down_is_reported(product):
    product.run("--host", "codex")
    product.model.script(Reply("Hm", fault="stall"), Reply("no", status=400))
    session = product.start("Think")
    until(product.model.requests)
    product.cli("stop", session)
    product.rests(session)
    product.kill()
    product.lab.call("thread/goal/set", threadId=session, objective="Win")
    until(lambda: len(product.lab.turn_ends(session)) == 2)
    product.run("--host", "codex")
    assert product.reaches(session, "stopped").stop.reason == "unwatched"
    assert len(product.model.requests(session=session)) == 2
    product.cli("resume", "--stopped")
    until(lambda: len(product.model.requests(session=session)) > 2)


def test_a_successor_that_was_left_at_rest_has_its_brief_ahead_of_the_persons_first_message(product):
    product.run("--host", "codex")
    product.model.script(Reply("Ported", input_tokens=860_000), marker="Port the parser")
    new = product.successor(product.start("Port the parser"))
    until(lambda: product.events(new, InboxSet))
    product.lab.prompt(new, "Now the docs")
    assert product.rests(new).turn.number == 1
    [request] = product.model.requests(session=new)
    assert request.user_text.count("This is a handoff brief.") == 1
    brief, message = request.user_messages[-2:]
    assert "Port the parser" in brief and message == "Now the docs"
    product.cli("handoff", new)
    [request] = until(lambda: product.model.requests(session=product.successor(new)))
    assert all(f"\n{said}\n" in request.user_text for said in ("Port the parser", "Now the docs"))
