"""Starting turns, holding their steps, and finding that one is lost."""

from machines import arrivals
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.step import Action, Step
from machines.turn import Asking, Holding, Starting


def start(step: Step) -> None:
    """With whatever waits. If nothing does, the host says so and the turn rests again."""
    turn = step.state.turn
    step.emit(d.StartRequested(at=step.at, by_person=isinstance(turn, Starting) and turn.by == "person"))


def start_for_person(step: Step) -> None:
    step.emit(d.StartRequested(at=step.at))


def start_task(step: Step) -> None:
    step.emit(d.StartRequested(at=step.at, task=step.new_id(), text=step.input(i.TaskGiven).text))


def hold_task(step: Step) -> None:
    task = step.input(i.TaskGiven)
    assert task.after
    step.emit(d.TaskHeld(task=step.new_id(), text=task.text, after=task.after))


def start_held_task(step: Step) -> None:
    assert step.state.held
    step.emit(d.StartRequested(at=step.at, task=step.state.held.task.id, text=step.state.held.task.text))


def start_for_arrival(step: Step) -> None:
    arrival = arrivals.waking(step.state)
    step.emit(d.StartRequested(at=step.at, by_person=arrival is not None and arrival.by_person))


def take_as_veto(step: Step) -> None:
    step.emit(d.StartAbandoned(vetoed=True))


def give_up_start(step: Step) -> None:
    step.emit(d.StartAbandoned())


def hold(purpose: d.Purpose) -> Action:
    return lambda step: step.emit(
        d.HoldRequested(turn=step.state.turn.number, step=step.input(i.StepAsked).step, purpose=purpose)
    )


def note_missed_hold(step: Step) -> None:
    if isinstance(held := step.before.turn, Holding):
        step.emit(d.VerdictMissed(turn=held.number, step=held.step))


def probe(step: Step) -> None:
    step.emit(d.ProbeRequested(effect=step.new_id()))


def cancel_stalled(step: Step) -> None:
    turn, limit_s = step.state.turn, float(step.state.policy.recovery.stall_after_s)
    step.emit(d.StallFound(effect=step.new_id(), turn=turn.number, quiet_s=(step.at - turn.at) / 1000, limit_s=limit_s))


def lose_to_stall(step: Step) -> None:
    step.emit(d.TurnLost(at=step.at, code="STALLED", unanswered=isinstance(step.before.turn, Asking)))


def lose_round(step: Step) -> None:
    """The person's stop is no longer what ended the work. It still holds a turn that something else has opened."""
    if not step.state.turn_open:
        lose_to_crash(step)


def lose_to_crash(step: Step) -> None:
    """Work is dated at its last sign of life, but a wait on the person lasted until now."""
    turn = step.state.turn
    step.emit(d.TurnLost(at=step.at if isinstance(turn, Asking) else turn.at, code="INTERRUPTED"))
