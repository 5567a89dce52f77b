"""Kills and freezes the supervisor and the host while sessions work, then lets them recover and checks the promises."""

import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import httpx2
import psutil

from tests.alert_server import AlertServer
from tests.chaos import promises
from tests.chaos.work import Work
from tests.e2e.product import Product
from tests.lab import until
from tests.labs import LABS

BLOWS = [(victim, sig) for victim in ("supervisor", "host") for sig in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)]
TOGETHER = ("both", signal.SIGKILL)
# The supervisor waits twice as long before each further restart of the host, and gives up after six.
_HOST_DEATHS_PER_SUPERVISOR = 2
_CONFIG = """
[handoff]
threshold = 0.68  # where DSH hands off in any case
max_without_progress = 1000
[recovery]
delay_s = 0.2
max_delay_s = 2
cooldown_s = 0
stagger_s = 0
max_resumes = 1000
max_handoffs = 1000
[[recovery.rules]]
when = "quota"
action = "stop"
[[recovery.rules]]
when = "any"
action = "continue"
max_attempts = 0
[alerts]
urls = ["{alert_url}"]
"""


class Morning(NamedTuple):
    evidence: promises.Evidence
    broken: list[str]
    blows: Counter


def survive(*, seed, sessions, blows, step_s, host="dsh", kinds=BLOWS, pause_s=1.5, keep=None, say=lambda _: None):
    """The seed fixes the blows and the faults, but not the timing of real processes. `keep` gets a copy of the home."""
    with AlertServer() as alerts, Product(_CONFIG.format(alert_url=alerts.url), lab=LABS[host]()) as product:
        storm = _Storm(product, random.Random(seed), kinds, pause_s)
        try:
            with Work(product, seed, sessions, step_s) as work:
                for number in range(blows):
                    work.progress = number / blows
                    say(f"{number + 1}/{blows}: {storm.strike(work.press_stop)}")
            work.progress = 1
            storm.wait_until_whole()
            with suppress(TimeoutError):  # the checks name the chain that never came to rest
                until(lambda: not product.read(lambda log: log.unsettled()), timeout=120)
            storm.end()
            evidence = promises.gather(product, work.chains, alerts.received, storm.output)
            return Morning(evidence, promises.broken(evidence), storm.dealt)
        finally:
            if keep:
                shutil.copytree(
                    product.home.root, keep, symlinks=True, ignore=shutil.ignore_patterns("gate")
                )  # a socket
                shutil.copytree(product.lab.scratch, keep / "user", symlinks=True, ignore_dangling_symlinks=True)
                (keep / "run.out").write_text(storm.output)


class _Storm:
    def __init__(self, product, dice, kinds, pause_s):
        self.dealt, self.output = Counter(), ""
        self._product, self._dice, self._kinds, self._pause_s = product, dice, kinds, pause_s
        self._deck, self._host_deaths = [], 0

    def strike(self, while_host_is_up):
        victim, sig = self._draw()
        # Some blows land while the supervisor is still starting or catching up.
        early = victim == "supervisor" and sig != signal.SIGTERM and self._dice.random() < 0.3
        if not early:
            self.wait_until_whole()
        time.sleep(self._dice.uniform(0.2, self._pause_s))
        if not early:
            while_host_is_up()
        lab = self._product.lab
        process = lab.launcher.find() if victim == "host" else psutil.Process(self._product.process.pid)
        process.send_signal(sig)
        if sig == signal.SIGSTOP:
            time.sleep(self._dice.uniform(0.5, 5))  # on both sides of the gate's patience
            process.resume()
        elif victim == "host":
            self._host_deaths += 1
            if sig == signal.SIGTERM and lab.waits_for_turns:
                time.sleep(self._dice.uniform(0.5, 5))
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(sig)
            until(lambda: lab.launcher.find() != process, "the host to end")
        else:
            if victim == "both":
                lab.kill()
            self._reap()
            time.sleep(self._dice.uniform(0, self._pause_s))
            self._product.run(wait=False)
        self.dealt[f"{sig.name} to {victim}"] += 1
        return f"{sig.name} to {victim}"

    def wait_until_whole(self):
        host = self._product.lab.host

        def whole():
            assert self._product.process.poll() is None, f"The supervisor ended by itself:\n{self._product.output}"
            with suppress(httpx2.TransportError):
                # The supervisor may not yet have seen that the host has ended.
                started = "Watching." in self._product.output and self._product.lab.launcher.find()
                return started and self._product.api("GET", "/api/health").json()["hosts"].get(host)

        until(whole, "the supervisor and the host to be back", 180)

    def end(self):
        """So that the host's records on disk are final."""
        self._product.process.terminate()
        self._reap()

    def _reap(self):
        self._product.process.wait(60)
        self.output += self._product.output
        self._host_deaths = 0

    def _draw(self):
        """From a shuffled deck, so that even six blows are one of each kind."""
        self._deck = self._deck or self._dice.sample(self._kinds, len(self._kinds))
        spare_host = self._host_deaths >= _HOST_DEATHS_PER_SUPERVISOR
        allowed = [
            (who, sig) for who, sig in self._deck if not (spare_host and who == "host" and sig != signal.SIGSTOP)
        ]
        if not allowed:
            return "supervisor", signal.SIGKILL
        self._deck.remove(allowed[0])
        return allowed[0]
