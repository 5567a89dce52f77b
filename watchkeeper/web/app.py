"""The supervisor's one port: the API, the dashboard and each host's own routes."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from actors.host import HostError, HostUnavailable
from actors.session import ActorCrashed
from actors.supervisor import CommandDeclined
from eventstore.log import StorageError
from eventstore.reader import UnknownSession
from watchkeeper.errors import UserError
from watchkeeper.explain.reasons import reason_text
from watchkeeper.home import Home
from watchkeeper.locales import Say
from watchkeeper.passes import Passes
from watchkeeper.roster import Roster
from watchkeeper.web import (
    answers,
    checks,
    dashboard,
    dock,
    endings,
    forget,
    handoffs,
    health,
    notes,
    pauses,
    report,
    sessions,
    start,
)
from watchkeeper.web.guard import Guard
from watchkeeper.web.refusals import refusal, say_to

_API = (answers, checks, endings, forget, handoffs, health, notes, pauses, report, sessions, start)
API_ROUTES = [route for part in _API for route in part.routes]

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


def _words(error: Exception, say: Say) -> str:
    if isinstance(error, HTTPException):
        return say("There is nothing at this address.") if error.detail == "Not Found" else say.again(error.detail)
    if isinstance(error, HostUnavailable):
        return say("{host} is not connected. `watchkeeper doctor` may say why.")
    if isinstance(error, CommandDeclined):
        return say("Nothing was done: {reason}.", reason=reason_text(error.reason, say))
    return say.again(error)


async def _explain(request: Request, error: Exception) -> Response:
    statuses = (_STATUS_OF[kind] for kind in type(error).__mro__ if kind in _STATUS_OF)
    status = error.status_code if isinstance(error, HTTPException) else next(statuses)
    return refusal(request, _words(error, say_to(request)), status)


def create_app(hosts: Roster, home: Home, token: str) -> Starlette:
    app = Starlette(
        routes=[
            *(route for adapter in hosts.adapters.values() for route in adapter.routes()),
            *API_ROUTES,
            *dashboard.routes,
            *dock.routes,
        ],
        middleware=[Middleware(Guard, token=token, passes=Passes(home))],
        exception_handlers=dict.fromkeys([HTTPException, *_STATUS_OF], _explain),
    )
    app.state.supervisor, app.state.hosts, app.state.home = hosts.supervisor, hosts, home
    return app
