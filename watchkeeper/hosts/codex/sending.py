"""Gives Codex the messages that wait in a thread's journal. That they were sent is on disk first."""

from contextlib import suppress

from actors.host import HostError
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.mail import client_id
from watchkeeper.hosts.codex.record import text_in
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.shapes import Json


async def start(thread: Thread) -> bool:
    """Returns whether it started a turn. The record shows that a little later."""
    state = thread.state
    if state.successor or state.turn_open or not state.mail.waiting:
        return False
    await _send(thread, "turn/start", state.mail.unrecorded, frozenset())
    return True


async def steer(thread: Thread) -> None:
    """Codex drops the request that is under way, if there is one, and asks again."""
    state, turn = thread.state, thread.state.turn
    if turn and turn.number and state.mail.unsent and not state.successor:
        with suppress(HostError):  # the turn has just ended, or is of a kind that takes no message
            await _send(thread, "turn/steer", state.mail.unsent, state.mail.sent, expectedTurnId=turn.id)
        await thread.sync()


async def place_brief(thread: Thread) -> None:
    """In a successor that is left at rest. Once the person writes there, nothing can be put ahead of their message."""
    state = thread.state
    if (brief := state.mail.unplaced_brief) and not state.turn:
        await thread.load()
        await thread.mark(Mark(type="sent", ids=(brief.id,)))
        await inject(thread, text_in(brief.parts))
        await thread.until(lambda: state.turn or not state.mail.unplaced_brief)


async def inject(thread: Thread, text: str) -> None:
    """For the model's next request. It starts no turn and cuts no reply."""
    await thread.load()
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    await thread.server.daemon.call("thread/inject_items", threadId=thread.id, items=[item])


async def _send(thread: Thread, method: str, letters: list[Letter], before: frozenset[str], **named: str) -> None:
    await thread.load()
    ids, wake = (*before, *(each.id for each in letters)), method == "turn/start"
    await thread.mark(Mark(type="sent", ids=ids, wake=wake, data={"process": thread.server.process} if wake else {}))
    message = {"threadId": thread.id, "input": _joined(letters), "clientUserMessageId": client_id(letters) or None}
    try:
        await thread.server.daemon.call(method, **message, **named)
    except HostError:
        await thread.mark(Mark(type="sent", ids=tuple(before)))
        raise


def _joined(letters: list[Letter]) -> list[Json]:
    """Codex puts nothing between the texts of one message."""
    parts = [part for letter in letters for part in letter.parts]
    return [*(part | {"text": f"{part['text']}\n\n"} if "text" in part else part for part in parts[:-1]), *parts[-1:]]
