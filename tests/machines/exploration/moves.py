"""All that can happen next. What comes by itself is `COURSE`; a person's doing, or any mishap, is in `UPSETS`."""

from msgspec.structs import replace

from machines import effects as fx
from machines.asking import Reply
from machines.chain import Arrival
from machines.check import Run
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.failures.signals import BAD_IMAGE, MALFORMED_HISTORY
from machines.session import owed
from machines.turn import Starting
from machines.usage import Usage
from machines.vocabulary import Carried, Reason
from machines.work import Running
from tests.machines.exploration import promises
from tests.machines.exploration.world import BUDGET, FIRST_TURN, FULL, OUTAGE, REQUEST, ROOMY
from tests.machines.story import HOUR

MOST_NOTES = 2
COURSE, UPSETS = {}, {}


def _move(moves, when):
    def register(move):
        moves[move.__name__.replace("_", " ")] = when, move
        return move

    return register


def at(*stages):
    return lambda w: w.stage in stages


def always(_):
    return True


def up(w):
    return not w.away


def asked_for(*kinds):
    return lambda w: isinstance(w.request, kinds)


def has_timer(w):
    return not w.away and owed.wake_time(w.state) is not None


def all_is_still(w):
    return w.stage in ("rest", "question", "hung") and not (w.wake or w.request or w.answer)


# The host's turn


@_move(COURSE, lambda w: w.wake and w.stage == "rest")
def a_turn_opens(w):
    by_person, w.wake, w.queued = w.wake == "person", "", False
    w.turn, w.stage, w.crossed = w.turn + 1 if w.turn else FIRST_TURN, "boundary", w.request is not None
    w.tell(i.TurnStarted, turn=w.turn, by_person=by_person)


@_move(COURSE, at("boundary"))
def a_step_is_asked_for(w):
    w.ask()


@_move(COURSE, at("held"))
def the_held_turn_ends(w):
    w.end_turn(i.TurnEnded, outcome="blocked", running=w.running)


@_move(COURSE, at("claimed"))
def our_messages_are_read(w):
    claimed, w.claimed, w.stage = w.claimed, (), "request"
    for message, kind in claimed:
        w.history += (message,)
        promises.read(w, message, kind, w.tell(i.MessageRead, message=message))


@_move(COURSE, at("request"))
def the_model_answers(w, **usage):
    if w.broken == "provider":
        w.end_turn(i.TurnFailed, failure=OUTAGE)
    else:
        w.stage = "tools"
        w.tell(i.StepFinished, turn=w.turn, step=w.step, **{"prompt_tokens": w.used} | usage)


@_move(COURSE, at("tools"))
def the_model_goes_on(w):
    w.stage = "boundary"


@_move(COURSE, at("tools"))
def the_turn_completes(w):
    w.wake = "person" if w.theirs else "else" if w.job else ""
    w.queued = w.theirs
    w.end_turn(i.TurnEnded, outcome="completed", running=w.running)


# Our own work


@_move(COURSE, lambda w: w.request)
def the_effect_is_done(w):
    if outcome := w.carry_out():
        w.feed(outcome)


@_move(COURSE, lambda w: w.request and w.request != owed.owed(w.state))
def the_effect_was_called_off_in_time(w):
    w.request = None


@_move(COURSE, lambda w: isinstance(w.request, fx.SetInbox) and w.request.wake)
def the_turn_may_open_before_the_answer(w):
    w.answer = w.carry_out()


@_move(COURSE, lambda w: w.answer)
def the_answer_comes(w):
    outcome, w.answer = w.answer, None
    w.feed(replace(outcome, at=w.now))


@_move(COURSE, lambda w: up(w) and owed.owed_alerts(w.state))
def the_alert_is_sent(w):
    w.tell(i.EffectDone, effect=owed.owed_alerts(w.state)[0].id)


@_move(COURSE, lambda w: all_is_still(w) and has_timer(w))
def the_timer_fires(w):
    w.now = max(w.now, owed.wake_time(w.state))
    w.tell(i.Woke)


