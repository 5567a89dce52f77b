"""The conditions in the table. Each reads the step as it stands, and changes nothing."""

from collections.abc import Callable

from machines import arrivals, brake, inbox, notes, outcome, pending, requests, rounds
from machines.events import inputs as i
from machines.policy import handoff_point, limits
from machines.policy.remedy import after_compaction_failed
from machines.session import owed, states
from machines.session.step import Step
from machines.state import State
from machines.turn import Asking, Cancelling, Holding, InTurn, Open, Resting, Starting
from machines.vocabulary import Ending, Standing, StopReason

Guard = Callable[[Step], object]

_SHRINK_TO = 0.9  # a compaction that frees less would overflow again at once


def no(guard: Guard) -> Guard:
    return lambda step: not guard(step)


def _where(holds: Callable[[State], object]) -> Guard:
    return lambda step: holds(step.state)


def _turn_is(kind: type) -> Guard:
    return lambda step: isinstance(step.state.turn, kind)


def _turn_was(kind: type) -> Guard:
    return lambda step: isinstance(step.before.turn, kind)


def _due(time_of: Callable[[State], int | None]) -> Guard:
    return lambda step: (time := time_of(step.state)) is not None and time <= step.at


def ended(how: Ending) -> Guard:
    return lambda step: step.state.turn.ending == how


def opened_by(who: str) -> Guard:
    return lambda step: isinstance(step.state.turn, InTurn) and step.state.turn.by == who


def handoff_asked_by(who: str) -> Guard:
    return lambda step: step.state.asked_handoff is not None and step.state.asked_handoff.by == who


def stopped_as(reason: StopReason) -> Guard:
    return lambda step: step.state.stop is not None and step.state.stop.reason == reason


def rules_say(kind: str) -> Guard:
    return lambda step: step.remedy is not None and step.remedy.kind == kind


# The turn
resting = _turn_is(Resting)
starting = _turn_is(Starting)
turn_open = _turn_is(InTurn)
holding = _turn_is(Holding)
asking = _turn_is(Asking)
was_holding = _turn_was(Holding)
halted = _where(lambda state: state.halted)
working = _where(lambda state: state.working)
has_gate = _where(lambda state: state.abilities.gate)
start_was_ours = _where(lambda state: state.turn.watched)
outcome_is_news = _where(outcome.is_news)
end_is_news = _where(outcome.end_is_news)

# Timers
retry_due = _due(owed.retry_time)
return_due = _due(owed.return_time)
brief_due = _due(owed.brief_time)
reminder_due = _due(owed.remind_time)
gone_quiet = _due(owed.stall_time)
start_missed = _due(owed.start_time)
background_overdue = _due(owed.background_time)

# Recovery
paused = _where(lambda state: state.paused)
all_paused = _where(lambda state: state.in_force.all_paused)
unanswered = _where(lambda state: state.incident and state.incident.unanswered)
unwatched = _where(lambda state: state.incident and not state.incident.watched)
retry_planned = _where(lambda state: state.retry)
switch_planned = _where(lambda state: state.retry and state.retry.switch_to and not pending.selection(state))
resuming = _where(lambda state: any(message.kind == "resume" for message in state.inbox.ours))
no_other_way_to_make_room = _where(after_compaction_failed)


def goal_was_lost(step: Step) -> bool:
    """To a failure or to the host's end. Some hosts call a goal active even then, while nothing drives it."""
    now = step.input(i.Rejoined)
    return step.before.chain.work.running.goal_armed and (now.ending == "failed" or not now.running.goal_armed)


# The brake
loops = _where(brake.found)
due_for_redirect = _where(brake.redirect)
loop_must_stop = _where(brake.stop)
may_be_waiting = _where(brake.may_be_waiting)
set_aside = _where(lambda state: state.chain.loop.set_aside)
tool_is_silent = _due(brake.silence_time)


def goal_was_set_aside(step: Step) -> object:
    """Our hold disarmed it, and only a message of ours arms it again."""
    before = step.before
    return before.chain.loop.set_aside and before.turn.ending == "held" and before.inbox.goal_armed


