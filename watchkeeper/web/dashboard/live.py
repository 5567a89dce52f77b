"""Tells open pages that something changed. They then ask for themselves again, so nothing is ever queued for one."""

from collections.abc import AsyncIterator

import anyio
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from actors.supervisor import Supervisor
from watchkeeper.web.context import supervisor_of

_COALESCE_S = 0.5
_BEAT_S = 1  # a page takes a silent stream for a frozen supervisor


def version_of(supervisor: Supervisor) -> str:
    """Differs whenever a page might."""
    broken = supervisor.storage_error is not None
    return f"{supervisor.last_id}.{supervisor.forgettings}.{sum(map(supervisor.is_up, supervisor.hosts))}.{broken:d}"


async def changes(request: Request) -> Response:
    return StreamingResponse(_versions(supervisor_of(request)), media_type="text/event-stream")


async def _versions(supervisor: Supervisor) -> AsyncIterator[str]:
    def is_stale() -> bool:
        return version_of(supervisor) != told

    while True:
        told = version_of(supervisor)
        yield f"data: {told}\n\n"
        await anyio.sleep(_COALESCE_S)
        while not is_stale():
            yield "event: beat\ndata:\n\n"
            with anyio.move_on_after(_BEAT_S):
                await supervisor.until(is_stale)
