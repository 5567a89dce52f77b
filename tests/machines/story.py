"""A session's history told input by input, for given/when/then tests."""

from msgspec.structs import replace

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import read_failure
from machines.policy.rules import with_matches
from machines.policy.settings import Alerts, Budget, Handoff, Policy, Recovery
from machines.session.decide import DECIDER_VERSION, take_step
from machines.session.evolve import fold
from machines.session.owed import owed, wake_time
from machines.state import State
from machines.turn import Holding
from machines.vocabulary import Capacity, Carried

NOON = 1_780_315_200_000  # 2026-06-01 12:00 UTC
MAIN, BACKUP, TINY = "main/large", "backup/backup-1", "backup/tiny"
WINDOWS = {MAIN: 1_000_000, BACKUP: 200_000, TINY: 32_000, "main/other": 1_000_000}
HOUR = 3600


def policy(handoff=None, budget=None, alerts=None, **recovery):
    return Policy(
        handoff=Handoff(**handoff or {}),
        recovery=Recovery(**recovery),
        budget=Budget(**budget or {}),
        alerts=Alerts(**alerts or {}),
    )


def capacity_of(model):
    return Capacity(window=WINDOWS[model]) if model in WINDOWS else None


def only(kind, decisions):
    (found,) = [decision for decision in decisions if isinstance(decision, kind)]
    return found


class Story:
    def __init__(self, in_force=None, session="s", inherited=None):
        self.state = State(session=session)
        self.now = inherited.at if inherited else NOON
        self.events = []
        self.phases = ["idle"]
        self.inheritance = None
        self.model = MAIN
        self.steps = 0
        self.inbox = ()  # the ids of our messages that wait in the host
        if inherited:
            self.feed(inherited)
        self.adopt(in_force or policy())

    def feed(self, cause):
        step = take_step(self.state, cause)
        assert fold(self.state, [cause, *step.decisions]) == step.state
        self.state, self.inheritance = step.state, step.inheritance or self.inheritance
        self.events += [cause, *step.decisions]
        self.phases += [decision.to for decision in step.decisions if isinstance(decision, d.Moved)]
        return step.decisions

    def tell(self, kind, **fields):
        return self.feed(kind(at=self.now, **fields))

    def adopt(self, new, all_paused=False):
        return self.tell(
            i.PolicyAdopted, version=new.version, decider=DECIDER_VERSION, policy=new, all_paused=all_paused
        )

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def after(self, seconds):
        self.now += round(seconds * 1000)
        return self

    # The host

    def begin(self, **fields):
        self.steps = 0
        self.tell(i.TurnStarted, turn=self.state.turn.number + 1, **fields)
        return self

    def prompt(self):
        """A person sends a message, and a turn starts."""
        self.tell(i.PersonSpoke)
        return self.begin(by_person=True)

    def ask(self, used=1000, window=None, **fields):
        self.steps += 1
        window = fields.pop("window_tokens", window or WINDOWS[self.model])
        return self.tell(
            i.StepAsked,
            turn=self.state.turn.number,
            step=self.steps,
            used_tokens=used,
            window_tokens=window,
            model=self.model,
            **fields,
        )

    def answer(self, used=1000, **fields):
        return self.tell(i.StepFinished, turn=self.state.turn.number, step=self.steps, prompt_tokens=used, **fields)

    def step(self, used=1000, **fields):
        self.ask(used, **fields)
        self.answer(used)
        return self

    def end(self, outcome="completed"):
        return self.tell(i.TurnEnded, turn=self.state.turn.number, outcome=outcome)

    def fail(self, status=None, message="", code=None, retry_after_s=None, signal=None, **fields):
        failure = read_failure(
            code=code, status=status, message=message, retry_after_s=retry_after_s, mask=str, now_ms=self.now
        )
        windows = {each: capacity_of(each) for each in self.state.policy.other_models}
        failure = replace(failure, signals=(*failure.signals, signal)) if signal else failure
        failure = with_matches(failure, self.state.policy)
        return self.tell(i.TurnFailed, turn=self.state.turn.number, failure=failure, windows=windows, **fields)

    # Us

    @property
    def is_held(self):
        return isinstance(self.state.turn, Holding)

    @property
    def is_quiet(self):
        return self.owed is None and wake_time(self.state) is None

    @property
    def owed(self):
        """The next effect that matters: notices are shown, and the inbox is emptied, on the way."""
        while True:
            match effect := owed(self.state):
                case fx.Notice():
                    self.tell(i.EffectDone, effect=effect.id)
                case fx.SetInbox(messages=(), sources=(), wake=False):
                    self.set_inbox(effect)
                case _:
                    return effect

    def set_inbox(self, effect=None, **fields):
        """The host does as it is asked, unless `fields` say otherwise."""
        while not effect and isinstance(notice := owed(self.state), fx.Notice):
            self.tell(i.EffectDone, effect=notice.id)
        effect = effect or owed(self.state)
        asked = tuple(message.id for message in effect.messages)
        self.inbox = fields.pop("waiting", asked)
        fields.setdefault("woke", effect.wake and bool(asked or effect.sources))
        return self.tell(i.InboxSet, effect=effect.id, waiting=self.inbox, took_over=bool(effect.takes_over), **fields)

    def wake(self):
        self.now = max(self.now, wake_time(self.state))
        return self.tell(i.Woke)

    def send(self):
        """The host does what is owed up to a `SetInbox`, and queues its messages."""
        if isinstance(choice := self.owed, fx.SelectModel):
            self.model = choice.model if choice.expected == self.model else self.model
            self.tell(i.ModelSelected, effect=choice.id, model=self.model)
        send = self.owed
        assert isinstance(send, fx.SetInbox)
        self.set_inbox(send)
        return send

    def resumed(self, used=1000):
        """The timer fires if one is due, our message starts a turn, and that turn's first step is asked for."""
        if self.state.retry:
            self.wake()
        send = self.send()
        assert send.wake
        self.begin().ask(used)
        for message in send.messages:
            self.tell(i.MessageRead, message=message.id)
        self.inbox = ()
        return send

    def fail_until_stopped(self, *failure, **fields):
        while self.fail(*failure, **fields) and self.state.phase == "backing-off":
            self.resumed()

    def write_brief(self, actions=None):
        brief = self.owed
        assert isinstance(brief, fx.WriteBrief)
        carried = Carried(actions=self.state.chain.actions + 1 if actions is None else actions)
        author = "model" if brief.ask_model else "ledger"
        return self.tell(i.BriefWritten, effect=brief.id, text="BRIEF", carried=carried, author=author)

    def make_successor(self, effect=None):
        effect = effect or self.owed
        return self.tell(i.SuccessorMade, effect=effect.id, successor=f"made-for-{effect.key}")

    def hand_off(self, actions=None):
        """From `briefing` to the successor's story."""
        self.write_brief(actions)
        self.make_successor()
        return Story(self.state.policy, self.state.successor, self.inheritance)

    def fill_up(self):
        """Cross the handoff point and have the step held."""
        self.step().ask(900_000)
        self.end("blocked")
        return self


def running(in_force=None, used=1000):
    story = Story(in_force).prompt()
    story.ask(used)
    return story


def with_task():
    story = Story()
    story.tell(i.TaskGiven, text="Task")
    return story


def finished():
    story = Story().prompt().step()
    story.end()
    return story
