"""Whether a chain at rest has done its work. A turn that completes says only that the model has stopped talking."""

from typing import Any, Literal

from msgspec.structs import replace

from machines import pending
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain
from machines.state import State
from machines.vocabulary import Event
from machines.work import Running, Work

Shortfall = Literal[
    "turn-cut",
    "goal-blocked",
    "question-expired",
    "goal-spent",
    "goal-idle",
    "open-todos",
    "stuck",
    "job-unreported",
    "check-owed",
    "check-fails",
]
BLOCKING: tuple[Shortfall, ...] = ("goal-blocked", "question-expired")
RESUMABLE: tuple[Shortfall, ...] = ("turn-cut", "goal-idle", "open-todos", "stuck", "check-fails")

FOLDS, AFTER_THE_TURN = Folds(), Folds()


def shortfall(state: State) -> Shortfall | None:
    """Why the work is not done, if nothing will take it up without the person."""
    work = state.chain.work
    if not state.at_rest or state.halted:
        return None
    if state.turn.ending != "completed" and not state.waits_for_background:
        return "turn-cut" if state.turn.number or state.inbox.ours else None
    if work.running.goal_armed or work.running.subagents:
        return None
    found = left_undone(work)
    if found in BLOCKING or work.goal == "paused":
        return found
    if work.awaited_jobs:
        return None
    check = state.chain.check
    if state.chain.wants_check:  # only a pause or a catch-up leaves it so
        return "check-owed"
    if check.verified:  # the person has said what counts as done
        return "open-todos" if check.keep_going and work.open_todos else None
    return "check-fails" if check.command else found


def left_undone(work: Work) -> Shortfall | None:
    if work.goal == "blocked":
        return "goal-blocked"
    if work.question_expired:
        return "question-expired"
    if work.goal == "spent":
        return "goal-spent"
    if work.goal == "active":
        return "goal-idle"
    if work.goal == "paused":
        return None
    if work.open_todos:
        return "open-todos"
    return "stuck" if work.stuck_on else "job-unreported" if work.unreported_jobs else None


def is_news(state: State) -> bool:
    """Not a turn that was cut before we watched, nor what the rest of a catch-up may yet undo."""
    found = None if state.chain.work.told or state.catching_up or state.imported else shortfall(state)
    return found not in (None, "check-owed") and (found != "turn-cut" or state.turn.watched)


def end_is_news(state: State) -> bool:
    """Any other end is told as a stop or a shortfall, or is the person's own doing."""
    work = state.chain.work
    if not work.end_to_tell or state.catching_up or state.imported or work.goal == "paused":
        return False
    return state.at_rest and state.turn.ending == "completed" and not (work.goes_on or shortfall(state))


def job_deadlines(state: State) -> dict[str, int]:
    wait_ms = round(state.policy.recovery.job_wait_s * 1000)
    return {job: since + wait_ms for job, since in state.chain.work.awaited_jobs.items()}


def round_deadline(state: State) -> int | None:
    """When an armed goal's next round is given up on. A round waits for subagents."""
    running = state.chain.work.running
    due = running.goal_armed and not running.subagents
    since = max(state.turn.at, state.chain.work.goal_at)
    return since + round(state.policy.recovery.stall_after_s * 1000) if due else None


def in_work(state: State, **changes: Any) -> State:
    work = replace(state.chain.work, **changes)
    return state if work == state.chain.work else in_chain(state, work=work)


def outdated(state: State, **changes: Any) -> State:
    """What the person was told, or was about to be, no longer holds."""
    if state.chain.work.told:
        state = pending.without_news(state, "outcome")
    return in_work(state, told=False, **changes)


@FOLDS.on(i.TodosWritten)
def _todos_written(state: State, todos: i.TodosWritten) -> State:
    work = state.chain.work
    same = todos.open == work.open_todos
    return (in_work if same else outdated)(state, open_todos=todos.open, next_todo=todos.next)


@FOLDS.on(i.GoalChanged)
def _goal_changed(state: State, goal: i.GoalChanged) -> State:
    if state.inbox.takes_over and goal.phase in ("active", "paused"):  # our own copy of the predecessor's
        return state
    # Setting or resuming a goal arms it, and between turns nothing else tells us so.
    running = state.chain.work.running
    running = running if goal.reworded else replace(running, goal_armed=goal.phase == "active")
    return outdated(state, goal=goal.phase, goal_reason=goal.reason, goal_at=goal.at, running=running)


