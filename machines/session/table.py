"""The session machine: the only authority on what follows what.

A row is its sources, its input, its guards, its target and its actions. Of the rows for a state and an input, the first
whose guards all hold is taken. A pair with no row is ignored: docs/machines.md lists these.
After an input's row come the THEN rows, until none applies. After a `StepAsked`, the GATE rows then answer the host.
"""

from typing import NamedTuple, get_args

from machines import brake
from machines.events import inputs as i
from machines.events.decisions import TurnLost
from machines.policy import limits, remedy
from machines.session import guards as g
from machines.session.actions import answers, background, checking, handoff, recovery, stopping, turns
from machines.session.actions.stopping import decline, stop_as, stop_by, tell
from machines.session.guards import Guard, no
from machines.session.step import Action
from machines.vocabulary import Phase


class THEN:
    """In place of an input: the row applies as soon as its guards hold."""


class GATE:
    """In place of an input: the host waits to hear whether a step may run. With no row, it may."""


class Row(NamedTuple):
    sources: list[Phase]
    inputs: list[type]
    guards: list[Guard]
    target: Phase | None  # None stays in the same state
    actions: list[Action]


ANY: list[Phase] = list(get_args(Phase))
IN_TURN: list[Phase] = ["running", "pressured", "waiting"]
AT_REST: list[Phase] = ["idle", "pressured"]
RECOVERING: list[Phase] = ["failed", "backing-off", "switched-model", "compacting"]
BETWEEN_TURNS: list[Phase] = [*AT_REST, "backing-off", "switched-model", "compacting"]
LIVE: list[Phase] = ["idle", *IN_TURN, *RECOVERING, "checking"]
OPEN_TO_WORK: list[Phase] = [*LIVE, "stopped"]
NOT_RETIRED: list[Phase] = [*OPEN_TO_WORK, "briefing"]
FAILURES: list[type] = [i.TurnFailed, TurnLost]

