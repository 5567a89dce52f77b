from itertools import product
from typing import get_args

import pytest

from machines import notes, turn
from machines.events import codec, inputs
from machines.session import table
from machines.vocabulary import Phase
from tests.machines.exploration import strays
from tests.machines.exploration.run import explore
from tests.machines.exploration.starts import FIRST, STARTS


@pytest.fixture(scope="module")
def search():
    return explore(upsets=2)


def test_every_promise_is_kept_and_no_input_raises(search):
    assert not search.breaches, search.report()


def test_every_row_of_the_sessions_table_is_taken(search):
    assert [(row.sources, row.inputs, row.target) for row in table.TABLE if id(row) not in search.rows] == []


def test_every_row_of_the_turns_table_is_taken(search):
    assert [row for row in turn.TABLE if search.turn_moves.isdisjoint(product(*row[:2]))] == []


def test_every_row_of_the_notes_table_is_taken(search):
    assert [row for row in notes.TABLE if id(row) not in search.rows] == []


def test_every_state_of_the_session_and_of_the_turn_is_reached(search):
    states = [world.state for world, _ in search.states.values()]
    assert {state.phase for state in states} == set(get_args(Phase))
    assert {type(state.turn) for state in states} == set(get_args(turn.Turn))


def test_no_kind_of_input_is_left_out():
    fed = set(map(type, strays.inputs_for(STARTS[FIRST]())))
    assert fed == {kind for kind in codec.KINDS.values() if kind.__module__ == inputs.__name__}
