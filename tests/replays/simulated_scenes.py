"""Races of milliseconds, a DSH that misbehaves, and a bug of ours."""

from functools import partial
from unittest import mock

from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.decide import take_step
from tests.e2e.scenes import held
from tests.replays.recovery_scenes import BAD_KEY, DONE, OVERLOADED
from tests.replays.simulated_stage import SIMULATED
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply, ToolCall, bash

simulated = partial(scene, SIMULATED)

IMPATIENT = {"stall_after_s": 20}
TOOL = bash("sleep 1")
FULL = bash("sleep 1", input_tokens=700_000)
JOB = Reply(tools=[ToolCall("bash", {"command": "sleep 10", "run_in_background": True})])


# Between a held step and the end of its turn


@simulated()
async def handoff_is_called_off_while_its_step_is_being_held_and_the_work_goes_on(stage):
    stage.begin(TOOL, DONE)
    await stage.logs(i.StepFinished)
    with stage.late("hold"):
        await stage.ask(i.HandoffAsked)
        await stage.logs(d.HoldRequested)
        await stage.is_declined("handoff-under-way", i.HandoffAsked)
        await stage.ask(i.HandoffCancelAsked)
    await stage.rests()
    assert stage.read == ["Task", "resume"]


@simulated()
async def brief_is_called_off_while_a_message_is_being_held_and_the_message_is_answered(stage):
    stage.begin(DONE)
    await stage.rests()
    with stage.late("askModel"), stage.late("hold"):
        await stage.ask(i.HandoffAsked)
        stage.say("One more thing.")
        await stage.logs(d.HoldRequested)
        await stage.ask(i.HandoffCancelAsked)
    await stage.rests()
    assert stage.read == ["Task", "One more thing."]


@simulated()
async def person_resumes_while_a_jobs_turn_is_being_held_for_their_stop(stage):
    stage.begin(JOB, bash("sleep 5"))
    await stage.logs(i.StepFinished, 2)
    stage.press_stop()
    with stage.late("hold"):
        await stage.logs(d.HoldRequested)
        await stage.ask(i.ResumeAsked)
    await stage.rests()
    assert sorted(stage.read) == ["A job has finished: sleep 10", "Task", "resume"]


@simulated()
async def archiving_calls_off_a_handoff_while_a_jobs_turn_is_being_held(stage):
    stage.begin(JOB, DONE)
    await stage.logs(i.TurnEnded)
    with stage.late("hold"):
        with stage.late("createSuccessor"):
            await stage.ask(i.HandoffAsked)
            await stage.logs(d.SuccessorRequested)
            stage.dsh.archive(stage.session)
            await stage.logs(d.HoldRequested)
        await stage.logs(i.PersonStopped)
    await stage.rests()
    assert (list(stage.dsh.sessions), stage.read) == ([stage.session], ["Task"])


@simulated(recovery=IMPATIENT)
async def stalled_turn_moves_again_while_it_is_being_cancelled(stage):
    slow, go = held(TOOL)
    stage.begin(slow, Reply(fault="stall"), DONE)
    with stage.late("cancelTurn"):
        await stage.logs(d.StallFound)
        go.set()
        await stage.logs(i.StepAsked, 2)
    await stage.rests()
    assert (stage.read, stage.logged(d.HoldRequested)) == (["Task", "resume"], [])


# Between a message and its turn


@simulated()
async def successor_is_not_handed_off_before_it_has_its_brief(stage):
    stage.begin(FULL)
    with stage.late("setInbox"):
        await stage.follow()
        await stage.is_declined("awaits-own-brief", i.HandoffAsked)
    await stage.logs(i.TurnEnded)
    await stage.rests()
    assert stage.read == ["brief"]


@simulated()
async def handoff_waits_for_the_turn_of_a_note_and_begins_when_the_note_is_cancelled(stage):
    stage.begin(DONE)
    await stage.rests()
    stage.socket.cut(lossy=False)
    await stage.until(lambda: not stage.supervisor.is_up("dsh"))
    note = await stage.note("Rename everything.", start=True)
    await stage.ask(i.HandoffAsked)
    await stage.ask(i.NoteCancelAsked, note=note)
    await stage.rests("handed-off")
    assert stage.read == ["Task"]
    await stage.follow()
    assert stage.read == ["brief"]


