"""Every kind of input in a state, whether or not any host would send it there."""

from msgspec import json
from msgspec.structs import replace

from machines.asking import Reply
from machines.chain import Arrival, Chain
from machines.check import Run
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.session import decide, owed
from machines.state import NO_POLICY, State
from machines.usage import Day, Usage
from machines.vocabulary import Carried, Reason
from machines.work import Running
from tests.machines.exploration import promises
from tests.machines.exploration.world import FULL, OUTAGE, REQUEST
from tests.machines.story import HOUR, MAIN

_decode = json.Decoder(State).decode


def _of_a_turn(turn, step):
    full = {"used_tokens": FULL, "window_tokens": FULL}
    yield from (i.Rejoined(at=0, turn=turn, turn_open=is_open) for is_open in (True, False))
    yield i.TurnStarted(at=0, turn=turn + 1)
    yield i.StepAsked(at=0, turn=turn, step=step, **full)
    yield i.StepFinished(at=0, turn=turn, step=step, prompt_tokens=FULL)
    yield from (i.TurnEnded(at=0, turn=turn, outcome=outcome) for outcome in ("completed", "cancelled", "blocked"))
    yield i.TurnFailed(at=0, turn=turn, failure=OUTAGE)


def _of_an_effect(effect, message):
    yield i.EffectDone(at=0, effect=effect)
    yield i.EffectFailed(at=0, effect=effect, reason="No")
    yield i.InboxSet(at=0, effect=effect, read=(message,), took_over=True)
    yield i.InboxSet(at=0, effect=effect, refused={message: Reason(code="no")})
    yield i.SuccessorMade(at=0, effect=effect, successor="other")
    yield i.ModelSelected(at=0, effect=effect, model=MAIN)
    yield i.Compacted(at=0, effect=effect, before_tokens=0, after_tokens=0)
    yield i.Probed(at=0, effect=effect, quiet_s=HOUR)
    yield i.Checked(at=0, effect=effect, run=Run(exit_code=1))
    yield i.BriefWritten(at=0, effect=effect, text="Brief", carried=Carried(), author="ledger")
    yield i.BriefFailed(at=0, effect=effect, failure=Failure())


def _of_a_message(message):
    yield i.MessageRead(at=0, message=message)
    yield i.MessageRemoved(at=0, message=message)
    yield i.NoteCancelAsked(at=0, note=message)
    yield i.NoteWritten(at=0, note=message, text="Again", start=True)


_BARE = (i.SessionSeen, i.PersonSpoke, i.PersonStopped, i.WaitEnded, i.HostCompacted, i.Woke, i.ShutDown)
_BARE += (i.HandoffAsked, i.HandoffCancelAsked, i.PauseAsked, i.ResumeAsked)
_OTHERS = (
    *(kind(at=0) for kind in _BARE),
    i.WaitStarted(at=0, on="approval"),
    i.QuestionExpired(at=0),
    i.HostRetrying(at=0, due=HOUR * 1000, failure=OUTAGE),
    i.SubagentAsked(at=0, model=MAIN, unlisted=True, day=Day(date="2027-01-02", usd=9)),
    i.SubagentAsked(at=0, subagent="child", digest=1),
    i.Spent(at=0, purpose="subagent", usage=Usage(model=MAIN, input=FULL)),
    i.Charged(at=0, usage=Usage(model=MAIN, input=FULL)),
    i.ModelChosen(at=0, model=MAIN),
    i.RequestOpened(at=0, request=REQUEST),
    i.RequestClosed(at=0, request=REQUEST.id, how="withdrawn"),
    i.AnswerGiven(at=0, request=REQUEST.id, reply=Reply(verdict="answer")),
    i.FilesMeasured(at=0, since=0),
    i.TodosWritten(at=0, open=1),
    i.GoalChanged(at=0, phase="blocked"),
    i.BackgroundChanged(at=0, running=Running()),
    i.TaskGiven(at=0, text="Task"),
    i.TaskGiven(at=0, text="Task", after="other"),
    i.EarlierChanged(at=0, standing="not-done"),
    i.CheckSet(at=0, command="make test", keep_going=True),
    i.AutoHandoffSet(at=0, enabled=False),
    i.ClockJumped(at=0, by_ms=HOUR * 1000),
    i.HostWasDown(at=0, down_s=HOUR),
    i.ActorBroke(at=0, error="Bug"),
    i.Arrived(at=0, arrival=Arrival(id="stray", source="old", by_person=True)),
    i.Inherited(at=0, chain=Chain(earlier=("old",)), message="stray", brief="Brief"),
    NO_POLICY,
)


def _inputs(turn, step, effect, message):
    return (*_of_a_turn(turn, step), *_of_an_effect(effect, message), *_of_a_message(message))


def inputs_for(w):
    """Some name the turn, the effect and the message at hand, and others ones that are long gone."""
    state = w.state
    effect = owed.owed(state) or next(iter(state.pending), None)
    messages = (*state.inbox.ours, *(note.message for note in state.chain.notes))
    at_hand = _inputs(
        state.turn.number, w.step, effect.id if effect else "gone", messages[0].id if messages else "gone"
    )
    return (*_OTHERS, *at_hand, *_inputs(state.turn.number - 1, 0, "gone", "gone"))


def feed_all(w):
    state = w.state
    promises.check(_decode(json.encode(state)) == state, promises.STORED_WHOLE)
    for cause in inputs_for(w):
        try:
            after = decide.take_step(state, replace(cause, at=w.now)).state
            owed.owed(after), owed.wake_time(after)
        except Exception as error:
            error.add_note(f"from {type(cause).__name__} in {state.phase}")
            raise
