"""Everyday uses on one real Codex, with its default settings and our hooks trusted."""

import signal
import threading

import pytest

from machines.events.decisions import FailureJudged, ResumeRequested, SubagentHeld
from machines.events.inputs import BackgroundChanged, BriefFailed, Checked, ModelChosen, TurnEnded
from tests.codex.lab import CodexLab, Refused
from tests.codex.world import call, in_codexs_words, needs_approval
from tests.e2e.product import Product
from tests.e2e.scenes import held
from tests.lab import until
from watchkeeper.demo.model import Reply, bash
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.codex


@pytest.fixture(scope="module")
def product():
    with Product(start=False, lab=CodexLab()) as product:
        product.run("--host", "codex")
        yield product


def shell(command, **options):
    return in_codexs_words(bash(command, **options))


def once_there_is(flag):
    return f"until [ -e {flag} ]; do sleep 0.05; done"


def answer_of(product, session):
    return product.cli("wait", short_id(session)).stdout.strip()


@pytest.mark.parametrize("kind", ["terminal", "subagent"])
def test_the_check_waits_for_what_a_turn_left_running(product, kind):
    work = f"{once_there_is(f'{kind}.go')}; touch {kind}.built"
    first = call("exec_command", cmd=work, yield_time_ms=250)
    if kind == "subagent":
        first = call("multi_agent_v1.spawn_agent", message="Delegated")
        product.model.script(shell(work), marker="Delegated")
    product.model.script(first, Reply("It is under way"), marker=f"Build in a {kind}")
    session = product.cli("start", f"Build in a {kind}", "--until", f"test -e {kind}.built").stdout.strip()
    until(lambda: product.events(session, TurnEnded))
    assert product.state(session).waits_for_background
    (product.lab.work / f"{kind}.go").touch()
    assert answer_of(product, session) == "It is under way"
    assert product.state(session).chain.check.verified
    assert len(product.events(session, Checked)) == len(product.events(session, BackgroundChanged)) == 1
    product.cli("replay", session)


@pytest.mark.parametrize("kind", ["terminal", "subagent"])
def test_a_successor_waits_for_what_its_predecessor_left_running(product, kind):
    work = f"{once_there_is(f'left-{kind}.go')}; touch left-{kind}.built; echo THE $(echo RESULT)"
    first = call("exec_command", cmd=work, yield_time_ms=250)
    if kind == "subagent":
        first = call("multi_agent_v1.spawn_agent", message="Left behind")

        def delegated(request):
            product.model.script(Reply("THE RESULT"), session=request.session)
            return shell(work)

        product.model.script(delegated, marker="Left behind")

    def fill_up(_):
        until(lambda: kind == "terminal" or product.model.requests(marker="Left behind"))
        return shell("true", input_tokens=850_000)

    product.model.script(first, fill_up, marker=f"Leave a {kind}")
    new = product.successor(product.start(f"Leave a {kind}", until=f"test -e left-{kind}.built"))
    until(lambda: product.events(new, TurnEnded))
    assert product.state(new).waits_for_background and not product.events(new, Checked)
    (product.lab.work / f"left-{kind}.go").touch()
    answer_of(product, new)
    assert product.state(new).chain.check.verified and len(product.events(new, Checked)) == 1
    product.cli("steer", new, "--start", "And now?")
    until(lambda: product.events(new, TurnEnded)[1:])
    product.rests(new)
    assert product.model.requests(session=new)[-1].user_text.count("THE RESULT") == 1


def test_a_loop_beside_a_terminal_is_set_aside_and_goes_on_when_that_ends(product):
    job = call("exec_command", cmd=f"{once_there_is('loop.go')}; touch loop.built", yield_time_ms=250)

    def poll(_):
        return Reply("Built") if (product.lab.work / "loop.built").exists() else shell("test -e loop.built")

    product.model.script(job, poll, marker="Poll for it", repeat=True)
    session = product.start("Poll for it")
    until(lambda: (state := product.state(session)).chain.loop.set_aside and state.waits_for_background)
    (product.lab.work / "loop.go").touch()
    assert answer_of(product, session) == "Built"


def test_a_forgotten_thread_goes_on_and_its_past_stays_forgotten(product):
    session = product.lab.open_session("Forget this")
    product.rests(session)
    product.cli("forget", session)
    product.lab.call("thread/name/set", threadId=session, name="Renamed")
    product.rests(product.start("Meanwhile"))
    assert product.state(session) is None
    product.lab.prompt(session, "Again")
    until(lambda: (state := product.state(session)) and state.turn.number == 2 and state.at_rest)
    assert [ended.turn for ended in product.events(session, TurnEnded)] == [2]