@_move(COURSE, lambda w: w.away)
def the_supervisor_is_back(w):
    w.rejoin()


# A person, at the host


@_move(UPSETS, always)
def the_person_speaks(w):
    w.theirs, w.wake = True, "person" if w.stage == "rest" else w.wake
    w.tell(i.PersonSpoke)


@_move(UPSETS, always)
def the_person_stops_it(w):
    w.wake, w.crossed = "", w.request is not None
    if w.stage == "rest":
        w.tell(i.PersonStopped)
    else:
        w.end_turn(i.TurnEnded, outcome="cancelled", by_person=True)


@_move(UPSETS, at("question"))
def the_person_answers(w):
    w.end_wait("answered")
    if not w.away:
        w.tell(i.AnswerGiven, request=REQUEST.id, reply=Reply(verdict="deny"))


@_move(UPSETS, lambda w: up(w) and w.stage == "question")
def the_person_answers_through_us(w):
    for verdict in ("approve", "deny", "deny"):
        w.tell(i.AnswerGiven, request=REQUEST.id, reply=Reply(verdict=verdict))


@_move(UPSETS, lambda w: w.waiting and not w.answer)
def the_person_deletes_our_message(w):
    (message, kind), *rest = w.waiting
    w.waiting = tuple(rest)
    promises.deleted(w, kind)
    w.tell(i.MessageRemoved, message=message)


@_move(UPSETS, lambda w: w.theirs and w.stage == "rest")
def the_person_deletes_their_message(w):
    """The host says nothing of that."""
    w.theirs, w.queued, w.wake = False, False, ""
    promises.deleted(w, "theirs")


@_move(UPSETS, lambda w: w.stage == "rest" and w.abilities.goals and not w.goal)
def the_person_arms_a_goal(w):
    w.goal, w.wake = True, w.wake or "else"
    if w.away:  # otherwise the gate says all that counts
        w.tell(i.GoalChanged, phase="active")


# A person, at the supervisor


def _command(name, kind, when=always, **fields):
    UPSETS[name] = lambda w: up(w) and when(w), lambda w: w.tell(kind, **fields)


_command("a task", i.TaskGiven, lambda w: all(each.kind != "task" for each in w.state.inbox.ours), text="Task")
for _standing in ("working", "done", "not-done"):
    _command(
        f"the earlier chain is {_standing}",
        i.EarlierChanged,
        lambda w, standing=_standing: w.state.held and w.state.held.earlier != standing,
        standing=_standing,
    )
_command("until", i.CheckSet, lambda w: w.state.chain.check.is_set, command="make lint")
_command("until --clear", i.CheckSet, lambda w: w.state.chain.check.is_set)
_command("handoff", i.HandoffAsked)
_command("handoff --cancel", i.HandoffCancelAsked)
_command("handoff --no-auto", i.AutoHandoffSet, enabled=False)
_command("pause", i.PauseAsked)
_command("resume", i.ResumeAsked)
_command("a bug of ours", i.ActorBroke, error="Bug")
_command("the host was down for long", i.HostWasDown, lambda w: not w.state.pending, down_s=HOUR)


@_move(UPSETS, lambda w: up(w) and w.notes < MOST_NOTES)
def steer(w, start=False):
    w.notes += 1
    w.tell(i.NoteWritten, note=f"note-{w.notes}", text="Note", start=start)


@_move(UPSETS, lambda w: up(w) and w.notes < MOST_NOTES)
def steer_and_start(w):
    steer(w, start=True)


@_move(UPSETS, lambda w: up(w) and w.notes)
def cancel_the_first_note(w):
    notes = w.state.chain.notes
    w.tell(i.NoteCancelAsked, note=notes[0].message.id if notes else "note-1")


@_move(UPSETS, up)
def pause_or_resume_all(w):
    w.feed(replace(w.state.in_force, at=w.now, all_paused=not w.state.in_force.all_paused))


