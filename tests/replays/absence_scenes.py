"""The supervisor, DSH or the alert service is away at a bad moment."""

import signal

import tomlkit

from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.system import HostStayedDown
from machines.session.owed import is_settled
from tests.alert_server import AlertServer
from tests.e2e.scenes import held, job
from tests.lab import until
from tests.replays.handoff_scenes import HALF, at, hand_off_slowly
from tests.replays.recovery_scenes import BAD_KEY, DONE, LONG_WAIT, OVERLOADED
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply


def step_runs_before_its_hold_arrives(stage, reply, *later):
    """The supervisor is frozen for longer than the gate waits. The step's reply comes once it has decided to hold."""
    (full, fill), (reply, go) = held(at(520_000)), held(reply)
    stage.begin(at(20_000), full, reply, *later)
    stage.asked(2)
    stage.product.kill(signal.SIGSTOP)
    try:
        fill.set()
        stage.asked(3)
    finally:
        stage.product.kill(signal.SIGCONT)
    stage.logs(d.HoldRequested)
    go.set()
    stage.follow()
    stage.rests()
    return [off.reason for off in stage.product.events(stage.first, d.HandoffCalledOff)]


@scene(handoff=HALF)
def hold_comes_too_late_and_the_next_step_hands_off(stage):
    assert step_runs_before_its_hold_arrives(stage, at(530_000), DONE) == ["step-ran"]


@scene(handoff=HALF)
def hold_comes_too_late_the_step_fails_and_its_retry_hands_off(stage):
    assert step_runs_before_its_hold_arrives(stage, OVERLOADED, DONE) == ["turn-ended"]


@scene()
def brief_starts_over_after_a_turn_that_failed_while_the_supervisor_was_down(stage):
    stage.begin(DONE, OVERLOADED, DONE)
    stage.rests()
    go = hand_off_slowly(stage)
    stage.product.kill()
    go.set()
    stage.say("One more thing.")
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.follow()
    stage.rests()
    assert "One more thing." in stage.model.requests(session=stage.session)[-1].user_text


@scene()
def note_that_asked_for_a_turn_during_a_brief_outlives_a_supervisor_crash(stage):
    stage.begin(DONE)
    stage.rests()
    go = hand_off_slowly(stage)
    note = stage.note("Also update the changelog.", start=True)
    stage.product.kill()
    go.set()
    stage.product.run()
    stage.follow()
    stage.note_is(note, "read")
    stage.rests()


@scene(recovery={"overdue_s": 0.5})
def overdue_handoff_is_left_to_the_person(stage):
    stage.begin(DONE)
    stage.rests()
    go = hand_off_slowly(stage)
    stage.product.kill()
    go.set()
    stage.passes(stage.product.state(stage.session).turn.at + 600)
    stage.product.run()
    assert stage.product.reaches(stage.session, "stopped").stop.reason == "overdue"
    stage.rests()


@scene("codex")
def codex_goal_set_after_a_stop_fails_while_the_supervisor_is_down(stage):
    never, _ = held(DONE)
    stage.begin(never, Reply("Bad request", status=400))
    stage.asked(1)
    stage.press_stop()
    stage.rests()
    stage.product.kill()
    stage.lab.call("thread/goal/set", threadId=stage.session, objective="Ship it")
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.reaches("stopped")


def job_wakes_a_session_that_failed_unwatched(stage):
    """Such a stop holds no step. The model answers once the returned event is set."""
    (starts, flag), (reply, go) = job(stage.product), held(DONE)
    stage.begin(starts, DONE, OVERLOADED, reply)
    stage.rests()
    stage.product.kill()
    stage.say("One more thing.")
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.reaches("stopped")
    flag.touch()
    stage.asked(4)
    return go


@scene()
def stopped_session_that_a_job_woke_is_resumed_within_its_step(stage):
    go = job_wakes_a_session_that_failed_unwatched(stage)
    stage.post("resume")
    assert stage.product.state(stage.session).phase == "running"
    go.set()
    stage.rests(turn=3)
    assert len(stage.model.requests()) == 4


@scene()
def stopped_session_that_a_job_woke_is_handed_off_after_its_step(stage):
    go = job_wakes_a_session_that_failed_unwatched(stage)
    stage.post("handoff")
    assert stage.product.state(stage.session).phase == "running"
    go.set()
    stage.follow()
    stage.rests()


@scene("opencode")
def opencode_session_is_deleted_in_a_turn_while_the_supervisor_is_down(stage):
    never, go = held(DONE)
    stage.begin(never)
    stage.asked(1)
    stage.reaches("running")
    stage.product.kill()
    stage.lab.call("DELETE", f"/session/{stage.session}")
    go.set()
    stage.product.run()
    assert "has no session" in stage.product.reaches(stage.session, "stopped").stop.detail
    until(lambda: is_settled(stage.product.state(stage.session)), "the session to settle")
    assert len(stage.model.requests()) == 1


@scene(recovery=LONG_WAIT, alerts={"host_down_after_s": 1})
def long_outage_of_dsh_is_told_in_the_session_afterwards(stage):
    stage.begin(OVERLOADED, DONE)
    stage.reaches("backing-off")
    dead = stage.lab.launcher.find()
    stage.lab.kill()
    until(lambda: stage.lab.launcher.find() not in (None, dead), "DSH to be started again")
    with stage.dsh_frozen():
        until(lambda: stage.product.read(lambda log: log.last_system(HostStayedDown)), "the alarm")
    until(lambda: stage.product.events(stage.session, i.HostWasDown), "DSH to be back", 120)
    stage.post("resume")
    stage.rests(turn=2)
    assert [told.about for told in stage.product.events(stage.session, d.Notified)] == ["host-down"]


@scene()
def alert_fails_once_and_is_sent_again(stage):
    with AlertServer(failures=1) as server:
        # The URLs are no part of the policy, so another setting shows that the file has been read.
        stage.product.configure(tomlkit.dumps({"alerts": {"attempts": 2, "urls": [server.url]}}))
        stage.begin(BAD_KEY)
        stage.reaches("stopped")
        stage.rests()
        assert len(server.received) == 1
