"""A successor uses the jobs, subagents, reminders and shells of its predecessors, by the ids in its brief."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from machines.events.decisions import HoldRequested
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held, last_request
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

TERMINALS = [
    {"id": "terminals", "name": "@deepseek-ai/dsh-terminal"},
    {"id": "terminal-bash", "name": "@deepseek-ai/dsh-terminal-bash"},
    {"id": "terminal-tools", "name": "@deepseek-ai/dsh-tool-terminal"},
]


def texts(message):
    return "\n".join(block["text"] for block in message["content"] if block["type"] == "text")


def turn(product, session, reply):
    """Have the model make one call, and return the result. It needs no supervisor."""
    before = len(product.lab.events(session, "tool/result"))
    product.model.script(reply, session=session)
    product.lab.prompt(session, "Go on.")
    result = until(lambda: product.lab.events(session, "tool/result")[before:], "the tool's result")[0]
    until(lambda: any(end["seq"] > result["seq"] for end in product.lab.events(session, "turn/end")), "the turn's end")
    return texts(result["data"]["message"])


def call(product, session, tool, **arguments):
    return turn(product, session, Reply(tools=[ToolCall(tool, arguments)]))


def hand_off(product, session, *options):
    product.rests(session)
    successor = product.rows("handoff", session, *options)[0]["successor"]
    until(lambda: product.lab.turn_ends(successor), "the successor's first turn")
    return successor


def told(product, session, kind):
    """The ids of this kind in the session's brief."""
    brief = product.model.requests(session=session, summary=False)[0].user_text
    return list(dict.fromkeys(re.findall(rf"^\|\W*{kind} ([\w-]+)(?::| \()", brief, re.MULTILINE)))


def read_from(product, session, source):
    messages = (event["data"] for event in product.lab.events(session, "user/message"))
    return [texts(message) for message in messages if message["source"]["kind"] == source]


def with_job(product):
    """A session whose job prints a line, and ends with another once the returned file exists."""
    session, flag = product.lab.open_session(), product.lab.work / uuid.uuid4().hex
    command = f"echo LIST''ENING; until [ -e {flag} ]; do sleep 0.05; done; echo FAREW''ELL"
    call(product, session, "bash", command=command, description="Serve", run_in_background=True)
    return session, flag


def with_subagent(product, *replies):
    session, marker = product.lab.open_session(), uuid.uuid4().hex
    product.model.script(*replies, marker=marker, summary=False)
    call(product, session, "subagent", description="scout", prompt=marker)
    return session, product.lab.events(session, "subagent/catalog")[0]["data"]["childId"]


def daily(after):
    return {"time": (datetime.now(UTC) + after).strftime("%H:%M:%S"), "time_zone": "UTC"}


def with_reminder(product):
    session = product.lab.open_session()
    made = call(
        product, session, "schedule_create", title="Plants", prompt="Water them", daily=daily(timedelta(hours=9))
    )
    return session, json.loads(made)["id"]


def with_shell(product):
    request = {"cwd": str(product.lab.work), "agentPreset": "minimal"}
    session = product.lab.call("session/create", request=request)["sessionId"]
    call(product, session, "bash", command="mkdir -p inner; cd inner; KEPT=kept; sleep 600 &")
    return session


def permit(product, session, mode):
    product.lab.call("commands/execute", agentId=session, line=f"/permission {mode}", submittedAttachments=[])


def test_a_job_is_listed_read_and_killed_two_handoffs_later_with_the_supervisor_down(product):
    first, _ = with_job(product)
    third = hand_off(product, hand_off(product, first))
    stranger = hand_off(product, product.lab.open_session("Another task."))
    [job] = told(product, third, "job")
    product.kill()
    assert "another session" in call(product, stranger, "job_kill", job_id=job)
    assert job not in call(product, stranger, "job_list")
    assert f"{job} [bash] running" in call(product, third, "job_list")
    assert "LISTENING" in call(product, third, "job_output", job_id=job)
    assert "requested cancellation" in call(product, third, "job_kill", job_id=job)
    assert "status: killed" in call(product, third, "job_output", job_id=job, wait=True)
    assert "unknown job" in call(product, third, "job_output", job_id="bash-0")
    assert len(product.lab.turn_ends(first)) == 1


