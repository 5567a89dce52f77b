"""One call to the model outside any turn. Codex takes no output limit for it, and streams nothing."""

import anyio

from actors.clock import now_ms
from actors.host import HostError
from machines.vocabulary import Model
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.hosts import summaries
from watchkeeper.hosts.codex import effects, failures
from watchkeeper.hosts.codex.catalog import usage_of
from watchkeeper.hosts.codex.daemon import Draining
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.thread import Thread

_SLOWEST_TOKENS_PER_S = 20
_COUNTS = {"input_tokens": "inputTokens", "cached_input_tokens": "cachedInputTokens", "output_tokens": "outputTokens"}


async def ask(thread: Thread, instruction: str, max_tokens: int, model: Model, silence_s: float) -> str:
    """The thread must be loaded, and its lock free."""
    reply = None
    try:
        with anyio.move_on_after(silence_s + max_tokens / _SLOWEST_TOKENS_PER_S):
            reply = await thread.server.daemon.call(
                "thread/sample",
                threadId=thread.id,
                prompt=instruction,
                model=effects.name_for(thread, model),
                expectedTurnId=thread.state.last_turn,
                allowInProgressTurn=True,  # as a crash leaves one
            )
    except Draining:
        raise
    except HostError as error:
        raise ModelCallFailed(failures.read_error(None, None, str(error), now_ms(), thread.server.zone)) from error
    if reply is None:
        raise ModelCallFailed(summaries.STALLED)
    usage = usage_of(model, {ours: reply[theirs] for ours, theirs in _COUNTS.items()}, now_ms())
    async with thread.lock:
        await thread.mark(Mark(type="spent", purpose="brief", usage=usage))
    if not (reply["text"] or "").strip():
        raise ModelCallFailed(summaries.CALLED_A_TOOL if reply["text"] is None else summaries.EMPTY)
    return str(reply["text"])
