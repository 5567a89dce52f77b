"""`wait`."""

import math
import time
from typing import Any

import click
import msgspec

from watchkeeper.cli import api
from watchkeeper.cli.output import complete_session, json_option, print_json, safe
from watchkeeper.cli.times import DURATION
from watchkeeper.explain.phrases import short_id

EXIT_CODES = {"done": 0, "unfinished": 3, "needs-you": 4, "cancelled": 5, "timeout": 124}

_NEVER_S = 10**9  # a socket cannot time much more
_ANSWER_S = 30  # past the timeout, for the supervisor to fetch the last answer

timeout_option = click.option(
    "--timeout", type=DURATION, help="Give up waiting after this long, such as 90s or 2h. The work goes on."
)


@click.command()
@click.argument("session", shell_complete=complete_session)
@timeout_option
@json_option
def wait(session: str, timeout: int | None, as_json: bool) -> None:
    """Wait until SESSION's chain ends or needs you, print its last answer, and exit with its outcome.

    The exit code is 0 for verified or finished, 3 for unfinished, 4 if it needs you, 5 for cancelled and 124 for the
    timeout.

    \b
    Example:
      watchkeeper wait 3f2a --timeout 2h
    """
    api.await_starting_supervisor()
    wait_and_exit(api.resolved(session), timeout, as_json)


def wait_and_exit(session: str, timeout_ms: int | None, as_json: bool) -> None:
    row = _ending(session, math.inf if timeout_ms is None else time.monotonic() + timeout_ms / 1000)
    if as_json:
        print_json(row)
    else:
        if row["answer"]:
            click.echo(safe(row["answer"], keep_lines=True))
        click.echo(safe(f"{short_id(row['session'])}: {_verdict(row)}"), err=True)
        if row["result"] == "needs-you":
            for line in _requests_in(row):
                click.echo(line, err=True)
    raise click.exceptions.Exit(EXIT_CODES[row["result"]])


def need_in(row: dict[str, Any]) -> str:
    from watchkeeper.cli.status import need_text  # slow to import
    from watchkeeper.explain.status import Need

    return need_text(msgspec.convert(row["needs_person"], Need))


def _requests_in(row: dict[str, Any]) -> list[str]:
    from watchkeeper.cli.status import request_lines
    from watchkeeper.explain.requests import Shown

    return request_lines(msgspec.convert(row["requests"], list[Shown]), row["host"])


def _verdict(row: dict[str, Any]) -> str:
    if row["result"] == "timeout":
        return "the time is up, and the work goes on"
    if row["result"] == "cancelled":
        return "cancelled"
    outcome: str = row["outcome"]
    if not row["needs_person"]:
        return outcome
    need = need_in(row)
    return need if need.startswith(outcome) else f"{outcome}: {need}"


def _ending(session: str, deadline: float) -> dict[str, Any]:
    path = f"{api.session_path(session)}/wait"
    while True:
        left_s = max(0, deadline - time.monotonic())
        try:
            if left_s > _NEVER_S:
                return dict(api.call("GET", path, timeout=None))
            params = {"timeout_ms": str(math.ceil(left_s * 1000))}
            return dict(api.call("GET", path, params=params, timeout=left_s + _ANSWER_S))
        except (api.SupervisorDown, api.NoAnswer):
            back = api.comes_back(deadline)
            if time.monotonic() >= deadline:
                click.echo("The time is up, and the supervisor does not answer.", err=True)
                raise click.exceptions.Exit(EXIT_CODES["timeout"]) from None
            if not back:
                raise api.SupervisorDown from None