@FOLDS.on(i.QuestionExpired)
def _question_expired(state: State, _: i.QuestionExpired) -> State:
    return outdated(state, question_expired=True)


@FOLDS.on(d.ResumeRequested)
def _resumed(state: State, resume: d.ResumeRequested) -> State:
    return outdated(state) if resume.by_person else state


@FOLDS.on(i.PersonSpoke, i.NoteWritten)
def _person_wrote(state: State, cause: i.Input) -> State:
    unheard = isinstance(cause, i.NoteWritten) and (cause.refusal or not (cause.start or state.working))
    return state if unheard else outdated(state, question_expired=False, unreported_jobs=())


@FOLDS.on(i.TurnStarted, i.TaskGiven, i.Arrived)
def _new_task(state: State, cause: i.TurnStarted | i.TaskGiven | i.Arrived) -> State:
    """A turn for the person's own message may be about anything. What still counts, the model writes down again."""
    theirs = cause.arrival if isinstance(cause, i.Arrived) else cause
    if not (isinstance(theirs, i.TaskGiven) or theirs.by_person):
        return state
    state = in_work(state, question_expired=False, stuck_on=(), unreported_jobs=())
    return outdated(state, open_todos=0, next_todo="", goal="over", goal_reason="")


@FOLDS.on(i.TurnEnded, i.Rejoined, i.BackgroundChanged)
def _left_running(state: State, seen: i.TurnEnded | i.Rejoined | i.BackgroundChanged) -> State:
    work, now = state.chain.work, seen.running
    if state.phase == "handed-off":
        return state
    known = work.running.jobs if now.process == work.running.process else ()
    awaited = {job: seen.at for job in now.jobs if job not in (*known, *now.servers)}
    awaited |= {job: since for job, since in work.awaited_jobs.items() if job in known and job in now.jobs}
    if not isinstance(seen, i.Rejoined):  # one that died with the host has still not reported
        state = in_work(
            state, unreported_jobs=tuple(job for job in work.unreported_jobs if job in known and job in now.jobs)
        )
    anything = now.jobs or now.subagents or now.goal_armed
    goal = "active" if now.goal_armed else work.goal
    return in_work(state, running=now if anything else Running(), awaited_jobs=awaited, goal=goal)


@AFTER_THE_TURN.on(i.PersonStopped, i.TurnEnded, d.StartAbandoned, d.Reopened, i.Inherited)
def _disarmed_by_stop(state: State, _: Event) -> State:
    """So a goal that is armed in a halted session is one that the person has set since."""
    return _disarmed(state) if state.halted else state


def _disarmed(state: State) -> State:
    return in_work(state, running=replace(state.chain.work.running, goal_armed=False))


@FOLDS.on(d.WaitGivenUp)
def _wait_given_up(state: State, given_up: d.WaitGivenUp) -> State:
    work = state.chain.work
    awaited = {job: since for job, since in work.awaited_jobs.items() if job not in given_up.jobs}
    if given_up.goal:
        state = _disarmed(state)
    return in_work(state, awaited_jobs=awaited, unreported_jobs=work.unreported_jobs + given_up.jobs)


@FOLDS.on(d.BackgroundLost)
def _lost(state: State, lost: d.BackgroundLost) -> State:
    return in_work(state, lost=Running(jobs=lost.jobs, subagents=lost.subagents))


@FOLDS.on(i.StepFinished)
def _heard(state: State, _: i.StepFinished) -> State:
    lost = state.chain.work.lost
    return in_work(state, lost=Running()) if lost.jobs or lost.subagents else state


@FOLDS.on(d.Notified)
def _told(state: State, news: d.Notified) -> State:
    if news.about == "end":
        return in_work(state, end_to_tell=False)
    return in_work(state, told=True) if news.about == "outcome" else state


@FOLDS.on(i.TurnStarted, i.PolicyAdopted)
def _end_awaited(state: State, event: i.TurnStarted | i.PolicyAdopted) -> State:
    """Turning the alert on reaches the work that is under way, and none that is over."""
    if isinstance(event, i.PolicyAdopted):
        under_way = state.working or state.waits_for_background or state.chain.work.end_to_tell
        return in_work(state, end_to_tell=event.policy.alerts.on_end and under_way)
    return in_work(pending.without_news(state, "end"), end_to_tell=state.policy.alerts.on_end)


@FOLDS.on(d.HandedOff)
def _passed_on(state: State, _: d.HandedOff) -> State:
    return in_chain(outdated(state), work=Work())
