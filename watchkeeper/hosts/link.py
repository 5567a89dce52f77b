"""The supervisor's end of the plugin's socket: pairing, then calls in both directions."""

import hmac
import itertools
import logging
import math
import secrets
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectSendStream
from msgspec.structs import replace
from starlette.websockets import WebSocket, WebSocketDisconnect

from actors.host import HostError, HostUnavailable
from watchkeeper.passes import Passes
from watchkeeper.privacy.masking import mask

log = logging.getLogger(__name__)

T = TypeVar("T")

PAIRING_S = 5
_POLICY_VIOLATION = 1008
_NO_PAIRING = (msgspec.DecodeError, WebSocketDisconnect, OSError, KeyError, TypeError)  # the last two: a binary message
_PASSING = ("not-now", "ENOSPC", "EDQUOT")  # a full disk may have room again in a moment


class Wire(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Something that the plugin says."""


class Connection(Wire, frozen=True, kw_only=True):
    pid: int
    version: str
    login_url: str = ""  # carries the host's owner token: never log or store it
    missing: tuple[str, ...] = ()  # what we use and this host lacks
    directory: str = ""  # of a host that connects once for each
    one_off: bool = False  # the process ends with the turn that it was started for
    protocol: int = 1
    # The host has outlived an upgrade of watchkeeper, and runs the plugin that it loaded before. Pairing sets it.
    outdated: bool = False

    def __repr__(self) -> str:
        return f"Connection(pid={self.pid}, version={self.version!r}, missing={self.missing})"


class Missed(Wire, frozen=True):
    """Steps that went ahead without an answer from the gate."""

    since: int
    steps: int


class _Challenge(Wire, frozen=True):
    nonce: str


class _Response(Wire, frozen=True):
    proof: str
    hello: Connection
    word: str = msgspec.field(default="", name="pass")


class _Refusal(Wire, frozen=True):
    message: str
    code: str


class Frame(Wire, frozen=True):
    op: str = ""
    id: int | None = None
    args: msgspec.Raw = msgspec.Raw(b"null")
    re: int | None = None
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: _Refusal | None = None


class Mark(msgspec.Struct, frozen=True):
    """Our own place in the line of what the plugin said about a session."""

    session: str
    first_contact: bool  # catch up on the session even if the plugin has said nothing of it
    reached: anyio.Event


def not_connected(host: str) -> HostUnavailable:
    return HostUnavailable(f"{host} is not connected.")


def proof(token: str, role: str, port: int, plugin_nonce: str, our_nonce: str) -> str:
    """The port is signed too, so a stranger on a port that we once had cannot relay the exchange to us."""
    return hmac.new(token.encode(), f"{role}:{port}:{plugin_nonce}:{our_nonce}".encode(), "sha256").hexdigest()


async def pair(websocket: WebSocket, token: str, passes: Passes, protocol: int) -> Connection | None:
    """Prove that we hold the token and can write in the home, and have the caller prove it too. None for a stranger."""
    port, ours = websocket.scope["server"][1], secrets.token_hex(32)
    with anyio.move_on_after(PAIRING_S), suppress(*_NO_PAIRING):
        theirs = msgspec.json.decode(await websocket.receive_text(), type=_Challenge).nonce
        with passes.vouching_for(our_proof := proof(token, "supervisor", port, theirs, ours)):
            await websocket.send_json({"nonce": ours, "proof": our_proof})
            response = msgspec.json.decode(await websocket.receive_text(), type=_Response)
        has_token = hmac.compare_digest(response.proof.encode(), proof(token, "plugin", port, theirs, ours).encode())
        if has_token and passes.admits_plugin(response.word, response.hello.protocol):
            return replace(response.hello, outdated=response.hello.protocol != protocol)
    return None


async def turn_away(websocket: WebSocket) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):
        await websocket.close(_POLICY_VIOLATION)


class Link:
    """One paired connection. `incoming` has what the plugin said unasked, and ends when the connection does."""

    def __init__(self, websocket: WebSocket, connection: Connection, host: str) -> None:
        """`host` is its name as people write it."""
        self._host = host
        self.connection = connection
        self._websocket = websocket
        self._ids = itertools.count(1)
        self._waiting: dict[int, MemoryObjectSendStream[Frame]] = {}
        self._closed = False
        self._heard, self.incoming = anyio.create_memory_object_stream[Frame | Mark](math.inf)

    async def run(self) -> None:
        """Read until the socket closes. This never waits on anything else, so answers always get through."""
        pieces: list[bytes] = []
        try:
            while (message := await self._websocket.receive())["type"] == "websocket.receive":
                if message.get("bytes") is not None:
                    pieces.append(message["bytes"])
                    continue
                frame = msgspec.json.decode(message["text"] or b"".join(pieces), type=Frame)
                pieces.clear()
                if frame.re is None:
                    with suppress(anyio.BrokenResourceError):  # the watcher was cancelled first
                        self._heard.send_nowait(frame)
                elif caller := self._waiting.get(frame.re):
                    caller.send_nowait(frame)
        except msgspec.DecodeError as error:  # skipping it could lose events, which the next connection reads again
            log.warning("Hung up on a message from the plugin that cannot be read: %s", error)
        finally:
            self._closed = True
            self._heard.close()
            for caller in self._waiting.values():
                caller.close()

    def mark(self, mark: Mark) -> None:
        try:
            self._heard.send_nowait(mark)
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):  # the socket has ended, or the watcher has
            raise not_connected(self._host) from None

    async def call(self, op: str, returns: type[T], /, **args: object) -> T:
        call_id = next(self._ids)
        answer, answered = anyio.create_memory_object_stream[Frame](1)
        with answer, answered:
            self._waiting[call_id] = answer
            try:
                await self._send({"id": call_id, "op": op, "args": args})
                frame = await answered.receive()
            except anyio.EndOfStream:
                raise not_connected(self._host) from None
            finally:
                del self._waiting[call_id]
        if frame.error:
            raise self._exception(frame.error)
        try:
            return msgspec.json.decode(frame.value, type=returns)
        except msgspec.ValidationError as error:
            raise HostError(
                f"{self._host} {self.connection.version} gave an answer of an unknown shape: {error}"
            ) from None

    async def answer(self, call_id: int | None, value: object) -> None:
        await self._send({"re": call_id, "value": value})

    async def _send(self, frame: dict[str, Any]) -> None:
        if self._closed:
            raise not_connected(self._host)
        try:
            await self._websocket.send_text(msgspec.json.encode(frame).decode())
        except (WebSocketDisconnect, RuntimeError):  # the server's word for a send after the close
            raise not_connected(self._host) from None

    def _exception(self, refusal: _Refusal) -> Exception:
        if refusal.code in _PASSING:
            return HostUnavailable(refusal.message)
        lacks = f" ({self._host} {self.connection.version} lacks {', '.join(self.connection.missing)})"
        return HostError(mask(refusal.message) + (lacks if self.connection.missing else ""))
