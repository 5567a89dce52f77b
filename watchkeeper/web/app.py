"""The supervisor's one port: the API, the dashboard and the plugin's socket."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import WebSocketRoute

from actors.host import HostError, HostUnavailable
from actors.session import ActorCrashed
from actors.supervisor import CommandDeclined, Supervisor
from eventstore.log import StorageError
from eventstore.reader import UnknownSession
from watchkeeper.errors import UserError
from watchkeeper.explain.reasons import reason_text
from watchkeeper.home import Home
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.passes import Passes
from watchkeeper.web import checks, control, dashboard, dock, importing, notes, report
from watchkeeper.web.context import json_response, say_of
from watchkeeper.web.guard import PLUGIN_PATH, Guard

_STATUS_OF: dict[type[Exception], int] = {
    UserError: 400,
    ClientDisconnect: 400,
    UnknownSession: 404,
    CommandDeclined: 409,
    HostError: 422,
    ActorCrashed: 500,
    HostUnavailable: 503,
    StorageError: 507,
}


async def _explain(request: Request, error: Exception) -> Response:
    say = say_of(request)
    if isinstance(error, HTTPException):
        return json_response({"error": say.again(error.detail)}, error.status_code)
    status = next(_STATUS_OF[kind] for kind in type(error).__mro__ if kind in _STATUS_OF)
    if isinstance(error, HostUnavailable):
        return json_response({"error": say("{host} is not connected. `watchkeeper doctor` may say why.")}, status)
    if isinstance(error, CommandDeclined):
        return json_response(
            {"error": say("Nothing was done: {reason}.", reason=reason_text(error.reason, say))}, status
        )
    return json_response({"error": say.again(error)}, status)


def create_app(supervisor: Supervisor, host: DshHost, home: Home, token: str, host_within_s: float = 0) -> Starlette:
    """`host_within_s` is how long a request that needs DSH waits for it."""
    app = Starlette(
        routes=[
            WebSocketRoute(PLUGIN_PATH, host.serve_plugin),
            *control.routes,
            *checks.routes,
            *dashboard.routes,
            *dock.routes,
            *notes.routes,
            *importing.routes,
            *report.routes,
        ],
        middleware=[Middleware(Guard, token=token, passes=Passes(home))],
        exception_handlers=dict.fromkeys([HTTPException, *_STATUS_OF], _explain),
    )
    app.state.supervisor, app.state.host, app.state.home = supervisor, host, home
    app.state.host_within_s = host_within_s
    return app
