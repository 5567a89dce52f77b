"""How a part of the state says which events change it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from machines.events import inputs as i
from machines.state import State
from machines.vocabulary import Event

Fold = Callable[[State, Any], State]
AnyFold = TypeVar("AnyFold", bound=Fold)


class Folds(defaultdict[type[Event], list[Fold]]):
    def __init__(self) -> None:
        super().__init__(list)

    def on(self, *kinds: type[Event]) -> Callable[[AnyFold], AnyFold]:
        def register(fold: AnyFold) -> AnyFold:
            for kind in kinds:
                self[kind].append(fold)
            return fold

        return register

    def when_person_steps_in(self, fold: AnyFold) -> AnyFold:
        """With their own word, also one that reached an earlier session of the chain."""
        self.on(i.PersonSpoke, i.TaskGiven, i.NoteWritten, i.ResumeAsked)(fold)
        self[i.Arrived].append(lambda state, arrived: fold(state, arrived) if arrived.arrival.by_person else state)
        return fold


# Passing keywords on costs more than the change itself, so the folds of every step call `replace` themselves.
def in_chain(state: State, **changes: Any) -> State:
    return replace(state, chain=replace(state.chain, **changes))


def in_meter(state: State, **changes: Any) -> State:
    return replace(state, meter=replace(state.meter, **changes))


def in_inbox(state: State, **changes: Any) -> State:
    return replace(state, inbox=replace(state.inbox, **changes))


def in_streak(state: State, **changes: Any) -> State:
    return replace(state, streak=replace(state.streak, **changes))


def in_state(state: State, owner: type | tuple[type, ...], **changes: Any) -> State:
    """Change the current state's own data, if it is that state."""
    return replace(state, current=replace(state.current, **changes)) if isinstance(state.current, owner) else state


def counted(attempts: dict[str, int], rule: str) -> dict[str, int]:
    return {**attempts, rule: attempts.get(rule, 0) + 1}
