"""What sessions do, played once through the real machine, so that every contender stores the same events."""

import random
import uuid
from itertools import islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from actors.session import follows
from eventstore.log import Commit, Log
from machines import effects as e
from machines.events import inputs as i
from machines.failures.classes import read_failure
from machines.policy.settings import Policy
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.owed import owed
from machines.state import State
from machines.turn import Starting
from machines.usage import Day, Usage
from machines.vocabulary import Carried
from machines.work import FileChange
from watchkeeper.hosts import FIRST_HOST

POLICY = Policy()
WINDOW, COMPACTION_POINT = 1_000_000, 678_464

_IN_FORCE = i.PolicyAdopted(at=0, version=POLICY.version, decider=DECIDER_VERSION, policy=POLICY)
_BUSY = read_failure(
    code="SERVER", status=503, message="Service is too busy. Please try again later.", mask=str, now_ms=0
)
_MODEL = "deepseek-official/deepseek-flash"
SPENT_TODAY = Usage(model=_MODEL, listed_usd=1.234567891)
_STEPS_IN_A_TURN = (1, 39)
# Of steps; of turns.
_ASKS_APPROVAL, _GETS_A_NOTE, _FAILS = 0.01, 0.005, 0.1


class Exchange(NamedTuple):
    """One input, and all that has to be on disk before it is acknowledged."""

    message: i.Input
    commits: list[Commit]
    events: list


class Chain:
    """Turns of about 20 steps, with approvals, notes and failures that are retried, and a host that agrees at once."""

    def __init__(self, seed, at):
        self._random = random.Random(seed)
        self._at, self._seq, self._tokens = at, 0, 12_000
        self.first = f"session-{uuid.UUID(int=self._random.getrandbits(128))}"
        self.state = State(session=self.first)
        self.exchanges, self.size = [], 0
        title = f"Port module {seed} to the new parser"
        self._see(i.SessionSeen, title=title, directory="/home/me/project", host=FIRST_HOST)

    def work(self, events):
        """Whole turns, until that many more events are stored."""
        enough = self.size + events
        while self.size < enough or self.state.retry:
            self._turn()
        return self

    def hand_off(self):
        self._take(i.HandoffAsked(at=self._tick()))
        self._tokens = 20_000
        return self.work(1)

    def _turn(self):
        if self.state.retry:
            self._at = self.state.retry.due
            self._take(i.Woke(at=self._at))
        elif not isinstance(self.state.turn, Starting):
            self._see(i.PersonSpoke)
        turn = self.state.turn.number + 1
        self._see(i.TurnStarted, turn=turn)
        for message in self.state.inbox.ours:
            self._see(i.MessageRead, message=message.id)
        for step in range(1, self._random.randint(*_STEPS_IN_A_TURN) + 1):
            self._step(turn, step)
        if self._random.random() < _FAILS:
            self._see(i.TurnFailed, turn=turn, failure=_BUSY)
        else:
            self._see(i.TurnEnded, turn=turn, outcome="completed", answer="The module is ported. " * 20)
            files = tuple(FileChange(path=f"src/module_{turn % 9}_{n}.py", added=12, removed=3) for n in range(4))
            self._take(i.FilesMeasured(at=self._tick(), since=turn, files=files))

    def _step(self, turn, step):
        self._tokens = self._tokens + self._random.randint(200, 1200) if self._tokens < 600_000 else 50_000
        self._take(
            i.StepAsked(
                at=self._tick(),
                turn=turn,
                step=step,
                used_tokens=self._tokens,
                window_tokens=WINDOW,
                compaction_point=COMPACTION_POINT,
                latest_compaction=800_000,
                output_cap=256_000,
                fixed_tokens=8412,
                model=_MODEL,
                day=Day(date="2027-01-02", usd=SPENT_TODAY.listed_usd),
                by_person=step == 1,
                digest=self._random.getrandbits(16) if step > 1 else None,
            )
        )
        usage = Usage(model=_MODEL, input=700, cache_read=self._tokens - 700, output=180, listed_usd=self._tokens / 2e8)
        tokens = {"prompt_tokens": self._tokens, "output_tokens": 180, "usage": usage}
        self._see(i.StepFinished, turn=turn, step=step, tools=("bash",), **tokens)
        if self._random.random() < _ASKS_APPROVAL:
            self._see(i.WaitStarted, on="approval")
            self._see(i.WaitEnded)
        if self._random.random() < _GETS_A_NOTE:
            note = f"wk-{self._random.getrandbits(64):016x}"
            self._take(i.NoteWritten(at=self._tick(), note=note, text="Keep the old error messages as they are."))
            self._see(i.MessageRead, message=note)

    def _tick(self):
        self._at += self._random.randint(200, 4000)
        return self._at

    def _see(self, kind, **fields):
        self._seq += 3
        at = self._tick()
        self._take(kind(at=at, cursor=f"{self._seq}:{at}:{self.state.turn.number}", **fields))

    def _take(self, message):
        commits, session, arriving = [], self.state.session, message
        while arriving:
            adopted = [] if follows(self.state, _IN_FORCE) else [replace(_IN_FORCE, at=message.at)]
            for cause in (*adopted, arriving):
                step = take_step(self.state, cause)
                commits.append(Commit(cause, step.decisions, step.state))
                self.state = step.state
            if arriving := step.inheritance:
                session = self.state.successor
                self.state = State(session=session)
        events = [event for commit in commits for event in (commit.cause, *commit.decisions)]
        self.exchanges.append(Exchange(message, commits, events))
        self.size += len(events)
        if effect := owed(self.state):
            self._take(self._outcome(effect))

    def _outcome(self, effect):
        known = {"at": self._tick(), "effect": effect.id}
        if isinstance(effect, e.SetInbox):
            waiting = tuple(message.id for message in effect.messages)
            return i.InboxSet(**known, waiting=waiting, woke=effect.wake, took_over=bool(effect.takes_over))
        if isinstance(effect, e.CreateSuccessor):
            return i.SuccessorMade(**known, successor=f"session-{uuid.UUID(effect.key)}")
        if isinstance(effect, e.WriteBrief):
            return i.BriefWritten(**known, text="The work so far. " * 700, carried=Carried(), author="model")
        return i.EffectDone(**known)


def in_turns(chains):
    """One exchange of each chain at a time, as (session, exchange)."""
    for column in zip_longest(*(chain.exchanges for chain in chains)):
        yield [(chain.first, exchange) for chain, exchange in zip(chains, column, strict=True) if exchange]


def store(path, chains):
    """Append the chains to a log, interleaved as if they had run side by side."""
    commits = (commit for column in in_turns(chains) for _, exchange in column for commit in exchange.commits)
    with Log(path) as log:
        while batch := list(islice(commits, 20_000)):
            log.append(batch)
