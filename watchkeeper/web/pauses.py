"""The routes behind `pause` and `resume`."""

from typing import Annotated

import anyio
from msgspec import Meta
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.host import HostUnavailable
from actors.supervisor import CommandDeclined
from machines.events import inputs as i
from machines.events.decisions import Stopped
from machines.vocabulary import provider_of
from watchkeeper.ending import stopped_by_person
from watchkeeper.explain.reasons import reason_text
from watchkeeper.hosts import written
from watchkeeper.locales import ENGLISH
from watchkeeper.web.context import Body, about_host, body_of, hosts_of, json_response, state_of, supervisor_of
from watchkeeper.web.health import health
from watchkeeper.web.sessions import SESSION, command_response


class _ResumeStopped(Body, frozen=True):
    as_of: Annotated[int, Meta(ge=0, lt=2**53)] | None = None  # an event's id; a request that has it can be repeated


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


def _why_left(request: Request, session: str, as_of: int) -> str | None:
    state = state_of(request, session)
    if not (stop := state.standing_stop):
        return "it is no longer stopped"
    if stopped_by_person(state):
        return "you stopped it"
    if list(supervisor_of(request).log.reader.records(session, kinds=[Stopped], after=as_of)):
        return "it stopped after you asked"
    if not supervisor_of(request).reaches(session):
        return f"{written(hosts_of(request).name_of(session))} is not connected"
    if state.held:
        return f"it starts by itself once {state.held.after} has finished"
    return "it asked you something, and a resume would pass for the answer" if stop.reason == "unanswered" else None


def _resumed_since(request: Request, as_of: int) -> list[str]:
    """But not those that have stopped again."""
    asked = (each.session for each in supervisor_of(request).log.reader.records(kinds=[i.ResumeAsked], after=as_of))
    return [each for each in dict.fromkeys(asked) if not state_of(request, each).standing_stop]


async def resume_stopped(request: Request) -> Response:
    """Spaced as retries are, or they would trip their provider's limit together."""
    body = await body_of(request, _ResumeStopped)
    supervisor, hosts = supervisor_of(request), hosts_of(request)
    if not await hosts.within_reason(about_host(request, hosts.usual()), hosts.up):
        raise HostUnavailable
    as_of = supervisor.log.reader.last_id() if body.as_of is None else body.as_of
    resumed = _resumed_since(request, as_of)
    left: dict[str, str] = {}
    free_at: dict[str, float] = {}
    for session in [each for each in supervisor.log.reader.stopped() if each not in resumed]:
        provider = provider_of(state_of(request, session).meter.model)
        if not _why_left(request, session, as_of):
            await anyio.sleep_until(free_at.get(provider, 0))
        if why := _why_left(request, session, as_of):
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
