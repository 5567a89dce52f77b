"""The dashboard: pages rendered here, which refresh themselves when the log grows. Buttons use the API."""

import mimetypes
from pathlib import Path

from starlette.responses import FileResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from watchkeeper.web.dashboard import activity, live, overview, rules, session
from watchkeeper.web.dashboard.page import page

# Windows takes these from its registry, where they are often text/plain. A browser would then refuse the files.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")

# The dock and the dashboard keep the files of a draft in the same way.
_SHELF = Path(__file__).parents[2] / "hosts/dsh/plugin/dock/shelf.js"

routes: list[BaseRoute] = [
    Route("/", page(overview.chains)),
    Route("/report", page(overview.report)),
    Route("/sessions/{session}", page(session.show)),
    Route("/sessions/{session}/export", page(session.export)),
    Route("/activity", page(activity.show)),
    Route("/rules", rules.show),
    Route("/rules/try", rules.try_error, methods=["POST"]),
    Route("/rules/preview", rules.preview, methods=["POST"]),
    Route("/rules/save", rules.save, methods=["POST"]),
    Route("/live", live.changes),
    Route("/static/shelf.js", lambda _: FileResponse(_SHELF)),
    Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
]
