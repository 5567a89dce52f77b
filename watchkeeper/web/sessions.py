"""A session's status, with which most routes answer."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from machines.events import inputs as i
from watchkeeper.explain.status import status_of
from watchkeeper.web.context import json_response, session_of, session_to_act_on, state_of, supervisor_of

SESSION = "/api/sessions/{session}"


def status_response(request: Request, session: str, **more: object) -> Response:
    row = status_of(state_of(request, session), supervisor_of(request).now())
    return json_response(msgspec.structs.asdict(row) | more)


async def command_response(request: Request, command: i.Command, *, to_live_end: bool = False) -> Response:
    supervisor = supervisor_of(request)
    step = await (supervisor.tell_chain if to_live_end else supervisor.command)(
        await session_to_act_on(request), command
    )
    return status_response(request, step.state.session)


async def status(request: Request) -> Response:
    return status_response(request, session_of(request))


routes = [Route(SESSION, status)]
