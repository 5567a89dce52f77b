"""The whole product on real opencode: the person's own TUI, and the server that `run` starts."""

import json
import re
import signal
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from machines.events.inputs import HostRetrying, Spent, StepAsked, TurnFailed
from machines.events.system import HostRestarted
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held
from tests.lab import until
from tests.opencode.lab import OpencodeLab, environment_for
from tests.opencode.tui import Tui
from watchkeeper.cli.wait import EXIT_CODES
from watchkeeper.demo.model import Reply, bash
from watchkeeper.hosts.opencode.program import config_directory
from watchkeeper.hosts.processes import is_alive

pytestmark = pytest.mark.opencode


@pytest.fixture
def product():
    with Product(start=False, lab=OpencodeLab(start=False)) as product:
        yield product


def close(tui):
    process = psutil.Process(tui.pid)
    tui.press("C-c")
    until(lambda: not is_alive(process), "the TUI to end")


def saved_choice(lab):
    file = lab.scratch / ".local/state/opencode/model.json"
    return str(json.loads(file.read_text())["recent"]) if file.exists() else ""


def test_the_tui_follows_a_handoff_keeps_a_switch_until_a_choice_and_quits_in_a_check(product):
    lab, model = product.lab, product.model
    settings = (config_directory(lab.environ) / "opencode.json").read_text()
    product.cli("plugin", "install", "--host", "opencode")
    product.run("--attach", wait=False)
    tui = Tui(lab)
    until(lambda: "Watching." in product.output, "the TUI's plugin to connect", 120)
    tui.shows("Ask anything")

    first = bash("touch first-half", "Doing the first half", input_tokens=900_000)
    model.script(first, Reply("The second half is done"), marker="Port the parser")
    model.script(
        Reply("Half of it is ported.\nDone: the first half, with its tests.\nNext steps: the second half."),
        summary=True,
    )
    tui.enter("Port the parser")
    tui.shows("The second half is done")

    before, summary, after = model.requests()
    assert product.successor(before.session) == after.session
    assert (lab.work / "first-half").exists()
    assert summary.body["messages"][: len(before.body["messages"])] == before.body["messages"]
    [brief] = after.user_messages
    assert "Half of it is ported." in brief and "touch first-half" in brief
    assert product.rests(after.session).turn.ending == "completed"

    def models_for(text):
        earlier, turn = len(model.requests()), product.rests(after.session).turn.number
        tui.enter(text)
        until(lambda: product.state(after.session).turn.number > turn)
        product.rests(after.session)
        return [each.model for each in model.requests(session=after.session)[earlier - 2 :]]

    product.configure(f'{QUICK}fallback_models = ["backup/backup-1"]')
    model.script(Reply("Slow down", status=429, headers={"retry-after": "3000"}), marker="Now the docs")
    assert models_for("Now the docs") == ["deepseek-flash", "backup-1"]
    assert models_for("And the tests") == ["backup-1"]
    tui.enter("/models")
    tui.shows("Select model")
    tui.press("Enter")  # the one that it has shown all along
    until(lambda: "Select model" not in tui.screen and "deepseek-flash" in saved_choice(lab))
    assert models_for("And the manual") == ["deepseek-flash"]

    product.cli("until", after.session, "touch checking; sleep 600")
    until((lab.work / "checking").exists)
    close(tui)
    assert product.rests(after.session).halted
    brief = product.cli("brief", after.session).stdout
    assert "Port the parser" in brief and "And the manual" in brief

    product.cli("plugin", "remove", "--host", "opencode")
    assert not list(config_directory(lab.environ).glob("plugins/*"))
    assert (config_directory(lab.environ) / "opencode.json").read_text() == settings


@pytest.mark.dsh
def test_one_supervisor_serves_dsh_and_two_terminals_in_which_esc_and_quitting_are_stops():
    with Product() as product:
        lab, model = product.lab, product.model
        environ = {**environment_for(lab), "WATCHKEEPER_HOME": str(lab.home.root), "WATCHKEEPER_LAB": str(lab.root)}
        product.cli("plugin", "install", "--host", "opencode", environ=environ)
        (elsewhere := lab.root / "elsewhere").mkdir()
        terminal = SimpleNamespace(root=lab.root, work=lab.work, environ=environ)

        def typed(tui, text, *replies):
            model.script(*replies, marker=text)
            tui.shows("Ask anything")
            tui.enter(text)
            session = until(lambda: model.requests(marker=text))[0].session
            return until(lambda: product.state(session)).session

        never, _ = held(Reply("never"))
        here = Tui(terminal)
        escaped = typed(here, "Stop this one", never, Reply("Now it is done"))
        there = Tui(terminal, directory=elsewhere)
        abandoned = typed(there, "Quit in this one", never)
        on_dsh = product.start("A task")
        assert product.rests(on_dsh).turn.ending == "completed"
        hosts = {row["session"]: row["host"] for row in product.rows("status")}
        assert hosts == {escaped: "opencode", abandoned: "opencode", on_dsh: "dsh"}

        here.press("Escape")
        here.shows("again to interrupt")
        here.press("Escape")
        assert product.cli("wait", escaped, check=False).returncode == EXIT_CODES["cancelled"]
        here.enter("Go on after all")
        here.shows("Now it is done")
        product.rests(escaped)
        here.enter("/new")
        backing_off = typed(here, "Quit in this wait", Reply("Slow down", status=429, headers={"retry-after": "600"}))
        product.reaches(backing_off, "backing-off")
        here.shows("watchkeeper takes this failure over")
        assert "Slow down" in here.screen
        close(there)
        assert "Quit in this one" in product.cli("brief", abandoned, environ=environ).stdout
        close(here)
        assert product.cli("wait", escaped).stdout.strip() == "Now it is done"
        assert product.rests(abandoned).halted and not product.events(abandoned, TurnFailed)
        assert product.rests(backing_off).halted


