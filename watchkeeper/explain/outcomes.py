"""Whether the work is done, and if not, why."""

from machines import outcome
from machines.events import decisions as d
from machines.events import inputs as i
from machines.state import State
from watchkeeper.explain.checks import failure_text
from watchkeeper.explain.phrases import excerpt
from watchkeeper.explain.stops import way_out
from watchkeeper.locales import N_, Say

OUTCOMES = (
    N_("verified"),
    N_("finished"),
    N_("cancelled"),
    N_("unfinished"),
    N_("blocked"),
    N_("delegating"),
    N_("not started"),
)

_SHORTFALLS = {
    "turn-cut": N_("its last turn did not finish"),
    "goal-blocked": N_("its goal is blocked ({reason}); answer in {host}, or type /goal resume there"),
    "question-expired": N_("its question expired unanswered; you can still answer it"),
    "goal-spent": N_("its goal ran out of rounds; send it a message or a new goal in {host}"),
    "goal-idle": N_("its goal is not complete, and no further round is coming"),
    "stuck": N_("it went round in circles, and then ended without trying anything else"),
    "job-unreported": N_("{jobs} has not reported; if that is a server, nothing is missing"),
    "check-owed": N_("its check has yet to run"),
}
_GOAL_PHASES = {
    "over": N_("The goal is complete or cleared."),
    "active": N_("The goal is active."),
    "paused": N_("The goal is paused."),
    "blocked": N_("The goal is blocked ({reason})."),
    "spent": N_("The goal ran out of rounds."),
}


def outcome_of(state: State) -> str:
    """One of `OUTCOMES`, or else the state that it is in."""
    work = state.chain.work
    if not state.at_rest:
        return state.phase
    if state.halted:
        return "cancelled"
    if found := outcome.shortfall(state):
        return "blocked" if found in outcome.BLOCKING else "unfinished"
    if state.waits_for_background:
        return "running" if work.running.goal_armed and not work.running.subagents else "delegating"
    if state.turn.ending != "completed":
        return "not started"
    return "cancelled" if work.goal == "paused" else "verified" if state.chain.check.verified else "finished"


def awaits_background(state: State) -> bool:
    return state.waits_for_background and not outcome.shortfall(state)


def shortfall_text(state: State, say: Say) -> str:
    """An alert may be sent when a job has woken the session again."""
    work, check = state.chain.work, state.chain.check
    failed = "check-fails" if check.fails or check.refusal else None
    found = outcome.shortfall(state) or outcome.left_undone(work) or failed or "turn-cut"
    if found == "check-fails":
        return failure_text(check, say)
    if found != "open-todos":
        return say(
            _SHORTFALLS[found], reason=_why_blocked(work.goal_reason, say), jobs=_named(work.unreported_jobs, (), say)
        )
    return say("it ended with {todos} (next: {next})", todos=_todos(work.open_todos, say), next=_clause(work.next_todo))


def shortfall_notice(state: State, say: Say) -> str:
    text = say("The work is not done: {why}.", why=shortfall_text(state, say))
    if outcome.shortfall(state) not in outcome.RESUMABLE:
        return text
    return say("{text} Send it a message, or run: {command}", text=text, command=way_out(state))


def awaited_text(state: State, say: Say) -> str:
    work = state.chain.work
    if outcome_of(state) == "running":
        return say("starting the goal's next round")
    return say("waiting for {what}", what=_named(tuple(work.awaited_jobs), work.running.subagents, say))


def todos_sentence(todos: i.TodosWritten, say: Say) -> str:
    return say("The model's list has {todos}.", todos=_todos(todos.open, say))


def goal_sentence(goal: i.GoalChanged, say: Say) -> str:
    return say(_GOAL_PHASES[goal.phase], reason=_why_blocked(goal.reason, say))


def _why_blocked(reason: str, say: Say) -> str:
    return _clause(reason) or say("no reason was given")


def lost_sentence(lost: d.BackgroundLost, say: Say) -> str:
    return say("{host} ended, and {what} with it.", what=_named(lost.jobs, lost.subagents, say))


def given_up_sentence(given_up: d.WaitGivenUp, say: Say) -> str:
    if not given_up.jobs:
        return say("The goal's next round did not come.")
    return say("No longer waiting for {what} (recovery.job_wait_s).", what=_named(given_up.jobs, (), say))


def _todos(count: int, say: Say) -> str:
    return say.plural("{number:,} open to-do", "{number:,} open to-dos", count)


def _clause(text: str) -> str:
    return excerpt(text, 300).removesuffix(".")


def _named(jobs: tuple[str, ...], subagents: tuple[str, ...], say: Say) -> str:
    counted = say.plural("{number:,} subagent", "{number:,} subagents", len(subagents))
    return ", ".join([*(say("job {id}", id=job) for job in jobs), *[counted] * bool(subagents)])
