"""Logs worth looking at, and a supervisor that serves one with no DSH attached."""

import time
from contextlib import contextmanager
from random import Random

import httpx2
from anyio.from_thread import start_blocking_portal

from eventstore.log import Log
from machines.events import inputs as i
from machines.failures.classes import read_failure
from machines.policy.settings import Policy, Recovery
from machines.turn import Holding
from machines.vocabulary import Capacity
from tests.eventstore.stories import Story
from tests.lab import SHORT_KEEPALIVE
from watchkeeper.home import Endpoint
from watchkeeper.passes import Passes
from watchkeeper.privacy.masking import mask
from watchkeeper.service import open_service

MAIN, BACKUP, WINDOW = "deepseek/deepseek-chat", "backup/backup-1", 256_000
HOUR = 3_600_000


def now():
    return time.time_ns() // 1_000_000


class Batch(list):
    """Stands in for a Log, so that many inputs share one transaction."""

    append = list.extend


class Night(Story):
    model, used = MAIN, 6000

    def work(self, steps, up_to, seconds=20):
        random, start = Random(self.steps + up_to), self.used
        sizes = [random.random() ** 6 for _ in range(steps)]
        for size in sizes:
            self.steps += 1
            self.used += round((up_to - start) * size / sum(sizes))
            place = {"turn": self.state.turn.number, "step": self.steps}
            gauge = {"used_tokens": self.used, "window_tokens": WINDOW, "model": self.model}
            self.give(i.StepAsked, seconds * random.random(), **place, **gauge)
            if isinstance(self.state.turn, Holding):
                break
            tools = (random.choice(("bash", "read", "edit", "grep")),)
            self.give(i.StepFinished, seconds / 2, **place, prompt_tokens=self.used, output_tokens=240, tools=tools)
        return self

    def error(self, status, message):
        failure = read_failure(code=None, status=status, message=message, mask=mask, now_ms=self.at)
        return self.give(
            i.TurnFailed, turn=self.state.turn.number, failure=failure, windows={BACKUP: Capacity(window=WINDOW)}
        )

    def note(self, text):
        return self.give(i.NoteWritten, note=f"wk-{self.at % 16**6:06x}", text=text).settle()

    def on(self, model):
        self.model = model
        return self

    def successor(self, title):
        self.end("blocked").settle()
        heir = Night(self.log, self.heir.session, self.at, self.heir.state)
        return heir.give(i.SessionSeen, title=title, directory=self.state.directory).settle().turn()


def begin(log, name, title, at, policy=None):
    session = f"session-{Random(name).getrandbits(64):016x}"
    return Night.begin(log, session, title, at, policy).turn()


def a_busy_night(log):
    """The sessions by name. `migration` met most things that can happen, and was handed off to `heir`."""
    start, overloaded = now() - 4 * HOUR, "The service is overloaded. Please try again later."
    policy = Policy(recovery=Recovery(fallback_models=(BACKUP,), delay_s=40, max_delay_s=300, return_after_s=900))
    title = "Migrate the billing service to Postgres"
    first = begin(log, "migration", title, start, policy).work(60, 61_000)
    first.error(429, "Rate limit reached. Try again in 240s.").retry().work(40, 98_000)
    first.note("Keep the old column until the backfill is done.").work(45, 139_000)
    first.error(503, overloaded).retry().error(503, overloaded).retry().error(503, overloaded).retry()
    first.on(BACKUP).work(42, 171_000).give(i.Woke, 120).settle().on(MAIN).work(50, 224_000)
    heir = first.successor(f"[2] {title}").work(390, 121_000)
    nights = {"migration": first, "heir": heir}
    nights["docs"] = begin(log, "docs", "Document the public API", start).work(140, 88_000).end()
    nights["lint"] = begin(log, "lint", "Turn on strict type checks", start + HOUR).work(75, 47_000).end()
    nights["quota"] = begin(log, "quota", "Translate the help centre", start + HOUR).work(190, 152_000)
    nights["quota"].error(402, "Insufficient Balance").settle()
    nights["asks"] = begin(log, "asks", "Upgrade the CI images", start + 3 * HOUR).work(31, 39_000)
    nights["asks"].give(i.WaitStarted, on="approval")
    nights["full"] = begin(log, "full", "Find the memory leak in the importer", now() - HOUR).work(170, 196_000)
    nights["limited"] = begin(log, "limited", "Fix the flaky checkout tests", now() - HOUR // 2).work(86, 72_000)
    nights["limited"].error(429, "Rate limit reached. Try again in 600s.")
    return {name: night.session for name, night in nights.items()}


def a_crowd(log, sessions, steps=3, at=None, *, stopping=True):
    """They have finished, but with `stopping` every tenth is stopped."""
    for number in range(sessions):
        night = begin(log, f"crowd-{at}-{number}", f"Chore {number}", (at or now() - 6 * HOUR) + number * 1000)
        night.work(steps, 20_000 + number * 7919 % 180_000, seconds=2)
        night.end() if number % 10 or not stopping else night.error(401, "Invalid API key").settle()


def fill(home, *writers):
    with Log(home.create().log_db) as log:
        batch = Batch()
        written = [write(batch) for write in writers]
        log.append(batch)
    return written[-1]


@contextmanager
def serving(home, environ=None):
    """Yields the service and a logged-in client."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_service(home, port=0, environ=environ or {})) as service,
    ):
        endpoint = Endpoint.read(home)
        url, headers = f"http://127.0.0.1:{endpoint.port}", {"authorization": f"Bearer {Passes(home).make()}"}
        with httpx2.Client(
            base_url=url, headers=headers, trust_env=False, verify=False, timeout=60, limits=SHORT_KEEPALIVE
        ) as client:
            yield service, client