def test_run_keeps_a_server_running_and_the_resume_tells_of_the_command_that_lives_on(product):
    lab, model = product.lab, product.model
    product.cli("plugin", "install", "--host", "opencode")  # so the server is offered the plugin twice
    product.run("--host", "opencode")
    model.script(bash("touch begun; sleep 600"), bash("touch built"), Reply("Built"), marker="Build it")
    session = product.cli("start", "Build it", "--until", "test -e built").stdout.strip()
    until((lab.work / "begun").exists)
    password = lab.launcher.find().environ()["OPENCODE_SERVER_PASSWORD"]
    lab.kill()

    assert product.cli("wait", session).stdout.strip() == "Built"
    assert "may still be running" in model.requests()[1].user_messages[-1]
    assert product.read(lambda log: log.last_system(HostRestarted)).host == "opencode"
    assert len(lab.journal(session, "start")) == 2
    assert password not in product.output and "auth_token" not in product.output


def test_a_long_wait_goes_to_a_fallback_unless_recovery_is_off(product):
    model = product.model
    product.run("--host", "opencode")
    product.configure(with_fallback := f'{QUICK}fallback_models = ["backup/backup-1"]')
    model.script(Reply("Slow down", status=429, headers={"retry-after": "3000"}), model="deepseek-flash", repeat=True)
    assert product.cli("wait", product.start("A task")).stdout.strip() == "ok"
    assert [each.model for each in model.requests()] == ["deepseek-flash", "backup-1"]

    product.configure(f"{QUICK}enabled = false")
    session = product.start("Another task")
    until(lambda: product.events(session, HostRetrying))
    [row] = [row for row in product.rows("status") if row["session"] == session]
    assert re.fullmatch(r"opencode retries by itself in (49|50) min.*", row["next_action"]["text"])
    assert "to try again" in product.cli("why", session).stdout
    assert not product.events(session, TurnFailed)
    product.configure(with_fallback)
    assert product.cli("wait", session).stdout.strip() == "ok"


def test_opencode_run_is_watched_from_its_first_step_and_is_cut_short_only_by_a_stop():
    with Product(start=False, lab=OpencodeLab(start=False, config={"agent": {}})) as product:
        lab, model = product.lab, product.model
        product.cli("plugin", "install", "--host", "opencode")
        product.run("--attach", wait=False)
        until(lambda: "Waiting for" in product.output)
        model.script(Reply("A title", input_tokens=700), marker="Generate a title", repeat=True)

        def run(task, *replies):
            model.script(*replies, marker=task)
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen(["opencode", "run", task], cwd=lab.work, env=lab.environ, **quiet)
            return process, until(lambda: model.requests(marker=task), "its first request", 120)[0].session

        full, titled = held(bash("true", input_tokens=900_000))
        process, session = run("Port-it", full, Reply("Ported"))
        until(lambda: (state := product.state(session)) and state.title == "A title")
        titled.set()
        assert process.wait(60) == 0
        assert product.cli("wait", session).stdout.strip() == "Ported"
        assert [each.step for each in product.events(session, StepAsked)] == [1, 2]
        assert [each.usage.prompt for each in product.events(session, Spent)] == [700]
        assert "ends with the turn" in product.cli("why", session).stdout

        process, session = run("Loop-it", *[bash("false")] * 20)
        assert process.wait(120) == 1
        assert product.reaches(session, "stopped").stop.reason == "loop"

        process, session = run("Stop-it", held(Reply("never"))[0])
        until(lambda: product.events(session, StepAsked))
        process.send_signal(signal.SIGINT)
        process.wait(60)
        assert product.cli("wait", session, check=False).returncode == EXIT_CODES["cancelled"]


@pytest.mark.parametrize("command", [("plugin", "install"), ("run", "--port", "0")])
@pytest.mark.parametrize(("version", "advice"), [(None, "npm install -g opencode-ai"), ("1.2.30", "opencode upgrade")])
def test_an_opencode_that_is_missing_or_too_old_is_named_with_the_way_to_get_one(product, command, version, advice):
    (programs := product.lab.root / "programs").mkdir()
    if version:
        (programs / "opencode").write_text(f"#!/bin/sh\necho {version}\n")
        (programs / "opencode").chmod(0o700)
    refused = product.cli(*command, "--host", "opencode", check=False, environ={"PATH": str(programs)})
    assert refused.returncode and advice in refused.stderr and "Traceback" not in refused.stderr
