"""How commands reach the running supervisor. Everything that changes something goes this way."""

import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
import psutil

from eventstore.errors import UnknownSession
from watchkeeper.cli.output import open_reader, supervisor_runs
from watchkeeper.errors import UserError
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts.processes import listens_on
from watchkeeper.passes import Passes

_CONNECT_S = 5
_ANSWER_S = 60
_APPEARS_WITHIN_S = 1
_LISTENS_WITHIN_S = 120
_LOOK_EVERY_S = 0.25


class SupervisorDown(UserError):
    def __init__(self, message: str = "The supervisor is not running. Start it with `watchkeeper run`.") -> None:
        super().__init__(message)


class NoAnswer(UserError):
    def __init__(self) -> None:
        super().__init__("The supervisor did not answer. `watchkeeper log` shows whether it had acted.")


def _live_endpoint() -> Endpoint | None:
    """A pass must not go to whoever has taken over a dead supervisor's port."""
    endpoint = Endpoint.read(Home.locate())
    with suppress(psutil.Error):
        if endpoint and endpoint.pid != 0 and listens_on(psutil.Process(endpoint.pid), endpoint.port):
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


def comes_up(deadline: float) -> bool:
    """Whether a supervisor listens by that time of the monotonic clock."""
    while time.monotonic() < deadline:
        time.sleep(_LOOK_EVERY_S)
        if _live_endpoint():
            return True
    return False


def await_starting_supervisor() -> None:
    """For a command that follows `watchkeeper run &`. Raises `SupervisorDown`, and soon if none is starting."""
    deadline = time.monotonic() + _LISTENS_WITHIN_S
    while not (_live_endpoint() or comes_up(time.monotonic() + _APPEARS_WITHIN_S)):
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
    headers: Mapping[str, str] | None = None,
    timeout: float | None = _ANSWER_S,
) -> Any:
    """The decoded JSON answer. Raises `UserError` with the supervisor's own message, or `SupervisorDown`."""
    if (endpoint := _live_endpoint()) is None:
        raise _why_unreachable()
    try:
        with _bearer(method, endpoint) as bearer:
            response = httpx2.request(
                method,
                f"http://127.0.0.1:{endpoint.port}{path}",
                json=body,
                content=content,
                params=params,
                headers={"authorization": f"Bearer {bearer}", **(headers or {})},
                timeout=httpx2.Timeout(timeout, connect=_CONNECT_S),
                trust_env=False,
                verify=False,  # plain HTTP on loopback; loading certificates would only cost time
            )
    except httpx2.ConnectError as error:
        raise SupervisorDown from error
    except httpx2.TransportError as error:
        raise NoAnswer from error
    except UnicodeEncodeError as error:
        raise UserError("The text is not valid UTF-8.") from error
    if response.is_success:
        return response.json()
    is_ours = response.headers.get("content-type") == "application/json"
    raise UserError(response.json()["error"] if is_ours else f"The supervisor answered HTTP {response.status_code}.")


def is_connected(host: str) -> bool:
    return call("GET", "/api/health")["hosts"].get(host) is not None


def resolved(session: str) -> str:
    try:
        return open_reader().resolve(session)
    except UnknownSession:
        if re.fullmatch(r"[\w-]+", session, re.ASCII) and supervisor_runs():
            return session  # a host may have it although the log does not
        raise


def session_path(session: str) -> str:
    return f"/api/sessions/{quote(session, safe='')}"


def text_argument(text: str) -> str:
    """The argument itself, or standard input for "-"."""
    if text != "-":
        return text
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError("Standard input is not UTF-8 text.") from error
