"""A throwaway real DSH, offline, with the scripted model and a home of its own.

    with Lab() as lab:
        lab.model.script(Reply(status=429), Reply("done"), marker="task-1")
        session = lab.open_session("task-1")
        until(lambda: lab.turn_ends(session))

With `Lab(start=False)`, run `watchkeeper run -- *lab.web_args` in `lab.environ` and `lab.work` to have it start DSH.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2
import psutil
from websockets.sync.client import connect

from watchkeeper.demo.model import ScriptedModel
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.dsh import bundled
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.hosts.dsh.offline import OFFLINE_PATCH, offline_environment

# DSH unpacks 3,700 files at its first start in a home. On a busy disk, deleting them after each lab takes seconds.
UNPACKED = Path(sys.prefix, "dsh-unpacked")
COMPILED = Path(sys.prefix, "dsh-compiled")  # it saves a tenth of each start
# A sandboxed agent may write in /tmp, and bubblewrap hides what is there.
OUT_OF_REACH = "/var/tmp"
# uvicorn and Node close an idle connection after 5 s, just when the client would last reuse it.
SHORT_KEEPALIVE = httpx2.Limits(keepalive_expiry=1)


def until(condition, what="", timeout=60):
    """Wait for `condition()` to be true and return its value. The timeout only turns a hang into a failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout} s for {what or condition}")
        time.sleep(0.03)
    return value


class Surroundings:
    """What a lab of any host has."""

    run_options = ()  # with which `run` starts this host
    waits_for_turns = False  # after a first SIGTERM

    def __exit__(self, *_):
        self._cleanup.close()

    def _surround(self, stack):
        """Returns the variables that every process of the lab must have."""
        self.root = Path(tempfile.mkdtemp(prefix="watchkeeper-lab-", dir=OUT_OF_REACH)).resolve()
        stack.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.model = stack.enter_context(ScriptedModel())
        self._http = stack.enter_context(httpx2.Client(trust_env=False, timeout=60, limits=SHORT_KEEPALIVE))
        stack.callback(self._end_processes)
        self.home = Home(self.root / "home").create()
        self.work, self.scratch = self.root / "work", self.root / "user"
        self.work.mkdir()
        self.scratch.mkdir()
        return {"WATCHKEEPER_HOME": str(self.home.root), "WATCHKEEPER_LAB": str(self.root)}

    def _end_processes(self):
        """Kill all that was started in this lab's environment: hosts, supervisors, and tools that outlived them."""

        def started_here(process):
            return process.pid != os.getpid() and process.environ().get("WATCHKEEPER_LAB") == str(self.root)

        while leftovers := processes.search(started_here):
            processes.end(leftovers, grace_s=0)


