"""What a script does: `start`, `wait`, `stop` and `resume --stopped`."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from machines.events import inputs as i
from machines.events.decisions import Notified, Stopped
from tests.docs import ROOT
from tests.e2e.product import QUICK, WATCHKEEPER, Product
from tests.lab import until
from watchkeeper.demo.script import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

EMPTY_BALANCE = Reply("Insufficient Balance", status=402)


def waited(product, session, **params):
    row = product.api("GET", f"/api/sessions/{session}/wait", params=params).json()
    return row["result"], row["answer"]


def stop(product, session):
    return product.api("POST", f"/api/sessions/{session}/stop").json()


def goal_of(product, session):
    return product.lab.call("goals/get", agentId=session)


@contextmanager
def in_a_turn(product, marker, *before):
    """A session whose model answers, and is done, when the block ends."""
    release = threading.Event()
    product.model.script(*before, Reply("At last.", hold=release), marker=marker, repeat=True)
    session = product.start(marker)
    until(lambda: len(product.model.requests(session=session)) > len(before), "the request")
    try:
        yield session
    finally:
        release.set()


def test_wait_follows_a_retry_and_a_handoff_and_prints_the_last_answer_safely(product):
    steps = Reply("Busy", status=503), bash("true", "Looking", input_tokens=900_000), Reply("Done.\n\x1b[2JAll of it.")
    product.model.script(*steps, marker="FOLLOW")
    ran = product.cli("start", "FOLLOW", "--wait")
    assert ran.stdout == "Done.\n\\x1b[2JAll of it.\n"
    first = ran.stderr.split()[0]
    assert "backing-off" in product.phases(first)
    [row] = product.rows("wait", first, "--timeout", "0s")
    assert product.rows("wait", first, "--timeout", "999999999w")[0]["result"] == "done"
    assert (row["session"], row["result"], row["outcome"]) == (product.successor(first), "done", "finished")
    assert not stop(product, first)["stopped"] and waited(product, first)[0] == "done"


def test_wait_does_not_end_between_goal_rounds_nor_before_a_queued_message(product):
    with in_a_turn(product, "ROUNDS") as session:
        product.model.script(*(Reply(f"Turn {number}") for number in range(2, 5)), session=session, marker="ROUNDS")
        product.lab.prompt(session, "And this")
        product.lab.call("goals/create", agentId=session, request={"objective": "More", "maxGoalRounds": 2})
    assert waited(product, session)[1] == "Turn 4"


def test_wait_waits_for_a_subagent(product):
    release = threading.Event()
    delegate = Reply(tools=[ToolCall("subagent", {"description": "Look", "prompt": "CHILD looks"})])
    product.model.script(Reply("Found it.", hold=release), marker="CHILD looks")
    product.model.script(delegate, Reply("It is looking."), Reply("It found it."), marker="PARENT", repeat=True)
    session = product.start("PARENT")
    product.turn_ends(session, 1)
    assert waited(product, session, timeout_ms=0) == ("timeout", "It is looking.")
    release.set()
    assert waited(product, session) == ("done", "It found it.")


def test_a_timeout_leaves_the_work_alone_and_stop_ends_it(product):
    with in_a_turn(product, "SLOW") as session:
        assert product.cli("wait", session, "--timeout", "0.1s", check=False).returncode == 124
        assert product.state(session).turn_open
        assert product.rows("stop", session)[0]["outcome"] == "cancelled"
    assert product.cli("wait", session, check=False).returncode == 5
    assert product.turn_ends(session, 1) and product.events(session, i.TurnEnded)[0].by_person


def test_a_question_needs_the_person_and_can_be_stopped(product):
    ask = ToolCall("ask_user_question", {"questions": [{"id": "q", "question": "Which?"}]})
    product.model.script(Reply(tools=[ask]), marker="ASKS")
    ran = product.cli("start", "ASKS", "--wait", "--json", check=False)
    row = json.loads(ran.stdout)
    assert (ran.returncode, row["needs_person"]["kind"]) == (4, "question")
    assert stop(product, row["session"])["outcome"] == "cancelled"


def test_open_to_dos_exit_as_unfinished(product):
    todos = ToolCall("todo_write", {"todos": [{"content": "Write the docs", "status": "pending"}]})
    product.model.script(Reply(tools=[todos]), Reply("Shall I continue?"), marker="HALF")
    ran = product.cli("start", "HALF", "--wait", check=False)
    assert (ran.returncode, ran.stdout, "Write the docs" in ran.stderr) == (3, "Shall I continue?\n", True)


def test_a_session_that_has_done_nothing_is_unfinished(product):
    assert product.cli("wait", product.lab.open_session(), check=False).returncode == 3


def test_stop_drops_a_planned_retry(product):
    product.configure("[recovery]\ndelay_s = 300\n")
    product.model.script(Reply("Busy", status=503), marker="BACKOFF")
    session = product.start("BACKOFF")
    product.reaches(session, "backing-off")
    row = stop(product, session)
    assert (row["outcome"], row["next_action"]) == ("cancelled", None)


def test_stop_calls_off_a_brief(product):
    release = threading.Event()
    product.model.script(bash("true", input_tokens=900_000), marker="BRIEF")
    product.model.script(Reply("A summary", hold=release), marker="BRIEF", summary=True)
    session = product.start("BRIEF")
    until(lambda: product.model.requests(session=session, summary=True), "the brief's call")
    stop(product, session)
    release.set()
    assert waited(product, session)[0] == "cancelled" and product.state(session).successor is None


def test_stop_pauses_a_goal(product):
    release = threading.Event()
    product.model.script(Reply("Ready"), Reply("A round", hold=release), marker="PAUSED")
    product.rests(session := product.start("PAUSED"))
    product.lab.call("goals/create", agentId=session, request={"objective": "More", "maxGoalRounds": 9})
    until(lambda: len(product.model.requests(session=session)) == 2, "the round")
    stop(product, session)
    release.set()
    assert waited(product, session)[0] == "cancelled"
    until(lambda: goal_of(product, session)["phase"] == "paused", "the pause")


def test_stopped_sessions_are_resumed_in_turn_but_not_one_that_the_person_stopped(product):
    product.configure(QUICK.replace("stagger_s = 0", "stagger_s = 0.3"))
    product.model.script(*[EMPTY_BALANCE] * 4, marker="BALANCE")
    *sessions, mine = (product.start("BALANCE") for _ in range(4))
    assert {waited(product, session)[0] for session in (*sessions, mine)} == {"needs-you"}
    stop(product, mine)
    as_of = product.read(lambda log: log.last_id())
    [answer] = product.rows("resume", "--stopped")
    assert set(answer["resumed"]) == set(sessions) and answer["left"][mine] == "you stopped it"
    times = sorted(product.events(session, i.ResumeAsked)[0].at for session in sessions)
    assert all(later - earlier >= 290 for earlier, later in pairwise(times))
    assert {waited(product, session)[0] for session in sessions} == {"done"}
    assert len(product.model.requests(session=mine)) == 1
    repeated = product.api("POST", "/api/resume/stopped", json={"as_of": as_of}).json()
    assert repeated["resumed"] == answer["resumed"]
    assert {len(product.events(session, i.ResumeAsked)) for session in sessions} == {1}


def test_resuming_the_stopped_outlasts_a_restart_and_resumes_none_twice(product):
    product.configure(QUICK.replace("stagger_s = 0", "stagger_s = 600"))
    product.model.script(*[EMPTY_BALANCE] * 3, marker="TWICE")
    sessions = {product.start("TWICE") for _ in range(2)}
    assert {waited(product, session)[0] for session in sessions} == {"needs-you"}
    command = [WATCHKEEPER, "resume", "--stopped", "--json"]
    with subprocess.Popen(command, env=product.lab.environ, stdout=subprocess.PIPE) as resuming:
        try:
            [first] = until(lambda: [each for each in sessions if len(product.events(each, Stopped)) == 2])
            product.kill(signal.SIGTERM)
            product.run()
            answer = json.loads(resuming.communicate(timeout=60)[0])
        finally:
            resuming.kill()
    [second] = sessions - {first}
    assert (answer["resumed"], answer["left"][first]) == ([second], "it stopped after you asked")
    assert waited(product, second)[0] == "done"


def test_slash_commands_are_refused_and_paths_are_not(product):
    refused = product.cli("start", "/permission read-only Look around", check=False)
    assert refused.returncode == 1 and "/permission is a command of DSH" in refused.stderr
    for task in ("/etc/hosts has a typo", "/tmp is full", "/api returns 500"):
        session = product.start(task)
        assert waited(product, session)[0] == "done"
        assert task in product.model.requests(session=session)[0].user_text
    names = [command["name"] for command in product.lab.call("commands/list", agentId=session)]
    assert "compact" in names
    for name in names:
        body = {"task": f" /{name}\nnow", "directory": str(product.lab.work)}
        assert product.api("POST", "/api/sessions", json=body).status_code == 400


def test_a_model_and_a_budget_hold_for_one_chain_through_its_handoff(product):
    product.model.script(bash("true", input_tokens=900_000), bash("true", input_tokens=60_000), marker="OWN")
    other = "deepseek-official/deepseek-v4-pro"
    options = "--model", other, "--budget", "tokens=950000", "--budget", "hours=1.5", "--wait", "--json"
    row = json.loads(product.cli("start", "OWN", *options, check=False).stdout)
    assert (row["link"], row["model"], row["result"]) == (2, other, "needs-you")
    assert "its budget is 950,000" in row["needs_person"]["text"]
    assert "start --budget" in product.cli("why", row["session"]).stdout
    state = product.rests(product.start("The usual"))
    assert state.meter.model != other and state.chain.budget is None


def test_bad_options_open_no_session(product):
    before = product.read(lambda log: len(log.sessions()))
    for options, cause in (
        ({"model": "no/such"}, "It has: "),
        ({"budget": {"euros": 5}}, 'no unit "euros"'),
        ({"budget": {"tokens": 0}}, ">= 1"),
        ({"after": "nobody"}, "No session has"),
    ):
        body = {"task": "Work", "directory": str(product.lab.work), **options}
        assert cause in product.api("POST", "/api/sessions", json=body).json()["error"]
    assert product.read(lambda log: len(log.sessions())) == before


def test_a_task_that_is_a_goal_goes_on_until_it_is_complete(product):
    def complete(request):
        goal = goal_of(product, request.session)
        arguments = {"goal_id": goal["id"], "revision": goal["revision"], "action": "complete"}
        return Reply(tools=[ToolCall("update_goal", arguments)])

    product.model.script(Reply("Begun."), Reply("Half."), complete, Reply("Whole."), marker="AIM")
    [row] = product.rows("start", "AIM", "--goal", "--wait")
    goal = goal_of(product, row["session"])
    assert (row["answer"], goal["objective"], goal["phase"], goal["roundsStarted"]) == ("Whole.", "AIM", "complete", 2)


def test_a_held_task_outlasts_a_stop_and_a_restart_and_starts_when_the_earlier_chain_finishes(product):
    product.model.script(EMPTY_BALANCE, marker="EARLIER")
    earlier = product.start("EARLIER")
    later = product.cli("start", "LATER", "--after", earlier).stdout.strip()
    stop(product, cancelled := product.start("NEVER", after=earlier))
    assert waited(product, later)[0] == "needs-you" and product.events(later, Notified)[0].alert
    product.kill()
    product.run()
    release = threading.Event()
    product.model.script(Reply("Mended.", hold=release), session=earlier)
    assert later in product.api("POST", "/api/resume/stopped").json()["left"]
    product.reaches(later, "idle")
    assert waited(product, later, timeout_ms=0)[0] == "timeout" and not product.model.requests(session=later)
    release.set()
    assert waited(product, later)[0] == "done"
    assert [request.user_text.count("LATER") for request in product.model.requests(session=later)] == [1]
    assert waited(product, cancelled)[0] == "cancelled" and not product.model.requests(session=cancelled)


def test_wait_outlasts_the_supervisor(product):
    with in_a_turn(product, "RESTART"):
        command = [WATCHKEEPER, "start", "RESTART too", "--wait"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        waiting = subprocess.Popen(command, cwd=product.lab.work, env=product.lab.environ, **pipes)
        session = waiting.stderr.readline().strip()
        until(lambda: product.model.requests(session=session), "the request")
        product.kill()
        assert "Lost the supervisor" in waiting.stderr.readline()
        refused = product.cli("start", "Nobody is there", check=False)
        assert refused.returncode == 1 and "The supervisor is not running" in refused.stderr
    product.run()
    assert (waiting.communicate(timeout=60)[0], waiting.returncode) == ("At last.\n", 0)


def test_the_documented_job_exits_with_the_outcome():
    job = re.search(r"```sh\n(.*?)```", (ROOT / "docs/scripts.md").read_text(), re.S)[1]
    with Product(start=False) as product:
        lab = product.lab
        product.model.script(bash("true", "Half done."), EMPTY_BALANCE, marker="JOB")
        offline = job.replace("--no-open", '--no-open --port 0 -- "$@"')
        path = f"{Path(WATCHKEEPER).parent}{os.pathsep}{lab.environ['PATH']}"
        environ = {**lab.environ, "PATH": path, "TASK": "JOB", "TMPDIR": str(lab.root)}
        command = ["sh", "-ec", offline, "job", *lab.web_args]
        ran = subprocess.run(command, cwd=lab.work, env=environ, capture_output=True, text=True, timeout=180)
    assert (ran.returncode, ran.stdout) == (4, "Half done.\n"), ran.stderr
    assert re.search(r"^\w{8}: stopped, because the credit", ran.stderr, re.M), ran.stderr
