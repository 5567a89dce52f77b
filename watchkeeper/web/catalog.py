"""The hosts' models, for trying rules against them."""

from starlette.requests import Request
from starlette.responses import Response

from machines.policy.trial import Catalog
from watchkeeper.hosts import known
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.web.context import ask_each, hosts_of, json_response

_ANSWER_S = 3


async def _catalog(host: Adapter) -> Catalog:
    models, default = await host.models(), await host.default_gauge()
    return Catalog((default and default[0]) or None, {model: host.capacity_of(model) for model in models})


async def catalog_of(request: Request) -> Catalog | None:
    """Of the host that the address names, or else the usual one. None if it does not say."""
    hosts = hosts_of(request)
    name = known(request.query_params.get("host", hosts.usual()))
    return (await ask_each([hosts.adapters[name]], _catalog, _ANSWER_S)).get(name)


async def all_models(request: Request) -> list[str]:
    catalogs = await ask_each(hosts_of(request).adapters.values(), _catalog, _ANSWER_S)
    return list(dict.fromkeys(model for catalog in catalogs.values() for model in catalog.models))


async def models(request: Request) -> Response:
    return json_response(await catalog_of(request))
