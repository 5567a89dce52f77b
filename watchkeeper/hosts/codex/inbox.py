"""`SetInbox`. A message waits in our journal until a turn can take it, and is sent again only if that turn lost it."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from eventstore.files import replace_file
from machines.effects import SetInbox
from machines.events.inputs import InboxSet
from machines.vocabulary import Message, Reason
from watchkeeper.hosts.codex import goals, inheritance, sending
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.mail import moved_id
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.codex.translate import Place
from watchkeeper.hosts.codex.watching import Watching

_HANDED_OFF = "watchkeeper handed this work off. To follow it, type: /resume {successor}"
_FORWARDED = "This thread was handed off. Your message is kept, and goes to its successor. To follow, type: /resume {0}"
_TOLD_WITHIN_S = 3


async def set_inbox(watching: Watching, thread: Thread, effect: SetInbox, attachments: Path) -> InboxSet:
    state, mail = thread.state, thread.state.mail
    sees_images = "image" in thread.server.catalog.listing(state.model).input_modalities
    unknown = [each for each in effect.messages if not (each.id in mail.read or mail.is_claimed(each.id))]
    refused = {each.id: why for each in unknown if (why := _refusal(each, attachments, sees_images=sees_images))}
    wanted = tuple(each.id for each in effect.messages if each.id not in refused)
    if effect.wake:
        await _check_wake(
            watching, thread, effect, has_work=bool(set(wanted) - mail.read or mail.waiting or effect.sources)
        )
    letters = [_letter(each, attachments) for each in unknown if each.id not in refused]
    if wanted != mail.declared or any(mail.known.get(each.id) != each for each in letters):
        await thread.mark(Mark(type="declared", ids=wanted, letters=tuple(letters)))
    for name in await _sources(watching, effect):
        async with watching.at(name) as source:
            await _collect(source, thread, retire=name == effect.takes_over)
    had_failed, turns = state.ending == "failed", state.turns
    if effect.wake and turns:
        await inheritance.relay_results(watching, thread)
    woke = effect.wake and await sending.start(thread)
    if woke or state.turn_open:
        if had_failed and state.goal == "active":
            await goals.take_up(thread)
        await goals.arm(thread)
    if woke:
        await thread.until(lambda: state.turns > turns)
    else:
        await sending.place_brief(thread)
    # A note waits for the hooks, which tell of a moment when it cuts no reply. Until then it can be taken back.
    if not thread.gated or any(each.ours is None or each.ours.kind != "note" for each in mail.unsent):
        await sending.steer(thread)
    ours = [name for name, letter in mail.known.items() if letter.ours]
    claimed = tuple(name for name in ours if state.turn and mail.is_claimed(name))
    return InboxSet(
        at=now_ms(),
        effect=effect.id,
        waiting=tuple(name for name in wanted if name not in mail.read and name not in claimed),
        claimed=claimed,
        read=tuple(name for name in wanted if name in mail.read),
        refused={name: Reason(code="text", text=why) for name, why in refused.items()},
        took_over=effect.takes_over is not None,
        woke=woke,
    )


async def stop_once(thread: Thread, key: str) -> None:
    """Report a stop that we have only now come upon, and do nothing more until the supervisor has thought again."""
    if ("stopped", key) not in thread.state.keyed:
        await thread.mark(Mark(type="stopped", key=key))
        raise HostUnavailable("The person has stopped the thread.")


async def reopen(thread: Thread) -> None:
    thread.server.places.retired(thread.id).unlink(missing_ok=True)
    if thread.state.successor:
        await thread.mark(Mark(type="reopened"))


async def _check_wake(watching: Watching, thread: Thread, effect: SetInbox, *, has_work: bool) -> None:
    state = thread.state
    if state.stirred > Place.at(effect.cursor) or (state.turn and not state.turn_open):
        raise HostUnavailable("The thread has moved on.")
    if thread.archived and has_work:
        await stop_once(thread, "archived")
        raise HostError(f"Thread {thread.id} is archived. Run `codex unarchive {thread.id}`.")
    if effect.takes_over and await watching.about(effect.takes_over):
        async with watching.at(effect.takes_over) as source:
            stopped, archived = source.state.stopped, source.archived
        is_stopped = archived or stopped > Place.at(effect.source_cursor)
        if is_stopped and (effect.messages or state.mail.waiting or await _waits_in_sources(watching, effect)):
            await stop_once(thread, f"{source.id}/{stopped}")


async def _sources(watching: Watching, effect: SetInbox) -> list[str]:
    """Those that still exist."""
    names = dict.fromkeys(filter(None, (effect.takes_over, *effect.sources)))
    return [name for name in names if await watching.about(name)]


async def _waits_in_sources(watching: Watching, effect: SetInbox) -> bool:
    for name in await _sources(watching, effect):
        async with watching.at(name) as source:
            if source.state.mail.waiting or await _queued(source):
                return True
    return False


async def _queued(source: Thread) -> list[Any]:
    return [] if source.archived else await source.server.daemon.listed("thread/queue/list", threadId=source.id)


async def _collect(source: Thread, thread: Thread, *, retire: bool) -> None:
    """Each message is in the successor's journal before it leaves the source."""
    daemon = source.server.daemon
    if retires := retire and ("retired", thread.id) not in source.state.keyed:
        await goals.move(source, thread)
        await inheritance.take_over(source, thread)
        await _retire(source, thread.id)
    if not source.state.successor:
        return
    queued = await _queued(source)
    left = [each for each in source.state.mail.waiting if each.ours is None]
    letters = [Letter(moved_id(each), each.parts) for each in (*left, *(Letter(q["id"], q["input"]) for q in queued))]
    if new := tuple(each for each in letters if each.id not in thread.state.mail.known):
        await thread.mark(Mark(type="moved", letters=new))
    if left:
        await source.mark(Mark(type="gave", ids=tuple(each.id for each in left)))
    if source.state.mail.declared:
        await source.mark(Mark(type="declared"))
    for each in queued:
        await daemon.call("thread/queue/delete", threadId=source.id, queuedSubmissionId=each["id"])
    if retires:  # only now, since Codex would go on to its queue after it
        await _tell_person(source, thread.id)