# The person's check
check_due = _where(rounds.is_due)
check_owed = _where(lambda state: outcome.shortfall(state) == "check-owed")
work_is_left = _where(rounds.work_is_left)
rounds_are_over = _where(rounds.end)


def check_awaited(step: Step) -> bool:
    return rounds.is_awaited(step.state, step.answers)


def note_is_taken(step: Step) -> bool:
    return not step.input(i.NoteWritten).refusal


# A held task
task_held = _where(lambda state: state.held)


def earlier_is(standing: Standing) -> Guard:
    return lambda step: step.state.held is not None and step.state.held.earlier == standing


def task_follows(step: Step) -> object:
    return step.input(i.TaskGiven).after


# Handoff
past_point = _where(handoff_point.is_past_point)
due_for_handoff = _where(handoff_point.is_due_for_handoff)
compacts_first = _where(handoff_point.compacts_first)
budget_spent = _where(limits.spent_budget)
limit_reached = _where(limits.reached_at_step)
no_progress = _where(limits.no_progress)
handoff_asked = _where(lambda state: state.asked_handoff)
awaits_own_brief = _where(lambda state: state.inbox.takes_over or state.inbox.brief)
work_was_cut = _where(lambda state: state.current.work_was_cut)
person_waits = _where(lambda state: isinstance(state.current, states.Closed) and state.current.wrote_at is not None)
arrival_wakes = _where(arrivals.waking)


def message_not_taken(step: Step) -> bool:
    times = (step.input(i.ResumeAsked).wrote_at, *(relay.arrival.at for relay in step.data(states.HandedOff).relays))
    return any(at is not None and not arrivals.stopped_since(step.state, at, step.at) for at in times)


def work_waits(step: Step) -> object:
    """A task is the person's own word, so a pause does not hold it, as it does what else woke a closed session."""
    state = step.state
    return state.inbox.ours or (isinstance(state.current, states.Closed) and state.current.woken and not state.paused)


def no_step_to_wait_for(step: Step) -> object:
    """A turn that is open in a session that the person has stopped is only a wake-up, which will be held."""
    return resting(step) or halted(step)


def can_hold(step: Step) -> bool:
    return isinstance(step.state.turn, (Open, Cancelling)) and step.state.abilities.gate


def turn_lost(step: Step) -> object:
    return not step.input(i.Rejoined).turn_open and turn_open(step)


def unfinished(step: Step) -> bool:
    state = step.state
    return (
        bool(state.halted and (state.turn.number or state.inbox.ours)) or outcome.shortfall(state) in outcome.RESUMABLE
    )


def background_died(step: Step) -> object:
    work, process = step.before.chain.work, step.input(i.Rejoined).running.process
    awaited = step.before.waits_for_background and (work.awaited_jobs or work.running.subagents)
    return awaited and process not in ("", work.running.process) and resting(step)


def cancelled(step: Step) -> bool:
    return arrivals.is_stop(step.cause)


def held(step: Step) -> object:
    """The turn has ended at a step that we held, and the person has not stopped the session."""
    blocked = isinstance(step.cause, i.TurnEnded) and step.cause.outcome == "blocked"
    return blocked and was_holding(step) and not halted(step)


def left_waiting(step: Step) -> object:
    """A turn has ended without reading what it was for, or another got in ahead of a task or a brief."""
    if isinstance(step.cause, i.Rejoined):  # a takeover whose answer was lost is made again, and may move a message
        return step.state.inbox.takes_over and step.state.turn.ending == "completed" and not paused(step)
    if not isinstance(step.cause, i.TurnEnded) or halted(step):
        return False
    woken = isinstance(step.before.turn, InTurn) and step.before.turn.by == "host"
    return step.state.inbox.ours or (held(step) and not (woken and paused(step)))


def watch_refused(step: Step) -> bool:
    """The host would not tell us whether the turn moves, or would not end it."""
    return step.before.turn.effect == step.answers


def overdue(step: Step) -> object:
    return limits.overdue(step.state, step.at)


