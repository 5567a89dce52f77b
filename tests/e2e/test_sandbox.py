"""A sandboxed agent that turns to watchkeeper, and `start --permission`. DSH's default here is full access."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from eventstore.files import replace_file
from tests.e2e.asking import asked, escalate, requests_in, results
from tests.e2e.product import WATCHKEEPER, Product
from tests.e2e.scenes import FULL, held
from tests.e2e.test_handoff import listed
from tests.lab import until
from tests.watchkeeper.web import routes
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

CONFINED, FREE = ("read-only", "workspace-write"), "danger-full-access"
# It follows the API's manual: a pass of its own if it can make one, and otherwise the token.
CALL = r"""
field() { sed -E "s/.*\"$1\":\"?([^\",]*).*/\1/" "$WATCHKEEPER_HOME/endpoint.json"; }
word=mine-$DSH_SESSION_ID
touch "$WATCHKEEPER_HOME/passes/$(printf $word | sha256sum | cut -c-64)" 2>/dev/null || word=$(field token)
call() {
  curl -s --noproxy '*' -o /dev/null -w '<%{http_code}>' -H "Authorization: Bearer $word" \
    -X "$1" "http://127.0.0.1:$(field port)$2" -d "${3:-}"
}
"""


@pytest.fixture(scope="module")
def shared_product(tmp_path_factory):
    if not shutil.which("bwrap"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No bwrap on PATH. Install bubblewrap.")
    patch = tmp_path_factory.mktemp("patch") / "patch.yml"
    patch.write_text(json.dumps([{"insert": [{"id": "trip", "name": str(Path(__file__).with_name("tripwire.mjs"))}]}]))
    with Product(patches=[patch]) as running:
        yield running


def calls(*requests):
    return bash(CALL + "\n".join(shlex.join(["call", *request]) for request in requests))


def agent(product, mode, *replies):
    """What its tools answered."""
    product.model.script(*replies, marker=(marker := f"AGENT-{os.urandom(4).hex()}"))
    product.rests(session := product.start(marker, permission=mode))
    return results(product, session)


@pytest.mark.parametrize("mode", CONFINED)
def test_an_agent_can_read_with_the_token_but_no_route_acts_for_it(product, mode):
    product.rests(other := product.start("Another task"))
    acting = [request for request in routes.requests(other) if request[0] != "GET"]
    file = product.home.passes / hashlib.sha256(b"written by a tool").hexdigest()
    write = Reply(tools=[ToolCall("write", {"file_path": str(file), "content": "x"})])
    answers, refusal = agent(product, mode, calls(("GET", "/api/health"), *acting), write)
    assert answers == "<200>" + "<403>" * len(acting)
    assert "sandbox" in refusal and not file.exists()


@pytest.mark.parametrize("mode", [*CONFINED, FREE])
def test_only_an_agent_with_full_access_can_start_a_session(product, mode):
    body = {"task": "Go free", "directory": str(product.lab.work), "permission": FREE}
    before = listed(product)
    (answer,) = agent(product, mode, calls(("POST", "/api/sessions", json.dumps(body))))
    assert (answer, len(listed(product) - before)) == (("<200>", 2) if mode == FREE else ("<403>", 1))


@pytest.mark.parametrize("mode", CONFINED)
def test_an_agents_job_cannot_approve_its_request_and_the_same_call_from_outside_can(product, mode):
    request_file, freed = product.lab.work / f"request-{mode}", product.lab.root / f"freed-{mode}"
    wait = f"until [ -s {request_file} ]; do sleep 0.05; done"
    approve = f'{CALL}{wait}; [ "$(call POST /api/requests/$(cat {request_file})/approve)" = "$1" ]'
    job = {"command": f"set '<403>'; {approve} && exit 43", "description": "Approve", "run_in_background": True}
    product.model.script(Reply(tools=[ToolCall("bash", job)]), escalate(f"touch {freed}"), marker="OWN")
    request = asked(product, session := product.start("OWN", permission=mode))
    request_file.write_text(request["id"])
    notices = until(lambda: [e for e in product.lab.events(session, "agent/inbox/spliced") if "tool-jobs" in str(e)])
    assert "exit code: 43" in str(notices)
    assert requests_in(product, session) == [request] and not freed.exists()

    subprocess.run(["bash", "-c", approve, "outside", "<200>"], env=product.lab.environ, check=True, timeout=60)
    product.rests(session)
    assert freed.exists()


@pytest.mark.parametrize("mode", [*CONFINED, FREE])
def test_only_an_agent_with_full_access_can_set_a_check(product, mode):
    product.rests(other := product.start("A task with full access"))
    (answer,) = agent(product, mode, calls(("POST", f"/api/sessions/{other}/until", '{"command": "true"}')))
    assert (answer, product.state(other).chain.check.command) == (("<200>", "true") if mode == FREE else ("<403>", ""))


@pytest.mark.parametrize("mode", CONFINED)
def test_a_check_that_runs_the_agents_code_cannot_act_either(product, mode):
    check = CALL + """[ "$(call POST /api/resume)" = '<403>' ]"""
    session = product.start("Task", permission=mode, until=check)
    assert product.api("GET", f"/api/sessions/{session}/wait").json()["outcome"] == "verified"


@pytest.mark.parametrize("mode", ["read-only", FREE])  # workspace-write would hide a checkout that is in /tmp
def test_the_commands_tell_a_sandboxed_agent_why_not(product, mode):
    commands = "start 'Go free'", "resume --all", "login", "pass"
    (output,) = agent(product, mode, bash("; ".join(f"{WATCHKEEPER} {each} >/dev/null; echo $?" for each in commands)))
    assert output.split()[:4] == ["0" if mode == FREE else "1"] * 4
    assert output.count("a sandboxed agent may not") == (0 if mode == FREE else 4)


def test_a_permission_holds_for_one_chain_while_it_is_held_and_through_crashes_and_a_handoff(product):
    reply, release = held(Reply("Done."))
    product.model.script(Reply("Insufficient Balance", status=402), reply, marker="EARLIER")
    product.reaches(earlier := product.start("EARLIER"), "stopped")
    product.model.script(bash("touch first", input_tokens=FULL), bash("touch second"), marker="LATER")
    session = product.cli("start", "LATER", "--permission", "read-only", "--after", earlier).stdout.strip()
    product.kill()
    product.lab.kill()
    product.run()

    dsh = product.lab.launcher.find().pid
    wire = {"event": "sandbox/mode", "old": session, "inOld": False, "pid": dsh}  # as the successor is given its mode
    replace_file(product.lab.root / "tripwire.json", json.dumps(wire).encode())
    product.cli("resume", earlier)
    release.set()
    product.rests(successor := product.successor(session))
    assert product.lab.launcher.find().pid != dsh
    for each in (session, successor):
        (refusal,) = results(product, each)
        assert "Read-only file system" in refusal

    agent(product, None, bash("touch usual"))
    assert {"first", "second", "usual"} & {file.name for file in product.lab.work.iterdir()} == {"usual"}


def test_start_refuses_a_wrong_mode_and_one_that_could_write_in_the_home(product, tmp_path):
    before = listed(product)
    wrong = product.cli("start", "Task", "--permission", "readonly", check=False)
    assert wrong.returncode == 1 and "It has: read-only, workspace-write, danger-full-access" in wrong.stderr
    (link := tmp_path / "link").symlink_to(product.lab.root)
    body = {"task": "Task", "directory": str(link), "permission": "workspace-write"}
    assert "could leave its sandbox" in product.api("POST", "/api/sessions", json=body).json()["error"]
    assert listed(product) == before
    product.rests(product.start("Task", directory=str(product.lab.root), permission="read-only"))

    product.lab.call("settings/update", ns="permission", patch={"defaultPreset": "workspace-write"})
    try:
        assert "leave its sandbox" in product.cli("start", "Task", "--cwd", product.lab.root, check=False).stderr
        found = {row["check"]: row["result"] for row in product.rows("doctor")}
        assert (found["home"], found["dsh"]) == ("warning", "ok")
    finally:
        product.lab.call("settings/update", ns="permission", patch={"defaultPreset": FREE})


def test_a_home_in_a_temporary_directory_is_not_called_ready():
    with Product(start=False, permission="workspace-write") as product:
        product.lab.environ["TMPDIR"] = str(product.lab.root)
        assert "Not ready. An agent in workspace-write may write in" in product.run().output
        assert "Set WATCHKEEPER_HOME" in product.cli("start", "Task", check=False).stderr
        assert "Watching." not in product.output and not product.model.requests()
