"""Watching, retrying, handing off and explaining, from end to end."""

import signal

import httpx2
import pytest

from machines.events.decisions import ResumeRequested
from tests.e2e.product import Product
from tests.e2e.scenes import summary
from tests.lab import until
from watchkeeper.demo.model import Reply, bash
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.dsh


def test_run_says_where_things_are_and_where_sessions_hand_off(product):
    assert "Dashboard: http://127.0.0.1:" in product.output
    assert f"DSH: {product.lab.login_url().partition('?')[0]}\n" in product.output
    assert "678,464 tokens (67.8% of its window). DSH would compact there" in product.output
    assert "threshold of 0.85 from the default is never reached" in product.output


def test_a_second_run_says_who_holds_the_home_and_leaves_dsh_alone(product):
    dsh = product.lab.launcher.find()
    second = product.cli("run", "--no-open", "--", *product.lab.web_args, check=False)
    assert second.returncode == 1
    assert str(product.process.pid) in second.stderr
    assert product.lab.launcher.find() == dsh


def test_a_rate_limit_is_resumed_once_no_earlier_than_asked_although_the_supervisor_is_killed(product):
    product.model.script(Reply("slow down", status=429, headers={"retry-after": "12"}), Reply("done"), marker="limited")
    session = product.cli("start", "limited task").stdout.strip()
    product.reaches(session, "backing-off")
    dsh = product.lab.launcher.find()

    product.kill()
    assert product.rows("status", session)[0]["state"] == "backing-off"
    product.run()
    assert f"Adopted the DSH that was still running (process {dsh.pid})" in product.output

    product.rests(session)
    first, second = product.model.requests(session=session)
    assert second.time - first.time >= 12
    assert second.user_text.count("[watchkeeper]") == 1
    assert product.phases(session) == ["running", "failed", "backing-off", "running", "idle"]
    assert len(product.events(session, ResumeRequested)) == 1
    assert [end["kind"] for end in product.lab.turn_ends(session)] == ["error", "completed"]
    product.cli("replay", session, "--check")


def test_a_full_session_hands_off_at_a_step_boundary_and_can_say_why_with_the_supervisor_stopped(product):
    steps = bash("echo one", input_tokens=400_000), bash("sleep 0.3; echo whole > tool.txt", input_tokens=700_000)
    product.model.script(*steps, Reply("finished"), marker="long task")
    product.model.script(summary("MODEL-WROTE-THIS"), summary=True)
    session = product.lab.open_session("long task")
    successor = product.successor(session)
    product.rests(successor)

    assert product.phases(session) == ["running", "pressured", "briefing", "handed-off"]
    assert (product.lab.work / "tool.txt").read_text() == "whole\n"
    assert product.lab.events(session, "compaction/start") == []
    (request,) = product.model.requests(session=successor)
    assert "MODEL-WROTE-THIS" in request.user_text
    listed = {row["sessionId"]: row["cwd"] for row in product.lab.call("session/list", _request={})["items"]}
    assert listed[successor] == listed[session] == str(product.lab.work)

    product.kill(signal.SIGINT)
    assert product.lab.launcher.find() is None
    (row,) = product.rows("status", session)
    assert (row["state"], row["successor"], row["window_tokens"]) == ("handed-off", successor, 1_000_000)
    assert product.rows("status", successor)[0]["predecessor"] == session
    assert "handoff.finished" in product.cli("log", session).stdout
    why = product.cli("why", session).stdout
    assert all(fact in why for fact in (f"{row['used_tokens']:,}", "678,464", "compact", short_id(successor)))
    product.cli("replay", session, "--chain", "--check")


def test_a_bad_config_stops_run_with_the_key_and_what_is_allowed():
    with Product("[handoff]\nthreshold = 1.5\n", start=False) as product:
        result = product.cli("run", "--no-open", "--", *product.lab.web_args, check=False)
        assert result.returncode == 1
        assert "handoff.threshold" in result.stderr and "0.98" in result.stderr
        assert product.lab.launcher.find() is None


def test_the_api_wants_the_token(product):
    url = product.api("GET", "/api/health").url
    assert httpx2.post(url.join("/api/pause"), trust_env=False).status_code == 401
    until(lambda: product.api("GET", "/api/health").json()["dsh"])


def test_a_secret_in_the_persons_words_reaches_every_model_and_never_the_log(product):
    task_key, note_key = "sk-a1B2c3D4e5F6g7H8i9J0k1L2", "ghp_z9Y8x7W6v5U4t3S2r1Q0p9O8"
    session = product.start(f"Deploy with {task_key}")
    product.rests(session)
    product.cli("steer", session, f"Push with {note_key}", "--start", "--wait")
    product.rests(session)
    product.cli("handoff", session)
    successor = product.successor(session)
    product.rests(successor)
    for heard in (product.model.requests(session=each, summary=False)[-1].user_text for each in (session, successor)):
        assert f"Deploy with {task_key}" in heard and f"Push with {note_key}" in heard
    stored = b"".join(file.read_bytes() for file in product.home.root.glob("log.db*"))
    assert b"Push with [masked:" in stored and task_key.encode() not in stored and note_key.encode() not in stored
    product.cli("forget", session)
    assert list(product.home.transcripts.glob(f"{session}*")) == []
