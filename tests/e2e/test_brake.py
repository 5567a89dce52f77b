"""Models that go round in circles on real DSH, and models that only seem to."""

import pytest

from eventstore.recording import read_recording
from machines.events.decisions import Notified, Redirected, SubagentHeld
from machines.events.inputs import Inherited, StepAsked, SubagentAsked
from tests.e2e.product import QUICK
from tests.e2e.scenes import FULL, begin, held, job, last_request, summary
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

SHORT = f"{QUICK}[brake]\nrepeats = 2\nidle_rounds = 2\n"
FAILING = 'echo "1 failed in 0.$RANDOM s"; exit 1'


def alerts(product, session):
    return [told.about for told in product.events(session, Notified) if told.alert]


def redirects(product, session):
    return last_request(product, session).user_text.count("[watchkeeper]")


def set_goal(product, session, rounds=500):
    product.lab.call("goals/create", agentId=session, request={"objective": "Ship", "maxGoalRounds": rounds})


def test_a_failing_command_gets_one_redirect_and_then_a_stop_across_a_restart(product):
    tries = [bash(FAILING, f"Try {number}") for number in range(20)]
    tries[13], release = held(tries[13])
    session = begin(product, *tries)
    until(lambda: len(product.model.requests(session=session)) == 14, "some tries after the redirect")
    product.kill()
    product.run()
    release.set()
    assert product.reaches(session, "stopped").stop.reason == "loop"
    requests = product.model.requests(session=session)
    assert ["same tool calls" in each.user_text for each in requests] == [False] * 10 + [True] * 8
    assert (redirects(product, session), alerts(product, session)) == (1, ["stop"])
    why = product.cli("why", session).stdout
    assert all(words in why for words in ("told to change course", "They called: bash", "brake.repeats"))

    product.model.reset()
    product.model.script(*[bash(FAILING)] * 3, Reply("I give up."))
    product.cli("resume", session)
    product.turn_ends(session, 3)
    assert product.rests(session).phase == "idle"
    assert len(product.events(session, Redirected)) == 1
    ran = product.cli("wait", session, check=False)
    assert ran.returncode == 3 and "ended without trying anything else" in ran.stderr
    assert "ended without trying anything else" in product.cli("why", session).stdout

    product.model.script(bash("echo passed"), Reply("Mended."))
    product.api("POST", f"/api/sessions/{session}/resume")
    assert product.api("GET", f"/api/sessions/{session}/wait").json()["outcome"] == "finished"


def test_a_cycle_is_followed_through_a_handoff(product):
    product.configure(SHORT)
    product.model.script(summary(), summary=True)
    cycle = [bash("echo one"), bash("echo two")]
    product.model.script(*cycle * 3, bash("echo one", input_tokens=FULL), bash("echo two"), Reply("never asked for"))
    first = product.start("Fix the tests")
    second = product.successor(first)
    assert product.reaches(second, "stopped").stop.reason == "loop"
    assert [len(product.events(each, Redirected)) for each in (first, second)] == [1, 0]

    recording = product.lab.root / "loop.jsonl"
    product.cli("export", first, "--redact", "-o", recording)
    product.cli("replay", recording, "--chain", "--check")
    kept = [each.digest for session in (first, second) for each in product.events(session, StepAsked)]
    exported = [record.event.digest for record in read_recording(recording).records(kinds=[StepAsked])]
    assert set(exported) == {None, 0, 1} != set(kept)
    assert next(read_recording(recording).records(kinds=[Inherited])).event.chain.loop.recent == (0, 1) * 3 + (0,)
    policy = product.lab.root / "lenient.toml"
    policy.write_text(QUICK)
    assert "Holding step 7" in product.cli("replay", recording, "--policy", policy, check=False).stdout


def delegates(prompt):
    return Reply(tools=[ToolCall("subagent", {"description": "help", "prompt": prompt})])


def test_a_subagent_that_loops_is_ended_and_one_that_waits_for_a_job_is_not(product):
    product.configure(SHORT)
    start, flag = job(product)
    product.model.script(bash(FAILING), marker="the-looper", repeat=True)
    polls = [bash("echo not yet")] * 7
    product.model.script(start, *polls, bash(f"touch {flag}"), *[Reply("Built.")] * 2, marker="the-waiter")
    session = begin(product, delegates("the-looper"), delegates("the-waiter"), *[Reply("Done.")] * 4)
    until(lambda: len(product.model.requests(marker="the-waiter")) >= 10, "the wait to end")
    assert product.api("GET", f"/api/sessions/{session}/wait").json()["outcome"] == "finished"
    assert [each.why.reason for each in product.events(session, SubagentHeld)] == ["loop"]
    assert len(product.model.requests(marker="the-looper")) == 6
    assert "A subagent was stopped: 4 steps in a row" in " ".join(product.cli("log", session).stdout.split())

    recording = product.lab.root / "subagents.jsonl"
    product.cli("export", session, "--redact", "-o", recording)
    product.cli("replay", recording, "--check")
    exported = {record.event.digest for record in read_recording(recording).records(kinds=[SubagentAsked])}
    assert {None} < exported <= {None, *range(10)}


