"""`watchkeeper import` while the supervisor holds the log."""

from functools import partial
from pathlib import Path

import anyio
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from watchkeeper.errors import UserError
from watchkeeper.hosts.dsh.credentials import known_around
from watchkeeper.hosts.dsh.importing import Import
from watchkeeper.hosts.dsh.logs import logs_in
from watchkeeper.hosts.dsh.past_calls import Subagents
from watchkeeper.web.context import body_of, json_response, secrets_of, supervisor_of

_importing: set[str | None] = set()


class _Asked(Struct):
    path: str


async def import_logs(request: Request) -> Response:
    supervisor, path = supervisor_of(request), Path((await body_of(request, _Asked)).path)
    if not path.is_absolute():
        raise UserError("The path to import must be absolute.")
    reports, known = [], (secrets_of(request).known, known_around(path))
    files = await anyio.to_thread.run_sync(logs_in, path)
    subagents = await anyio.to_thread.run_sync(Subagents, files)
    for file in files:
        log = await anyio.to_thread.run_sync(partial(Import, file, *known, subagents=subagents))
        session = log.report.session
        if session and session in _importing:
            raise UserError(f"Another import is reading {session}. Try again when it has finished.")
        _importing.add(session)
        try:
            for batch in log.batches(supervisor.policy, supervisor.log.reader.state):
                supervisor.add_imported(batch)
                await anyio.lowlevel.checkpoint()  # live sessions go first
        finally:
            _importing.discard(session)
        reports.append(log.report)
    return json_response(reports)


routes = [Route("/api/import", import_logs, methods=["POST"])]
