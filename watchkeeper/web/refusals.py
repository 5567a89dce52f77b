"""An error as its caller can read it: a page for a browser that went to the address, and JSON for anything else."""

from base64 import b64encode
from hashlib import sha256

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response

from watchkeeper.locales import Say, language_of
from watchkeeper.web.context import json_response, say_of
from watchkeeper.web.dashboard.page import TEMPLATES, prefix_of

# In the page itself, since our style sheets need the login too.
_STYLE = "body { max-width: 36em; margin: 15vh auto; padding: 0 1em; font: 16px/1.5 system-ui, sans-serif }"
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'; "
    "frame-ancestors 'self'"
)


def _wants_page(request: HTTPConnection) -> bool:
    return "text/html" in request.headers.get("accept", "")


def say_to(request: HTTPConnection) -> Say:
    if _wants_page(request):
        return Say(language_of(request.query_params.get("lang"), request.headers.get("accept-language"))).of(
            say_of(request).host
        )
    return say_of(request)


def refusal(request: HTTPConnection, error: str, status: int) -> Response:
    if not _wants_page(request):
        return json_response({"error": error}, status)
    overview = None if status in (401, 403) else f"{prefix_of(request)}/"
    page = TEMPLATES.get_template("refusal.html").render(t=say_to(request), error=error, overview=overview, css=_STYLE)
    return HTMLResponse(page, status, {"content-security-policy": _POLICY})
