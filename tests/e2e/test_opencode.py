"""The whole product on real opencode: the person's own TUI, and the server that `run` starts."""

from types import SimpleNamespace

import psutil
import pytest

from machines.events.inputs import TurnFailed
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


def test_the_tui_follows_a_handoff_in_mid_turn(product):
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

    tui.enter("Now the docs")
    assert until(lambda: model.requests()[3:])[0].session == after.session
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

        def close(tui):
            process = psutil.Process(tui.pid)
            tui.press("C-c")
            until(lambda: not is_alive(process), "the TUI to end")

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
        close(here)
        close(there)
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
    lab, model = product.lab, product.model
    product.run("--host", "opencode")
    product.configure(f'{QUICK}fallback_models = ["backup/backup-1"]')
    model.script(Reply("Slow down", status=429, headers={"retry-after": "3000"}), model="deepseek-flash", repeat=True)
    assert product.cli("wait", product.start("A task")).stdout.strip() == "ok"
    assert [each.model for each in model.requests()] == ["deepseek-flash", "backup-1"]

    product.configure(f"{QUICK}enabled = false")
    session = product.start("Another task")
    until(lambda: lab.call("GET", "/session/status").get(session, {}).get("type") == "retry")
    product.cli("stop", session)  # it is answered after the question about the wait
    assert product.rests(session).turn.ending == "stopped"
    assert not product.events(session, TurnFailed)


@pytest.mark.parametrize("command", [("plugin", "install"), ("run", "--port", "0")])
@pytest.mark.parametrize(("version", "advice"), [(None, "npm install -g opencode-ai"), ("1.2.30", "opencode upgrade")])
def test_an_opencode_that_is_missing_or_too_old_is_named_with_the_way_to_get_one(product, command, version, advice):
    (programs := product.lab.root / "programs").mkdir()
    if version:
        (programs / "opencode").write_text(f"#!/bin/sh\necho {version}\n")
        (programs / "opencode").chmod(0o700)
    refused = product.cli(*command, "--host", "opencode", check=False, environ={"PATH": str(programs)})
    assert refused.returncode and advice in refused.stderr and "Traceback" not in refused.stderr
