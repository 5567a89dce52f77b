"""How the supervisor and its hosts are, and how a browser gets in to them."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchkeeper.hosts import FIRST_HOST
from watchkeeper.passes import Passes
from watchkeeper.upkeep.health import Health, HostHealth
from watchkeeper.web import catalog
from watchkeeper.web.context import about_host, home_of, hosts_of, json_response, named_host, supervisor_of
from watchkeeper.web.guard import login_address


async def health(request: Request) -> Response:
    supervisor, hosts = supervisor_of(request), hosts_of(request)

    def of(name: str) -> HostHealth | None:
        models = dict(hosts.adapters[name].known_models)
        return next((HostHealth(each.version, each.missing, models) for each in hosts.joined(name)), None)

    storage_error = str(supervisor.storage_error) if supervisor.storage_error else None
    in_use = {name: of(name) for name in hosts.in_use()}
    return json_response(
        Health(supervisor.policy.version, supervisor.all_paused, storage_error, of(FIRST_HOST), in_use, hosts.usual())
    )


async def obstacles(request: Request) -> Response:
    host = named_host(request)
    about_host(request, host.name)
    return json_response(await host.obstacles(home_of(request).root))


async def login(request: Request) -> Response:
    dashboard = login_address(request.scope["server"][1], Passes(home_of(request)))
    pages = {
        name: next((each.login_url for each in adapter.connections if each.login_url), None)
        for name, adapter in hosts_of(request).adapters.items()
    }
    return json_response({"dashboard": dashboard, **pages})


routes = [
    Route("/api/health", health),
    Route("/api/models", catalog.models),
    Route("/api/obstacles", obstacles),
    Route("/api/login", login, methods=["POST"]),
]