# fmt: off
TABLE = [
    # The host knows better than the log
    Row(NOT_RETIRED, [i.Rejoined], [g.host_knows_successor], "handed-off", [handoff.adopt_successor]),
    Row(ANY, [i.Rejoined], [g.turn_lost], None, [turns.lose_to_crash]),
    Row([*LIVE, "briefing"], [i.Rejoined], [g.working, no(g.turn_open), no(g.retry_planned), no(g.paused), g.overdue],
        "stopped", [stopping.stop_overdue]),
    Row(OPEN_TO_WORK, [i.Rejoined], [g.starting], None, [turns.start]),
    Row(["briefing", "handed-off"], [i.Rejoined], [g.starting], None, [turns.give_up_start]),
    Row([*AT_REST, "running"], [i.Rejoined], [g.halted, g.goal_was_lost], "stopped",
        [turns.lose_round, stop_as("unwatched")]),

    # A turn begins, waits and fills the context
    Row(["backing-off"], [THEN], [g.opened_by("person"), no(g.resuming)], "running", [recovery.drop_retry("person")]),
    Row(["backing-off"], [THEN], [g.opened_by("host")], "running", [recovery.drop_retry("turn-started")]),
    Row(["idle", *RECOVERING], [THEN], [g.turn_open], "running", []),
    Row(["stopped"], [THEN], [g.opened_by("person")], "running", []),
    Row(["running", "pressured"], [THEN], [g.asking], "waiting", []),
    Row(["waiting"], [THEN], [no(g.asking)], "running", []),
    Row(["waiting"], [i.Woke], [g.reminder_due], None, [tell("waiting", alert=True)]),
    Row(["running"], [THEN], [g.past_point], "pressured", [handoff.note_pressure]),
    Row(["pressured"], [THEN], [g.turn_open, no(g.past_point)], "running", []),
    Row(["pressured"], [THEN], [no(g.past_point)], "idle", []),

    # Before each step
    Row(ANY, [GATE], [no(g.can_hold)], None, []),
    Row(["handed-off"], [GATE], [], None, [turns.hold("retired")]),
    Row(["briefing"], [GATE], [], None, [turns.hold("briefing")]),
    Row(["stopped"], [GATE], [g.stop_binds], None, [turns.hold("stopped")]),
    Row([*IN_TURN, "stopped"], [GATE], [g.halted], None, [turns.hold("stopped")]),
    Row(["running"], [GATE], [g.budget_spent], None, [turns.hold("stop")]),
    Row(["pressured"], [GATE], [g.limit_reached], None, [turns.hold("stop")]),
    Row(IN_TURN, [GATE], [g.handoff_asked], None, [turns.hold("handoff")]),
    Row(["pressured"], [GATE], [g.due_for_handoff, g.compacts_first], None, [handoff.allow_compaction]),
    Row(["pressured"], [GATE], [g.due_for_handoff], None, [handoff.request("limit"), turns.hold("handoff")]),
    Row(IN_TURN, [GATE], [g.loops, no(g.resuming)], None, [turns.hold("loop")]),
    Row(NOT_RETIRED, [i.SubagentAsked], [g.subagent_at_limit], None, [stopping.hold_subagent]),

    # A step that ran without our leave shows that the session is at work, whatever we had in mind
    Row(["briefing"], [i.StepFinished], [], "running", [turns.note_missed_hold, handoff.call_off("step-ran")]),
    Row(["stopped"], [i.StepFinished], [], "running", [turns.note_missed_hold]),
    Row(ANY, [i.StepAsked, i.StepFinished], [g.was_holding, no(g.holding)], None, [turns.note_missed_hold]),

    # A turn ends
    Row([*IN_TURN, "briefing"], [i.TurnEnded], [g.cancelled, g.ended("failed")], None, [turns.lose_to_stall]),
    Row(IN_TURN, [i.TurnEnded], [g.held, g.limit_reached], "stopped", [stop_by(limits.reached_at_step)]),
    Row(IN_TURN, [i.TurnEnded], [g.held, g.handoff_asked], "briefing", [handoff.begin]),
    Row(IN_TURN, [i.TurnEnded], [g.ended("blocked"), no(g.was_holding)], "stopped", [stop_as("blocked")]),
    Row(IN_TURN, [i.TurnEnded], [g.handoff_asked_by("person"), no(g.halted)], "briefing", [handoff.begin]),
    Row(["pressured"], [i.TurnEnded], [no(g.has_gate), no(g.halted), g.due_for_handoff, no(g.limit_reached)],
        "briefing", [handoff.request("limit"), handoff.begin]),
    Row(["running", "waiting"], [i.TurnEnded], [], "idle", []),
    Row(AT_REST, [THEN], [g.note_missed_last_step, no(g.budget_spent)], None, [turns.start_for_person]),

    # A handoff that is asked for waits for the turn. One at the limit stands only while its step is held.
    Row(LIVE, [THEN], [g.handoff_asked, g.halted], None, [handoff.call_off("person")]),
    Row(LIVE, [THEN], [g.handoff_asked_by("limit"), no(g.turn_open)], None, [handoff.call_off("turn-ended")]),
    Row(LIVE, [THEN], [g.handoff_asked_by("limit"), no(g.holding)], None, [handoff.call_off("step-ran")]),
    Row(BETWEEN_TURNS, [THEN], [g.handoff_asked, g.resting], "briefing", [handoff.begin]),

    # Work that a turn has left goes on
    Row(AT_REST, [THEN], [g.resting, g.ended("held"), g.loop_must_stop], "stopped", [stop_by(brake.stop)]),
    Row(AT_REST, [THEN], [g.resting, g.ended("held"), g.due_for_redirect], None, [recovery.redirect]),
    Row(AT_REST, [THEN], [g.resting, g.ended("held"), g.may_be_waiting, no(g.set_aside)], None, [tell("loop")]),
    Row(AT_REST, [THEN], [g.resting, g.ended("held"), no(g.may_be_waiting)], None, [recovery.resume]),
    Row(AT_REST, [THEN], [g.resting, g.left_waiting, no(g.set_aside)], None, [turns.start]),
    Row(AT_REST, [i.BackgroundChanged], [g.resting, g.ended("held")], None, [recovery.resume_after_wait]),
    Row(AT_REST, [i.TurnStarted], [g.goal_was_set_aside, no(g.resuming)], None, [recovery.resume_after_wait]),

    # A turn fails, and the rules say what is to be done
    Row([*BETWEEN_TURNS, "running", "waiting"], FAILURES, [], "failed", []),
    Row(["backing-off"], [THEN], [g.halted], "idle", [recovery.drop_retry("person")]),
    Row(RECOVERING, [THEN], [g.halted], "idle", []),
    Row(["failed"], [THEN], [g.unanswered], "stopped", [stop_as("unanswered")]),  # a resume would pass for the answer
    Row(["failed"], [THEN], [g.unwatched], "stopped", [stop_as("unwatched")]),
    Row(["failed"], [THEN], [g.handoff_asked, g.resting], "briefing", [handoff.begin]),
    Row(["failed"], [THEN], [g.rules_say("retry")], "backing-off", [recovery.judge, recovery.plan_retry]),
    Row(["failed"], [THEN], [g.rules_say("compact")], "compacting", [recovery.judge, recovery.compact]),
    Row(["failed"], [THEN], [g.rules_say("handoff")], "briefing",
        [recovery.judge, handoff.request("rule"), handoff.begin]),
    Row(["failed"], [THEN], [g.rules_say("stop")], "stopped", [recovery.judge, recovery.stop_by_rule]),

    # Retries, other models and compaction
    Row(["backing-off"], [i.Woke], [g.retry_due, g.overdue], "stopped", [stopping.stop_overdue]),
    Row(["backing-off"], [i.Woke], [g.retry_due, g.switch_planned], "switched-model", [recovery.switch_model]),
    Row(["backing-off"], [i.Woke], [g.retry_due], None, [recovery.resume]),
    Row(["switched-model"], [THEN], [g.resting], None, [recovery.resume]),
    Row(["switched-model"], [i.EffectFailed], [g.switch_refused], "failed", [recovery.undo_switch]),
    Row(OPEN_TO_WORK, [i.Woke], [g.return_due], None, [recovery.return_to_own_model]),
    Row(["compacting"], [THEN], [g.compaction_answered, g.compaction_helped], None, [recovery.resume]),
    Row(["compacting"], [THEN], [g.compaction_answered, g.no_other_way_to_make_room], "stopped",
        [stop_by(remedy.after_compaction_failed)]),
    Row(["compacting"], [THEN], [g.compaction_answered], "briefing", [handoff.request("compaction"), handoff.begin]),

    # Silence, and turns that do not come
    Row(ANY, [i.Woke], [g.tool_is_silent], None, [tell("silent-tool", alert=True)]),
    Row([*IN_TURN, "briefing"], [i.Woke], [g.gone_quiet], None, [turns.probe]),
    Row([*IN_TURN, "briefing"], [i.Probed], [g.gone_quiet], None, [turns.cancel_stalled]),
    Row([*IN_TURN, "briefing"], [i.EffectFailed], [g.watch_refused], "stopped", [stopping.stop_for_refusal]),
    Row(OPEN_TO_WORK, [i.Woke], [g.start_missed, no(g.start_was_ours)], None, [turns.start]),
    Row(AT_REST, [i.Woke], [g.start_missed, g.ended("stopped")], "stopped", [stop_as("send-failed")]),
    Row(BETWEEN_TURNS, [i.Woke], [g.start_missed], None, [turns.lose_to_stall]),
    Row(ANY, [i.Woke], [g.start_missed], None, [turns.give_up_start]),
    Row(OPEN_TO_WORK, [i.InboxSet, i.EffectFailed], [g.ours_refused], "stopped", [stopping.stop_for_refusal]),
    Row(OPEN_TO_WORK, [i.InboxSet], [g.starting, g.nothing_waited], None, [turns.give_up_start]),
    Row(OPEN_TO_WORK, [i.MessageRemoved], [g.starting, g.ours_deleted], None, [turns.take_as_veto]),

    # Handoff
    Row(["handed-off"], [i.HandoffAsked, i.TaskGiven], [], None, [handoff.decline_as_retired]),
    Row(["briefing"], [i.HandoffAsked], [], None, [decline("handoff-under-way")]),
    Row(LIVE, [i.HandoffAsked], [g.handoff_asked, g.holding], None, [decline("handoff-under-way")]),
    Row(OPEN_TO_WORK, [i.HandoffAsked], [g.awaits_own_brief], None, [decline("awaits-own-brief")]),
    Row(OPEN_TO_WORK, [i.HandoffAsked], [g.task_held], None, [decline("task-held")]),
    Row(["stopped"], [i.HandoffAsked], [g.turn_open, no(g.holding), no(g.halted)], "running",
        [handoff.request("person")]),
    Row(["stopped"], [i.HandoffAsked], [], "briefing", [handoff.request("person"), handoff.begin]),
    Row(LIVE, [i.HandoffAsked], [g.no_step_to_wait_for], "briefing", [handoff.request("person"), handoff.begin]),
    Row(LIVE, [i.HandoffAsked], [], None, [handoff.request("person")]),
    Row(["briefing"], [i.BriefFailed], [g.awaited], None, [handoff.retry_summary]),
    Row(["briefing"], [i.Woke], [g.brief_due], None, [handoff.ask_again]),
    Row(["briefing"], FAILURES, [], None, [handoff.start_over]),
    Row(["briefing"], [i.BriefWritten], [g.awaited, g.no_progress], "stopped", [stop_by(limits.no_progress)]),
    Row(["briefing"], [i.BriefWritten], [g.awaited], None, [handoff.request_successor]),
    # A turn that has opened meanwhile may be running unsupervised. The successor is asked for again when it is over.
    Row(["briefing"], [i.SuccessorMade], [g.awaited, g.has_brief, no(g.turn_open)], "handed-off",
        [handoff.hand_off, tell("handed-off")]),
    Row(["briefing"], [i.EffectFailed], [g.awaited], "stopped", [stopping.stop_failed_handoff]),
    Row(ANY, [i.Inherited], [g.with_brief], None, [tell("inherited")]),
    Row(["handed-off"], [i.TurnEnded, *FAILURES], [], None, [handoff.relay]),
    Row(["handed-off"], [THEN], [g.person_waits, g.resting], None, [handoff.relay]),
    Row([*BETWEEN_TURNS, "failed", "checking", "stopped"], [THEN], [g.resting, g.arrival_wakes], None,
        [turns.start_for_arrival]),

    # Calling a handoff off. What came during the brief was held. Only the person's own word ends a stop or a pause.
    Row(["briefing"], [i.HandoffCancelAsked], [g.person_waits], "idle",
        [handoff.call_off("person"), turns.start_for_person]),
    Row(["briefing"], [i.HandoffCancelAsked], [g.work_was_cut], "stopped", [stop_as("handoff-called-off")]),
    Row(["briefing"], [i.HandoffCancelAsked], [g.work_waits, no(g.halted)], "idle",
        [handoff.call_off("person"), turns.start]),
    Row(["briefing"], [i.HandoffCancelAsked], [], "idle", [handoff.call_off("person")]),
    Row(LIVE, [i.HandoffCancelAsked], [g.handoff_asked], None, [handoff.call_off("person")]),
    Row(ANY, [i.HandoffCancelAsked], [], None, [decline("no-handoff")]),
    Row(["briefing"], [i.PersonStopped, i.TurnEnded], [g.cancelled, g.work_was_cut], "stopped",
        [stop_as("handoff-called-off")]),
    Row(["briefing"], [i.PersonStopped, i.TurnEnded], [g.cancelled], "idle", [handoff.call_off("person")]),

    # A task is held until another chain has finished, or the person sets this session to work
    Row(["idle"], [i.TaskGiven], [g.task_follows], None, [turns.hold_task]),
    Row(["idle"], [i.EarlierChanged], [g.earlier_is("not-done"), no(g.halted)], "stopped", [stopping.stop_for_earlier]),
    Row(["stopped"], [i.EarlierChanged], [g.stopped_as("earlier-not-done"), no(g.earlier_is("not-done"))], "idle", []),
    Row(["idle"], [THEN], [g.earlier_is("done"), no(g.halted), no(g.paused)], None, [turns.start_held_task]),
    Row(["idle", "running"], [i.ResumeAsked], [g.task_held, no(g.was_paused)], None, [turns.start_held_task]),
    Row(NOT_RETIRED, [THEN], [g.task_held, g.working], None, [turns.start_held_task]),

    # The person's check. Whatever ends the rest calls it off, so a result is always of the work as it stands.
    Row(AT_REST, [i.Rejoined], [g.check_due, no(g.start_was_ours), no(g.background_died)], "stopped",
        [stop_as("unwatched")]),
    Row(AT_REST, [i.Rejoined], [g.check_due, g.overdue, no(g.background_died)], "stopped", [stopping.stop_overdue]),
    Row(AT_REST, [THEN], [g.check_due], "checking", [checking.begin]),
    Row(["checking"], [THEN], [no(g.check_due)], "idle", [checking.call_off()]),
    Row(["checking"], [i.CheckSet], [], "idle", [checking.call_off("changed")]),
    Row(["checking"], [i.NoteWritten], [g.note_is_taken], None, [turns.start_for_person]),
    Row(["checking"], [i.Checked], [g.check_awaited, g.work_is_left, g.rounds_are_over], "idle", [checking.give_up]),
    Row(["checking"], [i.Checked], [g.check_awaited, g.work_is_left, g.budget_spent], "stopped",
        [stop_by(limits.spent_budget)]),
    Row(["checking"], [i.Checked], [g.check_awaited, g.work_is_left], "idle", [checking.next_round]),
    Row(["checking"], [i.Checked, i.EffectFailed], [g.check_awaited], "idle", []),
    Row(AT_REST, [i.ResumeAsked], [g.check_owed, g.all_paused], None, [decline("all-paused")]),
    Row(AT_REST, [i.ResumeAsked], [g.check_owed], None, []),

    # The person answers a request
    Row(ANY, [i.AnswerGiven], [g.request_is_gone], None, [decline("request-is-gone")]),
    Row(ANY, [i.AnswerGiven], [g.already_answered], None, [decline("already-answered")]),
    Row(ANY, [i.AnswerGiven], [g.approves_unseen], None, [decline("obscured")]),
    Row(ANY, [i.AnswerGiven], [], None, [answers.pass_on]),

    # What else a person asks
    Row(NOT_RETIRED, [i.TaskGiven], [], None, [turns.start_task]),
    Row(["briefing"], [i.NoteWritten], [g.note_asks_for_turn], None, [turns.start_for_person]),
    Row(OPEN_TO_WORK, [i.NoteWritten], [g.note_asks_for_turn, no(g.working)], None, [turns.start_for_person]),
    Row(ANY, [i.NoteCancelAsked], [g.note_is_gone], None, [decline("note-is-gone")]),
    Row(["handed-off"], [i.ResumeAsked], [g.message_not_taken], "idle", [handoff.reopen, turns.start_for_person]),
    Row(["handed-off"], [i.ResumeAsked], [], "idle", [handoff.reopen]),
    Row(["stopped"], [i.ResumeAsked], [g.turn_goes_on], "running", [turns.start_for_person]),
    Row(["stopped"], [i.ResumeAsked], [g.stopped_as("blocked")], "idle", [handoff.reopen, recovery.resume]),
    Row(["stopped"], [i.ResumeAsked], [g.work_was_cut], "idle", [recovery.resume]),
    Row(["stopped"], [i.ResumeAsked], [], "idle", [turns.start_for_person]),
    Row(["failed", "backing-off"], [i.ResumeAsked], [g.resting, g.all_paused], None, [decline("all-paused")]),
    Row(NOT_RETIRED, [i.ResumeAsked], [g.was_paused, no(g.wait_is_over)], None, []),  # a provider's wait stands
    Row(["backing-off"], [i.ResumeAsked], [g.switch_planned], "switched-model", [recovery.switch_model]),
    Row(["backing-off"], [i.ResumeAsked], [g.retry_planned], None, [recovery.resume]),
    Row(AT_REST, [i.ResumeAsked], [g.resting, g.unfinished], None, [recovery.resume]),
    Row(IN_TURN, [i.ResumeAsked], [g.turn_open, g.halted], None, [recovery.resume]),
    Row(NOT_RETIRED, [i.ResumeAsked], [g.working], None, [decline("already-at-work")]),
    Row(NOT_RETIRED, [i.ResumeAsked], [], None, [decline("nothing-to-resume")]),
    # After Ctrl-C nothing starts again by itself. An open turn may yet finish, so it is judged when it ends.
    Row(["briefing"], [i.ShutDown], [], "stopped", [stop_as("unwatched")]),
    Row(LIVE, [i.ShutDown], [g.working, no(g.turn_open)], "stopped", [stop_as("unwatched")]),
    Row(["stopped"], [i.ShutDown], [g.starting], None, [turns.give_up_start]),

    # What a turn has left running, or undone
    Row(AT_REST, [i.Rejoined], [g.background_died], None, [background.lose_with_host]),
    Row(AT_REST, [i.Woke], [g.background_overdue], None, [background.give_up_wait]),
    Row(AT_REST, [THEN], [g.outcome_is_news], None, [tell("outcome", alert=True)]),
    Row(AT_REST, [THEN], [g.end_is_news], None, [tell("end", alert=True)]),

    # Our own troubles
    Row(ANY, [i.EffectFailed], [g.alert_has_tries_left], None, [stopping.postpone_alert]),
    Row(ANY, [i.HostWasDown], [g.down_for_long], None, [tell("host-down")]),
    Row(NOT_RETIRED, [i.ActorBroke], [no(g.stopped_as("bug"))], "stopped", [stopping.stop_for_bug]),
]
# fmt: on
