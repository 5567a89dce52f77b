"""One input's way through `decide`: each decision is applied as it is made, so the next one sees it."""

from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from typing import TypeVar

from machines.events.decisions import Decision
from machines.events.inputs import Inherited, Input, Outcome
from machines.policy.remedy import Remedy, remedy_for
from machines.session.states import Failed
from machines.state import State
from machines.turn import Resting
from machines.vocabulary import OUR_PREFIX, Event

Kind = TypeVar("Kind")


class Step:
    def __init__(self, state: State, cause: Input, evolve: Callable[[State, Event], State]) -> None:
        self.cause, self.at = cause, cause.at
        self.before = state
        self.state = evolve(state, cause)
        self.decisions: list[Decision] = []
        self.rows: list[object] = []  # of the tables, as they were taken
        self.inheritance: Inherited | None = None  # for the successor, to commit with these decisions
        self._evolve = evolve

    def emit(self, decision: Decision) -> None:
        self.decisions.append(decision)
        self.state = self._evolve(self.state, decision)

    def input(self, kind: type[Kind]) -> Kind:
        """The input, as the kind that the row names."""
        assert isinstance(self.cause, kind)
        return self.cause

    def data(self, kind: type[Kind]) -> Kind:
        """The data of the state that the row names."""
        assert isinstance(self.state.current, kind)
        return self.state.current

    @property
    def answers(self) -> str | None:
        """The effect that the input is the outcome of."""
        return self.cause.effect if isinstance(self.cause, Outcome) else None

    @cached_property
    def remedy(self) -> Remedy | None:
        """For the failure in hand, once nothing keeps it from being judged."""
        ready = isinstance(self.state.turn, Resting) and not self.state.paused
        return remedy_for(self.state, self.data(Failed).incident) if ready else None

    def new_id(self) -> str:
        return OUR_PREFIX + self._digest()[:16]

    def resume_id(self) -> str:
        """One for each place in the history, so a resume that we gave up, and a step has taken, is not sent twice."""
        place = f"{self.state.session} {self.state.turn.number} {self.state.turn_open}"
        return self.state.inbox.given_up or OUR_PREFIX + sha256(place.encode()).hexdigest()[:16]

    def fraction(self) -> float:
        return int(self._digest()[:8], 16) / 2**32

    def _digest(self) -> str:
        """Stands in for randomness: the input's time is the seed, so a replay draws the same."""
        return sha256(f"{self.state.session} {self.at} {self.state.serial}".encode()).hexdigest()


Action = Callable[[Step], None]
