"""What a session costs while its model thinks. DSH cannot hold 10,000, so a stand-in speaks for the plugin."""

import json
import os
import time

import psutil
from websockets.sync.client import connect

from actors.clock import now_ms
from benchmarks.attached import attached
from benchmarks.measuring import figure, forked, table
from benchmarks.workload import WINDOW
from eventstore.reader import Reader
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts.dsh.host import PROTOCOL
from watchkeeper.hosts.link import proof
from watchkeeper.passes import Passes

_PERMISSIONS = {"default": "read-only", "sandboxes": {"read-only": "read-only"}, "temporary": [], "workspaces": []}
_MODEL = "deepseek-official/deepseek-flash"
_SESSIONS, _AT_ONCE, _WATCHED_S = 10_000, 50, 10
_ANSWERS = {
    "catalog": [{"model": _MODEL, "window": WINDOW}],
    "defaultGauge": {"model": _MODEL, "window": WINDOW},
    "loaded": [],
    "ping": True,
    "readiness": {"model": _MODEL, "offered": 1, "permissions": _PERMISSIONS},
    "read": {"events": [], "unseen": 0, "tip": {"seq": 0, "time": 0}, "directory": "/home/me/project"},
}


class _Plugin:
    def __init__(self, socket, endpoint, word):
        self._socket, self._opened = socket, 0
        self._send(nonce="bench")
        theirs = json.loads(socket.recv())["nonce"]
        hello = {"pid": os.getpid(), "version": "bench", "loginUrl": "http://127.0.0.1/", "missing": []}
        hello["protocol"] = PROTOCOL
        self._send(proof=proof(endpoint.token, "plugin", endpoint.port, "bench", theirs), hello=hello, **{"pass": word})

    def open_sessions(self, count):
        """Each starts a turn, is let through the gate, and then says no more."""
        for number in range(self._opened, self._opened + count):
            session, now = f"session-{number:036}", now_ms()
            started = {"type": "turn/start", "seq": 1, "time": now, "data": {"turn": 1}}
            self._send(op="events", args={"session": session, "events": [started]})
            step = {"turn": 1, "step": 1, "byPerson": True, "goalArmed": False, "model": _MODEL, "used": 12_000}
            self._send(id=number, op="gate", args={"session": session, "time": now, "window": WINDOW, **step})
        self._opened += count
        while count:
            frame = json.loads(self._socket.recv(60))
            if "op" in frame:
                self._send(re=frame["id"], value=_ANSWERS[frame["op"]])
            else:
                count -= 1

    def _send(self, **frame):
        self._socket.send(json.dumps(frame))


def _measure(directory):
    home = Home(directory)
    with attached(home) as (process, _, _):
        endpoint, supervisor = Endpoint.read(home), psutil.Process(process.pid)
        with connect(f"ws://127.0.0.1:{endpoint.port}/plugin", proxy=None) as socket:
            plugin = _Plugin(socket, endpoint, Passes(home).make())
            plugin.open_sessions(_AT_ONCE)
            before = supervisor.memory_info()
            for _ in range(_SESSIONS // _AT_ONCE):
                plugin.open_sessions(_AT_ONCE)
            time.sleep(1)
            cpu = sum(supervisor.cpu_times()[:2])
            time.sleep(_WATCHED_S)
            cpu = sum(supervisor.cpu_times()[:2]) - cpu
            after = supervisor.memory_info()
            with Reader(home.log_db) as reader:
                assert len(reader.sessions(phase="running")) == _SESSIONS + _AT_ONCE
    return _private(before), _private(after), cpu


def _private(memory):
    """Without the pages of the files that are mapped, which are the system's file cache."""
    return memory.rss - getattr(memory, "shared", 0)


def idle():
    before, after, cpu = forked(_measure)()
    table(
        f"{_SESSIONS:,} sessions in mid-turn, waiting for their model",
        ("MiB before", "KiB a session", f"Share of a core over {_WATCHED_S} s"),
        [(figure(before / 2**20), figure((after - before) / _SESSIONS / 1024), f"{cpu / _WATCHED_S:.1%}")],
    )