@simulated()
async def quitting_before_a_note_has_woken_a_stopped_session_leaves_it_stopped(stage):
    stage.begin(BAD_KEY)
    await stage.rests("stopped")
    with stage.late("setInbox"):
        await stage.note("I have renewed the key.", start=True)
        stage.quit_supervisor(by_person=True)
        await stage.start()
    await stage.rests("stopped")
    assert (stage.read, stage.reader.notes(stage.session)[0].status) == (["Task"], "unread")


@simulated()
async def note_is_read_just_before_it_is_cancelled(stage):
    stage.begin(TOOL, DONE)
    await stage.logs(i.StepFinished)
    note = await stage.note("Rename everything.")
    await stage.logs(i.MessageRead)
    await stage.is_declined("note-is-gone", i.NoteCancelAsked, note=note)
    await stage.rests()
    assert stage.reader.notes(stage.session)[0].status == "read"


# DSH takes a message and starts no turn, or refuses a call


@simulated(recovery=IMPATIENT)
async def messages_that_start_no_turn_are_woken(stage):
    stage.begin(DONE)
    await stage.rests()
    with stage.starting_no_turn():
        stage.say("One more thing.")
        stage.say("Are you there?")
    await stage.rests()
    assert stage.read == ["Task", "One more thing.", "Are you there?"]


@simulated(recovery=IMPATIENT)
async def resume_that_starts_no_turn_is_retried(stage):
    stage.begin(OVERLOADED)
    with stage.starting_no_turn():
        await stage.logs(d.TurnLost)
    await stage.rests()
    assert stage.read == ["Task", "resume"]


@simulated(recovery=IMPATIENT)
async def resume_that_starts_no_turn_is_deleted_and_the_next_one_is_reported(stage):
    stage.begin(OVERLOADED)
    with stage.starting_no_turn():
        await stage.logs(i.InboxSet)
        stage.delete_ours()
        await stage.rests()
        assert stage.stops == []
        await stage.ask(i.ResumeAsked)
        await stage.rests("stopped")
    assert (stage.stops, len(stage.alerts), stage.agent.waiting) == (["send-failed"], 1, [])


@simulated(recovery=IMPATIENT)
async def message_that_starts_no_turn_in_a_handed_off_session_reaches_the_successor(stage):
    stage.begin(FULL)
    await stage.rests("handed-off")
    with stage.starting_no_turn():
        stage.say("This went to the old tab.")
    await stage.rests("handed-off")
    await stage.follow()
    assert stage.read == ["brief", "This went to the old tab."]


@simulated()
async def session_that_is_reopened_before_its_message_was_relayed_answers_it_itself(stage):
    stage.begin(FULL)
    with stage.late("notice", stage.session):  # it holds up the relay
        await stage.logs(d.HandedOff)
        await stage.until(lambda: stage.logged(i.MessageRead))
        stage.say("This went to the old tab.")
        await stage.logs(d.RelayRequested)
        await stage.ask(i.ResumeAsked)
    await stage.rests()
    assert stage.read[-1] == "This went to the old tab."


@simulated(recovery=IMPATIENT)
async def dsh_refuses_to_say_whether_a_quiet_turn_moves_and_the_person_is_told(stage):
    slow, go = held(DONE)
    stage.begin(slow)
    with stage.refusing("probe"):
        await stage.logs(d.Stopped)
    await stage.until(lambda: stage.alerts)
    go.set()
    await stage.rests()
    assert (stage.stops, stage.agent.ending) == (["send-failed"], {"kind": "completed"})


@simulated()
async def bug_of_ours_stops_the_session_until_the_person_writes(stage):
    def faulty(state, cause):
        if isinstance(cause, i.TurnFailed):
            raise ZeroDivisionError("planted")
        return take_step(state, cause)

    with mock.patch("actors.session.take_step", faulty):
        stage.begin(OVERLOADED)
        await stage.rests("stopped")
    assert (stage.stops, len(stage.alerts)) == (["bug"], 1)
    stage.say("Go on.")
    await stage.rests()
    assert stage.read == ["Task", "Go on."]
