"""`answer`, `approve` and `deny` on real DSH, and the same on the dashboard."""

import json
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from machines.events.decisions import AnswerPassed
from machines.events.inputs import AnswerGiven, Rejoined, RequestOpened
from tests.alert_server import AlertServer
from tests.browser.conftest import browser, expected_errors, page  # noqa: F401  so that one DSH serves all
from tests.e2e.asking import (
    DATABASE,
    DONE,
    EXTRAS,
    NAME,
    ask,
    asked,
    begin,
    escalate,
    requests_in,
    results,
    timed_preset,
)
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held, summary
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.dsh

KEY = "sk-" + "a1B2" * 8


@pytest.fixture(scope="module")
def shared_product(tmp_path_factory):
    with Product(patches=[timed_preset(tmp_path_factory.mktemp("patch"))]) as running:
        yield running


@pytest.fixture
def alerts(product):
    with AlertServer() as server:
        product.configure(f'{QUICK}[alerts]\nurls = ["{server.url}"]\nwaiting_after_s = 0.3\n')
        yield lambda part: until(lambda: [a["message"] for a in server.received if part in a["message"]], part)[0]


def post(product, request, verb, **body):
    return product.api("POST", f"/api/requests/{request['id']}/{verb}", json=body)


def refusal(response):
    return response.status_code, response.json()["error"]


def test_an_approval_is_shown_as_text_holds_once_and_a_late_one_lands_nowhere(product, alerts):
    command = f"echo 1 >> ran # {KEY} \x1b[2J\u202e\u200b @everyone\n: the tail"
    session = begin(product, escalate(command, command), DONE)
    waited = product.cli("wait", session, check=False)
    first = asked(product, session)
    assert waited.returncode == 4
    printed = (product.cli(command).stdout for command in ("status", "report"))
    for shown in (waited.stderr, *printed, alerts(first["id"]).replace("@\u200b", "@")):
        assert "| echo 1 >> ran # [masked] \\x1b[2J\\u202e\\u200b @everyone\n" in shown and "| : the tail\n" in shown
        assert "danger-full-access: It has to write" in shown and f"watchkeeper approve {first['id']}\n" in shown
    assert "@everyone" not in alerts(first["id"])
    assert not re.search(f"the tail|{first['id']}", product.cli("report", "--redact").stdout)

    assert "You approved" in product.cli("approve", first["id"].upper()).stdout
    second = asked(product, session, but=first["id"])
    status, error = refusal(post(product, first, "deny"))
    assert status == 409 and error.endswith(f"You approved request {first['id']} from the command line.")
    assert refusal(post(product, second, "answer", answers=["yes"]))[0] == 400
    assert refusal(post(product, {"id": "bbbbbb"}, "approve"))[0] == 404
    assert requests_in(product, session) == [second] and alerts(second["id"])
    assert post(product, second, "deny").is_success
    assert product.api("GET", f"/api/sessions/{session}/wait").json()["result"] == "done"
    assert (product.lab.work / "ran").read_text() == "1\n" and "rejected" in results(product, session)[1]

    log = product.cli("log", session).stdout
    assert f"You approved request {first['id']} from the command line." in log and "\x1b" not in log
    why = product.cli("why", session).stdout
    assert f"You denied request {second['id']} through the API." in why and "the tail" in why
    assert "the tail" not in product.cli("export", session, "--redact").stdout


def test_what_cannot_be_shown_whole_cannot_be_approved_from_there(product, alerts):
    long, dressed_up = f": {'x' * 2000}; : the tail", 'PASSWORD="a1B2c3; touch hidden" true'
    session = begin(product, escalate(long, dressed_up), DONE)
    first = asked(product, session)
    alert = alerts("only a part")
    assert first["command"] == long and first["id"] not in alert and f"watchkeeper status {short_id(session)}" in alert
    post(product, first, "deny")

    second = asked(product, session, but=first["id"])
    assert second["answer_with"] == [f"watchkeeper deny {second['id']}"] and "hidden" not in second["command"]
    assert "only in DSH" in refusal(post(product, second, "approve"))[1]
    assert post(product, second, "deny").is_success


