"""A turn that completes is not work that is done: to-dos, goals, questions, and what runs in the background."""

import re
import signal
import uuid

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from tests.alert_server import AlertServer
from tests.e2e.asking import timed_preset
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held, last_request
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, todos

pytestmark = pytest.mark.dsh

DONE = Reply("All done.")
LEAK = Reply('Let me look.\n<｜DSML｜function_calls>\n<｜DSML｜invoke name="bash">\n</｜DSML｜invoke>')


@pytest.fixture(scope="module")
def shared_product(tmp_path_factory):
    with Product(patches=[timed_preset(tmp_path_factory.mktemp("patch"))]) as running:
        yield running


def call(tool, **arguments):
    return Reply(tools=[ToolCall(tool, arguments)])


def job(command):
    return call("bash", command=command, description="Run", run_in_background=True)


def begin(product, *replies):
    session = product.lab.open_session()
    product.model.script(*replies, session=session)
    product.lab.prompt(session, "Do the work.")
    return session


def delegate(product, *later):
    """A session whose subagent works until the returned event is set."""
    (thinking, release), marker = held(Reply("FOUND!")), uuid.uuid4().hex
    product.model.script(thinking, marker=marker)
    return begin(product, call("subagent", description="scout", prompt=marker), *later), release


def comes_to(product, session, outcome, turn=1):
    def reached():
        status = product.api("GET", f"/api/sessions/{session}").json()
        return status.get("outcome") == outcome and status["turn"] >= turn and status

    return until(reached, f"{outcome} in turn {turn}", 30)


def alerted(product, session):
    return [news.about for news in product.events(session, d.Notified) if news.alert]


def test_open_todos_are_unfinished_everywhere_alert_once_and_can_be_resumed(product):
    with AlertServer() as alerts:
        product.configure(f'{QUICK}[alerts]\nattempts = 2\nurls = ["{alerts.url}"]\n')
        session = begin(product, todos(["Lexer"], ["Parser", "Docs"]), Reply("Shall I continue?"))
        need = comes_to(product, session, "unfinished")["needs_person"]
        product.rests(session)
        [alert] = alerts.received
    assert need["text"] == "it ended with 2 open to-dos (next: Parser)" and need["text"] in alert["message"]
    assert re.search(r"idle +unfinished", product.cli("status").stdout)
    assert need["text"] in product.cli("why", session).stdout
    assert ": unfinished" in product.cli("report").stdout
    until(lambda: "the work that is not done" in product.output, "`run` to say so")
    assert "is-unfinished" in product.api("GET", f"/sessions/{session}").text
    assert len(product.model.requests(session=session)) == 2

    product.model.script(DONE, todos(["Lexer", "Parser", "Docs"], []), DONE, session=session)
    product.cli("resume", session)
    comes_to(product, session, "unfinished", turn=2)  # though DSH has cleared its own view of the list
    product.cli("resume", session)
    assert comes_to(product, session, "finished", turn=3)["needs_person"] is None


def test_a_list_outlasts_a_handoff_but_not_a_new_task(product):
    old = begin(product, todos([], ["Parser"]), DONE)
    comes_to(product, old, "unfinished")
    new = product.rows("handoff", old)[0]["successor"]
    comes_to(product, new, "unfinished")
    assert comes_to(product, old, "handed-off")["needs_person"] is None
    product.lab.prompt(new, "What time is it?")
    comes_to(product, new, "finished", turn=2)


def test_a_goal_goes_on_between_its_rounds_and_is_unfinished_when_they_run_out(product):
    session = begin(product, call("create_goal", objective="Port it", max_goal_rounds=2))
    need = comes_to(product, session, "unfinished", turn=3)["needs_person"]
    assert "ran out of rounds" in need["text"] and alerted(product, session) == ["outcome"]
    assert [end.running.goal_armed for end in product.events(session, i.TurnEnded)] == [True] * 3


def update_goal(product, **change):
    def reply(request):
        goal = product.lab.events(request.session, "goal/change")[-1]["data"]["goal"]
        return call("update_goal", goal_id=goal["id"], revision=goal["revision"], **change)

    return reply


