"""What real DSH is given to show, and what its model is told."""

import json

import pytest

from machines.events.inputs import WaitStarted
from machines.events.system import SYSTEM, HostLost
from tests.alert_server import AlertServer
from tests.e2e.product import QUICK
from tests.e2e.test_recovery import QUESTION
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall

pytestmark = pytest.mark.dsh


def notices(product, session):
    return json.dumps(product.lab.events(session, "command/done"), ensure_ascii=False)


def test_a_chinese_conversation_is_told_in_chinese_and_json_stays_english(product):
    with AlertServer() as hook:
        # The URLs are no part of the policy, so `configure` can wait only for another setting.
        product.configure(f'{QUICK}[alerts]\nattempts = 2\nurls = ["{hook.url}"]\n')
        product.model.script(Reply("Insufficient Balance", status=402), Reply("好了"))
        session = product.lab.open_session("把 parser.py 里的错误信息改成中文")
        until(lambda: "已停止，你发送消息后才会继续" in notices(product, session), "the notice")
        assert "已停止" in until(lambda: hook.received, "the alert")[0]["message"]
    assert product.rows("status", session)[0]["needs_person"]["text"].startswith("stopped, because the ")

    product.cli("handoff", session)
    successor = product.successor(session)
    until(
        lambda: "已交接。" in notices(product, session) and "凭简报接手" in notices(product, successor), "both notices"
    )
    product.rests(successor)


def test_four_failures_in_a_row_leave_one_full_resume_message(product):
    product.model.script(*[Reply("Rate limit reached", status=429)] * 4, Reply("done"))
    session = product.start("Count the resumes")
    product.turn_ends(session, 5)
    history = json.dumps(product.lab.events(session, "user/message"))
    assert (history.count("not an answer from the user"), history.count("That try failed too")) == (1, 3)


def test_the_report_keeps_a_wait_that_a_crash_cut(product):
    product.configure(f"{QUICK}[alerts]\nwaiting_after_s = 0.5\n")
    product.model.script(Reply(tools=[ToolCall("ask_user_question", QUESTION)]))
    session = product.start("Ask first")
    until(lambda: "waiting for your answer" in notices(product, session), "the notice")
    product.lab.kill()
    product.reaches(session, "stopped")
    (chain,) = (row for row in product.rows("report") if row.get("session") == session)
    (asked,), lost = product.events(session, WaitStarted), product.events(SYSTEM, HostLost)[-1]
    assert chain["waited_for_person_ms"] >= lost.at - asked.at >= 500
