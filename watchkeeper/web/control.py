"""The routes behind `start`, `wait`, `stop`, `handoff`, `pause`, `resume` and `forget`."""

from functools import partial
from typing import Annotated

import anyio
import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.host import HostUnavailable
from actors.supervisor import CommandDeclined, decline_if_imported
from machines.effects import SelectModel
from machines.events import inputs as i
from machines.policy.settings import Budget
from machines.state import State
from machines.vocabulary import provider_of
from watchkeeper.briefs.writer import Writer
from watchkeeper.briefs.writers import Writers
from watchkeeper.ending import Follower, Result, stopped_by_person
from watchkeeper.errors import UserError
from watchkeeper.explain.reasons import reason_text
from watchkeeper.explain.results import last_answer
from watchkeeper.explain.status import status_of
from watchkeeper.held_tasks import follow_earlier
from watchkeeper.hosts import FIRST_HOST, known, written
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.locales import ENGLISH
from watchkeeper.passes import Passes
from watchkeeper.upkeep.forget import forget
from watchkeeper.upkeep.health import Health, HostHealth
from watchkeeper.web import catalog
from watchkeeper.web.checks import check_set, usable
from watchkeeper.web.context import (
    about_host,
    await_host,
    await_host_of,
    body_of,
    home_of,
    hosts_of,
    json_response,
    session_of,
    session_to_act_on,
    supervisor_of,
)
from watchkeeper.web.guard import login_address

_TURN_ENDS_WITHIN_S = 30


