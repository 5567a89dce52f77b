"""The route behind `start`."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from actors.supervisor import decline_if_imported
from machines.effects import SelectModel
from machines.events import inputs as i
from machines.policy.settings import Budget
from watchkeeper.errors import UserError
from watchkeeper.held_tasks import follow_earlier
from watchkeeper.hosts import written
from watchkeeper.web.checks import check_set, usable
from watchkeeper.web.context import Body, await_host, body_of, home_of, hosts_of, state_of, supervisor_of
from watchkeeper.web.sessions import status_response


class _Task(Body, frozen=True):
    task: str
    directory: str
    host: str | None = None
    model: str | None = None
    permission: str | None = None
    goal: bool = False
    budget: dict[str, int | float] = msgspec.field(default_factory=dict)
    after: str | None = None
    until: str | None = None
    keep_going: bool = False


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
    return status_response(request, session)


def _budget(limits: dict[str, int | float]) -> Budget | None:
    if unknown := limits.keys() - set(units := [unit for unit in Budget.__struct_fields__ if unit != "day_usd"]):
        raise UserError(f'A budget has no unit "{min(unknown)}". It has: {", ".join(units)}.')
    try:
        return msgspec.convert(limits, Budget) if limits else None
    except msgspec.ValidationError as error:
        raise UserError(f"The budget cannot be used: {error}") from error


def _earlier(request: Request, named: str) -> str:
    session = supervisor_of(request).log.reader.resolve(named)
    decline_if_imported(state_of(request, session))
    return session


routes = [Route("/api/sessions", start, methods=["POST"])]
