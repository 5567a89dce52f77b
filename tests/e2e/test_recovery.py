"""Each kind of failure, as real DSH reports it, through the rule table and back."""

import json
import signal
import threading

import pytest

from machines.events import decisions as d
from machines.events import system
from machines.events.inputs import EffectFailed
from machines.session.owed import is_settled
from tests.alert_server import AlertServer
from tests.e2e.product import QUICK
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

OVERFLOW = Reply("prompt is too long: 205030 tokens > 200000 maximum", status=400)
SLOW = "[recovery]\ndelay_s = 600\n"


def classes(product, session):
    return [judged.failure_class for judged in product.events(session, d.FailureJudged)]


def ends(product, session):
    return [end["kind"] for end in product.lab.turn_ends(session)]


def notices(product, session):
    return json.dumps(product.lab.events(session, "command/done"))


@pytest.mark.parametrize(
    ("fault", "failure_class"),
    [
        (Reply("overloaded", status=529), "server"),
        (Reply("half", fault="reset"), "transport"),
        (Reply("half", fault="eof"), "transport"),
        (Reply("half", stop_reason="max_tokens"), "max-tokens"),
    ],
)
def test_a_passing_fault_is_continued(product, fault, failure_class):
    product.model.script(fault, Reply("done"))
    session = product.start("work")
    product.rests(session)
    assert (classes(product, session), ends(product, session)[-1]) == ([failure_class], "completed")
    assert len(product.model.requests(session=session)) == 2


def test_a_fallback_takes_over_and_the_original_returns_and_the_default_never_changes(product):
    product.configure(f'{QUICK}fallback_models = ["backup/backup-1"]\nreturn_after_s = 2\n')
    default = product.lab.call("session/modelCatalog")["default"]
    product.model.script(*[Reply("down", status=503)] * 3, model="deepseek-flash")
    session = product.start("work")
    until(lambda: product.events(session, d.ModelReturnRequested), "the return")
    product.rests(session)
    product.lab.prompt(session, "more")
    until(lambda: len(ends(product, session)) == 5, "the next turn")
    assert [request.model for request in product.model.requests()] == [
        *["deepseek-flash"] * 3,
        "backup-1",
        "deepseek-flash",
    ]
    assert "switched-model" in product.phases(session)
    assert product.lab.call("session/modelCatalog")["default"] == default


def test_a_stop_gives_one_notice_and_one_alert_even_if_the_alert_fails_first(product):
    with AlertServer(failures=1) as alerts:
        # The URLs are no part of the policy, so another setting shows that the file has been read.
        product.configure(f'{QUICK}[alerts]\nattempts = 2\nurls = ["{alerts.url}"]\n')
        product.model.script(Reply("Insufficient Balance", status=402), Reply("done"))
        session = product.start("work")
        product.rests(session)
        assert [alert["message"].count("Insufficient Balance") for alert in alerts.received] == [1]
    assert len(product.events(session, EffectFailed)) == 1
    assert notices(product, session).count("Stopped until you") == 1
    assert "json://" not in product.cli("log", "--all", "--json").stdout
    product.cli("resume", session)
    until(lambda: ends(product, session) == ["error", "completed"], "the resumed turn")


def test_an_overflow_is_compacted_and_continued(product):
    product.model.script(bash("seq 1 9000"), bash("seq 2 9000"), OVERFLOW, Reply("done"))
    session = product.start("work")
    product.rests(session)
    assert product.phases(session) == ["running", "failed", "compacting", "running", "idle"]
    turns = product.model.requests(session=session, summary=False)
    assert turns[-1].tokens < turns[-2].tokens


def test_an_overflow_that_cannot_be_compacted_is_handed_off(product):
    product.model.script(bash("seq 1 9000"), OVERFLOW, Reply("done"))
    product.model.script(OVERFLOW, summary=True, repeat=True)
    session = product.start("the original words")
    successor = product.successor(session)
    product.rests(successor)
    assert "the original words" in product.model.requests(session=successor)[0].user_text


def test_a_stalled_stream_is_cancelled_and_continued_but_a_long_tool_is_not(product):
    product.configure(f"{QUICK}stall_after_s = 1\n")
    product.model.script(bash("until [ -e go ]; do sleep 0.05; done"), Reply("half", fault="stall"), Reply("done"))
    session = product.start("work")
    until(lambda: len(product.events(session, d.ProbeRequested)) >= 2, "two probes of the tool")
    assert product.events(session, d.StallFound) == []
    (product.lab.work / "go").touch()
    until(lambda: ends(product, session) == ["aborted", "completed"], "the stall to be continued")
    assert classes(product, session) == ["stalled"]


def test_a_persons_stop_is_final(product):
    hold = threading.Event()
    product.model.script(Reply("never", hold=hold))
    session = product.start("work")
    until(lambda: product.model.requests(session=session), "the request")
    product.lab.call("session/cancel", request={"sessionId": session})
    state = product.rests(session)
    hold.set()
    assert (state.phase, is_settled(state), ends(product, session)) == ("idle", True, ["aborted"])


