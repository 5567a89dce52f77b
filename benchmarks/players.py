"""Each real host, bare or supervised, playing turns against a model that answers at once."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from types import SimpleNamespace

import psutil

from tests.codex.lab import CodexLab
from tests.e2e.product import Product
from tests.lab import Lab, until
from tests.opencode.lab import OpencodeLab
from watchkeeper.demo.model import Reply, ToolCall

_PROMPT = "Go on."
_TURN_WITHIN_S = 600


class Player(ABC):
    def __init__(self, *, supervised):
        self.supervised = supervised
        self.product = Product(start=False, lab=self._lab())
        self.lab = self.product.lab
        self.hook_ms = defaultdict(list)  # by event: how long the host waited for each of our hooks

    def __enter__(self):
        self.product.__enter__()
        try:
            self._host = self._start()
        except BaseException:
            self.product.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.product.__exit__(*error)

    def play(self, session, prompts, replies):
        """Seconds from the first model call to the last. Nothing polls the host meanwhile."""
        model, may_answer, answered, times = self.lab.model, threading.Event(), threading.Event(), []

        def answer(_):
            may_answer.wait()
            times.append(time.perf_counter())
            model.reset()  # or it would keep every request
            if len(times) < len(replies):
                model.script(answer)
            else:
                answered.set()
            return replies[len(times) - 1]

        model.reset()
        model.script(answer)
        self._prompt(session, prompts, may_answer, answered)
        assert len(times) == len(replies), f"The host made {len(times)} of {len(replies)} model calls"
        return times[-1] - times[0]

    def turn_seconds(self, session, count):
        """The mean of that many turns of one step each. It plays one more, which ends the last."""
        return self.play(session, count + 1, [Reply("ok")] * (count + 1)) / count

    def cpu_seconds(self):
        """So far: of the host with its hooks, and of the supervisor."""
        own = sum(psutil.Process(self.product.process.pid).cpu_times()[:2]) if self.supervised else 0
        return sum(self._host.cpu_times()[:4]), own

    @abstractmethod
    def reading(self, path, lines):
        """The tool call that reads a file."""

    @abstractmethod
    def fork(self, session): ...

    @abstractmethod
    def _lab(self): ...

    @abstractmethod
    def _start(self):
        """Returns the host's process."""

    @abstractmethod
    def _prompt(self, session, count, may_answer, answered):
        """Returns once that many turns have ended."""


class Dsh(Player):
    def reading(self, path, lines):
        return ToolCall("read", {"file_path": str(path), "limit": lines})

    def fork(self, session):
        return self.lab.call("session/fork", request={"sessionId": session})["sessionId"]

    def _lab(self):
        return Lab(start=False)

    def _start(self):
        if self.supervised:
            self.product.run()
        else:
            self.lab.start_as_user()
        return psutil.Process(self.lab.login()["pid"])

    def _prompt(self, session, count, may_answer, answered):
        for _ in range(count):
            self.lab.prompt(session, _PROMPT)
        may_answer.set()  # only now, so that each turn finds the next one queued
        answered.wait(_TURN_WITHIN_S)
        until(lambda: not any(row["running"] for row in self.lab.call("session/list", _request={})["items"]))


class Opencode(Player):
    def reading(self, path, lines):
        return ToolCall("read", {"filePath": str(path), "limit": lines})

    def fork(self, session):
        return self.lab.call("POST", f"/session/{session}/fork", {})["id"]

    def _lab(self):
        return OpencodeLab(start=False, environ={} if self.supervised else {"OPENCODE_PURE": "1"})  # loads no plugin

    def _start(self):
        if self.supervised:
            self.product.run()
        else:
            self.lab.start()
        return self.lab.launcher.find()

    def _prompt(self, session, count, may_answer, answered):
        may_answer.set()
        body = {"parts": [{"type": "text", "text": _PROMPT}]}
        for _ in range(count):
            self.lab.call("POST", f"/session/{session}/message", body, timeout=_TURN_WITHIN_S)
        assert bool(self.lab.journal(session, "start")) == self.supervised


class Codex(Player):
    def fork(self, session):
        return self.lab.call("thread/fork", threadId=session, excludeTurns=True)["thread"]["id"]

    def reading(self, path, lines):
        return ToolCall("exec_command", {"cmd": f"head -n {lines} {path}"})

    def _lab(self):
        return CodexLab(start=self.supervised)  # which also installs the hooks, and trusts them

    def _start(self):
        if self.supervised:
            self.product.run("--host", "codex")
        else:
            self.lab.start()
        self._ends = queue.SimpleQueue()
        self.lab.person.heard = SimpleNamespace(append=self._hear)
        return self.lab.launcher.find()

    def _hear(self, message):
        if message["method"] == "turn/completed":
            self._ends.put(message)
        elif message["method"] == "hook/completed":
            run = message["params"]["run"]
            self.hook_ms[run["eventName"]].append(run["durationMs"])

    def _prompt(self, session, count, may_answer, answered):
        may_answer.set()
        for _ in range(count):
            self.lab.call("turn/start", threadId=session, input=[{"type": "text", "text": _PROMPT}])
            self._ends.get(timeout=_TURN_WITHIN_S)
