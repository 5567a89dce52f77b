"""The supervisor's end of the hook's socket. No hook can refuse a step, so we end the turn while the hook waits."""

import logging
import uuid
from collections.abc import Callable
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import SocketListener, SocketStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines.events.inputs import SubagentAsked
from machines.usage import Usage
from machines.vocabulary import OUR_PREFIX, Message
from watchkeeper.hosts.codex import inheritance, sending
from watchkeeper.hosts.codex.background import terminals_of
from watchkeeper.hosts.codex.hooks import STEP_ENDS
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.places import Places
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.codex.watching import Watching
from watchkeeper.hosts.repetition import with_calls
from watchkeeper.hosts.servers import is_server
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE
from watchkeeper.prices import is_listed

log = logging.getLogger(__name__)

_STILL_WAITS_S = 3.5  # hook.py gives up a little later
_REPLY_ENDS_WITHIN_S = 0.5
_MOST_BYTES = 64 << 20  # a report has a tool's whole input and output
_SUBAGENT_HELD = "[watchkeeper] Subagent {name} was stopped: it was in a loop, or a budget is spent."


class _Report(msgspec.Struct, frozen=True):
    hook_event_name: str
    session_id: str
    turn_id: str
    model: str
    transcript_path: str | None = None  # none in a side call
    agent_id: str | None = None
    kind: str = ""
    trigger: str = ""


class Gate:
    def __init__(self, places: Places, watching: Callable[[], Watching | None]) -> None:
        self._places, self._watching = places, watching
        self._open = 0  # questions

    async def listen(self, tasks: TaskGroup) -> bool:
        """Returns whether it can. A socket's path may be only about 100 bytes long."""
        self._places.root.mkdir(mode=0o700, exist_ok=True)
        try:
            listener = await anyio.create_unix_listener(self._places.gate, mode=0o600)
        except OSError:
            return False
        tasks.start_soon(self._accept, listener)
        return True

    async def _accept(self, listener: SocketListener) -> None:
        async with listener:
            await listener.serve(self._serve)

    async def _serve(self, stream: SocketStream) -> None:
        self._open += 1
        try:
            async with stream:
                with anyio.fail_after(_STILL_WAITS_S):
                    text = await BufferedByteReceiveStream(stream).receive_until(b"\n", _MOST_BYTES)
                # A supervisor that was frozen finds questions whose steps have long since run.
                asked_at, _, report = text.partition(b" ")
                left_s = _STILL_WAITS_S - max(now_ms() / 1000 - float(asked_at), 0)
                if left_s > 0 and (watching := self._watching()):
                    await _answer(watching, msgspec.json.decode(report, type=_Report), anyio.current_time() + left_s)
                    await stream.send(b"\n")
        except (HostUnavailable, OSError, anyio.BrokenResourceError, anyio.IncompleteRead):
            pass
        except (HostError, anyio.DelimiterNotFound, *UNKNOWN_SHAPE) as error:
            log.warning("A step of Codex's went ahead unchecked: %r", error)
        finally:
            self._open -= 1
            self.listen_again()

    def listen_again(self) -> None:
        """Once no question hangs, have the hooks ask again, and say how many steps ran meanwhile."""
        if self._open:
            return
        with suppress(OSError):
            self._places.silent.unlink()
        if (watching := self._watching()) and (unasked := watching.server.unasked):
            watching.server.unasked = []
            watching.server.watcher.missed(min(unasked), len(unasked))


async def _answer(watching: Watching, report: _Report, deadline: float) -> None:
    is_step = report.kind == "sampling"
    ends_step = report.hook_event_name in STEP_ENDS and not report.agent_id
    if not report.transcript_path or not (is_step or ends_step or report.trigger == "auto"):
        return
    if (thread := await watching.thread(report.agent_id or report.session_id)) is None:
        return
    if ends_step:
        await _end_step(watching, thread, report, deadline)
    elif not report.agent_id:
        await _answer_step(thread, report, deadline)
    elif is_step:
        await _answer_subagent(watching, thread, report, deadline)


async def _end_step(watching: Watching, thread: Thread, report: _Report, deadline: float) -> None:
    """What is sent now is in the next request, and a turn that was about to end goes on for it."""
    async with thread.lock:
        await thread.sync()
        turn = thread.state.turn
        if turn is None or turn.id != report.turn_id or not thread.state.awaits_step_end:
            return
        with suppress(HostUnavailable):  # a tool can end while the reply that called it still comes
            await thread.until(lambda: not turn.passed, _REPLY_ENDS_WITHIN_S)
        if (report.hook_event_name == "Stop" or not turn.passed) and anyio.current_time() < deadline:
            await inheritance.relay_results(watching, thread)
            await sending.steer(thread)


async def _answer_step(thread: Thread, report: _Report, deadline: float) -> None:
    server, is_step = thread.server, report.kind == "sampling"
    async with thread.lock:
        thread.retry, thread.tried_at = None, now_ms()
        await thread.sync()
        turn = thread.state.turn
        # Before a turn's first step, Codex compacts with the message not yet recorded. A hold would lose it.
        if turn is None or turn.id != report.turn_id or not (is_step or turn.steps):
            return
        if not turn.number:
            await thread.mark(Mark(type="asked"))
        await thread.set_gated(True)
        await thread.load()
        question = await thread.question()
    holds = question is not None and await server.watcher.gate(thread.id, question) == "hold"
    async with thread.lock:
        await thread.sync()  # the person may have pressed Esc meanwhile
        if thread.state.turn is not turn or anyio.current_time() > deadline:
            return
        if holds or thread.state.successor:
            await thread.interrupt("hold")
        elif is_step:
            await thread.mark(Mark(type="passed"))
            sent = thread.state.mail.sent
            await sending.steer(thread)  # what no other hook came in time for
            if thread.state.mail.sent - sent:  # Codex drops this request, and never tells what it used
                await thread.mark(Mark(type="spent", usage=Usage()))


async def _answer_subagent(watching: Watching, root: Thread, report: _Report, deadline: float) -> None:
    daemon, name, live = root.server.daemon, report.agent_id or "", root
    async with root.lock:
        await root.sync()
    while live.state.successor:
        async with watching.at(live.state.successor) as live:
            pass
    subagent = root.subagents[name]
    model, calls, subagent.returned = f"{subagent.provider}/{report.model}", subagent.returned, []
    terminals = await terminals_of(daemon, (name, live.id, *live.state.earlier))
    waited = not all(is_server(each["command"]) for each in terminals)
    asked = SubagentAsked(at=now_ms(), model=model, unlisted=not is_listed(model), subagent=name, waited=waited)
    question = with_calls(asked, calls)
    if await root.server.watcher.gate(live.id, question) != "hold" or anyio.current_time() > deadline:
        return
    # Codex would tell the parent nothing.
    news = Message(id=f"{OUR_PREFIX}{uuid.uuid4().hex}", kind="resume", text=_SUBAGENT_HELD.format(name=name))
    letter = Letter(news.id, [{"type": "text", "text": news.text}], news)
    async with root.lock:
        if turn := root.state.turn:
            await root.mark(Mark(type="sent", ids=(*root.state.mail.sent, news.id), letters=(letter,)))
            with suppress(HostError):  # that turn has just ended
                named = {"threadId": root.id, "expectedTurnId": turn.id, "clientUserMessageId": news.id}
                await daemon.call("turn/steer", input=letter.parts, **named)
    await daemon.call("turn/interrupt", threadId=name, turnId=report.turn_id)