def test_several_questions_take_options_and_words_and_a_secret_reaches_only_the_model(product):
    session = begin(product, ask(DATABASE, EXTRAS, NAME, NAME | {"id": "other"}), DONE)
    request = asked(product, session)
    shown = product.cli("status", session).stdout
    assert "| Storage: Which database?\n1. | SQLite - One file\n2. | Postgres\n" in shown
    assert f'watchkeeper answer {request["id"]} NUMBER NUMBER,NUMBER "TEXT" "TEXT"' in shown
    assert refusal(post(product, request, "approve"))[0] == 400

    product.cli("answer", request["id"], "postgres", "1,3+and w", f"Use {KEY}", "")
    product.rests(session)
    assert json.loads(results(product, session)[0])["answers"] == [
        {"id": "db", "selected": ["Postgres"]},
        {"id": "extras", "selected": ["x", "z"], "custom": "and w"},
        {"id": "name", "selected": [], "custom": f"Use {KEY}"},
        {"id": "other", "selected": []},
    ]
    assert KEY not in str(product.read(lambda log: list(log.records(session))))


def test_an_answer_given_in_dsh_first_stands_and_is_told(product):
    session = begin(product, ask(DATABASE), DONE)
    request = asked(product, session)
    product.lab.answer("db", "Postgres")
    status, error = refusal(post(product, request, "answer", answers=["1"]))
    assert status == 409 and "in DSH: option 2." in error
    product.rests(session)
    assert "Postgres" in results(product, session)[0]


def test_a_plan_is_sent_back_and_then_approved(product):
    plans = (Reply(tools=[ToolCall("exit_plan_mode", {"plan": f"# Plan {name}\nDo it."})]) for name in "AB")
    session = begin(product, *plans, DONE, slash="/plan")
    first = asked(product, session)
    assert (first["kind"], first["questions"][0]["detail"]) == ("plan", "# Plan A\nDo it.")
    assert post(product, first, "deny", feedback="Add tests").is_success
    assert post(product, asked(product, session, but=first["id"]), "approve").is_success
    product.rests(session)
    sent_back, approved = results(product, session)
    assert "their feedback: Add tests" in sent_back and "Plan approved" in approved


def test_two_timed_questions_are_answered_in_time(product):
    both = Reply(tools=[*ask(DATABASE, timeout=600).tools, *ask(NAME, timeout=-1).tools])
    session = begin(product, both, DONE, agentPreset="timed")
    first = asked(product, session)
    assert post(product, first, "answer", answers=[{"options": [1]}]).is_success
    assert post(product, asked(product, session, but=first["id"]), "deny").is_success
    product.rests(session)
    answers = [json.loads(each)["answers"] for each in results(product, session)]
    assert answers == [[{"id": "db", "selected": ["SQLite"]}], [{"id": "name", "selected": []}]]


def test_an_expired_question_is_answered_across_a_handoff(product, alerts):
    session = begin(product, ask(DATABASE), Reply("I will wait."), agentPreset="timed")
    request = asked(product, session, expired=True)
    assert f"watchkeeper answer {request['id']} NUMBER" in alerts("not done")
    product.model.script(summary("Nothing yet"), summary=True)
    product.api("POST", f"/api/sessions/{session}/handoff")
    successor = product.successor(session)
    product.rests(successor)
    assert requests_in(product, successor) == [request]

    assert post(product, request, "answer", answers=["2"]).is_success
    until(lambda: '"selected":["Postgres"]' in product.model.requests(session=successor)[-1].user_text, "the answer")
    assert requests_in(product, successor) == requests_in(product, session) == []


def test_dsh_lets_no_subagent_ask(product):
    marker = uuid.uuid4().hex
    product.model.script(Reply(tools=[*ask(NAME).tools, *escalate("true").tools]), DONE, marker=marker)
    session = begin(product, Reply(tools=[ToolCall("subagent", {"description": "scout", "prompt": marker})]))
    assert product.api("GET", f"/api/sessions/{session}/wait").json()["result"] == "done"
    assert "rejected" in json.dumps(product.model.requests(marker=marker)[-1].body)
    assert not product.events(session, RequestOpened)


def test_a_call_from_code_shows_its_own_arguments(product):
    code = f"await tools.bash({json.dumps(escalate('touch from-code').tools[0].arguments)})"
    run = Reply(tools=[ToolCall("run_code", {"code": code, "description": "Run"})])
    request = asked(product, begin(product, run, DONE, agentPreset="ptc"))
    assert (request["tool"], request["command"]) == ("bash", "touch from-code")
    assert post(product, request, "approve").is_success
    until((product.lab.work / "from-code").exists)


def press(form, name):
    expect(form.locator("[data-moved], [aria-busy]")).to_have_count(0)
    form.get_by_role("button", name=name).press("Enter")


