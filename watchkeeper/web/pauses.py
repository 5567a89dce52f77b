"""The routes behind `pause` and `resume`."""

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.host import HostUnavailable
from actors.supervisor import CommandDeclined
from machines.events import inputs as i
from machines.vocabulary import provider_of
from watchkeeper.ending import stopped_by_person
from watchkeeper.explain.reasons import reason_text
from watchkeeper.hosts import written
from watchkeeper.locales import ENGLISH
from watchkeeper.web.context import (
    Body,
    about_host,
    body_of,
    hosts_of,
    json_response,
    state_of,
    supervisor_of,
)
from watchkeeper.web.health import health
from watchkeeper.web.sessions import SESSION, command_response


async def pause(request: Request) -> Response:
    return await command_response(request, i.PauseAsked(at=supervisor_of(request).now()), to_live_end=True)


async def resume(request: Request) -> Response:
    return await command_response(request, i.ResumeAsked(at=supervisor_of(request).now()))


async def pause_all(request: Request) -> Response:
    supervisor_of(request).pause_all(True)
    return await health(request)


async def resume_all(request: Request) -> Response:
    supervisor_of(request).pause_all(False)
    return await health(request)


def _why_left(request: Request, session: str) -> str | None:
    state = state_of(request, session)
    if not state.stop or state.working:
        return "it is no longer stopped"
    if stopped_by_person(state):
        return "you stopped it"
    if not supervisor_of(request).reaches(session):
        return f"{written(hosts_of(request).name_of(session))} is not connected"
    if state.held:
        return f"it starts by itself once {state.held.after} has finished"
    return (
        "it asked you something, and a resume would pass for the answer" if state.stop.reason == "unanswered" else None
    )


async def resume_stopped(request: Request) -> Response:
    """Spaced as retries are, or they would trip their provider's limit together."""
    await body_of(request, Body)
    supervisor, hosts = supervisor_of(request), hosts_of(request)
    if not await hosts.within_reason(about_host(request, hosts.usual()), hosts.up):
        raise HostUnavailable
    resumed: list[str] = []
    left: dict[str, str] = {}
    free_at: dict[str, float] = {}
    for session in supervisor.log.reader.stopped():
        provider = provider_of(state_of(request, session).meter.model)
        if not _why_left(request, session):
            await anyio.sleep_until(free_at.get(provider, 0))
        if why := _why_left(request, session):
            left[session] = why
            continue
        try:
            await supervisor.command(session, i.ResumeAsked(at=supervisor.now()))
        except CommandDeclined as declined:
            left[session] = reason_text(declined.reason, ENGLISH.of(hosts.name_of(session)))
        else:
            resumed.append(session)
            free_at[provider] = anyio.current_time() + supervisor.policy.recovery.stagger_s
    return json_response({"resumed": resumed, "left": left})


routes = [
    Route("/api/pause", pause_all, methods=["POST"]),
    Route("/api/resume", resume_all, methods=["POST"]),
    Route("/api/resume/stopped", resume_stopped, methods=["POST"]),
    Route(f"{SESSION}/pause", pause, methods=["POST"]),
    Route(f"{SESSION}/resume", resume, methods=["POST"]),
]
