"""The requests that the person can still answer, and the answers on their way to the host."""

from collections.abc import Callable

from msgspec.structs import replace

from machines.asking import OpenRequest, Request
from machines.effects import PassAnswer
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain
from machines.state import State

FOLDS = Folds()


def find(state: State, request: str) -> Request | None:
    """Among the session's own."""
    own = (each.request for each in state.chain.requests if each.session == state.session)
    return next((each for each in own if each.id == request), None)


def is_being_answered(state: State, request: Request) -> bool:
    return any(isinstance(each, PassAnswer) and each.key == request.key for each in state.pending)


def any_untold(state: State) -> bool:
    return any(not (each.told or each.request.expired) for each in state.chain.requests)


def _keeping(state: State, stays: Callable[[OpenRequest], bool]) -> State:
    return in_chain(state, requests=tuple(filter(stays, state.chain.requests))) if state.chain.requests else state


@FOLDS.on(i.RequestOpened)
def _opened(state: State, opened: i.RequestOpened) -> State:
    """Each catch-up repeats it."""
    by_id, request = {each.request.id: each for each in state.chain.requests}, opened.request
    told = request.id in by_id and by_id[request.id].told
    by_id[request.id] = OpenRequest(request=request, session=state.session, told=told)
    return in_chain(state, requests=tuple(by_id.values()))


@FOLDS.on(i.RequestClosed)
def _closed(state: State, closed: i.RequestClosed) -> State:
    return _keeping(state, lambda each: each.request.id != closed.request)


@FOLDS.on(i.Rejoined)
def _rejoined(state: State, now: i.Rejoined) -> State:
    """An answer that was cut off is not sent again: the person was told that it failed, and hours may have passed."""
    state = replace(state, pending=tuple(each for each in state.pending if not isinstance(each, PassAnswer)))
    return _keeping(state, lambda each: each.request.id in now.requests or each.session != state.session)


@FOLDS.on(i.PersonSpoke, i.NoteWritten, i.TurnStarted, i.TaskGiven, i.Arrived)
def _moved_on(state: State, _: i.Input) -> State:
    """A successor shows its predecessor's expired question only for as long as that blocks the work."""
    return _keeping(state, lambda each: each.session == state.session or state.chain.work.question_expired)


@FOLDS.on(d.Notified)
def _told(state: State, news: d.Notified) -> State:
    if news.about != "waiting":
        return state
    return in_chain(state, requests=tuple(replace(each, told=True) for each in state.chain.requests))


@FOLDS.on(d.AnswerPassed)
def _passed(state: State, passed: d.AnswerPassed) -> State:
    return replace(state, pending=(*state.pending, passed.answer))
