"""Serves the app on loopback."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio
import uvicorn
from starlette.applications import Starlette

from watchkeeper.errors import UserError

USUAL_PORT = 3180
# It holds before pairing too. The plugin sends a long frame in pieces, of at most 3 MiB.
MAX_SOCKET_MESSAGE_BYTES = 4 * 1024 * 1024


def listen(port: int | None, last_port: int | None) -> socket.socket:
    """The port asked for; otherwise the last one, so that open pages reconnect; otherwise any."""
    if port is None:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", last_port or USUAL_PORT))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Ctrl-C and SIGTERM mean different things to us, so we take them ourselves

    async def main_loop(self) -> None:
        await anyio.sleep_forever()  # uvicorn's own wakes ten times a second, to look for a signal


async def serve(app: Starlette, listener: socket.socket) -> None:
    """Until cancelled."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="websockets-sansio",
        ws_max_size=MAX_SOCKET_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=None,  # a DSH that is busy for a while is not gone
    )
    # asyncio leaves Nagle's algorithm on for a socket made like ours, and then a second write waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _Server(config)
    try:
        await server.serve([listener])
    finally:
        # Streams and the plugin's socket never end by themselves, and uvicorn would report each one cut as a fault.
        logging.getLogger("uvicorn.error").disabled = True
        for opened in getattr(server, "servers", ()):
            opened.close()
        for request in server.server_state.tasks:
            request.cancel()
        # A caller that waits must see that we are gone, and not the 500 that uvicorn makes of a cancelled request.
        for connection in server.server_state.connections:
            connection.transport.close()
