"""The morning report, as JSON."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchkeeper.explain.report import report_of
from watchkeeper.web.context import json_response, say_of
from watchkeeper.web.dashboard.page import Page, in_thread

_PERIOD_MS = 12 * 3_600_000


async def report(request: Request) -> Response:
    def view(page: Page) -> Response:
        since, redact = page.number("since"), page.choice("redact", ("true", "false")) == "true"
        start = page.now - _PERIOD_MS if since is None else since
        return json_response(report_of(page.reader, start, page.now, say=say_of(request), redact=redact))

    return await in_thread(request, view)


routes = [Route("/api/report", report)]
