"""One supervisor with real DSH and a second host, which has two connections."""

import json
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from machines.events.decisions import FailureJudged
from tests.e2e import toy_host
from tests.e2e.product import Product
from tests.lab import until
from watchkeeper.cli import COMMANDS, main
from watchkeeper.demo.model import Reply
from watchkeeper.hosts import HOSTS


@contextmanager
def with_toy():
    for name in COMMANDS:
        cli(name, "--help")  # loads it now, or its help would keep the toy for later tests
    with Product(start=False) as product, pytest.MonkeyPatch.context() as patch:
        product.program = [sys.executable, "-m", toy_host.__name__]
        product.lab.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
        patch.setitem(HOSTS, "toy", toy_host.LISTED)
        patch.setenv("WATCHKEEPER_HOME", str(product.home.root))
        patch.setenv("DSH_HOME", str(product.home.dsh))
        patch.chdir(product.lab.work)
        yield product
        assert "Traceback" not in product.output


def cli(*arguments, status=0):
    """In this process, which has the same list of hosts."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output.strip()


def findings(*options, status=0):
    rows = map(json.loads, cli("doctor", "--json", *options, status=status).splitlines())
    return {row["check"]: row["result"] for row in rows}


@pytest.fixture(scope="class")
def running():
    with with_toy() as product:
        yield product.run()


class TestBesideDsh:
    pytestmark = pytest.mark.dsh

    @pytest.fixture
    def product(self, running):
        for connection in ("a", "b"):
            (running.lab.work / connection).mkdir(exist_ok=True)
            running.api("PUT", f"/toy/{connection}")
        return running

    def test_a_host_that_was_never_used_is_not_mentioned(self, running):
        running.model.script(Reply("Done."))
        cli("start", "Tidy up", "--wait")
        said = [running.output, cli("status"), cli("doctor"), cli("login"), running.api("GET", "/").text]
        assert not [text for text in said if "Toy" in text or "HOST" in text]
        assert list(running.api("GET", "/api/health").json()["hosts"]) == ["dsh"]
        assert findings("--host", "toy", status=1)["toy"] == "problem"

    def test_each_task_goes_to_its_host_and_one_can_follow_the_other(self, product):
        product.model.script(Reply("DSH did it."))
        first = cli("start", "Please stumble once", "--host", "toy", "--cwd", "a")
        assert "DSH did it." in cli("start", "Then this", "--after", first, "--wait")
        assert len(product.events(first, FailureJudged)) == 1
        header, *rows = cli("status").splitlines()
        assert {row[header.index("HOST") :].split()[0] for row in rows} == {"DSH", "Toy"}
        assert "Host         Toy" in cli("status", first) and "Caught up with Toy" in cli("log", first, "--all")
        page = product.api("GET", "/").text
        assert all(
            f'<span class="tag host">{name}</span>' in page and f"{name} connected" in page for name in ("DSH", "Toy")
        )
        assert findings().items() >= {"dsh": "ok", "toy": "ok"}.items()
        until(lambda: "Watching Toy too." in product.output)

    def test_notes_briefs_handoffs_and_secrets_find_the_host_by_the_session(self, product):
        session = product.start("Count the sheep", host="toy", directory=str(product.lab.work / "a"))
        product.rests(session)
        cli("steer", session, f"Use {toy_host.KEY}", "--start", "--wait")
        brief = cli("brief", session)
        assert "Count the sheep" in brief and "Use " in brief and toy_host.KEY not in brief + cli("export", session)
        successor = cli("handoff", session).split()[-1]
        assert product.state(successor).host == "toy"

    def test_so_do_checks_and_answers(self, product):
        assert "verified" in cli("start", "Go", "--host", "toy", "--cwd", "a", "--until", "only-toy-has-this", "--wait")
        session = cli("start", "Please ask", "--host", "toy", "--cwd", "a")
        [request] = until(lambda: json.loads(cli("status", session, "--json"))["requests"])
        cli("approve", request["id"])
        assert f"Toy took your answer to request {request['id']}" in cli("log", session, "--all")
        cli("stop", session)

    def test_what_a_host_lacks_is_refused_by_its_name(self, product):
        assert "Toy has no goals" in cli("start", "Go", "--host", "toy", "--goal", status=1)
        assert 'Toy has no model "x/y". It has: toy/small' in cli(
            "start", "Go", "--host", "toy", "--model", "x/y", status=1
        )
        session = cli("start", "Go", "--host", "toy", "--cwd", "a")
        assert 'Toy has no preset "x"' in cli("handoff", session, "--preset", "x", status=1)
        assert "Toy has no profiles" in cli("plugin", "install", "--host", "toy", "--profile", "web", status=2)
        assert cli("plugin", "install", "--host", "toy") == "Toy has the plugin."
        assert 'There is no host "other". There are: dsh' in cli("start", "Go", "--host", "other", status=1)
        assert (
            product.api("POST", "/api/sessions", json={"task": "Go", "directory": "/", "host": "x"}).status_code == 400
        )

    def test_what_is_down_holds_up_only_its_own_sessions(self, product):
        here, there, done = (
            cli("start", task, "--host", "toy", "--cwd", on)
            for task, on in zip(("hang", "hang", "Go"), "abb", strict=True)
        )
        for session in (here, there):
            product.reaches(session, "running")
        cli("wait", done)
        product.api("DELETE", "/toy/b")
        assert cli("stop", here) == f"Stopped {here}"
        assert product.api("GET", f"/api/sessions/{done}/wait?timeout_ms=0").json()["result"] == "timeout"
        assert "Toy is not connected" in cli("handoff", there, "--dry-run", status=1)
        assert "was not connected" not in cli("report")

        product.api("DELETE", "/toy/a")
        product.model.script(Reply("DSH goes on."))
        assert "DSH goes on." in cli("start", "Carry on", "--wait")
        assert cli("report").count("Toy was not connected") == 1
        assert "only it can read the history" in cli("brief", there, status=1)
        assert findings().items() >= {"dsh": "ok", "toy": "warning"}.items()
        page = product.api("GET", "/").text
        assert "Toy is not connected" in page and "DSH connected" in page


def test_a_run_for_another_host_starts_no_dsh_and_misses_none():
    with with_toy() as product:
        product.run("--host", "toy")
        assert "Toy did: Count" in cli("start", "Count", "--wait")
        assert "DSH" not in product.output + cli("doctor") + cli("login") + cli("status")
        assert "DSH is not connected" not in product.api("GET", "/").text
        assert product.api("GET", "/api/health").json()["dsh"] is None
        assert product.lab.launcher.find() is None and (product.home.root / "toy.running").exists()
        product.kill(signal.SIGTERM)
        assert not (product.home.root / "toy.running").exists()


def test_under_attach_a_task_goes_to_the_only_host_that_is_connected():
    with with_toy() as product:
        product.run("--attach", wait=False)
        until(lambda: "Waiting for DSH or " in product.output)
        product.api("PUT", f"/toy/{product.lab.work.name}")
        assert "Toy did: Count" in cli("start", "Count", "--wait")
        until(lambda: "Watching." in product.output)
        assert "dsh" not in findings()