@pytest.mark.browser
def test_the_dashboard_answers_on_a_phone_and_a_second_press_lands_nowhere(product, page):  # noqa: F811
    command = f"touch first # <img src=x onerror=alert(1)> \u202e{'long' * 60}" + "\n:" * 30 + " the tail"
    session = begin(product, escalate(command, "touch second"), ask(DATABASE, EXTRAS, NAME), DONE)
    first = asked(product, session)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(product.api("POST", "/api/login").json()["dashboard"])
    form = page.locator(f"#need-{session} form")
    shown = form.locator("pre").first
    expect(shown).to_have_text(command.replace("\u202e", "\\u202e"))
    assert shown.evaluate("(it) => it.scrollHeight <= it.clientHeight && document.body.scrollWidth <= 390")

    # The second press comes as soon as the next request is there.
    page.evaluate(
        """([session, first]) => document.addEventListener('refreshed', () => setTimeout(() => {
            const next = document.querySelector(`#need-${session} form:not(#request-${first}) [value=approve]`)
            if (next && !window.pressed) next.click(), (window.pressed = true)
        }))""",
        [session, first["id"]],
    )
    form.get_by_role("button", name="Approve once").dblclick()
    expect(shown).to_have_text("touch second")
    press(form, "Deny")
    form.get_by_label("Postgres").press("Space")
    form.get_by_label("z", exact=True).press("Space")
    form.get_by_label("Your own words").last.fill("Otter")
    product.api("POST", f"/api/sessions/{session}/pause")
    expect(page.locator(f"#chain-{session}")).to_contain_text("paused")  # what was typed outlasts a refresh
    assert page.evaluate("window.pressed")
    page.reload()
    expect(form.get_by_label("Your own words").last).to_have_value("Otter")
    press(form, "Send the answer")
    product.rests(session)

    assert (product.lab.work / "first").exists()
    _, denied, answered = results(product, session)
    chosen = [each.get("custom", each["selected"]) for each in json.loads(answered)["answers"]]
    assert "rejected" in denied and chosen == [["Postgres"], ["z"], "Otter"]
    assert {each.via for each in product.events(session, AnswerGiven)} == {"dashboard"}


@pytest.mark.browser
def test_the_card_in_dshs_own_page_goes_when_we_answer(product, page):  # noqa: F811
    thinking, release = held(DONE)
    first_step, confined = held(escalate("true", "true"))
    product.model.script(first_step, ask(DATABASE), thinking, marker="Cards")
    session = product.start("Cards")
    product.lab.call("commands/execute", agentId=session, line="/permission read-only", submittedAttachments=[])
    confined.set()
    page.goto(product.lab.login_url())
    page.get_by_role("button", name="Continue").click(timeout=120_000)
    page.get_by_role("tree").get_by_text("Cards", exact=True).click()
    allow, option = page.get_by_role("button", name="Allow once"), page.get_by_role("radio", name="Postgres")
    first = asked(product, session)
    allow.click()
    second = asked(product, session, but=first["id"])
    assert f"You approved request {first['id']} in DSH." in refusal(post(product, first, "deny"))[1]

    expect(allow).to_be_visible()
    post(product, second, "deny")
    expect(option).to_be_visible()
    expect(allow).to_have_count(0)
    post(product, asked(product, session, but=second["id"]), "answer", answers=["1"])
    expect(option).to_have_count(0)  # while the turn is still open
    release.set()
    product.rests(session)


def test_a_crash_decides_nothing_and_ids_keep_their_meaning(product):
    timed = begin(product, ask(DATABASE), Reply("I will wait."), DONE, agentPreset="timed")
    sessions = [begin(product, escalate(f"touch {name}"), DONE) for name in ("kept", "cut")]
    kept, cut = (asked(product, session) for session in sessions)
    expired = asked(product, timed, expired=True)
    product.rests(timed)

    product.kill()
    product.run()
    assert [requests_in(product, session) for session in sessions] == [[kept], [cut]]
    assert post(product, kept, "approve").is_success
    until((product.lab.work / "kept").exists)

    joins = len(product.events(sessions[1], Rejoined))
    product.lab.kill(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        approving = pool.submit(post, product, cut, "approve")
        until(lambda: product.events(sessions[1], AnswerPassed))
        product.lab.kill()
        assert "not confirmed" in refusal(approving.result())[1]
    until(lambda: len(product.events(sessions[1], Rejoined)) > joins and not requests_in(product, sessions[1]))
    assert refusal(post(product, cut, "approve"))[0] == 409 and not (product.lab.work / "cut").exists()

    assert post(product, expired, "answer", answers=["1"]).is_success
    until(lambda: '"selected":["SQLite"]' in product.model.requests(session=timed)[-1].user_text, "the answer")
    assert product.api("GET", f"/api/sessions/{timed}/wait").json()["result"] == "done"
