"""The route behind `forget`."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchkeeper.errors import UserError
from watchkeeper.upkeep.forget import forget
from watchkeeper.web.context import Body, body_of, home_of, json_response, supervisor_of


class _Forget(Body, frozen=True):
    session: str | None = None
    older_than_ms: Annotated[int, Meta(ge=0)] | None = None


async def forget_chains(request: Request) -> Response:
    body, supervisor = await body_of(request, _Forget), supervisor_of(request)
    if (body.session is None) == (body.older_than_ms is None):
        raise UserError("Name either a session or an age.")
    sessions = [supervisor.log.reader.resolve(body.session)] if body.session is not None else []
    log, home = supervisor.log, home_of(request)
    return json_response(await forget(log, home, sessions, body.older_than_ms, in_step=supervisor.forgetting))


routes = [Route("/api/forget", forget_chains, methods=["POST"])]
