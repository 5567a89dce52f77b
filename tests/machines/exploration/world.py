"""One session, a small model of its host, and the link between the two."""

from msgspec import Struct
from msgspec.structs import replace

from machines import effects as fx
from machines.asking import Request
from machines.check import Run
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.session import decide, owed
from machines.state import State
from machines.turn import Holding
from machines.vocabulary import Abilities, Carried
from machines.work import Running
from tests.machines.exploration import promises
from tests.machines.story import MAIN, NOON, WINDOWS

# Far from any other figure, so that the abstraction can find them.
FIRST_TURN, FIRST_STEP = 7_000_001, 8_000_001
ROOMY, FULL, BUDGET = 1000, 900_000, 10**9
OUTAGE = Failure(status=503)
REQUEST = Request(id="asked", key="asked", kind="approval", obscured=True)


class World(Struct, omit_defaults=True):
    state: State
    now: int = NOON

    # The host. A turn goes boundary -> (claimed) -> request -> tools, and from there to the next boundary or its end.
    abilities: Abilities = Abilities()
    stage: str = "rest"  # or one of those, or "held", "question", "hung"
    turn: int = 0
    step: int = 0
    wake: str = ""  # a turn is about to open, for the "person" or for something "else"
    waiting: tuple[tuple[str, str], ...] = ()  # our messages in its inbox, as id and kind
    claimed: tuple[tuple[str, str], ...] = ()
    history: tuple[str, ...] = ()
    theirs: bool = False  # a person's message waits
    queued: bool = False  # and did when the last turn completed
    job: bool = False  # a job's result waits
    elsewhere: str = ""  # what waits in the predecessor: "theirs", "job" or "stopped"
    goal: bool = False
    running: Running = Running()  # what outlasts its turns
    used: int = ROOMY
    model: str = MAIN
    successor: str | None = None
    retired: bool = False
    broken: str = ""  # for good: the "provider" fails every request, or the "host" refuses every effect

    # The link
    away: bool = False  # the supervisor is down, and will read what happens as late news
    request: fx.AnyEffect | None = None  # sent, and not yet carried out
    crossed: bool = False  # a turn has started, or the person has stopped, since it was sent
    answer: i.Outcome | None = None  # carried out, and not yet heard of

    record: promises.Record = promises.Record()
    notes: int = 0  # written so far
    steps: tuple = ()  # that the last move led to

    def tell(self, kind, **fields):
        if self.away and issubclass(kind, i.Observation):
            fields["late"] = kind is not i.Rejoined
        return self.feed(kind(at=self.now, **fields))

    def feed(self, cause):
        step = decide.take_step(self.state, cause)
        self.state, self.steps = step.state, (*self.steps, step)
        promises.after_step(self, step)
        if step.inheritance:  # the successor's first effect
            self.successor, self.retired = step.state.successor, True
            self.theirs = self.queued = self.job = False
            self.waiting, self.elsewhere = (), ""
        return step

    def send(self):
        """As the actor does, once it has no mail."""
        if isinstance(self.request, fx.WriteBrief) and self.state.phase != "briefing":
            self.request = None
        if not (self.away or self.request or self.answer):
            self.request, self.crossed = owed.owed(self.state), False

    def ask(self, *, heard=True, **signals):
        self.step = self.step + 1 if self.step else FIRST_STEP
        self.claimed, self.waiting = self.waiting, ()
        held = False
        if not self.away:
            gauge = {"used_tokens": self.used, "window_tokens": WINDOWS[self.model], "model": self.model}
            gauge |= {"compaction_point": int(0.8 * WINDOWS[self.model]), "goal_armed": self.goal, **signals}
            turn = self.tell(i.StepAsked, turn=self.turn, step=self.step, by_person=self.theirs, **gauge).state.turn
            held = isinstance(turn, Holding) and (turn.number, turn.step) == (self.turn, self.step)
            promises.at_gate(self, held=held)
        if self.abilities.gate and (self.retired or (held and heard)):
            self.stage = "held"
        else:
            self.stage, self.theirs, self.job = "claimed" if self.claimed else "request", False, False

    def end_turn(self, kind=None, **fields):
        """What a step had claimed goes back. A host that cannot take a message back loses it with the turn."""
        if self.stage == "question" and kind:
            self.tell(i.RequestClosed, request=REQUEST.id, how="withdrawn")
        self.waiting = self.claimed + self.waiting if self.abilities.withdrawal else ()
        self.stage, self.claimed, self.step, self.goal = "rest", (), 0, False
        if kind:
            self.tell(kind, turn=self.turn, **fields)

    def end_wait(self, how):
        self.stage = "tools"
        self.tell(i.RequestClosed, request=REQUEST.id, how=how)
        self.tell(i.WaitEnded)

    def go_away(self):
        self.away, self.request, self.answer, self.crossed = True, None, None, False

    def rejoin(self):
        now = {
            "turn": self.turn,
            "turn_open": self.stage != "rest",
            "successor": self.successor,
            "person_waits": self.queued,
            "running": replace(self.running, goal_armed=self.goal),
            "requests": (REQUEST.id,) * (self.stage == "question"),
        }
        self.tell(
            i.Rejoined, waiting_on="question" if self.stage == "question" else None, abilities=self.abilities, **now
        )
        self.away = False

    def outcome(self, kind, **fields):
        effect, self.request, self.crossed = self.request, None, False
        return kind(at=self.now, effect=effect.id, **fields)

    def carry_out(self):
        """What the effect's docstring says. None if the host has moved on, and is to be asked again."""
        effect = self.request
        if self.broken == "host" and isinstance(effect, fx.HostEffect | fx.RunCheck):
            return self.outcome(i.EffectFailed, reason="No")
        match effect:
            case fx.SetInbox(wake=True) if self.crossed:
                self.request, self.crossed = None, False
                return None
            case fx.SetInbox():
                return self._set_inbox(effect)
            case fx.SelectModel():
                self.model = effect.model if effect.expected in (None, self.model) else self.model
                return self.outcome(i.ModelSelected, model=self.model)
            case fx.Compact():
                self.used = ROOMY
                return self.outcome(i.Compacted, before_tokens=FULL, after_tokens=ROOMY)
            case fx.Probe():
                return self.outcome(i.Probed, quiet_s=10**5 * (self.stage == "hung"), excused=self.stage == "question")
            case fx.CancelTurn() if self.stage in ("tools", "question") and effect.turn == self.turn:
                return self.outcome(i.Probed, quiet_s=0, excused=True)
            case fx.CancelTurn() if self.stage != "rest" and effect.turn == self.turn:
                self.end_turn(i.TurnEnded, outcome="cancelled")
            case fx.WriteBrief(ask_model=True) if self.broken == "provider":
                return self.outcome(i.BriefFailed, failure=OUTAGE)
            case fx.WriteBrief():
                carried = Carried(actions=self.state.chain.actions + 1)
                return self.outcome(i.BriefWritten, text="Brief", carried=carried, author="model")
            case fx.CreateSuccessor():
                promises.successor_made(self, effect.key)
                return self.outcome(i.SuccessorMade, successor=f"wk-{effect.key[:16]}")
            case fx.RunCheck():
                return self.outcome(i.Checked, run=Run(exit_code=1, tree_before=1, tree_after=1))
            case fx.Relay():
                self.theirs = self.queued = self.job = False
                promises.relayed(self, effect.arrival)
            case fx.PassAnswer() if self.stage == "question":
                self.end_wait("relayed")
            case fx.Reopen():
                self.retired = False
        return self.outcome(i.EffectDone)

    def _set_inbox(self, effect):
        if not self.abilities.withdrawal and self.stage != "rest":
            kept, held = self.waiting, self.claimed + self.waiting
        else:
            kept, held = (), self.claimed
        wanted = tuple((message.id, message.kind) for message in effect.messages)
        self.waiting = kept + tuple(each for each in wanted if each not in held and each[0] not in self.history)
        if effect.sources:
            self.theirs, self.job = (
                self.theirs or self.elsewhere in ("theirs", "stopped"),
                self.job or self.elsewhere == "job",
            )
            self.elsewhere = ""
        woke = effect.wake and bool(self.waiting or self.theirs or self.job)
        if woke and self.stage == "rest":
            promises.woken(self)
            self.wake = self.wake or "else"
        self.goal = self.goal or effect.arm_goal
        return self.outcome(
            i.InboxSet,
            waiting=tuple(each[0] for each in self.waiting if each not in held),
            claimed=tuple(each[0] for each in held),
            read=tuple(each for each, _ in wanted if each in self.history),
            took_over=effect.takes_over is not None,
            woke=woke,
        )

    def copy(self):
        return replace(self, now=self.now + 1)