async def _retire(source: Thread, successor: str) -> None:
    for_hook = json.dumps({"systemMessage": _FORWARDED.format(successor)}).encode()
    try:
        replace_file(source.server.places.retired(source.id), for_hook)
    except OSError as error:
        raise HostUnavailable(f"Cannot write {error.filename}: {error.strerror}.") from error
    await source.mark(Mark(type="retired", key=successor, thread=successor))


async def _tell_person(source: Thread, successor: str) -> None:
    """With the only line that a client can put on their screen without calling the model."""
    if source.loaded and not source.state.turn:
        line, last = shlex.join(["echo", _HANDED_OFF.format(successor=successor)]), source.state.last_turn
        with anyio.move_on_after(_TOLD_WITHIN_S), suppress(HostError):
            await source.server.daemon.call("thread/shellCommand", threadId=source.id, command=line)
            await source.until(lambda: source.state.last_turn != last and not source.state.turn)


def _letter(message: Message, attachments: Path) -> Letter:
    files = (f"Attached: {each.name}, kept at {attachments / each.digest}" for each in message.attachments)
    images = ({"type": "localImage", "path": str(attachments / a.digest)} for a in message.attachments if a.image_type)
    text = "\n".join(filter(None, (message.text, *files)))
    return Letter(message.id, [{"type": "text", "text": text}, *images], message)


def _refusal(message: Message, attachments: Path, *, sees_images: bool) -> str | None:
    """Codex would take it, and tell only the model that an image was left out."""
    if not message.text.strip() and not message.attachments:
        return "The message is empty."
    for each in message.attachments:
        if each.image_type and not sees_images:
            return "The thread's model does not take images."
        try:
            if each.image_type:
                from PIL import Image  # slow to import, and most runs see no image

                Image.open(attachments / each.digest).close()
            (attachments / each.digest).stat()
        except OSError:
            return f"{each.name} cannot be read."
    return None