def test_an_idle_goal_is_stopped_and_resume_arms_it_again(product):
    product.configure(SHORT)
    session = begin(product, Reply("Ready."))
    product.rests(session)
    product.model.script(Reply("Still waiting."), session=session, repeat=True)
    set_goal(product, session)
    assert product.reaches(session, "stopped").stop.reason == "idle-goal"
    product.rests(session)
    assert (len(product.model.requests(session=session)), redirects(product, session)) == (6, 1)
    assert product.lab.call("goals/get", agentId=session)["activation"] == "disarmed"
    product.cli("resume", session)
    until(lambda: alerts(product, session) == ["stop"] * 2, "a second stop")
    assert len(product.events(session, Redirected)) == 2


def spins_beside_a_job(product):
    start, flag = job(product)
    session = begin(product, start, Reply("Started."))
    product.rests(session)
    product.model.script(Reply("Still waiting."), session=session, repeat=True)
    set_goal(product, session)
    until(lambda: any(told.about == "loop" for told in product.events(session, Notified)), "the rest")
    return session, flag


def test_a_goal_that_spins_beside_a_job_rests_until_that_reports(product):
    product.configure(SHORT)
    session, flag = spins_beside_a_job(product)
    assert (len(product.model.requests(session=session)), alerts(product, session)) == (7, [])
    assert product.rows("status", session)[0]["outcome"] == "delegating"
    assert "rests until" in product.cli("why", session).stdout
    product.model.reset()
    product.model.script(Reply("It is built."), Reply("Next."), bash("echo shipped"), session=session)
    flag.touch()
    until(lambda: "shipped" in str(product.lab.events(session, "tool/result")), "another round of the goal")
    product.cli("stop", session)


def test_a_goal_that_spins_beside_a_server_is_stopped(product):
    product.configure(SHORT.replace("[brake]", "job_wait_s = 3\n[brake]"))
    start, flag = job(product)
    session = begin(product, start, Reply("Started."))
    product.rests(session)
    product.model.script(Reply("Still waiting."), session=session, repeat=True)
    set_goal(product, session)
    assert product.reaches(session, "stopped").stop.reason == "idle-goal"
    assert (len(product.model.requests(session=session)), alerts(product, session)) == (7, ["stop"])
    flag.touch()


def test_waiting_and_work_whose_results_change_are_left_alone(product):
    product.configure(SHORT)
    start, flag = job(product)
    look = Reply(tools=[ToolCall("job_list")])
    polling, counting = [bash("sleep 0.01"), bash("false")] * 4, [bash("echo x >> n; wc -l n; exit 1")] * 5
    session = begin(product, *polling, *counting, start, *[look] * 5, Reply("Done."))
    assert product.rests(session).phase == "idle"
    assert (redirects(product, session), alerts(product, session)) == (0, [])
    flag.touch()
    product.turn_ends(session, 2)


def test_a_running_subagent_counts_as_work_in_the_background(product):
    answer, release = held(Reply("Found it."))
    product.model.script(answer, marker="CHILD!")
    child = {"description": "Look", "prompt": "CHILD!", "run_in_background": True}
    session = begin(product, Reply(tools=[ToolCall("subagent", child)]), bash("true"), Reply("Waiting."))
    product.turn_ends(session, 1)
    release.set()
    product.turn_ends(session, 2)
    assert [asked.background for asked in product.events(session, StepAsked)] == [False, True, True, False]


def test_a_silent_tool_alerts_and_is_left_to_finish(product):
    product.configure(f"{QUICK}enabled = false\n[alerts]\nsilent_tool_s = 0.5\n")
    session = begin(product, bash("until [ -e go ]; do sleep 0.05; done; echo FINISHED"), Reply("Done."))
    until(lambda: "A tool has run for" in str(product.lab.events(session, "command/done")), "the notice")
    assert "with no result" in product.cli("why", session).stdout
    (product.lab.work / "go").touch()
    assert product.rests(session).turn.ending == "completed"
    assert "FINISHED" in str(product.lab.events(session, "tool/result"))
    assert alerts(product, session) == ["silent-tool"]
