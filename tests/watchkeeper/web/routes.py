"""Every route of the app, so that a new one is tested without being listed."""

import re
from unittest.mock import MagicMock, Mock

from starlette.routing import Mount, WebSocketRoute

from watchkeeper.hosts import HOSTS, setup_of
from watchkeeper.web.app import create_app


def _routes():
    adapters = {name: setup_of(name).adapter(MagicMock(), "token", None, {}) for name in HOSTS}
    return create_app(Mock(adapters=adapters), MagicMock(), "token").routes


def requests(session="any"):
    """A method and a path for each."""
    for route in _routes():
        path = re.sub(r"\{.*?\}", "any", route.path.replace("{session}", session))
        if isinstance(route, Mount):
            yield "GET", f"{path}/any"
        elif not isinstance(route, WebSocketRoute):
            yield from ((method, path) for method in sorted(route.methods - {"HEAD"}))


def sockets():
    return [route.path for route in _routes() if isinstance(route, WebSocketRoute)]
