"""Runs each effect through the plugin."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator
from functools import partial

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines.effects import (
    Compact,
    CreateSuccessor,
    HostEffect,
    Probe,
    RunCommand,
    SelectModel,
    SetInbox,
)
from machines.events.inputs import (
    InboxSet,
    ModelSelected,
    Outcome,
    SuccessorMade,
)
from watchkeeper.hosts import calls
from watchkeeper.hosts.dsh.translate import on_the_wire
from watchkeeper.hosts.dsh.watching import Watching

_ID_PREFIX = "session-"


async def perform(watching: Watching, session: str, effect: HostEffect) -> Outcome:
    """The outcome comes after the observations that preceded it, such as the end of the turn that it cancelled."""
    try:
        outcome = await _run(watching, session, effect)
    except (HostError, HostUnavailable):  # such as the stop for which a wake was refused
        await watching.settle(session)
        raise
    await watching.settle(session)
    return outcome


async def _run(watching: Watching, session: str, effect: HostEffect) -> Outcome:
    call = partial(watching.link.call, session=session, id=effect.id)
    match effect:
        case SetInbox():
            return await _set_inbox(watching, session, effect)
        case SelectModel():
            provider, _, name = effect.model.partition("/")
            model: str = await call("selectModel", str, provider=provider, model=name, expected=effect.expected)
            return ModelSelected(at=now_ms(), effect=effect.id, model=model)
        case Compact():
            return await calls.compact(watching.link, session, effect)
        case Probe():
            return await calls.probe(watching.link, session, effect)
        case RunCommand():
            return await calls.run_command(watching.link, session, effect)
        case CreateSuccessor():
            successors = _ids_for(effect.key)
            wishes = {"title": effect.title, "preset": effect.preset}
            while not await call("createSuccessor", bool, successor=(successor := next(successors)), **wishes):
                pass
            return SuccessorMade(at=now_ms(), effect=effect.id, successor=successor)
        case _:
            return await calls.do(watching.link, session, effect)


async def _set_inbox(watching: Watching, session: str, effect: SetInbox) -> InboxSet:
    if effect.wake:  # it may have moved on while it was not loaded
        await watching.settle(session, first_contact=True)
    cursors = {"cursor": on_the_wire(effect.cursor), "sourceCursor": on_the_wire(effect.source_cursor)}
    return await calls.set_inbox(watching.link, session, effect, armGoal=effect.arm_goal, **cursors)


def _ids_for(key: str) -> Iterator[str]:
    """Always the same ones, in the same order. In format 1 the key was the id itself."""
    if key.startswith(_ID_PREFIX):
        yield key
    for attempt in itertools.count():
        digest = hashlib.sha256(f"{key} {attempt}".encode()).digest()
        yield f"{_ID_PREFIX}{uuid.UUID(bytes=digest[:16], version=4)}"
