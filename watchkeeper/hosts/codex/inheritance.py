"""Terminals and subagents stay with a thread that is handed off. Its successor waits for them, and gets results."""

from contextlib import suppress

from actors.host import HostError
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.codex.watching import Watching


async def take_over(old: Thread, new: Thread) -> None:
    await old.look_at_background()
    running = old.state.running
    if running.jobs or running.subagents or old.state.results or old.state.left_subagents:
        earlier = (*old.state.earlier, old.id)
        await new.mark(Mark(type="inherited", ids=earlier, data={"subagents": running.subagents}))


async def relay_results(watching: Watching, thread: Thread) -> None:
    """As Codex passes them to a parent: for its next request, without starting a turn."""
    for name in thread.state.earlier:
        with suppress(HostError):  # it has been deleted
            async with watching.at(name) as old:
                for line in old.state.results:
                    if ("relayed", key := str(line.end)) not in old.state.keyed:
                        item = {"type": "message", "role": "user", "content": line.body["content"]}
                        await thread.load()
                        await thread.server.daemon.call("thread/inject_items", threadId=thread.id, items=[item])
                        await old.mark(Mark(type="relayed", key=key))