def test_a_server_is_not_waited_for(product):
    server = product.lab.work / "uvicorn"
    server.write_text("#!/bin/sh\nexec sleep 600\n")
    server.chmod(0o755)
    product.model.script(call("exec_command", cmd="./uvicorn app", yield_time_ms=250), Reply("Up"), marker="Serve it")
    session = product.start("Serve it")
    assert answer_of(product, session) == "Up"
    assert product.state(session).chain.work.running.servers


def test_a_goal_goes_on_in_the_successor_until_it_is_reached(product):
    goal = call("create_goal", objective="Win", token_budget=5_000_000)
    before = (goal, Reply("Round 1"), shell("true", input_tokens=850_000))
    after = (Reply("Round 2"), Reply("Round 3"), call("update_goal", status="complete"), Reply("Won"))
    product.model.script(*before, *after, marker="Play on")
    old = product.start("Play on")
    assert answer_of(product, old) == "Won"
    passed_on = product.lab.call("thread/goal/get", threadId=product.successor(old))["goal"]
    assert (passed_on["objective"], passed_on["status"]) == ("Win", "complete")
    assert 0 < passed_on["tokenBudget"] < 5_000_000
    assert len(product.model.requests(session=old, summary=False)) == len(before)
    assert len(product.events(old, TurnEnded)) == 2


def test_start_gives_a_goal(product):
    steps = (Reply("Round 1"), Reply("Round 2"), call("update_goal", status="complete"), Reply("Reached"))
    product.model.script(*steps, marker="Reach for it")
    session = product.cli("start", "Reach for it", "--goal").stdout.strip()
    assert answer_of(product, session) == "Reached"
    assert product.lab.call("thread/goal/get", threadId=session)["goal"]["objective"] == "Reach for it"


def test_a_goal_that_codex_refuses_starts_nothing(product):
    refused = product.cli("start", "Too long. " * 500, "--goal", check=False)
    assert refused.returncode and "the task was not given" in refused.stderr and "4000" in refused.stderr
    assert not product.model.requests(marker="Too long.")


def test_the_brake_stops_a_goal_whose_rounds_call_no_tool(product):
    assert product.reaches(product.start("Talk for ever", goal=True), "stopped").stop.reason == "idle-goal"


def test_our_stop_pauses_a_goal_as_esc_does(product):
    product.model.script(Reply("Hm", fault="stall"), marker="Aim high")
    session = product.start("Aim high", goal=True)
    until(lambda: product.model.requests(session=session))
    product.cli("stop", session)
    assert product.lab.call("thread/goal/get", threadId=session)["goal"]["status"] == "paused"


def test_a_blocked_goal_is_not_done(product):
    steps = (call("create_goal", objective="Win"), Reply("Round 1"), call("update_goal", status="blocked"))
    product.model.script(*steps, marker="Try to win")
    session = product.start("Try to win")
    assert product.cli("wait", session, check=False).returncode
    assert product.state(session).chain.work.goal == "blocked"


def test_a_goal_goes_on_after_a_failure(product):
    steps = (call("create_goal", objective="Win"), Reply("Round 1"), Reply("no", status=500), Reply("Round 2"))
    product.model.script(*steps, call("update_goal", status="complete"), Reply("Won"), marker="Win in the end")
    assert answer_of(product, product.start("Win in the end")) == "Won"


def test_failures_are_retried_and_an_overflow_is_compacted(product):
    overflow = Reply("Too long", status=400, error_fields={"code": "context_length_exceeded"})
    product.model.script(Reply("no", status=429), Reply("no", status=500), overflow, marker="Keep at it")
    session = product.start("Keep at it")
    assert answer_of(product, session)
    assert [each.rule for each in product.events(session, FailureJudged)] == ["rate-limit", "server", "context"]
    assert "Compaction left" in product.cli("log", session).stdout
    product.cli("replay", session)


def test_a_key_in_the_settings_of_a_threads_own_project_is_masked_by_its_value(product):
    key, project = "Wd8kTq2Zs6Nf4Hbx7", product.lab.root / "another"
    (project / ".codex").mkdir(parents=True)
    settings = f'[mcp_servers.m]\nenabled = false\ncommand = "true"\nenv.STRIPE = "{key}"'
    (project / ".codex/config.toml").write_text(settings)
    product.model.script(Reply(f"It says {key} there"), marker="Look it up")
    session = product.start("Look it up", directory=str(project))
    assert answer_of(product, session) == "It says [masked] there"


def test_the_status_follows_a_model_that_is_chosen_at_rest(product):
    session = product.start("Say hello")
    assert answer_of(product, session)
    product.lab.call("thread/settings/update", threadId=session, model="backup-1")
    until(lambda: product.events(session, ModelChosen))
    [row] = product.rows("status", session)
    assert (row["model"], row["window_tokens"]) == ("deepseek-official/backup-1", 200_000)


