"""Failures, and what follows them."""

import signal
from concurrent.futures import ThreadPoolExecutor

from machines.events import decisions as d
from machines.events import inputs as i
from tests.e2e.scenes import held, job
from tests.replays.stage import QUESTION, scene
from watchkeeper.demo.model import Reply, ToolCall, bash, todos

DONE = Reply("The parser is ported, and the tests pass.")
OVERLOADED = Reply("Service is too busy", status=503)
BAD_KEY = Reply("Authentication Fails, Your api key is invalid", status=401)
OVERFLOW = Reply(
    "This model's maximum context length is 1000000 tokens. However, you requested 1000412 tokens.",
    status=400,
    error_type="invalid_request_error",
)
LONG_WAIT = {"delay_s": 600}


def limited(seconds):
    return Reply("Rate limit reached", status=429, headers={"retry-after": str(seconds)})


@scene()
def task_finishes_and_nothing_fires(stage):
    stage.begin(
        *(bash("ls", input_tokens=tokens) for tokens in (20_000, 45_000, 70_000)), Reply("Done.", input_tokens=95_000)
    )
    stage.rests()


@scene()
def rate_limit_is_resumed_after_the_stated_wait_across_a_supervisor_crash(stage):
    stage.begin(bash("ls"), limited(12), DONE)
    stage.reaches("backing-off")
    stage.product.kill()
    stage.product.run()
    stage.rests(turn=2)


@scene(recovery={"fallback_models": ["nowhere/missing", "backup/backup-1"], "return_after_s": 3})
def outage_backs_off_switches_model_and_returns(stage):
    stage.begin(OVERLOADED, OVERLOADED, OVERLOADED, DONE)
    stage.logs(i.ModelSelected, 2)
    stage.rests(turn=4)


@scene(recovery={"rules": [{"name": "two-tries", "when": "server", "action": "continue", "max_attempts": 2},
                           {"name": "give-up", "when": "server", "action": "stop"}]})  # fmt: skip
def own_rules_retry_twice_then_stop_until_resumed(stage):
    stage.begin(OVERLOADED, OVERLOADED, OVERLOADED, DONE)
    stage.reaches("stopped")
    stage.rests(turn=3)
    stage.post("resume")
    stage.rests(turn=4)


@scene()
def bad_key_stops_and_a_message_releases(stage):
    stage.begin(BAD_KEY, DONE)
    stage.reaches("stopped")
    stage.rests()
    stage.say("I have renewed the key.")
    stage.rests(turn=2)


@scene(recovery=LONG_WAIT)
def person_speaks_and_then_presses_stop_during_backoffs(stage):
    stage.begin(OVERLOADED, OVERLOADED)
    stage.reaches("backing-off")
    stage.say("Try again now.")
    stage.reaches("backing-off", 2)
    stage.press_stop()
    stage.rests(turn=2)


@scene(recovery=LONG_WAIT)
def quitting_the_supervisor_during_a_backoff_stops_the_session(stage):
    stage.begin(OVERLOADED)
    stage.reaches("backing-off")
    stage.product.kill(signal.SIGINT)
    stage.product.run()
    stage.rests()


@scene()
def paused_failures_wait_for_a_job_a_message_and_a_resume(stage):
    (first, go), (starts, flag) = held(bash("ls")), job(stage.product)
    stage.begin(first, starts, OVERLOADED, OVERLOADED, OVERLOADED, DONE)
    stage.asked(1)
    stage.post("pause")
    go.set()
    stage.reaches("failed")
    flag.touch()
    stage.reaches("failed", 2)
    stage.say("Is it back?")
    stage.reaches("failed", 3)
    stage.post("resume")
    stage.rests(turn=4)


@scene()
def switch_to_a_model_that_dsh_lacks_is_undone(stage):
    limited, go = held(Reply("Slow down", status=429, headers={"retry-after": "400"}))
    stage.begin(limited)
    stage.asked(1)
    stage.post("pause")
    go.set()
    stage.reaches("failed")
    stage.product.configure('[recovery]\ndelay_s = 0.1\nfallback_models = ["backup/none"]\n')
    stage.post("resume")
    stage.reaches("backing-off", 2)


