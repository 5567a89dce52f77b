"""The calls that every host's plugin takes in the same words."""

import uuid
from contextlib import suppress
from functools import partial
from math import ceil
from types import NoneType
from typing import TypeVar, cast

import anyio

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines import effects as e
from machines.check import Run
from machines.events.inputs import Checked, Compacted, EffectDone, InboxSet, Probed
from machines.vocabulary import Model, Reason
from watchkeeper.hosts.link import Link, Wire
from watchkeeper.privacy.masking import mask

T = TypeVar("T")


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


_PROGRESS_IF_ANY = cast(type[_Progress | None], _Progress | None)


class _Ran(Wire, frozen=True):
    exit_code: int | None
    timed_out: bool
    took_ms: int
    sandbox: str
    output: str


async def set_inbox(link: Link, session: str, effect: e.SetInbox, **more: object) -> InboxSet:
    """`more` has the cursors, which are in the host's own terms."""
    inbox = await link.call(
        "setInbox",
        _Inbox,
        session=session,
        id=effect.id,
        messages=effect.messages,
        wake=effect.wake,
        sources=list(dict.fromkeys(filter(None, (*effect.sources, effect.takes_over)))),
        takesOver=effect.takes_over,
        **more,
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


async def compact(link: Link, session: str, effect: e.Compact) -> Compacted:
    sizes = await link.call("compact", _Compaction, session=session, id=effect.id)
    return Compacted(at=now_ms(), effect=effect.id, before_tokens=sizes.before, after_tokens=sizes.after)


async def probe(link: Link, session: str, effect: e.Probe) -> Probed:
    return _probed(effect, await link.call("probe", _Progress, session=session, id=effect.id))


def _probed(effect: e.Effect, progress: _Progress) -> Probed:
    return Probed(at=now_ms(), effect=effect.id, quiet_s=progress.quiet_ms / 1000, excused=progress.excused)


async def run_command(link: Link, session: str, effect: e.RunCommand) -> Checked:
    names, limit_ms = {"session": session, "id": effect.id}, ceil(effect.timeout_s * 1000)
    ran = await _abortable(link, "runCommand", _Ran, "abortCommand", names, command=effect.command, timeoutMs=limit_ms)
    took_s = ran.took_ms / 1000
    run = Run(exit_code=ran.exit_code, timed_out=ran.timed_out, took_s=took_s, sandbox=ran.sandbox, output=ran.output)
    return Checked(at=now_ms(), effect=effect.id, run=run)


async def do(
    link: Link, session: str, effect: e.DropImages | e.CancelTurn | e.Reopen | e.PassAnswer | e.Notice
) -> EffectDone | Probed:
    call = partial(link.call, session=session, id=effect.id)
    match effect:
        case e.DropImages():
            await call("dropImages", NoneType, which=effect.which)
        case e.CancelTurn():
            moves = await call("cancelTurn", _PROGRESS_IF_ANY, turn=effect.turn, quietMs=round(effect.quiet_s * 1000))
            if moves:
                return _probed(effect, moves)
        case e.Reopen():
            await call("reopen", NoneType)
        case e.PassAnswer():
            await call("answer", NoneType, key=effect.key, reply=effect.reply)
        case e.Notice():
            await call("notice", NoneType, about=effect.about, text=effect.text, successor=effect.successor)
    return EffectDone(at=now_ms(), effect=effect.id)


async def ask_model(
    link: Link, reply: type[T], session: str, instruction: str, max_tokens: int, model: Model | None, silence_s: float
) -> T:
    wishes = {"instruction": instruction, "maxTokens": max_tokens, "model": model, "silenceMs": round(silence_s * 1000)}
    return await _abortable(link, "askModel", reply, "abortCall", {"call": uuid.uuid4().hex}, session=session, **wishes)


async def _abortable(link: Link, op: str, returns: type[T], abort: str, names: dict[str, str], /, **args: object) -> T:
    try:
        return await link.call(op, returns, **names, **args)
    except anyio.get_cancelled_exc_class():
        with anyio.move_on_after(1, shield=True), suppress(HostUnavailable, HostError):
            await link.call(abort, NoneType, **names)
        raise
