"""Runs each effect through the plugin."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import ceil
from types import NoneType

import anyio

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines.check import Run
from machines.effects import (
    CancelTurn,
    Compact,
    CreateSuccessor,
    DropImages,
    HostEffect,
    Notice,
    PassAnswer,
    Probe,
    Reopen,
    RunCommand,
    SelectModel,
    SetInbox,
)
from machines.events.inputs import (
    Checked,
    Compacted,
    EffectDone,
    InboxSet,
    ModelSelected,
    Outcome,
    Probed,
    SuccessorMade,
)
from machines.vocabulary import Reason
from watchkeeper.hosts.dsh.translate import on_the_wire
from watchkeeper.hosts.dsh.watching import Watching
from watchkeeper.hosts.link import Wire
from watchkeeper.privacy.masking import mask

_ID_PREFIX = "session-"


class _Inbox(Wire, frozen=True):
    waiting: tuple[str, ...]
    claimed: tuple[str, ...]
    read: tuple[str, ...]
    refused: dict[str, str]
    woke: bool


class _Compaction(Wire, frozen=True):
    before: int
    after: int


class _Progress(Wire, frozen=True):
    quiet_ms: int
    excused: bool


class _Ran(Wire, frozen=True):
    exit_code: int | None
    timed_out: bool
    took_ms: int
    sandbox: str
    output: str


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
            sizes: _Compaction = await call("compact", _Compaction)
            return Compacted(at=now_ms(), effect=effect.id, before_tokens=sizes.before, after_tokens=sizes.after)
        case Probe():
            progress: _Progress = await call("probe", _Progress)
            return Probed(at=now_ms(), effect=effect.id, quiet_s=progress.quiet_ms / 1000, excused=progress.excused)
        case RunCommand():
            return await _run_command(watching, session, effect)
        case DropImages():
            await call("dropImages", NoneType, which=effect.which)
        case CancelTurn():
            await call("cancelTurn", NoneType, turn=effect.turn)
        case CreateSuccessor():
            for successor in _ids_for(effect.key):
                if await call("createSuccessor", bool, successor=successor, title=effect.title, preset=effect.preset):
                    return SuccessorMade(at=now_ms(), effect=effect.id, successor=successor)
        case Reopen():
            await call("reopen", NoneType)
        case PassAnswer():
            await call("answer", NoneType, key=effect.key, reply=effect.reply)
        case Notice():
            await call("notice", NoneType, text=effect.text, successor=effect.successor)
    return EffectDone(at=now_ms(), effect=effect.id)


async def _run_command(watching: Watching, session: str, effect: RunCommand) -> Checked:
    call = partial(watching.link.call, session=session, id=effect.id)
    try:
        ran: _Ran = await call("runCommand", _Ran, command=effect.command, timeoutMs=ceil(effect.timeout_s * 1000))
    except anyio.get_cancelled_exc_class():
        with anyio.move_on_after(1, shield=True), suppress(HostUnavailable, HostError):
            await call("abortCommand", NoneType)
        raise
    took_s = ran.took_ms / 1000
    run = Run(exit_code=ran.exit_code, timed_out=ran.timed_out, took_s=took_s, sandbox=ran.sandbox, output=ran.output)
    return Checked(at=now_ms(), effect=effect.id, run=run)


async def _set_inbox(watching: Watching, session: str, effect: SetInbox) -> InboxSet:
    # A successor needs a cursor before its first turn, or a crash of ours would hide that turn from us.
    if effect.wake or effect.takes_over:
        await watching.settle(session, first_contact=True)
    inbox = await watching.link.call(
        "setInbox",
        _Inbox,
        session=session,
        id=effect.id,
        messages=effect.messages,
        wake=effect.wake,
        cursor=on_the_wire(effect.cursor),
        sources=list(dict.fromkeys(filter(None, (*effect.sources, effect.takes_over)))),
        takesOver=effect.takes_over,
        sourceCursor=on_the_wire(effect.source_cursor),
        armGoal=effect.arm_goal,
    )
    return InboxSet(
        at=now_ms(),
        effect=effect.id,
        waiting=inbox.waiting,
        claimed=inbox.claimed,
        read=inbox.read,
        refused={message: Reason(code="text", text=mask(why)) for message, why in inbox.refused.items()},
        took_over=effect.takes_over is not None,
        woke=inbox.woke,
    )


def _ids_for(key: str) -> Iterator[str]:
    """Always the same ones, in the same order. In format 1 the key was the id itself."""
    if key.startswith(_ID_PREFIX):
        yield key
    for attempt in itertools.count():
        digest = hashlib.sha256(f"{key} {attempt}".encode()).digest()
        yield f"{_ID_PREFIX}{uuid.UUID(bytes=digest[:16], version=4)}"