@scene()
def dsh_is_killed_in_a_tool_and_the_turn_is_resumed(stage):
    stage.begin(bash("touch migrating; sleep 20"), DONE)
    stage.logs(i.StepFinished)
    stage.lab.kill()
    stage.rests(turn=2)


@scene()
def dsh_is_killed_during_a_question_and_nobody_answers_for_the_person(stage):
    stage.begin(QUESTION)
    stage.reaches("waiting")
    stage.lab.kill()
    stage.reaches("stopped")
    stage.rests()


@scene(alerts={"waiting_after_s": 0.5})
def question_is_reported_and_the_person_presses_stop(stage):
    stage.begin(QUESTION)
    stage.logs(d.Notified)
    stage.press_stop()
    stage.rests()


@scene()
def question_is_answered_and_the_turn_goes_on(stage):
    stage.begin(QUESTION, DONE)
    stage.reaches("waiting")
    stage.answer("SQLite")
    stage.rests()


@scene(recovery={"stall_after_s": 1})
def silent_stream_is_cancelled_and_resumed(stage):
    stage.begin(Reply("Let me", fault="stall"), DONE)
    stage.rests(turn=2)


@scene()
def cut_reply_and_dropped_connection_are_resumed(stage):
    stage.begin(Reply("The first half", stop_reason="max_tokens"), Reply("The sec", fault="reset"), DONE)
    stage.rests(turn=3)


def overflow(stage, *summaries, then=DONE):
    """DSH tries one compaction of its own before it fails the turn, and that one is refused."""
    stage.model.script(BAD_KEY, *summaries, summary=True)
    stage.begin(bash("seq 1500"), bash("seq 1500"), bash("true"), OVERFLOW, then)


@scene()
def overflow_is_compacted_and_resumed(stage):
    overflow(stage)
    stage.reaches("compacting")
    stage.rests(turn=2)


@scene()
def failed_compaction_hands_off(stage):
    overflow(stage, BAD_KEY)
    stage.follow()
    stage.rests()


@scene(handoff={"auto": False})
def failed_compaction_stops_when_handoff_is_off(stage):
    overflow(stage, BAD_KEY)
    stage.reaches("stopped")
    stage.rests()


@scene()
def person_speaks_during_a_compaction(stage):
    summary, go = held(Reply("The work so far."))
    overflow(stage, summary)
    stage.asked(2, summary=True)
    stage.say("Skip the tests.")
    stage.logs(i.PersonSpoke, 2)
    go.set()
    stage.rests(turn=2)


@scene(budget={"tokens": 50_000})
def token_budget_stops_at_a_step_boundary(stage):
    stage.begin(bash("ls", input_tokens=30_000), bash("ls", input_tokens=31_000))
    stage.reaches("stopped")
    stage.rests()


@scene()
def stopped_session_is_woken_by_a_job_while_the_supervisor_is_down(stage):
    starts, flag = job(stage.product)
    stage.begin(starts, BAD_KEY, DONE)
    stage.reaches("stopped")
    stage.rests()
    stage.product.kill()
    flag.touch()
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.rests(turn=2)


@scene(recovery={"overdue_s": 0.5, "delay_s": 2})
def overdue_retry_is_left_to_the_person(stage):
    stage.begin(OVERLOADED)
    stage.reaches("backing-off")
    due = stage.product.state(stage.session).retry.due
    stage.product.kill()
    stage.passes(due + 600)
    stage.product.run()
    stage.reaches("stopped")
    stage.rests()


@scene(recovery={"fallback_models": ["backup/backup-1"], "switch_after": 1, **LONG_WAIT})
def quitting_while_dsh_is_frozen_stops_a_switch_and_then_a_resume(stage):
    stage.begin(OVERLOADED)
    stage.reaches("backing-off")
    for stops in (1, 2):
        with stage.dsh_frozen():
            stage.post("resume")
            stage.product.process.send_signal(signal.SIGINT)
            stage.reaches("stopped", stops)
            stage.lab.kill()
        stage.product.process.wait()
        stage.product.run()
        stage.rests()


