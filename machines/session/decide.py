"""`decide(state, input)`: runs the table, then the note machine, and then declares the inbox."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, get_args

from transitions import Machine

from machines import inbox, notes
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.evolve import evolve, is_stale
from machines.session.guards import Guard
from machines.session.step import Step
from machines.session.table import GATE, TABLE, THEN, Row
from machines.state import State
from machines.vocabulary import Phase

# Raise it whenever the same inputs would be decided differently, so that replay can tell a change from a fault.
DECIDER_VERSION = 2

_MOST_ROWS = 20


def take_step(state: State, cause: i.Input) -> Step:
    """The decisions, with the state that they lead to."""
    step = Step(state, cause, evolve)
    if is_stale(state, cause):
        return step
    if _fire(step, type(cause)) and step.decisions and isinstance(step.decisions[-1], d.TurnLost):
        _fire(step, d.TurnLost)
    while _fire(step, THEN):
        if len(step.rows) > _MOST_ROWS:
            raise RuntimeError(f"THEN rows go round in {step.state.phase!r}")
    if isinstance(cause, i.StepAsked):
        _fire(step, GATE)
    if step.state.chain.notes:
        notes.advance(step)
    inbox.declare(step)
    return step


def decide(state: State, cause: i.Input) -> list[d.Decision]:
    return take_step(state, cause).decisions


def move_name(source: Phase, target: Phase) -> str:
    """As the log and its SQL view call it."""
    if target not in ("idle", "running"):
        return _INTO[target]
    if source in ("running", "waiting") and target == "idle":
        return "finish"
    return _OUT_OF.get(source, "run" if target == "running" else "release")


_INTO = {
    "waiting": "wait",
    "pressured": "press",
    "briefing": "brief",
    "handed-off": "hand_off",
    "failed": "fail",
    "backing-off": "back_off",
    "switched-model": "switch_model",
    "compacting": "compact",
    "stopped": "stop",
    "checking": "check",
}
_OUT_OF = {"waiting": "answer", "pressured": "relieve", "briefing": "call_off", "handed-off": "reopen"}


def _take(row: Row, step: Step) -> None:
    source = step.state.phase
    if row.target and row.target != source:
        step.emit(d.Moved(trigger=move_name(source, row.target), source=source, to=row.target))
    for action in row.actions:
        action(step)
    assert step.state.phase == (row.target or source)
    step.rows.append(row)


class _Model:
    """What `transitions` moves."""

    def __init__(self, phase: Phase) -> None:
        self.state = phase


def _holds(guard: Guard) -> Callable[[Step], bool]:
    return lambda step: bool(guard(step))


_MACHINE = Machine(model=None, states=list(get_args(Phase)), initial="idle", auto_transitions=False)
# Of each row that a state has for an input, in the table's order, with the row's own trigger.
_GUARDS: dict[tuple[Phase, type], list[tuple[list[Guard], str]]] = {}
for _number, _row in enumerate(TABLE):
    _trigger = f"row {_number}"
    _conditions: list[Any] = list(map(_holds, _row.guards))
    _MACHINE.add_transition(_trigger, [*_row.sources], _row.target, _conditions, before=partial(_take, _row))
    for _pair in product(_row.sources, _row.inputs):
        _GUARDS.setdefault(_pair, []).append((_row.guards, _trigger))


def _fire(step: Step, kind: type) -> bool:
    phase = step.state.current.phase
    # Most rows do not apply, and finding that out here takes a fraction of the machine's time.
    for guards, trigger in _GUARDS.get((phase, kind), ()):
        for guard in guards:
            if not guard(step):
                break
        else:
            return bool(_MACHINE.events[trigger].trigger(_Model(phase), step))
    return False
