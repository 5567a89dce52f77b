"""The sessions of a chaotic night: what the model does in them, and what the person does to them."""

import random
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, cycle

import httpx2
from msgspec.structs import replace

from tests.e2e.scenes import FULL, summary
from watchkeeper.demo.model import Reply, bash
from watchkeeper.demo.words import in_words_of

FAULTS = (
    Reply("Rate limit reached", status=429, headers={"retry-after": "1"}),
    Reply("overloaded", status=529),
    Reply("unavailable", status=503),
    Reply("half", fault="reset"),
    Reply("half", fault="eof"),
    Reply("half", stop_reason="max_tokens"),
)
# Most chains work all night. The others end early, and nothing may follow.
FATES = ("works", "finishes", "works", "is-stopped", "works", "runs-dry", "works", "works", "works", "works")
_RESULTS = ("tool", "tool_result", "function_call_output")


@dataclass
class Chain:
    marker: str
    fate: str
    ends_at: float  # the share of the night after which its fate overtakes it
    dice: random.Random
    root: str = ""
    handed_off_by_hand: bool = False
    stop_pressed: bool = False
    notes: dict[str, bool] = field(default_factory=dict)  # the text of each, and whether it was acknowledged


class Work:
    def __init__(self, product, seed, sessions, step_s):
        self.progress = 0.0  # of the night; at 1 the faults end and the model finishes every task
        self._product, self._step_s = product, step_s
        self._dice, self._numbers = random.Random(f"{seed} person"), count()
        self.chains = [
            Chain(f"CHAIN-{number}!", fate, self._dice.uniform(0.2, 0.8), random.Random(f"{seed} {number}"))
            for number, fate in zip(range(sessions), cycle(FATES))
        ]
        self._person_leaves = threading.Event()
        self._person = threading.Thread(target=self._meddle, name="person", daemon=True)

    def __enter__(self):
        for chain in self.chains:
            model = self._product.model
            model.script(lambda request, chain=chain: self._step(chain, request), marker=chain.marker, repeat=True)
            model.script(lambda _, chain=chain: self._summary(chain), marker=chain.marker, summary=True, repeat=True)
            chain.root = self._product.start(f"Work on {chain.marker}")
        self._person.start()
        return self

    def __exit__(self, *_):
        self._person_leaves.set()
        self._person.join()

    def press_stop(self):
        """In the host, whether or not the supervisor is there to see it."""
        for chain in self.chains:
            if chain.fate == "is-stopped" and not chain.stop_pressed and self.progress >= chain.ends_at:
                session = self._product.model.requests(marker=chain.marker, summary=False)[-1].session
                with suppress(AssertionError):  # the host has no turn of it to stop, so it is pressed later
                    self._product.lab.press_stop(session)
                    chain.stop_pressed = True

    def _step(self, chain, request):
        fated = self.progress >= chain.ends_at
        if fated and chain.fate == "runs-dry":
            return Reply("Insufficient Balance", status=402)
        if self.progress >= 1 or (fated and chain.fate == "finishes"):
            return Reply("Finished.")
        luck, delay_s = chain.dice.random(), chain.dice.uniform(0, 2 * self._step_s)
        if luck < 0.2:
            return replace(chain.dice.choice(FAULTS), delay_s=delay_s)
        # A session that is full from its first step is rightly stopped, which would leave the night with less work.
        full = luck > 0.8 and _has_stepped(request.body)
        step = bash(f"sleep 0.1; echo STEP-{next(self._numbers)}", input_tokens=FULL if full else None)
        return in_words_of(self._product.lab.host, replace(step, delay_s=delay_s))

    def _summary(self, chain):
        if self.progress < 1 and chain.dice.random() < 0.2:
            return Reply("unavailable", status=503)
        return replace(summary(chain.marker), delay_s=chain.dice.uniform(0, self._step_s))

    def _meddle(self):
        while not self._person_leaves.wait(self._dice.uniform(0, 0.8)):
            chain = self._dice.choice(self.chains)
            with suppress(httpx2.TransportError):  # the supervisor is down, or died before it answered
                if chain.fate == "works" and self._dice.random() < 0.15:
                    chain.handed_off_by_hand = True
                    live_end = self._product.read(lambda log, chain=chain: log.live_end(chain.root))
                    self._product.api("POST", f"/api/sessions/{live_end}/handoff")
                else:
                    text = f"NOTE-{next(self._numbers)}!"
                    chain.notes[text] = False
                    answer = self._product.api("POST", f"/api/sessions/{chain.root}/notes", json={"text": text})
                    chain.notes[text] = answer.is_success


def _has_stepped(body):
    """A step that a crash cut leaves its call in the history, and at worst its output, so one output is no proof."""
    items = body.get("input") or body["messages"]
    blocks = [block for each in items if isinstance(each.get("content"), list) for block in each["content"]]
    results = (each for each in items + blocks if each.get("type", each.get("role")) in _RESULTS)
    return sum("STEP-" in str(each) for each in results) > 1
