"""How commands reach the running supervisor. Everything that changes something goes this way."""

import io
import math
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from http.client import HTTPConnection, HTTPException
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click
import msgspec
import psutil

from eventstore.errors import UnknownSession
from watchkeeper.cli.output import open_reader, supervisor_runs
from watchkeeper.errors import UserError
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts.processes import listens_on
from watchkeeper.passes import Passes

_JSON = "application/json"
_CONNECT_S = 5
_ANSWER_S = 60
_APPEARS_WITHIN_S = 1
_LISTENS_WITHIN_S = 120
_BACK_WITHIN_S = 300
_LOOK_EVERY_S = 0.25


class SupervisorDown(UserError):
    def __init__(self, message: str = "The supervisor is not running. Start it with `watchkeeper run`.") -> None:
        super().__init__(message)


class HostAway(UserError):
    """The supervisor cannot reach the host, or that one of its connections."""


class NoAnswer(UserError):
    def __init__(self) -> None:
        super().__init__("The supervisor did not answer. `watchkeeper log` shows whether it had acted.")


def _live_endpoint() -> Endpoint | None:
    """A pass must not go to whoever has taken over a dead supervisor's port."""
    endpoint = Endpoint.read(Home.locate())
    with suppress(psutil.Error):
        if endpoint and endpoint.pid != 0 and listens_on(psutil.Process(endpoint.pid), endpoint.port, "tcp4"):
            return endpoint
    return None


def _run_has_begun() -> bool:
    """Whether there is a `watchkeeper run` on this home. It writes nothing until it has loaded."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_run = any((Path(a).stem, b) == ("watchkeeper", "run") for a, b in pairwise(process.cmdline()))
            if is_run and Home.locate(process.environ()).root == Home.locate().root:
                return True
    return False


def _comes_up(deadline: float) -> bool:
    """Whether a supervisor listens by that time of the monotonic clock."""
    while time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY_S)
        if _live_endpoint():
            return True
    return False


def comes_back(deadline: float = math.inf) -> bool:
    """For a command that outlasts a restart of the supervisor."""
    click.echo("Lost the supervisor. Waiting for it to come back.", err=True)
    return _comes_up(min(deadline, time.monotonic() + _BACK_WITHIN_S))


def await_starting_supervisor() -> None:
    """For a command that follows `watchkeeper run &`. Raises `SupervisorDown`, and soon if none is starting."""
    deadline = time.monotonic() + _LISTENS_WITHIN_S
    while not (_live_endpoint() or _comes_up(time.monotonic() + _APPEARS_WITHIN_S)):
        if time.monotonic() > deadline or not _run_has_begun():
            raise _why_unreachable()


def _why_unreachable() -> UserError:
    """A sandbox may hide the supervisor's process, and "not running" would then be untrue."""
    home = Home.locate()
    if (endpoint := Endpoint.read(home)) and endpoint.pid and not os.access(home.root, os.W_OK):
        return SupervisorDown(
            f"No supervisor can be seen from here, and {home.root} cannot be written. "
            "Only who can write there may act through watchkeeper, so a sandboxed agent may not."
        )
    return SupervisorDown()


def _bearer(method: str, endpoint: Endpoint) -> AbstractContextManager[str]:
    return nullcontext(endpoint.token) if method == "GET" else Passes(Home.locate()).temporary()


def call(
    method: str,
    path: str,
    body: object = None,
    *,
    content: Iterable[bytes] | None = None,
    params: Mapping[str, str] | None = None,
    timeout: float | None = _ANSWER_S,
) -> Any:
    """The decoded JSON answer. Raises `UserError` with the supervisor's own message, or `SupervisorDown`."""
    if (endpoint := _live_endpoint()) is None:
        raise _why_unreachable()
    try:
        target = f"{path}?{urlencode(params)}" if params else path
        sent = content if body is None else msgspec.json.encode(body)
    except UnicodeEncodeError as error:
        raise UserError("The text is not valid UTF-8.") from error
    # Any other HTTP library takes several times as long to import.
    connection = HTTPConnection("127.0.0.1", endpoint.port, timeout=_CONNECT_S)
    with _bearer(method, endpoint) as bearer, closing(connection):
        try:
            connection.connect()
        except OSError as error:
            raise SupervisorDown from error
        connection.sock.settimeout(timeout)
        headers = {"authorization": f"Bearer {bearer}", **({} if body is None else {"content-type": _JSON})}
        try:
            with suppress(ConnectionError):  # a refusal may come before all is sent
                connection.request(method, target, sent, headers)
            response = connection.getresponse()
            answer = response.read()
        except (ConnectionError, TimeoutError, HTTPException) as error:
            raise NoAnswer from error
    if response.status < 300:
        return msgspec.json.decode(answer)
    if response.getheader("content-type") == _JSON:
        raise (HostAway if response.status == 503 else UserError)(msgspec.json.decode(answer)["error"])
    raise UserError(f"The supervisor answered HTTP {response.status}.")


def is_connected(host: str) -> bool:
    return call("GET", "/api/health")["hosts"].get(host) is not None


def _supervisor_resolves(session: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", session, re.ASCII)) and supervisor_runs()


def resolved(session: str) -> str:
    try:
        return open_reader().resolve(session)
    except UnknownSession:
        if _supervisor_resolves(session):
            return session  # a host may have it although the log does not
        raise


def named(session: str) -> str:
    """Quicker than `resolved`, but good for one call only: by the next, a title may mean another session."""
    return session if _supervisor_resolves(session) else resolved(session)


def session_path(session: str) -> str:
    return f"/api/sessions/{quote(session, safe='')}"


def saved_text(data: bytes) -> str:
    """Without the byte-order mark and the line ends that an editor may have given it. Raises UnicodeDecodeError."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()


def text_argument(text: str) -> str:
    """The argument itself, or standard input for "-"."""
    if text != "-":
        return text
    try:
        return saved_text(sys.stdin.buffer.read())
    except UnicodeDecodeError as error:
        raise UserError("Standard input is not UTF-8 text. Save it again as UTF-8.") from error
