"""A throwaway real opencode, offline, with the scripted model and a home of its own.

    with OpencodeLab() as lab:
        lab.model.script(Reply("done"), marker="task-1")
        session = lab.open_session("task-1")
        until(lambda: lab.turn_ends(session))

With `start=False`, run `watchkeeper run --host opencode` in `lab.environ` and `lab.work`, or open a `Tui`.
"""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

from tests.lab import Surroundings, until
from tests.opencode import program
from watchkeeper.hosts import processes
from watchkeeper.hosts.opencode.launcher import Launcher, login_of
from watchkeeper.hosts.opencode.offline import offline_environment
from watchkeeper.hosts.opencode.program import data_directory

ASKS_BEFORE_TOUCH = {"permission": {"bash": {"*": "allow", "touch *": "ask"}}}


def environment_for(lab, config=None):
    """Of the pinned opencode, offline, in a lab of any host."""
    path = f"{program.directory()}{os.pathsep}{os.environ['PATH']}"
    return {**offline_environment(lab.model.url, lab.scratch, config), "PATH": path, "SHELL": "/bin/bash"}


class OpencodeLab(Surroundings):
    host = "opencode"
    run_options, web_args = ("--host", host), ()

    def __init__(self, *, start=True, config=None, environ=None):
        """`config` goes into opencode.json."""
        self._options = start, config, environ or {}

    def __enter__(self):
        start, config, environ = self._options
        with ExitStack() as stack:
            marks = self._surround(stack)
            self.environ = {**environment_for(self, config), **marks, **environ}
            self.launcher = Launcher(self.home, self.work, environ=self.environ)
            self._server = None
            if start:
                self.start()
            self._cleanup = stack.pop_all()
        return self

    def start(self):
        """Start `opencode serve`, and wait until it has loaded its plugins for `work`."""
        return self.launcher.start()

    def start_another(self):
        """A second process in `work`, on the same database, as a person's own would be."""
        environ = {
            name: value for name, value in self.launcher.find().environ().items() if name != "WATCHKEEPER_SERVES"
        }
        process = subprocess.Popen(
            ["opencode", "serve", "--port", "0"], cwd=self.work, env=environ, stdout=subprocess.PIPE, text=True
        )
        with process.stdout as output:
            url = next(line for line in output if "http://" in line).split()[-1]
        self._http.get(f"{url}/agent", auth=login_of(environ)).raise_for_status()
        return process

    def kill(self, sig=signal.SIGKILL):
        """Signal the server alone, not its tools, and wait for it to end."""
        process = self.launcher.find()
        process.send_signal(sig)
        until(lambda: not processes.is_alive(process), "opencode to end")

    def request(self, method, path, body=None, *, directory=None, **options):
        """To the server, whoever started it, as the person's own client would."""
        if not self._server or not processes.is_alive(self._server):
            self._server = self.launcher.find()
        url = f"http://127.0.0.1:{self._server.cmdline()[-1]}{path}"
        options = {
            "auth": login_of(self._server.environ()),
            "params": {"directory": str(directory or self.work)},
        } | options
        return self._http.request(method, url, json=body, **options)

    def call(self, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def open_session(self, task=None, **options):
        session = self.call("POST", "/session", {}, **options)["id"]
        if task is not None:
            self.prompt(session, task, **options)
        return session

    def prompt(self, session, text, *, directory=None, **settings):
        """Returns once opencode has stored it, and a turn has begun or was under way."""

        def copies():
            return sum(part.get("text") == text for each in self.messages(session) for part in each["parts"])

        before, turns = copies(), len(self.journal(session, "end"))
        body = {"parts": [{"type": "text", "text": text}], **settings}
        self.call("POST", f"/session/{session}/prompt_async", body, directory=directory)
        until(lambda: copies() > before and len(self.journal(session, "start")) > turns, "the prompt to be taken")

    def press_stop(self, session):
        self.call("POST", f"/session/{session}/abort")

    def messages(self, session):
        return self.call("GET", f"/session/{session}/message")

    @property
    def database(self):
        return data_directory(self.environ) / "opencode.db"

    def journal_file(self, session):
        return data_directory(self.environ) / "watchkeeper" / f"{session}.jsonl"

    def journal(self, session, kind):
        """The plugin's entries of one type."""
        file = self.journal_file(session)
        entries = map(json.loads, file.read_text().splitlines()[1:] if file.exists() else ())
        return [entry for entry in entries if entry["type"] == kind]

    def turn_ends(self, session):
        return self.journal(session, "end")
