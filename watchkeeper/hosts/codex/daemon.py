"""JSON-RPC with Codex's daemon, over a WebSocket on its Unix socket."""

import itertools
import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import msgspec
from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from watchkeeper.hosts.codex.places import peer_of
from watchkeeper.hosts.link import not_connected
from watchkeeper.hosts.shapes import Json
from watchkeeper.privacy.masking import mask

log = logging.getLogger(__name__)


_OVERLOADED = -32001
_DRAINING = "Server is draining"
_CANCELLABLE = ("thread/sample",)
# These come in every turn and tell of nothing new in a record. Each would wake us for a look.
_UNWANTED = ("hook/started", "hook/completed", "account/rateLimits/updated", "thread/readState/changed")
_GREETS_WITHIN_S = 10
_TRIES, _TRY_AGAIN_S = 20, 0.05


class Draining(HostUnavailable, HostError):
    """Asked to end, as for an update, it finishes its turns and refuses new work. The next daemon will take it."""


class Said(msgspec.Struct, frozen=True):
    """A notification, a request of the daemon's, or its reply to one of ours."""

    id: int | str | None = None
    method: str = ""
    params: Json = {}
    result: Any = None
    error: Json | None = None
    at: int = msgspec.field(default_factory=now_ms)


class Daemon:
    """One connection. Only `answer` ever replies to a request: the first reply from any client would settle it."""

    def __init__(self, socket: ClientConnection) -> None:
        self.version, self.pid = "", peer_of(socket.transport.get_extra_info("socket"))
        self.asked: dict[int | str, Said] = {}  # its open requests
        self.listeners: list[Callable[[Said], None]] = []
        self.gone, self.draining = anyio.Event(), False
        self.hung_up_at: int | None = None
        self._socket, self._numbers = socket, itertools.count(1)
        self._waiting: dict[int | str, anyio.Event] = {}
        self._replies: dict[int | str, Said] = {}

    async def call(self, method: str, /, **params: object) -> Json:
        self._waiting[number := next(self._numbers)] = replied = anyio.Event()
        try:
            await self._send(id=number, method=method, params=params)
            await replied.wait()
        except anyio.get_cancelled_exc_class():
            if method in _CANCELLABLE:
                with anyio.move_on_after(1, shield=True), suppress(HostUnavailable):
                    await self._send(id=next(self._numbers), method=f"{method}/cancel", params={"requestId": number})
            raise
        finally:
            del self._waiting[number]
            reply = self._replies.pop(number, None)
        if reply is None or (reply.error and reply.error.get("code") == _OVERLOADED):
            raise not_connected("Codex")
        if reply.error and str(reply.error.get("message")).startswith(_DRAINING):
            self.draining = True
            raise Draining("Codex's daemon is about to end, and takes no new work.")
        if reply.error:
            raise HostError(mask(str(reply.error.get("message"))))
        return dict(reply.result or {})

    async def about(self, thread: str) -> Json:
        """This loads nothing. It fails for a moment while Codex begins the thread's record."""
        for _ in range(_TRIES):
            try:
                return dict((await self.call("thread/read", threadId=thread))["thread"])
            except HostError as error:
                if "failed to read session metadata" not in str(refusal := error):
                    break
            await anyio.sleep(_TRY_AGAIN_S)
        raise refusal

    async def listed(self, method: str, /, **params: object) -> list[Any]:
        """All pages."""
        page = await self.call(method, **params)
        found = list(page["data"])
        while page.get("nextCursor"):
            page = await self.call(method, **params, cursor=page["nextCursor"])
            found += page["data"]
        return found

    async def methods(self) -> set[str]:
        """It has no call for this, but its refusal of an unknown one names all that it knows."""
        try:
            await self.call("watchkeeper/methods")
        except HostError as error:
            return set(re.findall(r"`([\w/]+)`", str(error).partition("expected one of")[2]))
        return set()

    async def answer(self, request: Said, result: Json) -> None:
        await self._send(id=request.id, result=result)

    async def greet(self) -> None:
        who = {"name": "watchkeeper", "version": version("watchkeeper")}
        wishes = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
        hello = await self.call("initialize", clientInfo=who, capabilities=wishes)
        self.version = "".join(re.findall(r"/(\d\S*)", hello["userAgent"])[:1])
        await self._send(method="initialized")

    async def read(self) -> None:
        try:
            with suppress(WebSocketException):
                async for text in self._socket:
                    try:
                        self._take(msgspec.json.decode(text, type=Said))
                    except (msgspec.DecodeError, KeyError, TypeError) as error:
                        log.warning("Ignored a message from Codex: %r", error)
            self.hung_up_at = now_ms()
        finally:
            self.gone.set()
            for replied in self._waiting.values():
                replied.set()

    def _take(self, said: Said) -> None:
        if not said.method:
            if said.id in self._waiting:
                self._replies[said.id] = said
                self._waiting[said.id].set()
            return
        if said.id is not None:
            self.asked[said.id] = said
        elif said.method == "serverRequest/resolved":
            self.asked.pop(said.params["requestId"], None)
        for listener in self.listeners:
            listener(said)

    async def _send(self, **message: object) -> None:
        if self.gone.is_set():
            raise not_connected("Codex")
        try:
            await self._socket.send(msgspec.json.encode(message), text=True)
        except WebSocketException as error:
            raise not_connected("Codex") from error


@asynccontextmanager
async def connected(path: Path) -> AsyncIterator[Daemon]:
    """Raises `HostUnavailable` if no daemon answers there. What goes wrong later comes in an exception group."""
    try:
        # The path is a link, since a socket's own may be only about 100 bytes long.
        socket = await unix_connect(
            str(path.resolve()), max_size=None, compression=None, ping_interval=None, open_timeout=_GREETS_WITHIN_S
        )
    except (OSError, WebSocketException) as error:
        raise HostUnavailable(f"No Codex daemon answers at {path}.") from error
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon((daemon := Daemon(socket)).read)
            with anyio.fail_after(_GREETS_WITHIN_S):
                await daemon.greet()
            yield daemon
            tasks.cancel_scope.cancel()
    finally:
        socket.transport.abort()
