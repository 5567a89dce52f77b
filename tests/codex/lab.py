"""A throwaway real Codex, offline, with the scripted model and a home of its own.

    with CodexLab() as lab:
        lab.model.script(Reply("done"), marker="task-1")
        thread = lab.open_session("task-1")
        until(lambda: lab.turn_ends(thread))

With `start=False`, run `watchkeeper run --host codex` in `lab.environ` and `lab.work`.
"""

import itertools
import json
import os
import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
from codex_cli_bin import bundled_codex_path
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import unix_connect

from tests.lab import Surroundings, until
from watchkeeper.hosts import processes
from watchkeeper.hosts.codex import hooks
from watchkeeper.hosts.codex.launcher import Launcher
from watchkeeper.hosts.codex.offline import offline_environment, trust_hooks
from watchkeeper.hosts.codex.places import Places, codex_home, socket_in


class Refused(Exception):
    pass


class Person:
    """A client of the daemon, as the TUI is. `heard` has all that it was told or asked."""

    def __init__(self, path, heard):
        self.heard, self.gone = heard, False
        self._replies, self._numbers, self._arrived = {}, itertools.count(1), threading.Condition()
        self._socket = unix_connect(str(path.resolve()), max_size=None, compression=None)
        threading.Thread(target=self._read, daemon=True).start()
        self.call("initialize", clientInfo={"name": "lab", "version": "1"}, capabilities={"experimentalApi": True})
        self.send(method="initialized")

    def send(self, **message):
        self._socket.send(json.dumps(message))

    def call(self, method, **params):
        self.send(id=(number := next(self._numbers)), method=method, params=params)
        with self._arrived:
            assert self._arrived.wait_for(lambda: number in self._replies, 60), method
        if "error" in (reply := self._replies.pop(number)):
            raise Refused(reply["error"]["message"])
        return reply["result"]

    def _read(self):
        with suppress(ConnectionClosed), self._socket:
            for message in map(json.loads, self._socket):
                if "method" in message:
                    self.heard.append(message)
                    continue
                with self._arrived:
                    self._replies[message["id"]] = message
                    self._arrived.notify_all()
        self.gone = True


class CodexLab(Surroundings):
    host = "codex"
    run_options, web_args = ("--host", host), ()
    waits_for_turns = True

    def __init__(self, *, start=True, zone=None, **offline):
        """`zone` is the daemon's TZ. `offline` goes to `offline_environment`."""
        self._options, self._zone = (start, offline), {"TZ": zone} if zone else {}

    def __enter__(self):
        start, options = self._options
        path = f"{bundled_codex_path().parent}{os.pathsep}{os.environ['PATH']}"
        with ExitStack() as stack:
            marks = self._surround(stack)
            offline = offline_environment(self.model.url, self.scratch, self.work, **options)
            self.environ = {**offline, **marks, "PATH": path, "SHELL": "/bin/bash"}
            self.codex_home, self.places = codex_home(self.environ), Places(self.home)
            self.launcher = Launcher(self.home, self.work, environ=self.environ | self._zone)
            self.heard, self._person = [], None
            if start:
                hooks.File(self.codex_home).add(self.places)
                self.start()
                self.trust_hooks()
            self._cleanup = stack.pop_all()
        return self

    def start(self):
        return self.launcher.start()

    def kill(self, sig=signal.SIGKILL):
        """Signal the daemon alone until it ends. After one SIGTERM it would wait for its turns."""
        process = self.launcher.find()

        def ended():
            if alive := processes.is_alive(process):
                process.send_signal(sig)
            return not alive

        until(ended, "Codex to end")
        until(lambda: not self._person or self._person.gone)

    @property
    def person(self):
        if not self._person or self._person.gone:
            self._person = Person(socket_in(self.codex_home), self.heard)
        return self._person

    def call(self, method, **params):
        return self.person.call(method, **params)

    def trust_hooks(self):
        anyio.run(trust_hooks, self.codex_home)

    def open_session(self, task=None, **settings):
        thread = self.call("thread/start", **{"cwd": str(self.work), **settings})["thread"]["id"]
        if task is not None:
            self.prompt(thread, task)
        return thread

    def about(self, thread):
        def read():
            with suppress(Refused):  # while the record is being begun
                return self.call("thread/read", threadId=thread)["thread"]

        return until(read, f"thread {thread}")

    def prompt(self, thread, text):
        """As Enter does, so it steers a turn that runs. Otherwise this returns once the record has the message."""
        before, is_busy = self.messages(thread).count(text), self.about(thread)["status"]["type"] == "active"
        with suppress(Refused):  # it has no record yet, and is ours already
            self.call("thread/resume", threadId=thread, excludeTurns=True)
        self.call("turn/start", threadId=thread, input=[{"type": "text", "text": text}])
        until(lambda: is_busy or self.messages(thread).count(text) > before, "the prompt to be taken")

    def press_esc(self, thread):
        """Returns whether a turn ran."""
        if is_busy := self.about(thread)["status"]["type"] == "active":
            if (self.call("thread/goal/get", threadId=thread)["goal"] or {}).get("status") == "active":
                self.call("thread/goal/set", threadId=thread, status="paused")
            [turn] = self.call("thread/turns/list", threadId=thread, limit=1)["data"]
            self.call("turn/interrupt", threadId=thread, turnId=turn["id"])
        return is_busy

    def press_stop(self, thread):
        with suppress(Refused):  # the turn has just ended
            if self.press_esc(thread):
                return
        raise AssertionError("Esc does nothing between turns")

    def record(self, thread):
        """The payload of each line."""
        path = Path(self.about(thread)["path"])
        lines = path.read_text().split("\n")[:-1] if path.exists() else ()
        return [json.loads(line)["payload"] for line in lines]

    def items(self, thread, kind):
        return [each["item"] for each in self.record(thread) if each.get("item", {}).get("type") == kind]

    def messages(self, thread):
        return [each["content"][0].get("text") for each in self.items(thread, "UserMessage")]

    def turn_ends(self, thread):
        """Without those of a `!command`. One that a crash cut counts once another has begun."""
        record = self.record(thread)
        shells = {each["turn_id"] for each in record if each.get("item", {}).get("source") == "user_shell"}
        turns = [each for each in record if each.get("type") == "task_started" and each["turn_id"] not in shells]
        ends = {each["turn_id"]: each for each in record if each.get("type") in ("task_complete", "turn_aborted")}
        return [ends.get(turn["turn_id"]) for turn in turns if turn["turn_id"] in ends or turn is not turns[-1]]
