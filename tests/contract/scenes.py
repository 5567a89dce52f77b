"""Situations that the contract's tests share."""

import base64
import re
import threading
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from msgspec.structs import replace

from actors.host import HostUnavailable
from machines.effects import CreateSuccessor, Notice, SetInbox
from machines.events.inputs import StepAsked
from machines.vocabulary import OUR_PREFIX, Message
from tests.world import until
from watchkeeper.demo.model import Reply, bash

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYPgPAAEDAQAIicLsAAAAAElFTkSuQmCC")
INSTRUCTION = "Write its handoff brief now"


def new_id():
    return f"{OUR_PREFIX}{uuid.uuid4().hex}"


def message(text, kind="note", *attachments):
    return Message(id=new_id(), kind=kind, text=text, attachments=attachments)


def flag_in(world):
    return Path(world.directory, uuid.uuid4().hex)


def blocked_on(flag):
    """A command that makes the file, and runs until it is gone."""
    return bash(f"touch {flag}; while [ -e {flag} ]; do sleep 0.05; done")


async def declared(world, session, *messages, takes_over=None, sources=(), **options):
    """The effect as a supervisor would give it that knows all that has been reported so far."""
    return SetInbox(
        id=new_id(),
        messages=messages,
        cursor=await world.seen.cursor(session),
        sources=(takes_over, *sources) if takes_over else sources,
        takes_over=takes_over,
        source_cursor=takes_over and await world.seen.cursor(takes_over),
        **options,
    )


async def set_inbox(world, session, *messages, **options):
    return await world.host.perform(session, await declared(world, session, *messages, **options))


def heard(world, session, request=-1):
    """The SHOUTED words in the user messages of one model request, in order."""
    return re.findall(r"\b[A-Z]+!", world.model.requests(session=session, summary=False)[request].user_text)


async def turns_end(world, session, count):
    """By the host's own log, so also with no supervisor."""

    async def ended():
        return await world.turns_ended(session) >= count

    await until(ended, f"{count} turns")


async def start(world, *replies, text="TASK!"):
    session = await world.new_session()
    world.model.script(*map(world.in_own_words, replies), session=session)
    await world.say(session, text)
    return session


async def finished(world, *replies):
    session = await start(world, *replies)
    await world.seen.ended(session)
    return session


async def busy(world, *later, first=Reply("thought")):  # noqa: B008 (frozen)
    """A session whose model is thinking until the returned event is set."""
    release = threading.Event()
    session = await start(world, replace(first, hold=release), *later)
    await until(lambda: world.model.requests(session=session))
    return session, release


async def held(world):
    """A session that the gate stopped in mid-turn, with one steering and one queued message unread."""
    flag = flag_in(world)
    session = await start(world, blocked_on(flag))
    await until(flag.exists)
    world.seen.hold = lambda asker, _: asker == session
    await world.say(session, "STEER!", steer=True)
    await world.say(session, "QUEUED!")
    flag.unlink()
    assert (await world.seen.ended(session)).outcome == "blocked"
    return session


async def waiting(world, on, *, cancelled=False):
    """A session whose model asks a question or needs an approval."""
    session = await world.new_session()
    await world.restrict(session)
    world.model.script(world.question if on == "question" else world.approval(cancelled=cancelled), session=session)
    await world.say(session, "TASK!")
    return session


@asynccontextmanager
async def at_the_gate(world, session, effect):
    """The effect has woken the session, whose first step has claimed its messages and waits until the block ends."""
    world.seen.thawed = anyio.Event()
    asked = len(world.seen.of(session, StepAsked))

    async def attempt():
        with suppress(HostUnavailable):
            await world.host.perform(session, effect)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(attempt)
        await world.seen.next(session, StepAsked, asked + 1)
        try:
            yield tasks
        finally:
            world.seen.thawed.set()


async def crash_at_the_gate(world, session, tasks, *, gently=False):
    async def thaw_when_gone():
        await until(lambda: not world.host.reaches(session))
        world.seen.thawed.set()

    tasks.start_soon(thaw_when_gone)
    await world.crash(gently=gently)


async def succeed(world, old, key=None):
    effect = CreateSuccessor(id=new_id(), key=key or f"after {old}", title="Task (2)")
    return (await world.host.perform(old, effect)).successor


async def hand_off(world, old):
    new = await succeed(world, old)
    await set_inbox(world, new, message("BRIEF!", "brief"), wake=True, takes_over=old)
    await world.host.perform(old, Notice(id=new_id(), about="handed-off", successor=new, text="Handed off."))
    await world.seen.ended(new)
    return new


async def handed_off(world, *replies):
    old = await finished(world, *replies)
    return old, await hand_off(world, old)
