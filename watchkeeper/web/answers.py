"""The routes behind `answer`, `approve` and `deny`."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn

import anyio
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.supervisor import CommandDeclined
from eventstore.ids import IMPORTED
from eventstore.reader import Reader
from machines import asking, requests
from machines.events import decisions as d
from machines.events import inputs as i
from watchkeeper import replies
from watchkeeper.explain.activity import sentence
from watchkeeper.locales import Say
from watchkeeper.web.context import (
    about_session,
    await_host_of,
    body_of,
    json_response,
    say_of,
    state_of,
    supervisor_of,
)

_TAKEN_WITHIN_S = 30


class _Body(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    via: i.Via = "api"


class _Choice(asking.Choice, forbid_unknown_fields=True):
    pass


class _Denial(_Body, frozen=True):
    feedback: str = ""


class _Answers(_Body, frozen=True):
    answers: tuple[str | _Choice, ...]


async def approve(request: Request) -> Response:
    return await _reply(request, await body_of(request, _Body), replies.approval_of)


async def deny(request: Request) -> Response:
    body = await body_of(request, _Denial)
    return await _reply(request, body, lambda asked: replies.denial_of(asked, body.feedback))


async def answer(request: Request) -> Response:
    body = await body_of(request, _Answers)
    return await _reply(request, body, lambda asked: replies.answer_to(asked, body.answers))


async def _reply(request: Request, body: _Body, reply_to: Callable[[asking.Request], asking.Reply]) -> Response:
    """A success means that the host has taken this very answer."""
    supervisor, named = supervisor_of(request), request.path_params["request"].strip().lower()
    reader = supervisor.log.reader
    session, asked = _find(reader, named, say_of(request))
    state = partial(state_of, request, session)
    about_session(request, session)
    say, reply = say_of(request), reply_to(asked)
    if requests.find(state(), named):
        await await_host_of(request, session)
    given, since = i.AnswerGiven(at=supervisor.now(), request=named, reply=reply, via=body.via), supervisor.last_id
    try:
        step = await supervisor.command(session, given)
    except CommandDeclined as declined:
        if declined.reason.code == "request-is-gone":
            _refuse_as_late(reader, session, named, say)
        raise
    with anyio.move_on_after(_TAKEN_WITHIN_S):
        await supervisor.until(lambda: not (supervisor.reaches(session) and requests.is_being_answered(state(), asked)))

    ending = _ending(reader, session, named, since)
    if ending and ending.how == "relayed":
        return json_response({"request": named, "session": session, "text": sentence(step.cause, say)})
    if ending:
        _refuse_as_late(reader, session, named, say)
    effects = [each.answer.id for each in step.decisions if isinstance(each, d.AnswerPassed)]
    for record in reader.records(session, kinds=[i.EffectFailed], after=since):
        if isinstance(record.event, i.EffectFailed) and record.event.effect in effects:
            raise HTTPException(422, say("{host} refused it: {text}", text=record.event.reason))
    raise HTTPException(503, say("{host} has not confirmed the answer. `watchkeeper status` shows if it still asks."))


def _find(reader: Reader, named: str, say: Say) -> tuple[str, asking.Request]:
    for record in reader.records(kinds=[i.RequestOpened], newest_first=True):
        opened, is_copy = record.event, record.session.endswith(IMPORTED)
        if isinstance(opened, i.RequestOpened) and opened.request.id == named and not is_copy:
            return record.session, opened.request
    raise HTTPException(404, say('No request has the id "{id}". `watchkeeper status` lists the open ones.', id=named))


def _ending(reader: Reader, session: str, named: str, since: int = 0) -> i.RequestClosed | None:
    """The latest, since a question that expires is opened again."""
    for record in reader.records(session, kinds=[i.RequestClosed], after=since, newest_first=True):
        if isinstance(record.event, i.RequestClosed) and record.event.request == named:
            return record.event
    return None


def _answer_passed(reader: Reader, session: str, named: str) -> i.AnswerGiven | None:
    for record in reader.records(session, kinds=[d.AnswerPassed], newest_first=True):
        cause = reader.record(record.cause or 0)
        if cause and isinstance(cause.event, i.AnswerGiven) and cause.event.request == named:
            return cause.event
    return None


def _refuse_as_late(reader: Reader, session: str, named: str, say: Say) -> NoReturn:
    closed = _ending(reader, session, named)
    ending = _answer_passed(reader, session, named) if closed and closed.how == "relayed" else closed
    why = sentence(ending, say) if ending else say("It ended while watchkeeper and {host} were not connected.")
    raise HTTPException(409, say("Nothing was done: request {id} is no longer open. {why}", id=named, why=why))


routes = [
    Route("/api/requests/{request}/answer", answer, methods=["POST"]),
    Route("/api/requests/{request}/approve", approve, methods=["POST"]),
    Route("/api/requests/{request}/deny", deny, methods=["POST"]),
]
