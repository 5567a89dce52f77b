"""The socket between the real adapter and the simulated plugin. It keeps order, as TCP does, and can be slow or cut."""

import json
from collections import deque
from contextlib import nullcontext

import anyio
import msgspec
from starlette.websockets import WebSocketDisconnect

from watchkeeper.hosts.dsh.host import PROTOCOL
from watchkeeper.hosts.link import proof

TOKEN = "simulated"
_HELLO = {"pid": 1, "version": "simulated", "loginUrl": "", "missing": [], "protocol": PROTOCOL}


class NoHome:
    """Stands in for `Passes`, so that pairing touches no disk."""

    def vouching_for(self, proof):
        return nullcontext()

    def admits_plugin(self, word, protocol):
        return True


class Socket:
    """To the adapter it is a starlette `WebSocket`."""

    def __init__(self, agenda, plugin, latency, passing):
        """`latency()` is each frame's delay. `passing(frame)` is called just before one of ours leaves or arrives."""
        self.scope = {"server": ("127.0.0.1", 0)}
        self.open = True
        self._agenda, self._plugin, self._latency, self._passing = agenda, plugin, latency, passing
        self._greeting = {"nonce": "n"}
        self._inbox, self._stirred = deque(), anyio.Event()
        self._due = {"up": 0.0, "down": 0.0}
        self._lossy = False

    async def accept(self):
        pass

    async def close(self, code):
        self.open = False

    async def receive_text(self):
        return json.dumps(self._greeting)

    async def send_json(self, challenge):
        self._greeting = {"proof": proof(TOKEN, "plugin", 0, "n", challenge["nonce"]), "hello": _HELLO}
        self._plugin.connected(self)

    async def receive(self):
        while not self._inbox:
            await self._stirred.wait()
            self._stirred = anyio.Event()
        return self._inbox.popleft()

    async def send_text(self, text):
        frame = msgspec.json.decode(text)
        self._passing(frame)
        if not self.open:
            raise WebSocketDisconnect
        self._carry("down", self._reach_plugin, frame | {"left": True})

    def tell(self, frame):
        if self.open:
            message = {"type": "websocket.receive", "text": msgspec.json.encode(frame).decode()}
            self._carry("up", self._reach_adapter, message)

    def freeze(self, seconds):
        """The supervisor reads nothing for this long."""
        self._due["up"] = max(self._due["up"], anyio.current_time() + seconds)

    def cut(self, *, lossy):
        """If `lossy`, what is on its way never arrives."""
        if self.open:
            self.open, self._lossy = False, lossy
            self._carry("up", self._reach_adapter, {"type": "websocket.disconnect"})
            self._carry("down", self._plugin.disconnected, self)

    def _carry(self, way, action, cargo):
        self._due[way] = max(self._due[way], anyio.current_time() + self._latency())
        self._agenda.at(self._due[way], action, cargo)

    def _reach_plugin(self, frame):
        self._passing(frame)
        if not self._lossy:
            self._plugin.receive(self, frame)

    def _reach_adapter(self, message):
        if not self._lossy or "text" not in message:
            self._inbox.append(message)
            self._stirred.set()
