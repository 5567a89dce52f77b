"""The hosts' models, for trying rules against them."""

from starlette.requests import Request
from starlette.responses import Response

from machines.policy.trial import Catalog
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.web.context import ask_each, hosts_of, json_response, named_host

_ANSWER_S = 3


async def _catalog(host: Adapter) -> Catalog:
    models, default = await host.models(), await host.default_gauge()
    return Catalog((default and default[0]) or None, {model: host.capacity_of(model) for model in models})


async def catalog_of(request: Request) -> Catalog | None:
    """None if the host does not say."""
    host = named_host(request)
    return (await ask_each([host], _catalog, _ANSWER_S)).get(host.name)


async def all_models(request: Request) -> list[str]:
    catalogs = await ask_each(hosts_of(request).adapters.values(), _catalog, _ANSWER_S)
    return list(dict.fromkeys(model for catalog in catalogs.values() for model in catalog.models))


async def models(request: Request) -> Response:
    return json_response(await catalog_of(request))