class _Body(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _Task(_Body, frozen=True):
    task: str
    directory: str
    host: str | None = None
    model: str | None = None
    permission: str | None = None
    goal: bool = False
    budget: dict[str, int | float] = {}
    after: str | None = None
    until: str | None = None
    keep_going: bool = False


class _Direction(_Body, frozen=True):
    note: str = ""


class _Handoff(_Direction, frozen=True):
    brief: str = ""
    preset: Annotated[str, Meta(max_length=200)] | None = None
    as_of: Annotated[int, Meta(ge=0)] | None = None


class _Switch(_Body, frozen=True):
    enabled: bool


class _Forget(_Body, frozen=True):
    session: str | None = None
    older_than_ms: Annotated[int, Meta(ge=0)] | None = None


def _state(request: Request, session: str) -> State:
    return supervisor_of(request).state(session) or State(session=session)


def _status(request: Request, session: str, **more: object) -> Response:
    row = status_of(_state(request, session), supervisor_of(request).now())
    return json_response(msgspec.structs.asdict(row) | more)


async def _command(request: Request, command: i.Command, *, to_live_end: bool = False) -> Response:
    supervisor = supervisor_of(request)
    step = await (supervisor.tell_chain if to_live_end else supervisor.command)(
        await session_to_act_on(request), command
    )
    return _status(request, step.state.session)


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
    hosts = hosts_of(request)
    name = about_host(request, known(request.query_params.get("host", hosts.usual())))
    return json_response(await hosts.adapters[name].obstacles(home_of(request).root))


async def login(request: Request) -> Response:
    dashboard = login_address(request.scope["server"][1], Passes(home_of(request)))
    pages = {
        name: next((each.login_url for each in adapter.connections if each.login_url), None)
        for name, adapter in hosts_of(request).adapters.items()
    }
    return json_response({"dashboard": dashboard, **pages})


async def status(request: Request) -> Response:
    return _status(request, session_of(request))


async def start(request: Request) -> Response:
    body, supervisor, hosts = await body_of(request, _Task), supervisor_of(request), hosts_of(request)
    if not body.task.strip():
        raise UserError("The task is empty.")
    until, host = usable(body.until), hosts.adapters[await hosts.for_start(body.host)]
    name = written(host.name)
    if body.goal and not host.abilities.goals:
        raise UserError(f"{name} has no goals, so nothing was started. --until and --keep-going work on any host.")
    await await_host(request, host.name)
    if command := await host.command_in(body.task):
        raise UserError(
            f"{command} is a command of {name}, which `start` does not run, so nothing was started. "
            f"Type it in {name}, use an option such as --permission, or begin the task with another word."
        )
    budget, after = _budget(body.budget), None if body.after is None else _earlier(request, body.after)
    if body.model is not None and body.model not in (models := await host.models()):
        raise UserError(f'{name} has no model "{body.model}". It has: {", ".join(models)}.')
    permission = await host.permission_for(body.permission, body.directory, home_of(request).root)
    session = await supervisor.open_for(body.task, body.directory, host.name, permission)
    if body.model:
        await host.perform(session, SelectModel(id="start", model=body.model, expected=None))
    if body.goal:
        await host.set_goal(session, body.task)
    if until or body.keep_going:
        await supervisor.command(session, await check_set(request, body.directory, until, body.keep_going))
    task = i.TaskGiven(at=supervisor.now(), text=body.task, budget=budget, goal=body.goal, after=after)
    await supervisor.command(session, task)
    if after and supervisor.tasks:
        supervisor.tasks.start_soon(follow_earlier, hosts, session)
    return _status(request, session)


def _budget(limits: dict[str, int | float]) -> Budget | None:
    if unknown := limits.keys() - set(units := [unit for unit in Budget.__struct_fields__ if unit != "day_usd"]):
        raise UserError(f'A budget has no unit "{min(unknown)}". It has: {", ".join(units)}.')
    try:
        return msgspec.convert(limits, Budget) if limits else None
    except msgspec.ValidationError as error:
        raise UserError(f"The budget cannot be used: {error}") from error


def _earlier(request: Request, named: str) -> str:
    session = supervisor_of(request).log.reader.resolve(named)
    decline_if_imported(_state(request, session))
    return session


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
    await body_of(request, _Body)
    supervisor, hosts = supervisor_of(request), hosts_of(request)
    chain = Follower(hosts, await session_to_act_on(request))
    decline_if_imported(chain.state)
    await await_host_of(request, chain.state.session)
    if await chain.result() == "done":  # a stop would make it "cancelled"
        return _status(request, chain.state.session, stopped=False)
    stopped = None
    while (session := chain.state.session) != stopped:  # a successor may have taken over meanwhile
        turn = chain.state.turn.number
        await hosts.of(session).stop(stopped := session)
        await supervisor.caught_up(session)
        with anyio.move_on_after(_TURN_ENDS_WITHIN_S):
            await supervisor.until(partial(_is_over, chain, turn))
    return _status(request, session, stopped=True)


def _is_over(chain: Follower, turn: int) -> bool:
    return not chain.state.turn_open or chain.state.turn.number != turn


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
    return await _command(request, asked)


async def handoff_preview(request: Request) -> Response:
    body = await body_of(request, _Direction)
    state = _state(request, await session_to_act_on(request))
    decline_if_imported(state)
    brief, as_of = await _writer(request, state).preview(state, body.note)
    return json_response({"brief": brief, "as_of": as_of})


async def brief(request: Request) -> Response:
    """Without the model's summary."""
    state = _state(request, session_of(request))
    decline_if_imported(state)
    text, _ = await _writer(request, state).preview(state, ask_model=False)
    return json_response({"brief": text})


async def handoff_wait(request: Request) -> Response:
    """Answers when no handoff is under way any more, however it ended."""
    session = session_of(request)
    await supervisor_of(request).until(lambda: _state(request, session).handoff is None)
    return _status(request, session)


async def handoff_cancel(request: Request) -> Response:
    return await _command(request, i.HandoffCancelAsked(at=supervisor_of(request).now()))


async def handoff_auto(request: Request) -> Response:
    switch = i.AutoHandoffSet(at=supervisor_of(request).now(), enabled=(await body_of(request, _Switch)).enabled)
    return await _command(request, switch, to_live_end=True)


async def pause(request: Request) -> Response:
    return await _command(request, i.PauseAsked(at=supervisor_of(request).now()), to_live_end=True)


async def resume(request: Request) -> Response:
    return await _command(request, i.ResumeAsked(at=supervisor_of(request).now()))


async def pause_all(request: Request) -> Response:
    supervisor_of(request).pause_all(True)
    return await health(request)


async def resume_all(request: Request) -> Response:
    supervisor_of(request).pause_all(False)
    return await health(request)


def _why_left(request: Request, session: str) -> str | None:
    state = _state(request, session)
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
    await body_of(request, _Body)
    supervisor, hosts = supervisor_of(request), hosts_of(request)
    if not await hosts.within_reason(about_host(request, hosts.usual()), hosts.up):
        raise HostUnavailable
    resumed: list[str] = []
    left: dict[str, str] = {}
    free_at: dict[str, float] = {}
    for session in supervisor.log.reader.stopped():
        provider = provider_of(_state(request, session).meter.model)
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


async def forget_chains(request: Request) -> Response:
    body, supervisor = await body_of(request, _Forget), supervisor_of(request)
    if (body.session is None) == (body.older_than_ms is None):
        raise UserError("Name either a session or an age.")
    sessions = [supervisor.log.reader.resolve(body.session)] if body.session is not None else []
    log, home = supervisor.log, home_of(request)
    return json_response(await forget(log, home, sessions, body.older_than_ms, in_step=supervisor.forgetting))


_SESSION = "/api/sessions/{session}"
routes = [
    Route("/api/health", health),
    Route("/api/models", catalog.models),
    Route("/api/obstacles", obstacles),
    Route("/api/login", login, methods=["POST"]),
    Route("/api/pause", pause_all, methods=["POST"]),
    Route("/api/resume", resume_all, methods=["POST"]),
    Route("/api/resume/stopped", resume_stopped, methods=["POST"]),
    Route("/api/forget", forget_chains, methods=["POST"]),
    Route("/api/sessions", start, methods=["POST"]),
    Route(_SESSION, status),
    Route(f"{_SESSION}/wait", wait),
    Route(f"{_SESSION}/stop", stop, methods=["POST"]),
    Route(f"{_SESSION}/brief", brief),
    Route(f"{_SESSION}/handoff", handoff, methods=["POST"]),
    Route(f"{_SESSION}/handoff/preview", handoff_preview, methods=["POST"]),
    Route(f"{_SESSION}/handoff/wait", handoff_wait),
    Route(f"{_SESSION}/handoff/cancel", handoff_cancel, methods=["POST"]),
    Route(f"{_SESSION}/handoff/auto", handoff_auto, methods=["POST"]),
    Route(f"{_SESSION}/pause", pause, methods=["POST"]),
    Route(f"{_SESSION}/resume", resume, methods=["POST"]),
]
