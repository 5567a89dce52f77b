"""What every host's translator says of a turn in the same way."""

from collections.abc import Sequence

from msgspec.structs import replace

from machines.events.inputs import Observation, TurnEnded, TurnFailed
from machines.failures.classes import Failure
from machines.failures.signals import BROKEN_REPLY
from machines.vocabulary import Ending

CUT_AT_LIMIT = Failure(code="MAX_TOKENS", message="The reply reached the model's output limit.")
_ENDINGS: dict[str, Ending] = {"completed": "completed", "cancelled": "stopped", "blocked": "blocked"}


def interrupted(host: str) -> Failure:
    return Failure(code="INTERRUPTED", message=f"{host} ended in the middle of the turn.")


def in_mid_reply(failure: Failure) -> Failure:
    return replace(failure, signals=(*failure.signals, BROKEN_REPLY))


def ending_of(end: TurnEnded | TurnFailed) -> Ending:
    return _ENDINGS[end.outcome] if isinstance(end, TurnEnded) else "failed"


def with_cursor(found: Sequence[Observation], cursor: str) -> list[Observation]:
    """Only the last of one event's observations has it, so that a crash among them loses none."""
    return [*found[:-1], replace(found[-1], cursor=cursor)] if found else []
