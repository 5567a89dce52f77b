"""The whole product as a person runs it: `watchkeeper run` in a process of its own, real DSH, the scripted model."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2

from eventstore.reader import Reader
from machines.events.decisions import FailureJudged, Moved
from machines.events.system import PolicyLoaded
from machines.session.owed import owed
from tests.lab import Lab, until
from watchkeeper.config import load_config
from watchkeeper.home import Endpoint
from watchkeeper.passes import Passes

WATCHKEEPER = str(Path(sys.executable).with_name("watchkeeper"))
# No test should have to sit through the real pace of retries.
QUICK = "[recovery]\ndelay_s = 0.1\ncooldown_s = 0\nstagger_s = 0\n"


class Product:
    """`lab` is the host, DSH unless another is given, as a person sees it. `model` is the scripted model."""

    def __init__(self, config=QUICK, *, start=True, lab=None, **lab_options):
        self.lab = lab or Lab(start=False, **lab_options)
        self._config, self._start = config, start
        self.process, self.program = None, [WATCHKEEPER]

    def __enter__(self):
        self.lab.__enter__()
        self.model, self.home = self.lab.model, self.lab.home
        self.home.config.write_text(self._config)
        self.bearer = Passes(self.home).make()
        self._output = self.lab.root / "run.out"
        try:
            return self.run() if self._start else self
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error):
        if error and error[0]:
            print(self.output)
        self.lab.__exit__()
        if self.process:
            self.process.wait()

    @property
    def output(self):
        """What the latest `run` has printed."""
        return self._output.read_text() if self._output.exists() else ""

    def run(self, *options, wait=True):
        arguments = options or (*self.lab.run_options, "--", *self.lab.web_args)
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*self.program, "run", "--no-open", "--port", "0", *arguments],
                cwd=self.lab.work,
                env=self.lab.environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if wait:
            started = re.compile(r"^(Watching|Not ready)\.", re.MULTILINE).search  # a machine may have no sandbox
            until(lambda: started(self.output) or self.process.poll() is not None, "`run` to start", 120)
            assert self.process.poll() is None, self.output
        return self

    def kill(self, sig=signal.SIGKILL):
        """Signal the supervisor, and wait for it to end unless the signal only stops or continues it."""
        self.process.send_signal(sig)
        if sig not in (signal.SIGSTOP, signal.SIGCONT):
            self.process.wait(60)

    def configure(self, config):
        """Save config.toml and wait until it is in force."""
        self.home.config.write_text(config)
        version = load_config(self.home.config, self.lab.environ).policy.version
        until(lambda: self.read(lambda log: log.last_system(PolicyLoaded)).version == version, "the new policy")

    def cli(self, *arguments, check=True, environ=None, **options):
        result = subprocess.run(
            [*self.program, *map(str, arguments)],
            cwd=self.lab.work,
            env={**self.lab.environ, **(environ or {})},
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def rows(self, *arguments):
        return [json.loads(line) for line in self.cli(*arguments, "--json").stdout.splitlines()]

    def api(self, method, path, **options):
        url = f"http://127.0.0.1:{Endpoint.read(self.home).port}{path}"
        headers = {"authorization": f"Bearer {self.bearer}"}
        return httpx2.request(method, url, headers=headers, trust_env=False, verify=False, timeout=120, **options)

    def start(self, task, **options):
        response = self.api("POST", "/api/sessions", json={"task": task, "directory": str(self.lab.work), **options})
        assert response.is_success, response.text
        return response.json()["session"]

    def read(self, question):
        with Reader(self.home.log_db) as reader:
            return question(reader)

    def state(self, session):
        return self.read(lambda log: log.state(session))

    def events(self, session, kind):
        return self.read(lambda log: [record.event for record in log.records(session, kinds=[kind])])

    def phases(self, session):
        return [moved.to for moved in self.events(session, Moved)]

    def reaches(self, session, phase):
        return until(lambda: (state := self.state(session)) and state.phase == phase and state, f"{phase} in {session}")

    def rests(self, session):
        """Wait until the session has had a turn and nothing more is owed or expected."""

        def at_rest():
            state = self.state(session)
            busy = state and (state.working or state.turn_open or state.pending or owed(state))
            return state and state.turn.number and not busy and state

        return until(at_rest, f"{session} to come to rest")

    def waits_by_rule(self, session, rule, attempt=1):
        def waiting():
            judged = self.events(session, FailureJudged)[-1:]
            return [(each.rule, each.attempt) for each in judged] == [(rule, attempt)]

        until(waiting, f"attempt {attempt} of {rule}")

    def turn_ends(self, session, count):
        """Wait for that many turns to have ended."""
        return until(lambda: len(ends := self.lab.turn_ends(session)) >= count and ends, f"{count} turns")

    def successor(self, session):
        return self.reaches(session, "handed-off").successor
