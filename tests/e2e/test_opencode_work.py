"""Outcomes, requests, notes and the audit commands, on one real opencode that `run` keeps."""

import json
import signal
import threading

import pytest
from msgspec.structs import replace

from machines.events.decisions import SubagentHeld
from machines.events.inputs import StepAsked
from tests.e2e.asking import asked
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held
from tests.lab import until
from tests.opencode.lab import ASKS_BEFORE_TOUCH, OpencodeLab
from tests.opencode.world import OpencodeWorld
from watchkeeper.demo.model import Reply, ToolCall, bash, todos
from watchkeeper.demo.words import in_words_of
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.opencode

PRICES = '[prices."deepseek-official/deepseek-flash"]\ninput = 2\noutput = 0\n'


@pytest.fixture(scope="module")
def shared():
    with Product(QUICK + PRICES, lab=OpencodeLab(start=False, config=ASKS_BEFORE_TOUCH)) as product:
        yield product


@pytest.fixture
def product(shared):
    shared.model.reset()
    return shared


def begin(product, *replies, task="Do the work", **options):
    product.model.script(*(in_words_of("opencode", reply) for reply in replies), **options)
    return product.start(task)


def ending(product, session):
    result = product.cli("wait", short_id(session), "--json", check=False)
    return result.returncode, json.loads(result.stdout)


def test_open_todos_leave_the_work_unfinished_and_its_tokens_are_priced(product):
    session = begin(product, todos(["Lexer"], ["Parser"]), Reply("All done!", input_tokens=500_000))
    code, row = ending(product, session)
    assert (code, row["session"], row["outcome"], row["answer"]) == (3, session, "unfinished", "All done!")
    report = product.cli("report").stdout
    assert f"{session[-8:]} Do the work: unfinished" in report
    assert "Parser" in report and "$1.0" in report

    sent = product.model.requests()[-1].body
    fixed = len(json.dumps([sent["messages"][0], sent["tools"]])) / 4
    assert product.events(session, StepAsked)[-1].fixed_tokens == pytest.approx(fixed, rel=0.3)


def test_the_brake_redirects_a_loop_and_then_stops_it(product):
    session = begin(product, bash("echo 1 failed; exit 1"), repeat=True)
    assert product.reaches(session, "stopped").stop.reason == "loop"
    product.rests(session)
    assert len(product.model.requests()[-1].user_messages) == 2


def test_the_brake_ends_a_subagent_that_loops_and_its_parent_goes_on(product):
    looping = in_words_of("opencode", bash("echo 1 failed; exit 1"))
    product.model.script(looping, marker="the-looper", repeat=True)
    call = ToolCall("task", {"description": "help", "prompt": "the-looper", "subagent_type": "general"})
    session = begin(product, Reply(tools=[call]), Reply("Done alone"))
    assert ending(product, session)[1]["answer"] == "Done alone"
    assert [each.why.used for each in product.events(session, SubagentHeld)] == [16]


def test_requests_are_answered_from_the_command_line(product):
    session = begin(product, OpencodeWorld.question, bash("touch denied"), bash("touch approved"), Reply("Done"))
    request = None
    for command, *words in (("answer", "1"), ("deny",), ("approve",)):
        request = asked(product, session, but=request)["id"]
        product.cli(command, request, *words)
    assert ending(product, session)[0] == 0
    assert [(product.lab.work / name).exists() for name in ("denied", "approved")] == [False, True]
    assert '"This"' in product.model.requests()[1].body["messages"][-1]["content"]


def test_a_reply_that_broke_after_a_tool_call_leaves_no_request_and_its_retry_can_finish_the_work(product):
    breaks, (again, go) = threading.Event(), held(Reply("Done"))
    session = begin(product, replace(OpencodeWorld.question, fault="reset", hold_end=breaks), again)
    asked(product, session)  # opencode runs a reply's tools while its stream is still open
    breaks.set()
    assert not product.reaches(session, "running").chain.requests
    go.set()
    assert ending(product, session)[1]["outcome"] == "finished"


def test_a_frozen_supervisor_holds_up_no_turn(product):
    first, go = held(bash("true"))
    session = begin(product, first, bash("echo more"), Reply("Done alone"))
    until(product.model.requests)
    product.kill(signal.SIGSTOP)
    try:
        go.set()
        product.turn_ends(session, 1)
    finally:
        product.kill(signal.SIGCONT)
    assert ending(product, session)[1]["answer"] == "Done alone"


def test_notes_cross_a_crash_and_a_handoff_and_the_log_explains_it(product, tmp_path):
    never, _ = held(Reply("never"))
    full, go = held(bash("echo ported", input_tokens=900_000))
    session = begin(product, never, full, Reply("Done"), task="Port the parser")
    until(product.model.requests)
    for text in ("FIRST!", "SECOND!"):
        product.api("POST", f"/api/sessions/{session}/notes", json={"text": text})
    product.lab.kill()
    until(lambda: product.model.requests()[1:])
    for text in ("THIRD!", "FOURTH!"):
        product.api("POST", f"/api/sessions/{session}/notes", json={"text": text})
    go.set()
    successor = ending(product, session)[1]["session"]

    _, resumed, last = product.model.requests(summary=False)
    assert [text for text in resumed.user_messages if text.endswith("!")] == ["FIRST!", "SECOND!"]
    brief, *notes = last.user_messages
    assert (last.session, notes) == (successor, ["THIRD!", "FOURTH!"])
    assert "FIRST!" in brief and "THIRD!" not in brief
    assert "THIRD!" not in str(product.lab.messages(session))

    why = product.cli("why", short_id(session)).stdout
    assert short_id(successor) in why and "DSH" not in why
    (recording := tmp_path / "chain.jsonl").write_text(product.cli("export", session).stdout)
    product.cli("replay", recording, "--check")
    assert "Port the parser" in product.cli("brief", successor).stdout
    doctor = product.cli("doctor").stdout
    assert "opencode" in doctor and "DSH" not in doctor


def test_a_forgotten_session_goes_on(product):
    product.model.script(Reply("ANSWER!"))
    session = product.lab.open_session("PROMPT!")
    assert (product.rests(session).title, ending(product, session)[1]["answer"]) == ("PROMPT!", "ANSWER!")
    product.cli("forget", session)
    product.lab.prompt(session, "Again")
    until(lambda: (state := product.state(session)) and state.turn.number == 2 and not state.turn_open)
