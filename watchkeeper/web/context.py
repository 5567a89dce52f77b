"""What a route needs: the supervisor, the home, the session that the path names, and JSON in and out."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import anyio
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from actors.host import HostError, HostUnavailable, SessionFacts
from actors.supervisor import Supervisor
from eventstore.errors import UnknownSession
from machines.state import State
from watchkeeper.explain.reasons import reason_text
from watchkeeper.home import Home
from watchkeeper.hosts import known
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.locales import Say, language_of
from watchkeeper.notes.checks import refusal
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.roster import Roster

T = TypeVar("T")

HOST_ANSWER_S = 5
MAX_BODY_BYTES = 4 * 1024 * 1024


class Body(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


def supervisor_of(request: HTTPConnection) -> Supervisor:
    supervisor: Supervisor = request.app.state.supervisor
    return supervisor


def hosts_of(request: HTTPConnection) -> Roster:
    hosts: Roster = request.app.state.hosts
    return hosts


def about_host(request: HTTPConnection, name: str) -> str:
    """From now on, {host} in this request's sentences and errors is that one."""
    request.state.host = name
    return name


def named_host(request: HTTPConnection) -> Adapter:
    """The one that the address names, or else the usual one."""
    hosts = hosts_of(request)
    return hosts.adapters[known(request.query_params.get("host", hosts.usual()))]


def about_session(request: HTTPConnection, session: str) -> str:
    about_host(request, hosts_of(request).name_of(session))
    return session


def secrets_of(request: HTTPConnection) -> SecretStore:
    secrets: SecretStore = request.app.state.supervisor.secrets
    return secrets


def home_of(request: HTTPConnection) -> Home:
    home: Home = request.app.state.home
    return home


def say_of(request: HTTPConnection) -> Say:
    """The API speaks English unless the address asks for another language."""
    return Say(language_of(request.query_params.get("lang"))).of(getattr(request.state, "host", ""))


async def await_host(request: Request, name: str) -> None:
    """It may be starting, or restarting. Raises `HostUnavailable`."""
    if not await hosts_of(request).within_reason(about_host(request, name), lambda: supervisor_of(request).is_up(name)):
        raise HostUnavailable


async def await_host_of(request: Request, session: str) -> None:
    """The same for the connection that the session is on."""
    hosts = hosts_of(request)
    if not await hosts.within_reason(hosts.name_of(session), lambda: hosts.supervisor.reaches(session)):
        raise HostUnavailable


async def ask_each(hosts: Iterable[Adapter], ask: Callable[[Adapter], Awaitable[T]], within_s: float) -> dict[str, T]:
    """The answers that come in time, by host and in the hosts' order. None waits for another."""
    asked, answers = list(hosts), {}

    async def ask_one(host: Adapter) -> None:
        with anyio.move_on_after(within_s), suppress(HostUnavailable, HostError):
            answers[host.name] = await ask(host)

    async with anyio.create_task_group() as tasks:
        for host in asked:
            tasks.start_soon(ask_one, host)
    return {host.name: answers[host.name] for host in asked if host.name in answers}


def state_of(request: Request, session: str) -> State:
    return supervisor_of(request).state(session) or State(session=session)


def session_of(request: Request) -> str:
    """The path's {session} may be an id, a unique prefix or a title."""
    return about_session(request, supervisor_of(request).log.reader.resolve(request.path_params["session"]))


async def session_to_act_on(request: Request) -> str:
    """The same, or by its whole id a session that a host has and that has not stirred since we began to watch."""
    supervisor, named = supervisor_of(request), request.path_params["session"]

    async def look_up(host: Adapter) -> SessionFacts | None:
        facts = await host.facts(named)
        if facts and not facts.subagent:
            await host.introduce(named)
            await supervisor.until(lambda: supervisor.log.reader.session(named))
        return facts

    with suppress(UnknownSession):
        return session_of(request)
    for facts in (await ask_each(hosts_of(request).adapters.values(), look_up, HOST_ANSWER_S)).values():
        if facts and facts.subagent:
            raise HTTPException(422, reason_text(refusal("", (), facts), say_of(request)))
    return session_of(request)


async def body_of(request: Request, kind: type[T]) -> T:
    """An empty body counts as {}."""
    too_large = HTTPException(413, f"The request is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    try:
        return msgspec.json.decode(body.decode("utf-8-sig") or "{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"The request's body cannot be used: {error}") from error


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
