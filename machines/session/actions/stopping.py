"""Stopping, and telling the person."""

from collections.abc import Callable

from msgspec.structs import replace

from machines import pending
from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy import limits
from machines.session.step import Action, Step
from machines.state import State
from machines.vocabulary import News, Reason, StopReason

_FIRST_ALERT_RETRY_MS = 10_000
_WITHOUT_ALERT = ("unwatched", "handoff-called-off")  # the person's own doing


def stop(step: Step, why: d.Stopped | None) -> None:
    assert why
    if step.state.retry:
        step.emit(d.RetryCancelled(reason="stopped"))
    if step.state.handoff:
        step.emit(d.HandoffCalledOff(reason="person" if why.reason == "handoff-called-off" else "stopped"))
    completed = step.state.turn.ending == "completed" and not step.state.current.work_was_cut
    step.emit(replace(why, finished=why.finished or completed))
    step.emit(d.Notified(effect=step.new_id(), about="stop", alert=why.reason not in _WITHOUT_ALERT))


def stop_as(reason: StopReason) -> Action:
    return lambda step: stop(step, d.Stopped(reason=reason))


def stop_by(limit: Callable[[State], d.Stopped | None]) -> Action:
    return lambda step: stop(step, limit(step.state))


def hold_subagent(step: Step) -> None:
    why = limits.reached_by_subagent(step.state, step.input(i.SubagentAsked).subagent)
    assert why
    step.emit(d.SubagentHeld(why=why))


def stop_overdue(step: Step) -> None:
    stop(step, limits.overdue(step.state, step.at))


def stop_for_bug(step: Step) -> None:
    stop(step, d.Stopped(reason="bug", detail=step.input(i.ActorBroke).error))


def stop_for_refusal(step: Step) -> None:
    cause = step.cause
    detail = (
        next(iter(cause.refused.values())).text if isinstance(cause, i.InboxSet) else step.input(i.EffectFailed).reason
    )
    stop(step, d.Stopped(reason="send-failed", detail=detail))


def stop_for_earlier(step: Step) -> None:
    """No work was cut, so a resume has only the task to send."""
    stop(step, d.Stopped(reason="earlier-not-done", finished=True))


def stop_failed_handoff(step: Step) -> None:
    finished = not step.state.current.work_was_cut
    stop(step, d.Stopped(reason="handoff-failed", detail=step.input(i.EffectFailed).reason, finished=finished))


def tell(about: News, *, alert: bool = False) -> Action:
    return lambda step: step.emit(d.Notified(effect=step.new_id(), about=about, alert=alert))


def decline(code: str) -> Action:
    return lambda step: step.emit(d.Declined(reason=Reason(code=code)))


def alert_delay_ms(failed_attempt: int) -> int:
    return int(_FIRST_ALERT_RETRY_MS * 3 ** (failed_attempt - 1))


def postpone_alert(step: Step) -> None:
    alert = pending.alert(step.before, step.answers)
    assert alert
    due = step.at + alert_delay_ms(alert.attempt)
    step.emit(d.AlertPostponed(alert=replace(alert, attempt=alert.attempt + 1, due=due, postponed_at=step.at)))
