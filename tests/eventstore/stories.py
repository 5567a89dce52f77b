"""Sessions played through the real machine into a real log."""

import sqlite3
from contextlib import closing

from eventstore.log import Commit
from eventstore.recording import Recording
from machines.events import inputs as i
from machines.events.system import SYSTEM
from machines.failures.classes import Failure
from machines.policy.settings import Policy, Recovery
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.owed import owed
from machines.state import State
from machines.vocabulary import Capacity, Carried
from watchkeeper.privacy.export import Export

START = 1_780_000_000_000
MODEL = "acme/large"


def tell(log, event):
    return log.append([Commit(event, (), State(session=SYSTEM))])


def exported(source, session, **options):
    export = Export(source, session, **options)
    return Recording(export.records(), redacted=export.redacted)


class Story:
    def __init__(self, log, session, at=START, state=None):
        self.log, self.at, self.state, self.steps = log, at, state or State(session=session), 0

    @classmethod
    def begin(cls, log, session, title="", at=START, policy=None):
        story, policy = cls(log, session, at), policy or Policy()
        story.give(i.PolicyAdopted, version=policy.version, decider=DECIDER_VERSION, policy=policy)
        return story.give(i.SessionSeen, title=title, directory="/project")

    @property
    def session(self):
        return self.state.session

    def give(self, kind, after_s=1, **fields):
        self.at += round(after_s * 1000)
        cause = kind(at=self.at, **fields)
        step = take_step(self.state, cause)
        commits = [Commit(cause, step.decisions, step.state)]
        if step.inheritance:
            first = take_step(State(session=step.state.successor), step.inheritance)
            commits.append(Commit(step.inheritance, first.decisions, first.state))
            self.heir = Story(self.log, first.state.session, self.at, first.state)
        self.log.append(commits)
        self.state = step.state
        return self

    def turn(self, after_s=1):
        return self.give(i.TurnStarted, after_s, turn=self.state.turn.number + 1)

    def ask(self, used=1000, window=100_000):
        self.steps += 1
        fields = {"used_tokens": used, "window_tokens": window, "model": MODEL}
        return self.give(i.StepAsked, turn=self.state.turn.number, step=self.steps, **fields)

    def step(self, used=1000, window=100_000):
        self.ask(used, window)
        return self.give(
            i.StepFinished,
            turn=self.state.turn.number,
            step=self.steps,
            prompt_tokens=used,
            output_tokens=100,
            tools=("bash",),
        )

    def end(self, outcome="completed"):
        return self.give(i.TurnEnded, turn=self.state.turn.number, outcome=outcome)

    def fail(self, status, wait_s=None):
        failure = Failure(status=status, message=f"HTTP {status}", wait_s=wait_s)
        return self.give(i.TurnFailed, turn=self.state.turn.number, failure=failure)

    def wake(self):
        return self.give(i.Woke, (self.state.retry.due - self.at) / 1000)

    def retry(self):
        return self.wake().settle().turn()

    def settle(self):
        """Answer every effect that is owed, as a willing host would."""
        while effect := owed(self.state):
            match type(effect).__name__:
                case "SetInbox":
                    ids, took_over = tuple(message.id for message in effect.messages), effect.takes_over is not None
                    self.give(i.InboxSet, 0, effect=effect.id, read=ids, took_over=took_over, woke=effect.wake)
                case "CreateSuccessor":
                    self.give(i.SuccessorMade, 0, effect=effect.id, successor=f"session-{effect.key}")
                case "SelectModel":
                    self.give(i.ModelSelected, 0, effect=effect.id, model=effect.model)
                case "WriteBrief":
                    carried = Carried(actions=self.at)
                    self.give(i.BriefWritten, 0, effect=effect.id, text="The brief.", carried=carried, author="model")
                case _:
                    self.give(i.EffectDone, 0, effect=effect.id)
        for alert in self.state.pending:
            self.give(i.EffectDone, 0, effect=alert.id)
        return self

    def hand_off(self):
        """Fill the running session up. Returns the successor's story, with its first turn open."""
        self.ask(90_000).end("blocked").settle()
        return self.heir.settle().turn()


def a_night(log, at=START):
    """A chain that retries, is steered, hands off and finishes; one that switches model; and one that stops."""
    first = Story.begin(log, "session-aaaa1111", "Fix the parser", at).turn().step().fail(429, wait_s=12).retry().step()
    first.give(i.NoteWritten, note="wk-note", text="Mind the tabs.")
    second = first.hand_off().step().end()
    policy = Policy(recovery=Recovery(fallback_models=("backup/small",), switch_after=1))
    switched = Story.begin(log, "session-aaaa2222", "Write the docs", at, policy).turn().step()
    windows = {"backup/small": Capacity(window=50_000)}
    switched.give(i.TurnFailed, turn=1, failure=Failure(status=503), windows=windows).wake().settle()
    stopped = Story.begin(log, "session-bbbb3333", "Deploy", at).turn().step().fail(401).settle()
    return first, second, switched, stopped


def tamper(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"DROP TRIGGER IF EXISTS events_are_final; {script}")
