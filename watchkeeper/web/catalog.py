"""The host's models, for trying rules against them."""

from contextlib import suppress

import anyio
from starlette.requests import Request
from starlette.responses import Response

from actors.host import HostError, HostUnavailable
from machines.policy.trial import Catalog
from watchkeeper.web.context import host_of, json_response

_ANSWER_S = 3


async def catalog_of(request: Request) -> Catalog | None:
    """None if the host does not say."""
    host = host_of(request)
    with anyio.move_on_after(_ANSWER_S), suppress(HostUnavailable, HostError):
        models, default = await host.models(), await host.default_gauge()
        return Catalog((default and default[0]) or None, {model: host.capacity_of(model) for model in models})
    return None


async def models(request: Request) -> Response:
    return json_response(await catalog_of(request))
