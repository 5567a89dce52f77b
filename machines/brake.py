"""Whether the work goes round in circles, and how long a tool has run without a result."""

from msgspec.structs import replace

from machines.chain import Loop
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain
from machines.outcome import in_work
from machines.state import State
from machines.turn import Open

FOLDS = Folds()

_REMEMBERED = 40  # steps, so a cycle of up to half as many is seen
_TIMES_BEFORE = 2  # doing something twice is ordinary, as when files are read again after a handoff
_NEW_STEPS_TO_RECOVER = 10
_SUBAGENTS_FOLLOWED = 16


def found(state: State) -> d.Redirected | None:
    loop, brake = state.chain.loop, state.policy.brake
    if brake.enabled and loop.repeats >= brake.repeats:
        return d.Redirected(reason="loop", count=loop.repeats, limit=brake.repeats)
    if brake.enabled and loop.idle_rounds >= brake.idle_rounds:
        return d.Redirected(reason="idle-goal", count=loop.idle_rounds, limit=brake.idle_rounds)
    return None


def redirect(state: State) -> d.Redirected | None:
    return None if state.chain.loop.probation else found(state)


def stop(state: State) -> d.Stopped | None:
    """A pause allows no redirect, and is the person's own wish. Nor does a host that ends with the turn."""
    why, can_redirect = found(state), state.abilities.lasts and not state.paused
    if why and (not can_redirect or (state.chain.loop.probation and not may_be_waiting(state))):
        return d.Stopped(reason=why.reason, used=why.count, limit=why.limit)
    return None


def subagent_stop(state: State, subagent: str) -> d.Stopped | None:
    """Only its parent speaks to a subagent, so it gets no redirect, and as many steps as one that had it."""
    loop, brake = state.chain.subagent_loops.get(subagent, Loop()), state.policy.brake
    if brake.enabled and loop.repeats >= 2 * brake.repeats:
        return d.Stopped(reason="loop", used=loop.repeats, limit=2 * brake.repeats)
    return None


def may_be_waiting(state: State) -> bool:
    """A loop beside a job or a subagent that will wake the model. Until then there is no need to call the model."""
    work = state.chain.work
    return bool(found(state) and (work.awaited_jobs or work.running.subagents))


def silence_time(state: State) -> int | None:
    """Counted in time worked, which leaves out the machine's sleep and waits for an approval."""
    meter = state.meter
    if meter.tools_began_ms is None or not isinstance(state.turn, Open):
        return None
    return state.turn.at + round(state.policy.alerts.silent_tool_s * 1000) - (meter.worked_ms - meter.tools_began_ms)


def _in_loop(state: State, **changes: object) -> State:
    return in_chain(state, loop=replace(state.chain.loop, **changes))


def _after_step(loop: Loop, digest: int | None, *, waited: bool) -> Loop:
    if waited:
        return replace(loop, repeats=0)
    if digest is None:
        return loop
    times = loop.recent.count(digest)
    return replace(
        loop,
        recent=(*loop.recent[1 - _REMEMBERED :], digest),
        repeats=loop.repeats + 1 if times >= _TIMES_BEFORE else 0,
        probation=loop.probation if times else max(0, loop.probation - 1),
    )


@FOLDS.on(i.StepAsked)
def _step_asked(state: State, asked: i.StepAsked) -> State:
    loop, stuck_on, digest = state.chain.loop, state.chain.work.stuck_on, asked.digest
    if loop.background and not asked.background:  # what it may have waited for is over, so it gets a fresh look
        loop = Loop()
    if stuck_on and (asked.waited or digest not in (None, *stuck_on)):
        state = in_work(state, stuck_on=())
    loop = _after_step(loop, digest, waited=asked.waited)
    idle_rounds = loop.idle_rounds + 1 if asked.after_idle_round else 0
    if loop.set_aside or loop.idle_rounds != idle_rounds or loop.background != asked.background:
        loop = replace(loop, idle_rounds=idle_rounds, background=asked.background, set_aside=False)
    return replace(state, chain=replace(state.chain, loop=loop))


@FOLDS.on(i.SubagentAsked)
def _subagent_asked(state: State, asked: i.SubagentAsked) -> State:
    """Each of its turns is a new task."""
    loops = dict(state.chain.subagent_loops)
    loop = loops.pop(asked.subagent, Loop())
    if asked.digest is not None:
        loops[asked.subagent] = _after_step(loop, asked.digest, waited=asked.waited)
    return in_chain(state, subagent_loops=dict(list(loops.items())[-_SUBAGENTS_FOLLOWED:]))


@FOLDS.on(d.Redirected)
def _redirected(state: State, redirected: d.Redirected) -> State:
    if redirected.reason == "loop" and not may_be_waiting(state):
        state = in_work(state, stuck_on=state.chain.loop.recent)
    return _in_loop(state, repeats=0, idle_rounds=0, probation=_NEW_STEPS_TO_RECOVER)


@FOLDS.when_person_steps_in
def _person_stepped_in(state: State, _: i.Input) -> State:
    return in_chain(state, loop=Loop())


@FOLDS.on(d.Moved)
def _stop_ended(state: State, moved: d.Moved) -> State:
    return in_chain(state, loop=Loop()) if moved.source == "stopped" else state


@FOLDS.on(i.TurnEnded)
def _came_to_rest(state: State, ended: i.TurnEnded) -> State:
    """What wakes it next, such as a reminder that runs the same check each hour, is new work."""
    is_done = ended.outcome == "completed" and not state.inbox.goal_armed
    wait_is_over = state.chain.loop.background and not (ended.running.jobs or ended.running.subagents)
    return in_chain(state, loop=Loop()) if is_done or (wait_is_over and ended.outcome == "blocked") else state


@FOLDS.on(i.BackgroundChanged)
def _wait_ended(state: State, _: i.BackgroundChanged) -> State:
    """Its host will not wake the model for that."""
    return in_chain(state, loop=Loop()) if state.chain.loop.set_aside else state


@FOLDS.on(i.TurnStarted)
def _woken(state: State, _: i.TurnStarted) -> State:
    return _in_loop(state, repeats=0, idle_rounds=0, set_aside=False) if state.chain.loop.set_aside else state


@FOLDS.on(i.TurnStarted, i.TurnEnded, i.TurnFailed, d.TurnLost)  # the meter notes it at each step
def _tools_ended(state: State, _: object) -> State:
    meter = state.meter
    return state if meter.tools_began_ms is None else replace(state, meter=replace(meter, tools_began_ms=None))


@FOLDS.on(d.Notified)
def _told(state: State, news: d.Notified) -> State:
    if news.about == "loop":
        return _in_loop(state, set_aside=True)
    return _tools_ended(state, news) if news.about == "silent-tool" else state
