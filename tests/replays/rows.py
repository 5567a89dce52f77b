"""Which rows of the session's table, the turn's and the note's a recording takes."""

import ast
import inspect
import re
from itertools import product

from eventstore.replay.steps import steps_in
from machines import notes, turn
from machines.session import table
from machines.session.decide import take_step
from machines.session.evolve import evolve, is_stale
from machines.state import State


def _names(module, columns):
    """A row is named as it is written, up to its target. Guards have no names once they are loaded."""
    (written,) = (
        each.value.elts
        for each in ast.parse(inspect.getsource(module)).body
        if isinstance(each, ast.Assign | ast.AnnAssign) and re.match(r"TABLE\b", ast.unparse(each))
    )
    for row, source in zip(module.TABLE, written, strict=True):
        cells = source.args if isinstance(source, ast.Call) else source.elts
        parts = (re.sub(r"\b[dgi]\.|['\[\]*]", "", ast.unparse(part)) for part in cells[:columns])
        yield id(row), " | ".join(filter(None, parts))


NAMES = dict([*_names(table, 3), *_names(turn, 2), *_names(notes, 3)])
_TURN_ROWS = {pair: row for row in turn.TABLE for pair in product(*row[:2])}


def _turn_rows(state, events):
    """The turn machine decides nothing, so a step does not list its rows."""
    for event in events:
        if not is_stale(state, event) and (row := _TURN_ROWS.get((type(state.turn), type(event)))):
            yield row
        state = evolve(state, event)


def rows_in(recording):
    states = {}
    for recorded in steps_in(recording.records()):
        session = recorded.records[0].session
        step = take_step(states.get(session) or State(session=session), recorded.cause)
        states[session] = step.state
        rows = (*step.rows, *_turn_rows(step.before, [step.cause, *step.decisions]))
        yield from (NAMES[id(row)] for row in rows)