@_move(UPSETS, up)
def ctrl_c(w):
    w.tell(i.ShutDown)
    w.go_away()


# The model, its provider and its tools


def _failure(name, failure):
    UPSETS[name] = at("request"), lambda w: w.end_turn(i.TurnFailed, failure=failure)


_failure("an outage", OUTAGE)
_failure("a wait of an hour", Failure(status=429, wait_s=HOUR))
_failure("an empty balance", Failure(status=402))
_failure("an overflow", Failure(status=413))
_failure("a malformed history", Failure(status=400, signals=(MALFORMED_HISTORY,)))
_failure("a refused image", Failure(status=400, signals=(BAD_IMAGE,)))


@_move(UPSETS, at("request"))
def the_context_fills(w):
    w.used = FULL
    the_model_answers(w)


@_move(UPSETS, at("request"))
def the_budget_runs_out(w):
    the_model_answers(w, prompt_tokens=None, output_tokens=BUDGET)


@_move(UPSETS, lambda w: up(w) and w.stage == "request" and w.state.meter.spent_tokens < BUDGET)
def a_subagent_spends_the_budget(w):
    w.tell(i.Spent, purpose="subagent", usage=Usage(output=BUDGET))
    w.tell(i.SubagentAsked)


@_move(UPSETS, lambda w: up(w) and w.stage == "request")
def the_host_retries_by_itself(w):
    w.tell(i.HostRetrying, due=w.now, failure=OUTAGE)
    w.tell(i.HostRetrying)


@_move(UPSETS, at("request"))
def the_request_hangs(w):
    w.stage = "hung"


@_move(UPSETS, lambda w: up(w) and w.stage == "boundary")
def the_model_goes_in_circles(w):
    w.ask(after_idle_round=True)


@_move(UPSETS, lambda w: up(w) and w.stage == "boundary" and w.state.chain.loop.probation)
def the_model_goes_in_circles_beside_a_job(w):
    w.running = Running(jobs=("build",), process="first")
    w.ask(after_idle_round=True, background=True)


@_move(COURSE, lambda w: up(w) and all_is_still(w) and w.running.jobs and w.state.chain.loop.set_aside)
def the_job_ends_and_wakes_nobody(w):
    w.running = Running(process=w.running.process)
    w.tell(i.BackgroundChanged, running=w.running)


@_move(UPSETS, lambda w: up(w) and w.stage == "request")
def a_tool_runs_for_an_hour(w):
    the_model_answers(w, tools=("bash",))
    w.now += HOUR * 1000
    w.tell(i.Woke)


@_move(UPSETS, at("tools"))
def the_model_asks_a_question(w):
    w.stage = "question"
    w.tell(i.RequestOpened, request=REQUEST)
    w.tell(i.WaitStarted, on="question")


@_move(UPSETS, lambda w: not (w.job or w.state.held))
def a_job_ends(w):
    """A session whose task is held has run no step, so it has no job."""
    w.job, w.wake = True, w.wake or ("else" if w.stage == "rest" else "")


# The host


@_move(UPSETS, at("boundary"))
def the_host_refuses_a_step(w):
    w.end_turn(i.TurnEnded, outcome="blocked")


@_move(UPSETS, lambda w: w.used == FULL and w.stage in ("rest", "request"))
def the_host_compacts(w):
    w.used = ROOMY
    w.tell(i.HostCompacted, used_tokens=ROOMY)


@_move(UPSETS, always)
def the_host_dies(w):
    w.go_away()
    if w.running.jobs:
        w.running = Running(process="second")
    w.wake = ""
    if w.stage != "rest":
        w.end_turn(i.TurnFailed, failure=Failure("INTERRUPTED"))


@_move(UPSETS, lambda w: up(w) and w.stage != "rest")
def the_host_dies_and_never_says_how_the_turn_ended(w):
    w.go_away()
    w.end_turn()