def wait_is_over(step: Step) -> object:
    """A retry that waits for a selection's outcome is left to its timer, unless that would stop it as overdue."""
    return retry_due(step) or (step.state.retry and not step.state.paused and overdue(step))


def switch_refused(step: Step) -> object:
    return pending.selection(step.before) and not pending.selection(step.state)


def compaction_answered(step: Step) -> object:
    return step.data(states.Compacting).effect is None and resting(step)


def compaction_helped(step: Step) -> bool:
    cause = step.cause
    if isinstance(cause, i.Compacted):
        return cause.after_tokens <= _SHRINK_TO * cause.before_tokens
    return not isinstance(cause, i.EffectFailed)  # it was answered earlier, and the turn after it never came


def stop_binds(step: Step) -> object:
    """A trouble of our own gives us no grounds to keep the host from working."""
    reason = step.data(states.Stopped).why.reason
    return reason != "bug" and (reason not in ("unwatched", "send-failed") or budget_spent(step))


def turn_goes_on(step: Step) -> object:
    """Despite the stop. Any other open turn is a wake-up, which knows nothing of the work that was cut."""
    return turn_open(step) and not (holding(step) or halted(step) or stop_binds(step))


def subagent_at_limit(step: Step) -> bool:
    return limits.reached_by_subagent(step.state, step.input(i.SubagentAsked).subagent) is not None


def awaited(step: Step) -> bool:
    """The outcome is of the handoff's latest effect, and not of one that was given up."""
    return step.data(states.Briefing).effect == step.answers


def has_brief(step: Step) -> object:
    return step.data(states.Briefing).brief


def with_brief(step: Step) -> object:
    return step.input(i.Inherited).message


def host_knows_successor(step: Step) -> bool:
    """One that the log does not, as after it was restored from a backup."""
    return step.input(i.Rejoined).successor not in (None, step.state.successor)


def ours_refused(step: Step) -> bool:
    if isinstance(step.cause, i.InboxSet):
        return any(message.id in step.cause.refused for message in step.before.inbox.ours)
    return inbox.is_answer(step) and step.before.inbox.declared.wake


def nothing_waited(step: Step) -> bool:
    """If one of ours did and no turn began, the start's timer finds that out."""
    before = step.before.inbox
    return inbox.is_answer(step) and before.declared.wake and not (step.input(i.InboxSet).woke or before.ours)


def ours_deleted(step: Step) -> bool:
    return step.state.inbox.ours != step.before.inbox.ours


def note_asks_for_turn(step: Step) -> bool:
    return step.input(i.NoteWritten).start and not step.input(i.NoteWritten).refusal


def note_missed_last_step(step: Step) -> bool:
    """It waited with us for a step that never came. Had the host held it, the turn would have gone on."""
    state, cause = step.state, step.cause
    completed = isinstance(cause, i.TurnEnded) and cause.outcome == "completed" and not cause.late
    if not completed or state.abilities.withdrawal or state.working or state.halted:
        return False
    return any(note.status == "pending" and not note.cancelling for note in state.chain.notes)


def note_is_gone(step: Step) -> bool:
    note = notes.find(step.state, step.input(i.NoteCancelAsked).note)
    return note is None or note.status == "cancelled"


def request_is_gone(step: Step) -> bool:
    return requests.find(step.state, step.input(i.AnswerGiven).request) is None


def already_answered(step: Step) -> bool:
    request = requests.find(step.state, step.input(i.AnswerGiven).request)
    return request is not None and requests.is_being_answered(step.state, request)


def approves_unseen(step: Step) -> bool:
    given = step.input(i.AnswerGiven)
    request = requests.find(step.state, given.request)
    return request is not None and request.obscured and given.reply.verdict == "approve"


def was_paused(step: Step) -> bool:
    return step.before.chain.paused


def alert_has_tries_left(step: Step) -> bool:
    alert = pending.alert(step.before, step.answers)
    return alert is not None and alert.attempt < step.state.policy.alerts.attempts


def down_for_long(step: Step) -> bool:
    return step.input(i.HostWasDown).down_s >= step.state.policy.alerts.host_down_after_s
