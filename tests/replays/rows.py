"""Which rows of the session's table and of the note's a recording takes."""

import ast
import inspect
import re

from eventstore.replay.steps import steps_in
from machines import notes
from machines.session import table
from machines.session.decide import take_step
from machines.state import State


def _names(module):
    """A row is named as it is written, up to its target. Guards have no names once they are loaded."""
    (written,) = (
        each.value.elts
        for each in ast.parse(inspect.getsource(module)).body
        if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == "TABLE"
    )
    for row, call in zip(module.TABLE, written, strict=True):
        parts = (re.sub(r"\b[gi]\.|['\[\]*]", "", ast.unparse(part)) for part in call.args[:3])
        yield id(row), " | ".join(filter(None, parts))


NAMES = dict([*_names(table), *_names(notes)])


def rows_in(recording):
    states = {}
    for recorded in steps_in(recording.records()):
        session = recorded.records[0].session
        step = take_step(states.get(session) or State(session=session), recorded.cause)
        states[session] = step.state
        yield from (NAMES[id(row)] for row in step.rows)
