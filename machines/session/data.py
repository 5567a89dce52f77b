"""How each state gets its own data, and what changes it."""

from typing import Any

from msgspec.structs import replace

from machines.effects import Relay
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, counted, in_chain, in_inbox, in_state
from machines.session import states
from machines.state import State
from machines.turn import Resting

FOLDS = Folds()

_WITHOUT_DATA = {kind.phase: kind() for kind in (states.Idle, states.Running, states.Waiting, states.Pressured)}


@FOLDS.on(d.Moved)
def _moved(state: State, moved: d.Moved) -> State:
    """A state that has data of its own is made by the decision that follows, which holds that data."""
    current, turn = _WITHOUT_DATA.get(moved.to, state.current), state.turn
    if isinstance(turn, Resting) and turn.incident:
        current = states.Failed(incident=turn.incident) if moved.to == "failed" else current
        turn = replace(turn, incident=None)
    return replace(state, current=current, turn=turn)


@FOLDS.on(d.Stopped)
def _stopped(state: State, stop: d.Stopped) -> State:
    return replace(state, current=states.Stopped(why=stop))


# Recovery


@FOLDS.on(d.FailureJudged)
def _judged(state: State, judged: d.FailureJudged) -> State:
    return in_state(state, states.Recovering, judged=judged)


@FOLDS.on(d.RetryPlanned)
def _retry_planned(state: State, plan: d.RetryPlanned) -> State:
    return _recovering(state, states.BackingOff, plan=plan)


@FOLDS.on(d.ModelSwitchRequested)
def _switched(state: State, _: d.ModelSwitchRequested) -> State:
    return _recovering(state, states.SwitchedModel)


@FOLDS.on(d.ModelSwitchUndone)
def _switch_undone(state: State, _: d.ModelSwitchUndone) -> State:
    return _recovering(state, states.Failed)


@FOLDS.on(d.CompactionRequested)
def _compacting(state: State, asked: d.CompactionRequested) -> State:
    return _recovering(state, states.Compacting, effect=asked.effect)


@FOLDS.on(i.Compacted, i.EffectFailed)
def _compaction_over(state: State, outcome: i.Outcome) -> State:
    ours = isinstance(state.current, states.Compacting) and state.current.effect == outcome.effect
    return in_state(state, states.Compacting, effect=None) if ours else state


def _recovering(state: State, target: Any, **data: Any) -> State:
    assert state.incident
    return replace(state, current=target(incident=state.incident, judged=state.judged, **data))


# Handoff


@FOLDS.on(d.HandoffRequested, d.HandoffCalledOff)
def _handoff_asked(state: State, event: d.Decision) -> State:
    return replace(state, asked_handoff=event if isinstance(event, d.HandoffRequested) else None)


@FOLDS.on(d.BriefRequested)
def _brief_requested(state: State, asked: d.BriefRequested) -> State:
    if state.asked_handoff:
        briefing = states.Briefing(request=state.asked_handoff, unfinished=asked.unfinished)
        state = replace(state, current=briefing, asked_handoff=None)
    assert isinstance(state.current, states.Briefing)
    stand_ins = (*state.current.stand_ins, *filter(None, [asked.model]))
    progress = {"effect": asked.effect, "due": None, "waits_for": None, "brief": None, "stand_ins": stand_ins}
    return in_state(state, states.Briefing, ask_model=asked.ask_model, unfinished=asked.unfinished, **progress)


@FOLDS.on(d.BriefPostponed)
def _brief_postponed(state: State, later: d.BriefPostponed) -> State:
    assert isinstance(state.current, states.Briefing)
    next_try = {"due": later.due, "waits_for": later.model, "attempts": counted(state.current.attempts, later.rule)}
    return in_state(state, states.Briefing, effect=None, postponed_at=later.at, **next_try)


@FOLDS.on(i.BriefWritten)
def _brief_written(state: State, written: i.BriefWritten) -> State:
    awaited = isinstance(state.current, states.Briefing) and state.current.effect == written.effect
    return in_state(state, states.Briefing, brief=written) if awaited else state


@FOLDS.on(d.SuccessorRequested)
def _successor_requested(state: State, asked: d.SuccessorRequested) -> State:
    return in_state(state, states.Briefing, effect=asked.effect, key=asked.key)


@FOLDS.on(d.HandedOff)
def _handed_off(state: State, done: d.HandedOff) -> State:
    brief = state.current.brief if isinstance(state.current, states.Briefing) else None
    current = (
        states.HandedOff(carried=brief.carried, summarised=brief.author != "ledger") if brief else states.HandedOff()
    )
    state = in_inbox(in_chain(state, notes=(), arrivals=(), fallback=None), ours=())
    return replace(state, current=current, successor=done.successor, asked_handoff=None)


@FOLDS.on(d.RelayRequested)
def _relay_requested(state: State, asked: d.RelayRequested) -> State:
    assert isinstance(state.current, states.HandedOff)
    relays = (*state.current.relays, Relay(id=asked.arrival.id, arrival=asked.arrival))
    return in_state(state, states.HandedOff, wrote_at=None, relays=relays)


@FOLDS.on(i.EffectDone, i.EffectFailed)
def _relayed(state: State, outcome: i.Outcome) -> State:
    if not isinstance(state.current, states.HandedOff):
        return state
    return in_state(state, states.HandedOff, relays=tuple(r for r in state.current.relays if r.id != outcome.effect))


@FOLDS.on(i.PersonSpoke)
def _person_wrote(state: State, spoke: i.PersonSpoke) -> State:
    return in_state(state, states.Closed, woken=True, wrote_at=spoke.at)


@FOLDS.on(i.TurnStarted, d.StartRequested)
def _woken(state: State, start: i.TurnStarted | d.StartRequested) -> State:
    if not isinstance(state.current, states.Closed):
        return state
    wrote_at = state.current.wrote_at or (start.at if start.by_person else None)
    return in_state(state, states.Closed, woken=True, wrote_at=wrote_at)