def _relay(name, what, **fields):
    def relayed(w):
        w.elsewhere, at = what, w.now if fields.get("by_person") else None
        w.tell(i.Arrived, arrival=Arrival(id="relayed", source=w.state.predecessor, at=at, **fields))

    UPSETS[name] = lambda w: up(w) and w.state.predecessor and not (w.state.chain.arrivals or w.retired), relayed


_relay("a message is relayed here", "theirs", by_person=True)
_relay("a stopped message is relayed here", "stopped", quiet=True)
_relay("a job is relayed here", "job")


@_move(UPSETS, lambda w: up(w) and isinstance(w.state.turn, Starting) and not w.answer and (w.wake or w.request))
def the_turn_never_opens(w):
    if w.request:
        the_effect_is_done(w)
    w.wake = ""


# The link and the clock


@_move(UPSETS, up)
def the_supervisor_dies(w):
    w.go_away()


@_move(UPSETS, lambda w: up(w) and w.request)
def the_supervisor_dies_before_the_answer(w):
    w.carry_out()
    w.go_away()


@_move(UPSETS, up)
def the_supervisor_is_down_all_night(w):
    w.go_away()
    w.now += 9 * HOUR * 1000


@_move(UPSETS, up)
def the_clock_is_set_back(w):
    w.now -= HOUR * 1000
    w.tell(i.ClockJumped, by_ms=-HOUR * 1000)


@_move(UPSETS, lambda w: up(w) and w.stage == "rest" and not w.successor)
def the_log_is_restored_from_before_a_handoff(w):
    w.go_away()
    w.successor, w.retired, w.waiting = "unknown-to-the-log", True, ()
    w.rejoin()


@_move(UPSETS, lambda w: up(w) and w.stage == "boundary")
def our_verdict_comes_too_late(w):
    w.ask(heard=False)


@_move(UPSETS, lambda w: has_timer(w) and not all_is_still(w))
def all_is_so_slow_that_the_timer_fires(w):
    the_timer_fires(w)


@_move(UPSETS, asked_for(fx.SetInbox, fx.CreateSuccessor, fx.Probe))
def the_answer_is_slow(w):
    w.answer = w.carry_out()


@_move(UPSETS, lambda w: w.request and not isinstance(w.request, fx.Relay))
def the_effect_is_refused(w):
    w.feed(w.outcome(i.EffectFailed, reason="No"))


@_move(UPSETS, lambda w: isinstance(w.request, fx.SetInbox) and w.request.messages and not w.crossed)
def a_message_is_refused(w):
    *others, last = w.request.messages
    if last.id not in (*w.history, *(each for each, _ in w.claimed + w.waiting)):
        w.request = replace(w.request, messages=tuple(others))
        w.feed(replace(w.carry_out(), refused={last.id: Reason(code="no")}) if w.broken != "host" else w.carry_out())


@_move(UPSETS, lambda w: up(w) and owed.owed_alerts(w.state))
def the_alert_fails(w):
    w.tell(i.EffectFailed, effect=owed.owed_alerts(w.state)[0].id, reason="No route")


@_move(UPSETS, asked_for(fx.RunCheck))
def the_check_passes(w):
    promises.check_passed(w)
    w.feed(w.outcome(i.Checked, run=Run(exit_code=0)))


@_move(UPSETS, asked_for(fx.Compact))
def the_compaction_frees_nothing(w):
    w.feed(w.outcome(i.Compacted, before_tokens=w.used, after_tokens=w.used))


@_move(UPSETS, lambda w: isinstance(w.request, fx.WriteBrief) and w.request.ask_model)
def the_summary_fails(w):
    w.feed(w.outcome(i.BriefFailed, failure=OUTAGE))


@_move(UPSETS, asked_for(fx.WriteBrief))
def the_brief_shows_no_progress(w):
    w.feed(w.outcome(i.BriefWritten, text="Brief", carried=Carried(), author="model"))