class Lab(Surroundings):
    host = "dsh"

    def __init__(self, *, start=True, patches=(), environ=None, **offline):
        """`patches` are further overlay files; `offline` goes to `offline_environment` (retries, permission...)."""
        self._options = start, patches, environ or {}, offline

    def __enter__(self):
        start, patches, environ, offline = self._options
        with ExitStack() as stack:
            marks = self._surround(stack)
            self._logged_in_at = self._users_dsh = None
            self.environ = {
                **offline_environment(self.model.url, self.scratch, **offline),
                **marks,
                "PKG_NATIVE_CACHE_PATH": str(UNPACKED),
                "NODE_COMPILE_CACHE": str(COMPILED),
                **environ,
            }
            overlays = [OFFLINE_PATCH, self._write_lab_patch(), *patches]
            self.web_args = [*(word for path in overlays for word in ("--patch", str(path))), "--port", "0"]
            self.launcher = Launcher(self.home, web_args=self.web_args, cwd=self.work, environ=self.environ)
            if start:
                self.start()
            self._cleanup = stack.pop_all()
        return self

    def start(self):
        """Start DSH and wait until all its plugins have loaded."""
        running = self.launcher.start()
        self.login_url()
        return running

    def start_as_user(self):
        """Start DSH as a person would start their own: on the same DSH home, but without the launcher or our plugin."""
        repair = self.root / "repair.patch.yml"
        repair.write_text("\n".join(bundled.repair_rows()))
        self._users_dsh = subprocess.Popen(
            [bundled.executable(), "web", "--patch", repair, *self.web_args, "--no-open"],
            cwd=self.work,
            env={**self.environ, "DSH_HOME": str(self.launcher.dsh_home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self.login_url()

    def stop(self):
        self.launcher.stop()
        if self._users_dsh:
            self._users_dsh.terminate()
            self._users_dsh.wait()

    def kill(self, sig=signal.SIGKILL):
        """Signal DSH alone, not its tools, and wait for it to end unless the signal only stops or continues it."""
        process = self.launcher.find()
        process.send_signal(sig)
        if sig not in (signal.SIGSTOP, signal.SIGCONT):
            until(lambda: not processes.is_alive(process), "DSH to end")

    def restart(self, sig=signal.SIGKILL):
        self.kill(sig)
        return self.start()

    def login_url(self):
        return self.login()["url"]

    def login(self):
        """The "pid" and login "url" of the DSH now running, whoever started it. Waits until there is one."""

        def current():
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                login = json.loads((self.root / "login.json").read_text())
                return processes.is_alive(psutil.Process(login["pid"])) and login

        try:
            return until(current, "DSH to load")
        except TimeoutError as error:
            error.add_note(self.launcher.error_output())
            raise

    def call(self, method, **args):
        """Call DSH's web API as a person's browser would, independently of the client under test."""
        url = self.login_url()
        if self._logged_in_at != url:
            self._http.get(url)
            self._logged_in_at = url
        envelope = {"type": "client-request", "rpcId": "lab", "method": method, "payload": {"args": args}}
        response = self._http.post(httpx2.URL(url).join(f"/api/{method}"), json=envelope)
        result = response.raise_for_status().json()["result"]
        assert result["ok"], result["error"]
        return result.get("value")

    def open_session(self, task=None):
        session = self.call("session/create", request={"cwd": str(self.work)})["sessionId"]
        if task is not None:
            self.prompt(session, task)
        return session

    def prompt(self, session, text, mode="queue"):
        content = [{"type": "text", "text": text}]
        request = {"sessionId": session, "requestId": str(uuid.uuid4()), "mode": mode, "content": content}
        self.call("session/prompt", request=request)

    def press_stop(self, session):
        self.call("session/cancel", request={"sessionId": session})

    def answer(self, question, *selected, **custom):
        """Answer the open question, as the person's browser would."""
        url = httpx2.URL(self.login_url())
        cookie = httpx2.get(url, trust_env=False).headers["set-cookie"].partition(";")[0]
        address = f"ws://{url.host}:{url.port}/api/remote.mux"
        with connect(address, additional_headers={"cookie": cookie}, proxy=None) as socket:
            socket.send(json.dumps({"type": "open", "streamId": "1", "endpoint": "$events", "payload": {"args": {}}}))
            frames = (json.loads(socket.recv(30))["value"] for _ in count())
            client = next(frames)["clientId"]
            asked = next(frame for frame in frames if frame.get("event") == "user-questions/request")
            answer = {"id": question, "selected": selected, **custom}
            outcome = {"kind": "result", "value": {"answers": [answer]}}
            self.call("$events/result", clientId=client, eventId=asked["eventId"], outcome=outcome)

    def events(self, session, kind=None):
        """DSH's own log of a session, or the events of one type in it. Reading does not wake the session."""
        request = {
            "address": {"kind": "session", "sessionId": session},
            "throughSeq": self.call("session/projections", request={"sessionId": session})["asOfSeq"],
        }
        events = []
        while True:
            page = self.call("session/page", request=request)
            events = [record["event"] for record in page["records"]] + events
            if not page["hasMore"]:
                return [event for event in events if kind in (None, event["type"])]
            request["beforeSeq"] = events[0]["seq"]

    def turn_ends(self, session):
        """Why each turn so far ended, such as {"kind": "completed"}."""
        return [event["data"]["reason"] for event in self.events(session, "turn/end")]

    def _write_lab_patch(self):
        config = {"loginFile": str(self.root / "login.json"), "ownerPid": os.getpid()}
        row = {"id": "lab", "name": str(Path(__file__).with_name("lab_plugin.mjs")), "config": config}
        path = self.root / "lab.patch.yml"
        path.write_text(json.dumps([{"insert": [row]}]))
        return path
