"""A task that is held until another chain has finished."""

from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds
from machines.state import HeldTask, State
from machines.vocabulary import Message

FOLDS = Folds()


def is_released(state: State, start: d.StartRequested) -> bool:
    return state.held is not None and start.task == state.held.task.id


@FOLDS.on(d.TaskHeld)
def _held(state: State, held: d.TaskHeld) -> State:
    return replace(state, held=HeldTask(task=Message(id=held.task, kind="task", text=held.text), after=held.after))


@FOLDS.on(i.EarlierChanged)
def _earlier_changed(state: State, changed: i.EarlierChanged) -> State:
    return replace(state, held=state.held and replace(state.held, earlier=changed.standing))


@FOLDS.on(d.StartRequested)
def _released(state: State, start: d.StartRequested) -> State:
    return replace(state, held=None) if is_released(state, start) else state
