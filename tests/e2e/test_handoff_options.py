"""Handoffs that are set up or asked for in other than the usual way."""

import re

import pytest
from PIL import Image

from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import FULL, begin, last_request, summary
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.dsh


def test_with_compact_first_dsh_compacts_once_and_the_second_time_it_hands_off(product):
    product.configure(f"{QUICK}[handoff]\ncompact_first = 1\n")
    steps = [Reply("word " * 150_000, tools=bash("true").tools)] * 2  # more than DSH keeps when it compacts
    product.model.script(*steps, bash("true", input_tokens=FULL), bash("true"), bash("true", input_tokens=FULL))
    session = product.start("work")
    product.rests(product.successor(session))
    assert len(product.lab.events(session, "compaction/start")) == 1
    assert len(product.model.requests(session=session, summary=False)) == 5


def test_a_session_from_before_our_time_can_be_handed_off_to_another_preset(product):
    session = begin(product, Reply("done"), task="the old words")
    product.rests(session)
    product.cli("forget", session)
    product.lab.kill()
    until(lambda: "DSH was started again" in product.output and product.api("GET", "/api/health").json()["dsh"])
    refused = product.cli("handoff", session, "--preset", "no-such-preset", check=False).stderr
    assert "no-such-preset" in refused and "minimal" in refused
    assert not product.model.requests(session=session, summary=True)
    successor = product.rows("handoff", session, "--preset", "minimal")[0]["successor"]
    product.rests(successor)
    values = product.lab.call("session/projections", request={"sessionId": successor})["values"]
    assert values["agentPreset"] == "minimal"
    saved = (product.home.transcripts / f"{session}.brief-1.md").read_text()
    assert "the old words" in saved and saved in last_request(product, successor).user_text


def test_the_supervisor_resolves_a_short_id_for_a_note_and_a_handoff(product):
    session = begin(product, Reply("done"), Reply("noted"))
    product.rests(session)
    (note,) = product.rows("steer", short_id(session), "Be brief.", "--start", "--wait")
    assert (note["session"], note["status"]) == (session, "read")
    product.rests(session)
    (row,) = product.rows("handoff", short_id(session))
    assert (row["session"], row["state"]) == (session, "handed-off")
    product.rests(row["successor"])
    assert 'No session has the id or title "nothing"' in product.cli("stop", "nothing", check=False).stderr


def test_a_successor_can_open_an_image_that_its_predecessor_was_sent(product, tmp_path):
    session = begin(product, Reply("done"))
    product.rests(session)
    Image.new("RGB", (8, 8), "teal").save(tmp_path / "sketch.png")
    product.cli("steer", session, "like this", "--file", tmp_path / "sketch.png", "--start", "--wait")
    product.rests(session)
    successor = product.rows("handoff", session)[0]["successor"]
    product.rests(successor)
    [path] = re.findall(r"Attached: sketch\.png, kept at (.*)", last_request(product, successor).user_text)

    product.model.script(Reply(tools=[ToolCall("read_image", {"file_path": path})]), session=successor)
    product.lab.prompt(successor, "look at it")
    until(lambda: len(product.lab.turn_ends(successor)) == 2)
    assert "'type': 'image'" in str(last_request(product, successor).body["messages"])


def test_a_subagents_late_result_goes_to_the_successor(product):
    steps = [bash("until [ -e child ]; do sleep 0.05; done"), Reply("CHILD-RESULT")]
    # The brief quotes the subagent's prompt, so the successor has the marker too.
    product.model.script(
        lambda asked: Reply("ok") if "handoff brief" in asked.user_text else steps.pop(0),
        marker="scout it",
        repeat=True,
    )
    call = ToolCall("subagent", {"description": "scout", "prompt": "scout it"})
    session = begin(product, Reply(tools=[call], input_tokens=FULL))
    product.model.script(summary("A summary"), session=session, summary=True)
    successor = product.successor(session)
    product.rests(successor)
    (product.lab.work / "child").touch()
    until(lambda: "CHILD-RESULT" in last_request(product, successor).user_text, "the forwarded result")
    assert len(product.model.requests(session=session, summary=False)) == 1


def test_the_environments_threshold_outranks_the_config_and_why_says_so():
    with Product("[handoff]\nthreshold = 0.9\n", environ={"HANDOFF_THRESHOLD": "0.5"}) as product:
        session = begin(product, bash("true", input_tokens=510_000))
        product.successor(session)
        why = product.cli("why", session).stdout
        assert "500,000" in why and "HANDOFF_THRESHOLD" in why
