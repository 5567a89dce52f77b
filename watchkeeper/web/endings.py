"""The routes behind `wait` and `stop`."""

from functools import partial

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.supervisor import decline_if_imported
from watchkeeper.ending import Follower, Result
from watchkeeper.errors import UserError
from watchkeeper.explain.results import last_answer
from watchkeeper.explain.status import status_of
from watchkeeper.web.context import (
    Body,
    await_host_of,
    body_of,
    hosts_of,
    json_response,
    session_to_act_on,
    supervisor_of,
)
from watchkeeper.web.sessions import SESSION, status_response

_TURN_ENDS_WITHIN_S = 30


async def _until_hung_up(request: Request, scope: anyio.CancelScope) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


async def wait(request: Request) -> Response:
    timeout_ms = request.query_params.get("timeout_ms")
    if timeout_ms is not None and not (timeout_ms.isdecimal() and len(timeout_ms) < 20):
        raise UserError("timeout_ms must be a whole number of milliseconds.")
    chain = Follower(hosts_of(request), await session_to_act_on(request))
    result: Result | None = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_until_hung_up, request, tasks.cancel_scope)
        result = await chain.end(None if timeout_ms is None else int(timeout_ms) / 1000)
        tasks.cancel_scope.cancel()
    if result:
        await request.app.state.changes.logged(chain.state)
    row = msgspec.structs.asdict(status_of(chain.state, supervisor_of(request).now()))
    answer = last_answer(supervisor_of(request).log.reader, chain.state)
    return json_response(row | {"result": result or "timeout", "answer": answer})


async def stop(request: Request) -> Response:
    await body_of(request, Body)
    supervisor, hosts = supervisor_of(request), hosts_of(request)
    chain = Follower(hosts, await session_to_act_on(request))
    decline_if_imported(chain.state)
    await await_host_of(request, chain.state.session)
    if await chain.result() == "done":  # a stop would make it "cancelled"
        return status_response(request, chain.state.session, stopped=False)
    stopped = None
    while (session := chain.state.session) != stopped:  # a successor may have taken over meanwhile
        turn = chain.state.turn.number
        await hosts.of(session).stop(stopped := session)
        await supervisor.caught_up(session)
        with anyio.move_on_after(_TURN_ENDS_WITHIN_S):
            await supervisor.until(partial(_is_over, chain, turn))
    return status_response(request, session, stopped=True)


def _is_over(chain: Follower, turn: int) -> bool:
    return not chain.state.turn_open or chain.state.turn.number != turn


routes = [
    Route(f"{SESSION}/wait", wait),
    Route(f"{SESSION}/stop", stop, methods=["POST"]),
]
