"""When a chain at rest is checked, and whether the model is then sent back to work for another round."""

from typing import Any

from msgspec.structs import replace

from machines import held, outcome
from machines.check import Check
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain
from machines.session.states import Checking
from machines.state import State
from machines.turn import Resting
from machines.vocabulary import Round

FOLDS = Folds()


def obstacle(state: State) -> d.Obstacle | None:
    """What keeps a check from beginning, or from going on."""
    work = state.chain.work
    if state.halted or work.goal == "paused":
        return "stopped"
    if not isinstance(state.turn, Resting) or state.turn.ending != "completed" or work.goes_on or state.catching_up:
        return "work"
    if outcome.left_undone(work) in outcome.BLOCKING:
        return "blocked"
    if state.paused:
        return "paused"
    return None if state.chain.wants_check else "changed"


def is_due(state: State) -> bool:
    return state.chain.wants_check and not state.imported and obstacle(state) is None


def work_is_left(state: State) -> bool:
    check = state.chain.check
    return check.fails or (check.keep_going and state.chain.work.open_todos > 0)


def end(state: State) -> d.RoundsEnded | None:
    check, limits = state.chain.check, state.policy.checks
    if check.unchanged >= limits.unchanged_rounds:
        return d.RoundsEnded(reason="unchanged", count=check.unchanged)
    return d.RoundsEnded(reason="rounds", count=check.unattended) if check.unattended >= limits.rounds else None


def is_awaited(state: State, effect: str | None) -> bool:
    return isinstance(state.current, Checking) and state.current.effect == effect


def _in_check(state: State, **changes: Any) -> State:
    return in_chain(state, check=replace(state.chain.check, **changes)) if state.chain.check.is_set else state


@FOLDS.on(i.CheckSet)
def _set(state: State, wish: i.CheckSet) -> State:
    old = state.chain.check
    since, tests = old.since or wish.at, old.untracked_tests or wish.untracked_tests
    new = Check(command=wish.command, keep_going=wish.keep_going, since=since, untracked_tests=tests, rounds=old.rounds)
    return in_chain(outcome.outdated(state), check=new if new.is_set else Check())


@FOLDS.on(d.StartRequested)
def _work_began(state: State, start: d.StartRequested) -> State:
    """What changed while the task was held is not this chain's doing."""
    return _in_check(state, since=start.at) if held.is_released(state, start) else state


@FOLDS.on(d.CheckRequested)
def _requested(state: State, asked: d.CheckRequested) -> State:
    return replace(state, current=Checking(effect=asked.effect, timeout_s=asked.timeout_s))


@FOLDS.on(i.Checked)
def _checked(state: State, checked: i.Checked) -> State:
    if not is_awaited(state, checked.effect):
        return state
    check, run, todos = state.chain.check, checked.run, state.chain.work.open_todos
    same = (
        check.last is not None
        and run.tree_before is not None
        and (run.tree_before, run.exit_code, run.failure)
        == (check.last.tree_after, check.last.exit_code, check.last.failure)
        and (todos == check.open_todos or not check.keep_going)
    )
    unchanged = min(check.unchanged + 1, check.unattended) if same else 0
    state = _in_check(state, last=run, refusal="", open_todos=todos, current=True, unheard=None, unchanged=unchanged)
    return state if work_is_left(state) else outcome.outdated(state)


@FOLDS.on(i.EffectFailed)
def _refused(state: State, failed: i.EffectFailed) -> State:
    return _in_check(state, refusal=failed.reason or "?", current=True) if is_awaited(state, failed.effect) else state


@FOLDS.on(d.RoundStarted)
def _round_started(state: State, started: d.RoundStarted) -> State:
    check, work = state.chain.check, state.chain.work
    news = Round(number=started.number, most=started.most)
    if check.last and check.fails:
        run = check.last
        news = replace(news, command=check.command, exit_code=run.exit_code, output=run.output, sandbox=run.sandbox)
        news = replace(news, timed_out_s=run.took_s if run.timed_out else None)
    if check.keep_going:
        news = replace(news, open_todos=work.open_todos, next_todo=work.next_todo)
    return _in_check(outcome.outdated(state), unheard=news, rounds=check.rounds + 1, unattended=started.number)


@FOLDS.on(i.MessageRead, i.StepFinished)
def _heard(state: State, event: i.MessageRead | i.StepFinished) -> State:
    if state.chain.check.unheard is None:
        return state
    told = (each.id for each in state.inbox.ours if each.resume and each.resume.round)
    return _in_check(state, unheard=None) if isinstance(event, i.StepFinished) or event.message in told else state


@FOLDS.on(i.TurnStarted, i.Rejoined, i.Inherited)
def _worked_on(state: State, event: i.Input) -> State:
    """Read before the turn has moved on."""
    same_turn = isinstance(event, i.Rejoined) and event.turn == state.turn.number and not event.turn_open
    return state if same_turn else _in_check(state, current=False)


@FOLDS.when_person_steps_in
def _person_stepped_in(state: State, cause: i.Input) -> State:
    state = _in_check(state, unattended=0, unchanged=0)
    try_again = isinstance(cause, i.ResumeAsked) and (work_is_left(state) or state.chain.check.refusal)
    return _in_check(outcome.outdated(state), current=False) if try_again and state.chain.check.current else state


@FOLDS.on(d.HandedOff)
def _passed_on(state: State, _: d.HandedOff) -> State:
    return in_chain(state, check=Check())
