"""Follows the threads of one daemon. What it says only prompts a look at a thread's record, so nothing comes twice."""

import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
from anyio.abc import TaskGroup

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from eventstore.files import replace_file
from machines.events.inputs import Rejoined
from watchkeeper.hosts.codex import background, record, sending
from watchkeeper.hosts.codex.daemon import Said
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.subagents import Subagent
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.reporting import Lanes
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json

log = logging.getLogger(__name__)

# Codex's own first retries bridge a glitch. A longer wait is a failure, for the rules to judge.
LONGEST_OWN_WAIT_MS = 10_000
_YIELDS_SOON_MS = 1500
_RECENT = 100  # threads that are looked at for changes
_LET_GO_AFTER_MS = 3_600_000  # the daemon keeps a thread in memory for as long as anybody subscribes to it
_NO_SUCH = ("invalid thread id", "thread not loaded", "no rollout found", "thread not found")
_OF_NO_THREAD = ("thread/started", "thread/closed", "thread/deleted", "thread/archived")


class Watching:
    def __init__(self, server: Server, tasks: TaskGroup) -> None:
        self.server = server
        self.caught_up = False
        self._threads: dict[str, Thread] = {}
        self._roots: dict[str, str | None] = {}  # of subagents; None for a thread that has no record
        self._lanes = Lanes(tasks, self._follow)
        self._sizes: dict[str, int] = {}
        server.daemon.listeners.append(self._hear)

    @property
    def directories(self) -> set[Path]:
        """Of the threads that we may be about to report on."""
        threads = list(self._threads.values())  # a brief is masked off the event loop
        return {Path(each.about["cwd"]) for each in threads if each.loaded or not each.caught_up}

    async def about(self, name: str) -> Json | None:
        try:
            return await self.server.daemon.about(name)
        except HostError as error:
            if any(words in str(error) for words in _NO_SUCH):
                return None
            raise

    def reaches(self, name: str) -> bool:
        """A daemon that is ending serves only the turns under way. The rest waits for the next."""
        is_in_turn = name in self._threads and self._threads[name].state.turn is not None
        return self.caught_up and (is_in_turn or not self.server.daemon.draining)

    def runs_elsewhere(self, about: Json) -> bool:
        return about["status"]["type"] == "notLoaded" and record.has_writer(self.server.codex_home, about["id"])

    async def thread(self, name: str) -> Thread | None:
        """For a subagent, the thread at its root. None for one that we cannot watch."""
        if name not in self._threads and name not in self._roots:
            about = await self.about(name)
            if about is None or self.runs_elsewhere(about):
                return None
            if about["parentThreadId"]:
                root = await self.thread(about["parentThreadId"])
                if root:
                    root.subagents.setdefault(name, Subagent(about))
                self._roots[name] = root.id if root else None
            elif about["ephemeral"] or not about["path"]:
                self._roots[name] = None
            else:
                self._threads.setdefault(name, Thread(self.server, about))
        return self._threads.get(self._roots.get(name) or name)

    @asynccontextmanager
    async def at(self, name: str) -> AsyncIterator[Thread]:
        """The thread, for ourselves alone, once the watcher has all that has happened in it."""
        thread = await self.thread(name)
        if thread is None and await self.about(name):
            raise HostError(f"Thread {name} is open in a Codex that is not on the daemon.")
        if thread is None or thread.id != name:
            raise HostError(f"Codex has no thread {name}.")
        async with thread.lock:
            await thread.look()
            yield thread

    async def join(self) -> None:
        daemon, watcher = self.server.daemon, self.server.watcher
        unsettled = watcher.unsettled()
        names = {*unsettled, *await daemon.listed("thread/loaded/list"), *await self._changed()}
        while names:
            names.remove(name := min(names))  # ids go by age, so a chain is told from its first thread on
            try:
                thread = await self.thread(name)
                if thread is None and name in unsettled:
                    await watcher.observe(name, Rejoined(at=now_ms(), turn=0, turn_open=False))
                if thread and thread.path.exists():
                    async with thread.lock:
                        await thread.sync()
                    if thread.state.successor and thread.state.successor > name:
                        names.add(thread.state.successor)
            except HostError as error:
                log.warning("Cannot read thread %s: %s", name, error)
        self.caught_up = True
        self.remember()

    def remember(self) -> None:
        """How far we have read, so that the next connection needs no clock to tell what has changed."""
        sizes = self._sizes | {name: each.state.place.offset for name, each in self._threads.items() if each.caught_up}
        if self.caught_up:
            with suppress(OSError):
                replace_file(self.server.places.sizes, msgspec.json.encode(sizes))

    def tick(self) -> None:
        for thread in self._threads.values():
            is_stale = thread.subscribed and now_ms() - thread.heard_at > _LET_GO_AFTER_MS
            if thread.state.turn or is_stale or _awaits_background(thread):
                self._lanes.add(thread.id)

    async def _changed(self) -> list[str]:
        server, known = self.server, None
        with suppress(OSError, msgspec.DecodeError):
            known = msgspec.json.decode(server.places.sizes.read_bytes(), type=dict[str, int])
        everywhere = {"sortKey": "updated_at", "modelProviders": [], "useStateDbOnly": True}
        recent = (await server.daemon.call("thread/list", limit=_RECENT, **everywhere))["data"]
        since, later = server.since, []
        for about in recent:
            with suppress(OSError, TypeError):
                file = Path(about["path"]).stat()
                self._sizes[about["id"]] = file.st_size
                # A log that was restored knows less than the sizes do.
                later += [about["id"]] if since and file.st_mtime * 1000 >= since else []
        if known is not None:
            server.grown = {name for name, size in self._sizes.items() if size != known.get(name)}
        return [*server.grown, *later]

    def _hear(self, said: Said) -> None:
        name = said.params.get("threadId")
        if not isinstance(name, str) or said.method in _OF_NO_THREAD:
            return
        thread = self._threads.get(name)
        if said.method.lower().endswith("delta"):
            if thread:
                thread.heard_at, thread.retry = now_ms(), None
        elif thread or said.method != "thread/status/changed" or said.params["status"]["type"] == "active":
            self._lanes.add(name, said)
        elif root := self._roots.get(name):
            self._lanes.add(root)

    async def _follow(self, name: str, lane: deque[Said]) -> None:
        try:
            while (thread := await self.thread(name)) is not None:
                async with thread.lock:
                    news = list(lane)
                    lane.clear()
                    await self._take(thread, news)
                if not lane:
                    break
        except HostUnavailable:  # the next connection reads it from the record
            pass
        except (HostError, *UNKNOWN_SHAPE) as error:
            log.warning("Cannot follow thread %s: %r", name, error)

    async def _take(self, thread: Thread, news: list[Said]) -> None:
        for said in news:
            _note(thread, said)
        if not thread.path.exists() and not thread.caught_up:
            return
        if any(said.method in ("thread/reverted", "thread/unarchived") for said in news):
            await thread.look()
        await thread.sync()
        state = thread.state
        for said in news:
            # In code mode the record has no call for it.
            if said.method == "turn/plan/updated" and said.params["threadId"] == thread.id:
                await thread.mark(Mark(type="planned", data={"plan": said.params["plan"]}))
        if _awaits_background(thread):
            await thread.follow_background()
        if state.turn_open and thread.loaded:
            await thread.load()
            await self._attend_to_turn(thread)
        elif not state.turn and thread.subscribed and now_ms() - thread.heard_at > _LET_GO_AFTER_MS:
            thread.heard_at = now_ms()
            if not await background.terminals_of(self.server.daemon, [thread.id]):  # they would end with it
                thread.subscribed = False
                await self.server.daemon.call("thread/unsubscribe", threadId=thread.id)

    async def _attend_to_turn(self, thread: Thread) -> None:
        """What an open turn needs of us apart from the gate."""
        state, turn = thread.state, thread.state.turn
        assert turn
        if thread.gated:
            # Only the hook tells when Codex tries again. Without it, a long wait is left to count as a stall.
            if thread.retry and now_ms() - thread.retry[0] > LONGEST_OWN_WAIT_MS:
                await thread.interrupt("wait", thread.retry[1])
            elif turn.yields_by(now_ms() + _YIELDS_SOON_MS) and not thread.waits.open:
                await sending.steer(thread)
            return
        if not turn.calls and (turn.returned or state.mail.unread) and (question := await thread.question()):
            await self.server.watcher.gate(thread.id, question)
        if state.successor:
            await thread.interrupt("hold")


def _awaits_background(thread: Thread) -> bool:
    state = thread.state
    is_over = state.ending in ("completed", "blocked")  # the brake ends a loop that may be waiting
    return not state.turn and is_over and not state.successor and background.may_end(state.running)


def _note(thread: Thread, said: Said) -> None:
    """What no record has."""
    given = said.params
    item = given.get("item", {})
    if item.get("type") == "fileChange":
        thread.changes.pop(item["id"], None)
        thread.changes |= {item["id"]: item["changes"]} if said.method == "item/started" else {}
    if given["threadId"] != thread.id:
        return
    if item.get("type") == "contextCompaction":
        thread.compacting = said.method == "item/started"
    match said.method:
        case "thread/name/updated":
            thread.about["name"] = given.get("threadName")
        case "thread/status/changed":
            thread.about["status"] = given["status"]
            thread.subscribed &= thread.loaded
        case "error" if given.get("willRetry"):
            thread.retry = (said.at, given["error"]) if said.at >= thread.tried_at else None