def test_the_rule_that_drops_images_is_passed_over(product):
    product.model.script(Reply("Invalid image: could not process image", status=400), marker="Look at it")
    session = product.start("Look at it")
    product.reaches(session, "stopped")
    assert "this host cannot leave an image out" in product.cli("why", session).stdout


def test_a_note_written_during_the_last_step_is_read_in_that_turn_and_cuts_no_reply(product):
    release = threading.Event()
    product.model.script(Reply("Finished", hold=release), Reply("Noted"), marker="Wrap it up")
    session = product.start("Wrap it up")
    until(lambda: product.model.requests(session=session))
    product.cli("steer", session, "NOTE!")
    until(lambda: product.state(session).chain.notes[0].status == "delivered")
    release.set()
    assert answer_of(product, session) == "Noted"
    assert [each.user_text.count("NOTE!") for each in product.model.requests(session=session)] == [0, 1]
    assert "Finished" in str(product.model.requests(session=session)[1].body)
    assert len(product.events(session, TurnEnded)) == 1


def test_a_note_that_was_passed_on_just_before_a_handoff_is_read_once_by_the_successor(product):
    product.model.script(shell(once_there_is("noted"), input_tokens=850_000), marker="Fill it up")
    old = product.start("Fill it up")
    until(lambda: product.model.requests(session=old))
    product.cli("steer", old, "NOTE!")
    until(lambda: product.state(old).chain.notes[0].status == "delivered")
    (product.lab.work / "noted").touch()
    product.rests(new := product.successor(old))
    steps = [*product.model.requests(session=old, summary=False), *product.model.requests(session=new)]
    assert [each.user_text.count("NOTE!") for each in steps] == [0, 1]


def test_the_brake_stops_a_loop_that_spans_the_rounds_of_a_goal(product):
    rounds = [shell("false"), Reply("Once more")] * 25
    reached = call("update_goal", status="complete")
    product.model.script(call("create_goal", objective="Win"), *rounds, reached, marker="Go round")
    assert product.reaches(product.start("Go round"), "stopped").stop.reason == "loop"


def test_the_brake_ends_a_subagent_that_loops(product):
    product.model.script(shell("false"), marker="the-looper", repeat=True)
    product.model.script(call("multi_agent_v1.spawn_agent", message="the-looper"), marker="Hand it on")
    session = product.start("Hand it on")
    (ended,) = until(lambda: product.events(session, SubagentHeld))
    assert (ended.why.reason, ended.why.used) == ("loop", 16)
    until(lambda: not product.state(session).chain.work.running.subagents, "the subagent's end")
    product.rests(session)
    assert len(product.model.requests(marker="the-looper")) == 18


def test_a_command_is_approved_through_us(product):
    product.model.script(needs_approval("touch approved"), marker="Ask first")
    session = product.start("Ask first", permission="read-only")
    [asked] = until(lambda: product.state(session).chain.requests)
    product.cli("approve", asked.request.id, input="y\n")
    product.rests(session)
    assert (product.lab.work / "approved").exists()


def test_a_daemon_that_is_asked_to_end_leaves_a_retry_and_a_handoff_to_the_next(product):
    lab, model = product.lab, product.model
    replies = {"Last": Reply("Over"), "Fail": Reply("no", status=500), "Fill": shell("true", input_tokens=850_000)}
    releases, sessions = {}, {}
    for task, reply in replies.items():
        first, releases[task] = held(reply)
        model.script(first, Reply("Done"), marker=f"{task} on the way out")
        sessions[task] = product.start(f"{task} on the way out")
    until(lambda: all(model.requests(session=each) for each in sessions.values()))
    lab.launcher.find().send_signal(signal.SIGTERM)

    def is_draining():
        try:
            lab.call("thread/resume", threadId=sessions["Last"], excludeTurns=True)
        except Refused as refusal:
            return "draining" in str(refusal)

    until(is_draining)
    releases["Fail"].set()
    until(lambda: product.events(sessions["Fail"], ResumeRequested))
    releases["Fill"].set()
    product.reaches(sessions["Fill"], "briefing")
    releases["Last"].set()
    assert [answer_of(product, each) for each in sessions.values()] == ["Over", "Done", "Done"]
    assert not product.events(sessions["Fill"], BriefFailed)
    assert len({short_id(each) for each in sessions.values()}) == 3 and len(short_id(sessions["Last"])) == 8


def test_a_forgotten_thread_can_be_steered_by_its_whole_id(product):
    session = product.lab.open_session("Forget this too")
    product.rests(session)
    product.cli("forget", session)
    product.cli("steer", session, "Again", "--start", "--wait")
    product.rests(session)
    assert [ended.turn for ended in product.events(session, TurnEnded)] == [2]
