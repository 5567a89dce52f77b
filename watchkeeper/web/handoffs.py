"""The routes behind `handoff` and `brief`."""

from typing import Annotated

from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.supervisor import decline_if_imported
from machines.events import inputs as i
from machines.state import State
from watchkeeper.briefs.writer import Writer
from watchkeeper.briefs.writers import Writers
from watchkeeper.errors import UserError
from watchkeeper.hosts import written
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.web.context import (
    Body,
    body_of,
    hosts_of,
    json_response,
    session_of,
    session_to_act_on,
    state_of,
    supervisor_of,
)
from watchkeeper.web.sessions import SESSION, command_response, status_response


class _Direction(Body, frozen=True):
    note: str = ""


class _Handoff(_Direction, frozen=True):
    brief: str = ""
    preset: Annotated[str, Meta(max_length=200)] | None = None
    as_of: Annotated[int, Meta(ge=0)] | None = None


class _Switch(Body, frozen=True):
    enabled: bool


async def _check_preset(host: Adapter, preset: str) -> None:
    """Found out later, a mistyped name would have stopped the session and paid for a brief."""
    if preset not in (presets := await host.presets()):
        raise UserError(f'{written(host.name)} has no preset "{preset}". It has: {", ".join(presets) or "none"}.')


def _writer(request: Request, state: State) -> Writer:
    """The actors' own, which must know what the person was shown."""
    writers: Writers = request.app.state.supervisor.briefs
    return writers.of(state)


async def handoff(request: Request) -> Response:
    body = await body_of(request, _Handoff)
    if (body.as_of is None) == bool(body.brief.strip()):
        raise UserError("An edited brief needs both its text and the `as_of` that came with the preview.")
    supervisor = supervisor_of(request)
    if body.preset is not None and supervisor.reaches(session := await session_to_act_on(request)):
        await _check_preset(hosts_of(request).of(session), body.preset)
    asked = i.HandoffAsked(
        at=supervisor.now(), direction=body.note, edited_brief=body.brief, edited_as_of=body.as_of, preset=body.preset
    )
    return await command_response(request, asked)


async def handoff_preview(request: Request) -> Response:
    body = await body_of(request, _Direction)
    state = state_of(request, await session_to_act_on(request))
    decline_if_imported(state)
    brief, as_of = await _writer(request, state).preview(state, body.note)
    return json_response({"brief": brief, "as_of": as_of})


async def brief(request: Request) -> Response:
    """Without the model's summary."""
    state = state_of(request, session_of(request))
    decline_if_imported(state)
    text, _ = await _writer(request, state).preview(state, ask_model=False)
    return json_response({"brief": text})


async def handoff_wait(request: Request) -> Response:
    """Answers when no handoff is under way any more, however it ended."""
    session = session_of(request)
    await supervisor_of(request).until(lambda: state_of(request, session).handoff is None)
    return status_response(request, session)


async def handoff_cancel(request: Request) -> Response:
    return await command_response(request, i.HandoffCancelAsked(at=supervisor_of(request).now()))


async def handoff_auto(request: Request) -> Response:
    switch = i.AutoHandoffSet(at=supervisor_of(request).now(), enabled=(await body_of(request, _Switch)).enabled)
    return await command_response(request, switch, to_live_end=True)


routes = [
    Route(f"{SESSION}/brief", brief),
    Route(f"{SESSION}/handoff", handoff, methods=["POST"]),
    Route(f"{SESSION}/handoff/preview", handoff_preview, methods=["POST"]),
    Route(f"{SESSION}/handoff/wait", handoff_wait),
    Route(f"{SESSION}/handoff/cancel", handoff_cancel, methods=["POST"]),
    Route(f"{SESSION}/handoff/auto", handoff_auto, methods=["POST"]),
]
