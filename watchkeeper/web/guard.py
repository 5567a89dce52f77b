"""Lets in only requests that name this machine, come from no other site, and carry a pass or, to read, the token."""

import hashlib
import hmac
import re

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from watchkeeper.passes import UNUSED_DAYS, Passes
from watchkeeper.web.refusals import refusal, say_to

_PLUGIN_PATH = re.compile(r"/plugin(/[a-z]+)?")
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_READING = ("GET", "HEAD")
_READS_ONLY = (
    "The token in endpoint.json only reads, because a sandboxed agent can get it too. "
    "To act, send what `watchkeeper pass` prints in its place."
)
# Behind DSH's proxy these pages share DSH's origin and login, so nothing that a session wrote may ever run.
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def login_address(port: int, passes: Passes) -> str:
    return f"http://127.0.0.1:{port}/?token={passes.make()}"


class Guard:
    def __init__(self, app: ASGIApp, token: str, passes: Passes) -> None:
        self._app = app
        self._token = token
        self._passes = passes
        # A browser keeps cookies by host and not by port, so each home has a name of its own.
        self._cookie = f"watchkeeper-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await (answer or self._app)(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        say = say_to(request)
        if host.partition(":")[0].lower() not in _LOOPBACK_NAMES:
            return refusal(request, say("watchkeeper answers only as 127.0.0.1 or localhost."), 403)
        if origin is not None and origin != f"http://{host}":
            return refusal(request, say("Requests from other sites are refused."), 403)
        if request.scope["type"] == "websocket" and _PLUGIN_PATH.fullmatch(request.scope["path"]):
            return None  # pairing turns strangers away
        if (login := request.query_params.get("token")) and self._passes.admits(login):
            return self._log_in(request, login)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if any(self._passes.admits(word) for word in (bearer, request.cookies.get(self._cookie)) if word):
            return None
        if hmac.compare_digest(bearer.encode(), self._token.encode()):
            return None if request.scope.get("method") in _READING else refusal(request, _READS_ONLY, 403)
        return refusal(request, say("Not logged in. Open the address that `watchkeeper login` prints."), 401)

    def _log_in(self, request: HTTPConnection, word: str) -> Response:
        response = RedirectResponse(request.url.remove_query_params("token"), 303)
        response.set_cookie(self._cookie, word, UNUSED_DAYS * 86400, httponly=True, samesite="strict")
        return response