@scene(recovery={"fallback_models": ["backup/backup-1"], "switch_after": 1, "return_after_s": 2, **LONG_WAIT})
def person_presses_stop_during_a_model_switch(stage):
    stage.begin(OVERLOADED)
    stage.reaches("backing-off")
    with ThreadPoolExecutor() as browser, stage.dsh_frozen():
        browser.submit(stage.press_stop)
        stage.post("resume")
    stage.logs(i.PersonStopped)
    stage.logs(i.ModelSelected, 2)
    stage.rests()


@scene(recovery=LONG_WAIT)
def job_ends_a_backoff_but_wakes_no_session_that_stopped_or_was_stopped(stage):
    starts, flags = zip(*(job(stage.product) for _ in range(3)), strict=True)
    never, go = held(DONE)
    stage.begin(*starts, OVERLOADED, BAD_KEY, never, DONE)
    for turn, (phase, flag) in enumerate(zip(("backing-off", "stopped"), flags, strict=False), 2):
        stage.reaches(phase)
        flag.touch()
        stage.rests(turn=turn)
    stage.post("resume")
    stage.asked(6)
    stage.press_stop()
    stage.rests(turn=4)
    go.set()
    flags[2].touch()
    stage.rests(turn=5)
    stage.post("resume")
    stage.rests(turn=6)


@scene()
def turn_that_began_and_died_while_the_supervisor_was_down_is_left_to_the_person(stage):
    never, go = held(DONE)
    stage.begin(DONE, never)
    stage.rests()
    stage.product.kill()
    stage.say("One more thing.")
    stage.asked(2)
    stage.lab.kill()
    go.set()
    stage.product.run()
    stage.reaches("stopped")
    stage.rests(turn=2)


@scene(recovery=LONG_WAIT)
def commands_that_do_not_apply_are_declined(stage):
    first, go = held(DONE)
    stage.model.script(first)
    stage.first = stage.session = stage.product.start("Port the parser to the new AST")
    stage.asked(1)
    stage.post("resume")
    go.set()
    stage.rests()
    stage.post("resume")
    stage.post("handoff/cancel")
    stage.post("handoff")
    stage.follow()
    stage.rests()
    stage.session = stage.first
    stage.post("handoff")
    stage.rests()


@scene()
def archived_session_blocks_a_turn_and_is_resumed(stage):
    stage.begin(DONE, DONE)
    stage.rests()
    stage.lab.call("workspace/archiveSession", request={"sessionId": stage.session})
    stage.say("One more thing.")
    stage.rests(turn=2)
    stage.lab.call("workspace/unarchiveSession", request={"sessionId": stage.session})
    stage.post("resume")
    stage.rests(turn=3)


@scene()
def archived_session_refuses_a_resume_and_the_stop_says_why(stage):
    stage.begin(BAD_KEY)
    stage.rests()
    stage.lab.call("workspace/archiveSession", request={"sessionId": stage.session})
    for _ in range(2):  # the first is taken as the person's stop
        stage.post("resume")
        stage.rests()
    assert "Unarchive" in stage.product.state(stage.session).stop.detail


@scene()
def resume_is_declined_while_everything_is_paused(stage):
    stage.product.cli("pause", "--all")
    stage.begin(OVERLOADED, DONE)
    stage.reaches("failed")
    stage.post("resume")
    stage.product.cli("resume", "--all")
    stage.rests(turn=2)


@scene(recovery={"job_wait_s": 10})
def job_dies_with_dsh_and_its_second_start_outlasts_the_wait_with_a_todo_open(stage):
    serve = Reply(tools=[ToolCall("bash", {"command": "sleep 600", "description": "Serve", "run_in_background": True})])
    stage.begin(todos([], ["Try the server"]), serve, DONE, serve, DONE)
    stage.rests()
    stage.lab.launcher.find().kill()
    stage.logs(d.WaitGivenUp)
    stage.rests(turn=2)
