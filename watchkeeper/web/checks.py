"""The route behind `until`."""

from pathlib import Path

import anyio.to_thread
from msgspec import UNSET, UnsetType
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from machines.check import Check
from machines.events.inputs import CheckSet
from watchkeeper.checks.tree import untracked_tests
from watchkeeper.errors import UserError
from watchkeeper.explain.status import status_of
from watchkeeper.web.context import Body, body_of, home_of, json_response, session_to_act_on, supervisor_of

_LONGEST_COMMAND = 4000


class _Change(Body, frozen=True):
    """What is left out stays as it is."""

    command: str | UnsetType | None = UNSET
    keep_going: bool | UnsetType = UNSET


def usable(command: str | None) -> str:
    """An empty command would pass, and is most likely a variable that was never set."""
    if command is None:
        return ""
    if not command.strip():
        raise UserError("The check's command is empty.")
    if "\0" in command:
        raise UserError("The check's command holds a NUL character.")
    if len(command) > _LONGEST_COMMAND:
        raise UserError(f"The check's command is longer than {_LONGEST_COMMAND:,} characters. Put it in a script.")
    return command


async def check_set(request: Request, directory: str, command: str, keep_going: bool) -> CheckSet:
    tests: tuple[str, ...] = ()
    if command:
        tests = await anyio.to_thread.run_sync(untracked_tests, Path(directory), home_of(request).root)
    return CheckSet(at=supervisor_of(request).now(), command=command, keep_going=keep_going, untracked_tests=tests)


async def change(request: Request) -> Response:
    body, supervisor = await body_of(request, _Change), supervisor_of(request)
    if body == _Change():
        raise UserError("Give a command, keep_going, or both.")
    session = await session_to_act_on(request)
    state = supervisor.live_state(session)
    old = state.chain.check if state else Check()
    wish = await check_set(
        request,
        state.directory if state else "",
        command=old.command if body.command is UNSET else usable(body.command),
        keep_going=old.keep_going if body.keep_going is UNSET else body.keep_going,
    )
    return json_response(status_of((await supervisor.tell_chain(session, wish)).state, supervisor.now()))


routes = [Route("/api/sessions/{session}/until", change, methods=["POST"])]