def test_a_jobs_end_reaches_the_live_end_once_and_its_output_can_be_read(product):
    first, flag = with_job(product)
    second = hand_off(product, first)
    third = hand_off(product, second)
    flag.touch()
    until(lambda: read_from(product, third, "tool-jobs"), "the notice")
    product.rests(third)
    assert "FAREWELL" in call(product, third, "job_output", job_id=told(product, third, "job")[0])
    assert [len(read_from(product, each, "tool-jobs")) for each in (first, second, third)] == [0, 0, 1]


def test_a_jobs_end_does_not_wake_a_stopped_chain(product):
    product.configure(f"{QUICK}[[recovery.rules]]\nwhen = 'status'\ncodes = [400]\naction = 'stop'\n")
    old, flag = with_job(product)
    new = hand_off(product, old)
    product.model.script(Reply("No.", status=400), session=new)
    product.lab.prompt(new, "Go on.")
    product.reaches(new, "stopped")
    flag.touch()
    until(lambda: product.events(old, HoldRequested) and product.state(new).chain.arrivals, "the notice to be held")
    assert (product.state(new).phase, len(product.lab.turn_ends(new))) == ("stopped", 2)
    product.cli("resume", new)
    assert len(until(lambda: read_from(product, new, "tool-jobs"), "the notice")) == 1


def test_a_reopened_session_has_its_job_back_and_its_reminder_stays(product):
    old, flag = with_job(product)
    call(product, old, "schedule_create", title="Tea", prompt="Make tea", after_seconds=9000)
    new = hand_off(product, old)
    [job], [reminder] = told(product, new, "job"), told(product, new, "reminder")
    product.cli("resume", old)
    product.rests(old)
    assert "another session" in call(product, new, "job_output", job_id=job)
    assert "LISTENING" in call(product, old, "job_output", job_id=job)
    assert [reminder in call(product, each, "schedule_list") for each in (old, new)] == [False, True]
    newer = hand_off(product, new)
    assert (told(product, newer, "job"), told(product, newer, "reminder")) == ([], [reminder])
    flag.touch()
    until(lambda: read_from(product, old, "tool-jobs"), "the notice")


def test_a_program_in_another_preset_reads_the_job(product):
    new = hand_off(product, with_job(product)[0], "--preset", "ptc")
    code = "const [job] = await tools.job_list({}); return (await tools.job_output({ job_id: job.id })).text"
    assert "LISTENING" in call(product, new, "run_code", code=code, description="Read the job")


def test_a_subagent_is_listed_interrupted_and_continued_even_after_a_crash(product):
    thinking, release = held(Reply("Too late."))
    first, child = with_subagent(product, thinking)
    third = hand_off(product, hand_off(product, first))
    stranger = hand_off(product, product.lab.open_session("Another task."))
    assert told(product, third, "subagent") == [child]
    assert f"{child} [running]" in call(product, third, "list_agents")
    assert "not a live descendant" in call(product, stranger, "interrupt_agent", agent_id=child)
    assert "another parent" in call(product, stranger, "send_message", agent_id=child, message="Hello")
    call(product, third, "interrupt_agent", agent_id=child)
    assert "was stopped" in until(lambda: read_from(product, third, "subagent-settled"), "the notice")[0]
    release.set()

    fourth = hand_off(product, third)
    assert told(product, fourth, "subagent") == [child]
    product.rests(fourth)
    product.lab.kill()
    assert f"{child} [inactive]" in call(product, fourth, "list_agents", scope="descendants")
    product.model.script(Reply("FOUND!"), session=child)
    assert "delivered" in call(product, fourth, "send_message", agent_id=child, message="AGAIN!")
    [notice] = until(lambda: read_from(product, fourth, "subagent-settled"), "the answer")
    assert "FOUND!" in notice and "AGAIN!" in last_request(product, child).user_text