def test_a_persons_message_cancels_the_retry_even_if_it_reads_like_ours(product):
    product.configure(f'{SLOW}message = "continue"\n')
    product.model.script(Reply("down", status=503))
    session = product.start("work")
    product.reaches(session, "backing-off")
    product.lab.prompt(session, "continue")
    assert is_settled(product.rests(session))
    assert [cancelled.reason for cancelled in product.events(session, d.RetryCancelled)] == ["person"]
    assert product.events(session, d.ResumeRequested) == []


QUESTION = {"questions": [{"id": "q", "question": "Which one?", "options": [{"label": "A"}, {"label": "B"}]}]}
ESCALATION = {"command": "true", "description": "x", "sandbox_permissions": "danger-full-access", "justification": "x"}


def waits_for(product, wanted, call):
    session = product.lab.open_session()
    product.model.script(Reply(tools=[call]), session=session)
    product.lab.call("commands/execute", agentId=session, line="/permission read-only", submittedAttachments=[])
    product.lab.prompt(session, "work")
    until(lambda: f"waiting for your {wanted}" in notices(product, session), "the notice")
    assert product.state(session).phase == "waiting"
    return session


@pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM])
def test_a_dsh_that_dies_is_restarted_and_a_cut_tool_is_resumed_but_never_a_wait_on_the_person(product, sig):
    product.configure(f"{QUICK}[alerts]\nwaiting_after_s = 0.2\n")
    waiting = [
        waits_for(product, "answer", ToolCall("ask_user_question", QUESTION)),
        waits_for(product, "approval", ToolCall("bash", ESCALATION)),
    ]
    started = product.lab.work / f"started-{sig}"
    product.model.script(bash(f"touch {started.name}; sleep 30"), Reply("done"))
    working = product.start("work")
    until(started.exists, "the tool")
    product.lab.kill(sig)

    product.rests(working)
    assert classes(product, working) == ["interrupted"]
    assert "last call to bash is unknown" in product.model.requests(session=working)[-1].user_text
    assert ends(product, working)[-1] == "completed"
    for session in waiting:
        assert product.reaches(session, "stopped").stop.reason == "unanswered"
        assert len(product.model.requests(session=session)) == 1


def test_a_goal_that_the_failure_disarmed_goes_on(product):
    session = product.lab.open_session()
    product.model.script(Reply("down", status=503))
    product.lab.call("goals/create", agentId=session, request={"objective": "the goal", "maxGoalRounds": 3})
    until(lambda: product.lab.call("goals/get", agentId=session)["roundsStarted"] == 3, "the later rounds")
    product.rests(session)


def test_pause_holds_a_failure_until_resume(product):
    product.cli("pause", "--all")
    product.model.script(Reply("down", status=503))
    session = product.start("work")
    product.reaches(session, "failed")
    assert product.rows("status", session)[0]["needs_person"]["kind"] == "paused"
    product.cli("resume", "--all")
    until(lambda: ends(product, session) == ["error", "completed"], "the retry")


def test_a_token_budget_stops_at_a_step_boundary(product):
    product.configure(f"{QUICK}[budget]\ntokens = 50000\n")
    product.model.script(bash("echo a", input_tokens=30_000), bash("echo b > budget.txt", input_tokens=30_000))
    session = product.start("work")
    assert product.reaches(session, "stopped").stop.reason == "token-budget"
    assert (ends(product, session), (product.lab.work / "budget.txt").read_text()) == (["blocked"], "b\n")


def test_a_broken_config_leaves_the_last_good_policy_in_force(product):
    good = product.api("GET", "/api/health").json()["policy"]
    product.home.config.write_text("[recovery]\nswitch_afer = 2\n")
    rejected = until(lambda: product.read(lambda log: log.last_system(system.PolicyRejected)), "the rejection")
    assert (rejected.kept, product.api("GET", "/api/health").json()["policy"]) == (good, good)
    until(lambda: "switch_after" in product.output, "`run` to say so")
    assert good in product.cli("rules").stderr


@pytest.mark.parametrize(("sig", "phase"), [(signal.SIGTERM, "idle"), (signal.SIGINT, "stopped")])
def test_work_cut_by_sigterm_resumes_but_after_ctrl_c_it_is_only_listed(product, sig, phase):
    hold = threading.Event()
    product.model.script(Reply("never", hold=hold), Reply("done"))
    session = product.start("work that was cut")
    until(lambda: product.model.requests(session=session), "the request")
    product.kill(sig)
    product.run()
    assert product.rests(session).phase == phase
    hold.set()
    if sig == signal.SIGINT:
        assert f"{session[8:16]}  work that was cut" in product.output
        assert len(product.model.requests(session=session)) == 1
        product.cli("resume", session)
    until(lambda: ends(product, session)[-1] == "completed", "the resumed turn")
