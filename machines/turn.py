"""The turn machine. It mirrors the host, so it follows events and decides nothing. The session's guards read it."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.vocabulary import Ending, Event, Value, Wait


class Incident(Value):
    """A failed turn."""

    failure: Failure
    at: int
    open_tools: tuple[str, ...] = ()
    silent_s: float = 0  # how long the request had been out, if nothing of a reply came
    unanswered: bool = False  # it was waiting on the person
    watched: bool = True


class _Turn(Value, tag_field="turn", tag=str.lower):
    number: int = 0
    at: int = 0  # when it last moved, or work was last asked for
    # Of the last turn that did work. It stands until someone wants another, so a stop outlasts a job's wake-up.
    ending: Ending | None = None
    watched: bool = False  # it ran while we did
    effect: str | None = None  # owed: it asks whether an open turn still moves, or ends one that has stalled


class Resting(_Turn):
    incident: Incident | None = None  # until the session has taken it up


class Starting(_Turn):
    """A turn should begin."""

    by: Literal["person", "us"] = "person"
    wake: bool = False  # it will not unless we start it


class InTurn(_Turn):
    by: Literal["person", "us", "host"] = "host"
    stalled: bool = False  # until the host declines our cancel, that may end it, wherever it has got to since


class Open(InTurn):
    retry_at: int | None = None  # the host's own


class Holding(InTurn, kw_only=True):
    """We have told the host to hold a step, which will end the turn."""

    step: int
    purpose: d.Purpose


class Asking(InTurn, kw_only=True):
    """It waits on the person, since `at`."""

    on: Wait
    told: bool = False


class Cancelling(InTurn):
    """It stalled."""


Turn = Resting | Starting | Open | Holding | Asking | Cancelling
Target = TypeVar("Target", bound=Turn)

_OPEN = (Open, Holding, Asking, Cancelling)
_CLOSED = (Resting, Starting)
_ANY = (*_CLOSED, *_OPEN)


def _as(target: type[Target], turn: Turn, **data: Any) -> Target:
    """The next state, with what it shares with the last one and nothing else of that."""
    shared: dict[str, Any] = {"number": turn.number, "at": turn.at, "ending": turn.ending, "watched": turn.watched}
    if issubclass(target, InTurn) and not isinstance(turn, Resting):
        shared["by"] = turn.by
        if _is_stalled(turn):
            shared |= {"stalled": True, "effect": turn.effect}
    return target(**shared | data)


def _is_stalled(turn: Turn) -> bool:
    return isinstance(turn, InTurn) and turn.stalled


def _going_on(turn: Turn, **data: Any) -> Turn:
    """After a hold or a question."""
    return _as(Cancelling if _is_stalled(turn) else Open, turn, **data)


def _wanted(turn: Turn, wanted: d.StartRequested | d.ResumeRequested) -> Turn:
    by_person = wanted.by_person or (isinstance(turn, Starting) and turn.by == "person")
    return _as(Starting, turn, at=wanted.at, by="person" if by_person else "us", wake=True, watched=True)


def _opened(turn: Turn, started: i.TurnStarted) -> Turn:
    by = "person" if started.by_person else turn.by if isinstance(turn, Starting) else "host"
    watched = not started.late or (isinstance(turn, Starting) and turn.watched)
    return Open(
        number=started.turn, at=started.at, by=by, ending=turn.ending if by == "host" else None, watched=watched
    )


def _rejoined(turn: Turn, now: i.Rejoined) -> Turn:
    """A turn that the host no longer has is left open here, for the session to declare it lost."""
    if not now.turn_open:
        turn = replace(turn, number=now.turn, ending=now.ending if now.turn > turn.number else turn.ending)
        turn = replace(turn, watched=turn.watched or bool(now.running.jobs or now.running.subagents))
        left_behind = now.person_waits and isinstance(turn, Resting) and turn.ending == "completed"
        return _as(Starting, turn) if left_behind else turn
    if now.turn != turn.number or isinstance(turn, _CLOSED):
        turn = _opened(turn, i.TurnStarted(at=now.at, turn=now.turn))
    if turn.ending == "stopped" and now.running.goal_armed:  # as at the gate, which it passed without us
        turn = _taken_by_person(turn, now)
    if now.waiting_on:
        turn = turn if isinstance(turn, Asking) else _as(Asking, turn, at=now.at, on=now.waiting_on)
        return replace(turn, watched=True)
    return replace(_going_on(turn) if isinstance(turn, Asking) else turn, at=now.at, watched=True)


def _taken_by_person(turn: Turn, _: Event) -> Turn:
    return replace(turn, by="person", ending=None)


def _step_asked(turn: Turn, asked: i.StepAsked) -> Turn:
    if asked.goal_armed:  # every stop disarms a goal, so a person has armed it since
        turn = _taken_by_person(turn, asked)
    if isinstance(turn, (Open, Cancelling)) or (isinstance(turn, Holding) and turn.step == asked.step):
        return replace(turn, at=asked.at)
    return _going_on(turn, at=asked.at)


def _step_finished(turn: Turn, step: i.StepFinished) -> Turn:
    if isinstance(turn, (Open, Cancelling)) or (isinstance(turn, Holding) and step.step < turn.step):
        return replace(turn, at=step.at, ending=None)
    return _going_on(turn, at=step.at, ending=None)


def _ended(turn: Open | Holding | Asking | Cancelling, ended: i.TurnEnded) -> Turn:
    ending: Ending | None
    if ended.outcome == "completed":
        ending = "completed"
    elif ended.outcome == "cancelled":
        stalled = turn.stalled and not ended.by_person
        ending = "failed" if stalled and turn.ending != "stopped" else "stopped"
    elif isinstance(turn, Holding):
        ending = "held" if turn.purpose in ("handoff", "stop", "loop") and turn.ending != "stopped" else turn.ending
    else:  # nobody was left waiting by a wake-up that the host refused in a session that was over
        ending = turn.ending if turn.ending in ("stopped", "completed") else "blocked"
    return _as(Resting, turn, at=ended.at, ending=ending)


def _broken(turn: Turn, incident: Incident) -> Turn:
    if isinstance(turn, Resting):  # what it had left running is lost
        incident = replace(incident, watched=turn.watched)
    if not isinstance(turn, InTurn):
        return _as(Resting, turn, at=incident.at, ending="failed", incident=incident)
    incident = replace(incident, unanswered=isinstance(turn, Asking), watched=turn.watched)
    # If it did nothing before it broke, the person's stop stands.
    return _as(
        Resting, turn, at=incident.at, ending="stopped" if turn.ending == "stopped" else "failed", incident=incident
    )


def _failed(turn: Turn, failed: i.TurnFailed) -> Turn:
    silent_s = (failed.at - turn.at) / 1000 if failed.silent else 0
    return _broken(
        turn, Incident(failure=failed.failure, at=failed.at, open_tools=failed.open_tools, silent_s=silent_s)
    )


def _lost(turn: Turn, lost: d.TurnLost) -> Turn:
    return _broken(turn, Incident(failure=Failure(lost.code), at=lost.at, unanswered=lost.unanswered))


def _probing(turn: Turn, probe: d.ProbeRequested) -> Turn:
    return replace(turn if isinstance(turn, Open) else _as(Open, turn, stalled=False), effect=probe.effect)


def _left_to_run(turn: Turn, moved_at: int) -> Turn:
    if isinstance(turn, Holding | Asking):
        return replace(turn, stalled=False, effect=None)
    return replace(turn if isinstance(turn, Open) else _as(Open, turn, stalled=False), at=moved_at, effect=None)


def _effect_over(turn: Turn, outcome: i.Outcome) -> Turn:
    """After a refusal the clock starts again, or the same would be asked for at once."""
    if outcome.effect != turn.effect:
        return turn
    return _left_to_run(turn, outcome.at) if isinstance(outcome, i.EffectFailed) else replace(turn, effect=None)


def _briefed(turn: Turn, brief: d.BriefRequested) -> Turn:
    return _as(Resting, turn, ending="held" if brief.unfinished and turn.ending != "stopped" else turn.ending)


def _reopened(turn: Turn, _: Event) -> Turn:
    """Its cut work went to the successor, so it counts as stopped and waits for the person."""
    is_theirs = isinstance(turn, InTurn) and turn.by == "person"
    return turn if is_theirs or turn.ending == "completed" else replace(turn, ending="stopped")


def _stopped(turn: Turn, _: Event) -> Turn:
    return replace(turn, by="host") if isinstance(turn, InTurn) else _as(Resting, turn)


Row = tuple[tuple[type[Turn], ...], tuple[type[Event], ...], Callable[[Any, Any], Turn]]

# Sources, events, and the next state. Any other pair leaves the turn as it is.
# fmt: off
TABLE: tuple[Row, ...] = (
    ((Resting,), (i.PersonSpoke,), lambda turn, spoke: _as(Starting, turn, at=spoke.at, watched=False)),
    ((Starting,), (i.PersonSpoke,), lambda turn, spoke: replace(turn, at=spoke.at, by="person")),
    (_CLOSED, (d.StartRequested, d.ResumeRequested), _wanted),
    ((Starting,), (d.StartAbandoned,),
        lambda turn, off: _as(Resting, turn, ending="stopped" if off.vetoed else turn.ending)),
    ((Resting,), (i.HandoffAsked, i.ResumeAsked, i.CheckSet), lambda turn, asked: replace(turn, at=asked.at)),
    (_CLOSED, (d.BriefRequested,), _briefed),
    (_CLOSED, (i.PersonStopped,), lambda turn, _: _as(Resting, turn, ending="stopped")),
    (_ANY, (d.Reopened,), _reopened),
    (_ANY, (i.TurnStarted,), _opened),
    (_ANY, (i.Rejoined,), _rejoined),
    (_OPEN, (i.PersonSpoke,), _taken_by_person),
    (_OPEN, (d.StartRequested, d.ResumeRequested),
        lambda turn, start: _taken_by_person(turn, start) if start.by_person else turn),
    (_OPEN, (i.PersonStopped,), lambda turn, _: replace(turn, by="host", ending="stopped")),
    (_OPEN, (i.StepAsked,), _step_asked),
    (_OPEN, (i.StepFinished,), _step_finished),
    ((Open, Cancelling), (d.HoldRequested,),
        lambda turn, hold: _as(Holding, turn, step=hold.step, purpose=hold.purpose)),
    ((Open, Holding, Cancelling), (i.WaitStarted,), lambda turn, wait: _as(Asking, turn, at=wait.at, on=wait.on)),
    ((Asking,), (d.Notified,), lambda turn, news: replace(turn, told=turn.told or news.about == "waiting")),
    ((Asking,), (i.WaitEnded,), lambda turn, wait: _going_on(turn, at=wait.at)),
    ((Open, Holding), (d.ProbeRequested,), _probing),
    (_OPEN, (i.Probed,), lambda turn, probed: _left_to_run(turn, max(probed.moved_at, turn.at))),
    ((Open,), (i.HostRetrying,), lambda turn, wait: replace(turn, retry_at=wait.due)),
    ((Open,), (d.StallFound,), lambda turn, stall: _as(Cancelling, turn, effect=stall.effect, stalled=True)),
    (_OPEN, (i.EffectDone, i.EffectFailed), _effect_over),
    (_OPEN, (i.TurnEnded,), _ended),
    (_OPEN, (i.TurnFailed,), _failed),
    (_ANY, (d.TurnLost,), _lost),
    (_ANY, (d.Stopped,), _stopped),
    (_ANY, (i.ShutDown,), lambda turn, _: replace(turn, watched=False)),
)
# fmt: on

MOVES = {(source, event): move for sources, events, move in TABLE for source in sources for event in events}