def test_a_subagent_keeps_its_own_permission(product):
    old = product.lab.open_session()
    permit(product, old, "read-only")
    call(product, old, "subagent", description="scout", prompt="Look around.")
    until(lambda: read_from(product, old, "subagent-settled"), "the subagent's end")
    new = hand_off(product, old)
    permit(product, new, "danger-full-access")
    [child], target = told(product, new, "subagent"), product.lab.work / "by-the-subagent"
    product.model.script(Reply(tools=[ToolCall("write", {"file_path": str(target), "content": "x"})]), session=child)
    call(product, new, "send_message", agent_id=child, message="Write it.")
    until(lambda: read_from(product, new, "subagent-settled"), "the answer")
    assert "read-only" in json.dumps(last_request(product, child).body["messages"][-1])
    assert not target.exists()


def test_a_goal_waits_for_an_inherited_subagent(product):
    thinking, release = held(Reply("FOUND!"))
    new = hand_off(product, with_subagent(product, thinking)[0])
    product.lab.call("commands/execute", agentId=new, line="/goal Find it", submittedAttachments=[])
    call(product, new, "list_agents")
    product.rests(new)
    assert not read_from(product, new, "goal")
    release.set()
    until(lambda: read_from(product, new, "goal"), "the goal's round")
    product.lab.call("commands/execute", agentId=new, line="/goal clear", submittedAttachments=[])
    product.rests(new)


def test_a_recurring_reminder_outlasts_a_crash_fires_once_in_the_live_end_and_is_cancelled(product):
    first, reminder = with_reminder(product)
    second = hand_off(product, first)
    third = hand_off(product, second)
    assert told(product, third, "reminder") == [reminder]
    product.rests(third)
    product.kill()
    product.lab.restart()
    assert "not_found" in call(product, product.lab.open_session(), "schedule_delete", id=reminder)

    def soon(_):
        return Reply(tools=[ToolCall("schedule_update", {"id": reminder, "daily": daily(timedelta(seconds=4))})])

    turn(product, third, soon)
    assert "Water them" in until(lambda: read_from(product, third, "schedule"), "the reminder")[0]
    assert reminder in call(product, third, "schedule_list")
    assert json.loads(call(product, third, "schedule_delete", id=reminder))["deleted"]
    assert call(product, third, "schedule_list") == "[]"
    assert [len(read_from(product, each, "schedule")) for each in (first, second, third)] == [0, 0, 1]


def test_the_persistent_shell_goes_on_unless_the_sandbox_differs(product):
    third = hand_off(product, hand_off(product, with_shell(product)))
    assert "the shell, with its directory" in product.model.requests(session=third)[0].user_text
    shown = call(product, third, "bash", command='echo "$KEPT in ${PWD##*/}"; jobs')
    assert "kept in inner" in shown and "sleep 600" in shown
    permit(product, third, "read-only")
    assert "kept" not in call(product, third, "bash", command="echo $KEPT; touch escaped")
    assert not list(product.lab.work.rglob("escaped"))


def test_a_shell_that_exits_gives_way_to_a_new_one(product):
    new = hand_off(product, with_shell(product))
    assert "shell exited" in call(product, new, "bash", command="kill %1; exit 3")
    assert "[] in work" in call(product, new, "bash", command='echo "[$KEPT] in ${PWD##*/}"')


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    """A DSH with the optional terminal tools and no reminders."""
    group = {"id": "pty", "name": "cordis:group", "group": True, "isolate": {"terminals": True}, "config": TERMINALS}
    patch = tmp_path_factory.mktemp("patch") / "unusual.patch.yml"
    patch.write_text(json.dumps([{"insert": [group]}, {"id": "schedule", "disabled": True}]))
    with Product(patches=[patch]) as running:
        yield running


def test_a_terminal_is_used_by_its_id_on_a_dsh_without_reminders(unusual):
    old = unusual.lab.open_session()
    call(unusual, old, "terminal_open", type="shell", name="console")
    new = hand_off(unusual, old)
    [terminal] = told(unusual, new, "terminal")
    assert terminal in call(unusual, new, "terminal_list")
    assert "42" in call(unusual, new, "terminal_send", sessionId=terminal, text="echo $((6 * 7))")
    assert "its own" in turn(unusual, new, bash("echo its own"))
    permit(unusual, new, "read-only")
    assert "another agent" in call(unusual, new, "terminal_send", sessionId=terminal, text="touch escaped")
    assert "42" in call(unusual, new, "terminal_read", sessionId=terminal)
    assert "closed" in call(unusual, new, "terminal_close", sessionId=terminal)
