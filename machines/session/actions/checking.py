"""Checking a chain that has come to rest, and sending the model back to work."""

from machines import rounds
from machines.events import decisions as d
from machines.session.step import Action, Step


def begin(step: Step) -> None:
    step.emit(d.CheckRequested(effect=step.new_id(), timeout_s=float(step.state.policy.checks.timeout_s)))


def call_off(reason: d.Obstacle | None = None) -> Action:
    return lambda step: step.emit(d.CheckCalledOff(reason=reason or rounds.obstacle(step.state) or "changed"))


def next_round(step: Step) -> None:
    step.emit(d.RoundStarted(number=step.state.chain.check.unattended + 1, most=step.state.policy.checks.rounds))
    step.emit(d.ResumeRequested(at=step.at, message=step.resume_id(), after="check"))


def give_up(step: Step) -> None:
    ended = rounds.end(step.state)
    assert ended
    step.emit(ended)