def test_a_reworded_goal_counts_again_and_is_not_taken_for_armed(product):
    reword = update_goal(product, action="edit", objective="Port all")
    session = begin(product, call("create_goal", objective="Port it"), Reply("Bad request", status=400), reword)
    product.reaches(session, "stopped")
    product.lab.prompt(session, "Make the goal all of it")
    comes_to(product, session, "unfinished", turn=2)
    assert [changed.reworded for changed in product.events(session, i.GoalChanged)] == [False, True]


@pytest.mark.parametrize(("action", "outcome"), [("blocked", "blocked"), ("complete", "finished")])
def test_a_goal_ends_as_the_model_says(product, action, outcome):
    reason = {"blocked_reason": "No database password."} if action == "blocked" else {}
    session = begin(product, call("create_goal", objective="Migrate"), update_goal(product, action=action, **reason))
    need = comes_to(product, session, outcome)["needs_person"]
    if action == "blocked":
        assert need["kind"] == "blocked" and "No database password" in need["text"]
    assert alerted(product, session) == ["outcome"] * (action == "blocked")
    assert product.cli("wait", session, check=False).returncode == (4 if action == "blocked" else 0)


def test_a_question_that_expired_blocks_until_the_person_writes(product):
    request = {"cwd": str(product.lab.work), "agentPreset": "timed"}
    session = product.lab.call("session/create", request=request)["sessionId"]
    product.model.script(call("ask_user_question", questions=[{"id": "a", "question": "Which?"}]), session=session)
    product.lab.prompt(session, "Pick a database.")
    assert "expired" in comes_to(product, session, "blocked")["needs_person"]["text"]
    product.lab.prompt(session, "SQLite.")
    comes_to(product, session, "finished", turn=2)


def test_a_subagent_is_waited_for_through_a_handoff_and_a_restart_of_the_supervisor(product):
    product.configure(f"{QUICK}job_wait_s = 0\n")
    old, release = delegate(product, todos([], ["Read the findings"]))
    assert comes_to(product, old, "delegating")["next_action"]["text"] == "waiting for 1 subagent"
    new = product.rows("handoff", old)[0]["successor"]
    comes_to(product, new, "delegating")
    product.kill()
    product.run()
    comes_to(product, new, "delegating")
    product.model.script(todos(["Read the findings"], []), session=new)
    release.set()
    comes_to(product, new, "finished", turn=2)
    assert not alerted(product, old) + alerted(product, new) + product.events(new, d.ResumeRequested)


def test_a_job_is_waited_for_but_only_for_a_while_and_is_then_the_persons_to_judge(product):
    flag = product.lab.work / uuid.uuid4().hex
    session = begin(product, job(f"until [ -e {flag} ]; do sleep 0.05; done"), DONE, job("sleep 600"))
    comes_to(product, session, "delegating")
    flag.touch()
    comes_to(product, session, "delegating", turn=2)
    product.configure(f"{QUICK}job_wait_s = 0.1\n")
    assert "has not reported" in comes_to(product, session, "unfinished", turn=2)["needs_person"]["text"]
    product.configure(QUICK)
    product.lab.prompt(session, "Thanks.")
    comes_to(product, session, "finished", turn=3)


@pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM])
def test_what_died_with_dsh_resumes_its_parent(product, sig):
    (parent, release), builder = delegate(product), begin(product, job("sleep 600"))
    for session in (parent, builder):
        comes_to(product, session, "delegating")
    child = product.lab.events(parent, "subagent/catalog")[0]["data"]["childId"]
    product.lab.launcher.find().send_signal(sig)
    for session, lost in ((parent, f"subagent {child}"), (builder, "job bash-")):
        comes_to(product, session, "finished", turn=2)
        assert f"died with it and will not report: {lost}" in last_request(product, session).user_text
    release.set()


def test_a_leaked_tool_call_is_continued_three_times_and_a_quoted_one_is_an_answer(product):
    once, always = begin(product, LEAK, DONE), begin(product, *[LEAK] * 4)
    quoting = begin(product, Reply(f"The format is:\n```\n{LEAK.text}\n```"))
    comes_to(product, once, "finished", turn=2)
    assert "tool call as plain text" in last_request(product, once).user_text
    assert "DSML" in comes_to(product, always, "stopped", turn=4)["needs_person"]["text"]
    assert comes_to(product, quoting, "finished")["turn"] == 1
