"""When two worlds count as the same, and which combination of the machines a state is."""

import re

from msgspec import json
from msgspec.structs import replace

from machines.policy import limits
from machines.session import owed
from machines.state import NO_POLICY
from machines.turn import Starting
from machines.usage import Spending
from tests.machines.exploration.world import BUDGET

_TIMES = re.compile(rb"\d{13}")
_NAMES = re.compile(rb"(wk-[0-9a-f]{16}|[0-9a-f]{32}|[78]0{3}\d{3})")  # ids, keys, and the numbers of turns and steps
_encode = json.Encoder().encode


def _renamed(text):
    """Names count only for which of them are the same."""
    parts = _NAMES.split(text)
    names = parts[1::2]
    return hash((*parts[::2], *map(names.index, names)))  # of 64 bits


def _without_figures(w):
    """Of times, what is due and what comes first. Of what is spent, whether it is all. Of effects, those to come."""
    state, fallback, wake_time = w.state, w.state.chain.fallback, owed.wake_time(w.state)
    clocks = (
        wake_time is not None and wake_time <= w.now,
        fallback and (fallback.return_at <= w.now, fallback.return_at == wake_time),
        state.working and limits.overdue(state, w.now) is not None,
    )
    meter = replace(state.meter, spent_tokens=state.meter.spent_tokens >= BUDGET, worked_ms=0)
    meter = replace(meter, tools_began_ms=meter.tools_began_ms and 0)
    current = replace(state.current, why=replace(state.stop, used=None)) if state.stop else state.current
    inbox = replace(state.inbox, resumed_at=None, stopped_at=None, set_back_from=0)
    live = (state.inbox.declared.effect, w.request and w.request.id, w.answer and w.answer.effect)
    arrivals = tuple(
        replace(each, effects=tuple(filter(live.__contains__, each.effects))) for each in state.chain.arrivals
    )
    chain = replace(state.chain, arrivals=arrivals, spending=Spending())
    bare = replace(state, current=current, chain=chain, inbox=inbox, meter=meter, in_force=NO_POLICY, serial=0)
    return _TIMES.sub(b"", _encode((bare, state.in_force.all_paused, clocks)))


def keys_of(w):
    """Of the whole world, and a function for that of the session's state alone."""
    state = _without_figures(w)
    history = tuple(each for each in w.history if each.encode() in state)
    rest = _TIMES.sub(b"", _encode(replace(w, state=None, history=history, steps=())))
    return _renamed(state + rest), lambda: _renamed(state)


def combinations_of(state, *, wide):
    """The states of the four machines together. Then the session's and the turn's with each thing that guards read."""
    turn, stop = state.turn, state.stop
    machines = (state.inbox.status, tuple(note.status for note in state.chain.notes[:1]))
    pause = (state.chain.paused, state.in_force.all_paused)
    ending = (turn.ending, isinstance(turn, Starting) and turn.watched)
    data = [machines, ending, (stop and stop.reason, state.current.work_was_cut), pause, bool(state.asked_handoff)]
    parts = [(machines, turn.ending, *each) for each in enumerate(data)] if wide else enumerate(data)
    return {(state.phase, type(turn), part) for part in parts}
