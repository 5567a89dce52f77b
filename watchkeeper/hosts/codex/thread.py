"""One thread on one connection: reads on in its record, and tells the watcher. Hold `lock` to use it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec.structs import replace

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines.events import inputs as i
from machines.vocabulary import Abilities
from watchkeeper.hosts.codex import aborts, background, journal, record, requests, settings
from watchkeeper.hosts.codex.daemon import Draining, Said
from watchkeeper.hosts.codex.journal import Cut, Mark
from watchkeeper.hosts.codex.record import Line
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.subagents import Subagent
from watchkeeper.hosts.codex.translate import Place, Translator
from watchkeeper.hosts.codex.waits import Open, Waits
from watchkeeper.hosts.first_contact import introduction
from watchkeeper.hosts.reporting import report_missed
from watchkeeper.hosts.shapes import Json

SHUTS_DOWN_WITHIN_MS = 2000
_HANGS_UP_WITHIN_MS, _ENDS_WITHIN_MS = 1000, 5000
_LOOK_EVERY_S = 0.01
_SHOWS_WITHIN_S = 30
_REPLAYS_WITHIN_S = 2
_WRITES_WITHIN_S = 0.5


class Thread:
    def __init__(self, server: Server, about: Json) -> None:
        self.server, self.about, self.id = server, about, str(about["id"])
        self.lock = anyio.Lock()
        self.state = Translator()
        self.waits = Waits()
        self.subagents: dict[str, Subagent] = {}
        self.changes: dict[str, list[Json]] = {}  # of the patches under way, by item
        self.caught_up = self.subscribed = self.gated = self.compacting = False
        self.heard_at = now_ms()  # from the model, or of the turn's progress
        self.retry: tuple[int, Json] | None = None  # since when Codex waits to try a request again, and why
        self.tried_at = 0  # when the hook last told of a request
        self._daemon, self._watcher, self._title = server.daemon, server.watcher, ""

    @property
    def path(self) -> Path:
        return Path(self.about["path"])

    @property
    def archived(self) -> bool:
        return self.path.parent.name == "archived_sessions"

    @property
    def loaded(self) -> bool:
        return bool(self.about["status"]["type"] != "notLoaded")

    async def look(self) -> None:
        """Ask where it is now, and read on."""
        self.about = await self._daemon.about(self.id)
        self.subscribed &= self.loaded
        self.caught_up &= self.path.name == self.state.file
        await self.sync()

    async def sync(self, *, wanted: bool = False) -> None:
        """A thread that was forgotten is reported again only at its next turn, or if it is `wanted` for a command."""
        if not self.caught_up:
            await self._catch_up(self.server.since)
        elif await self._watcher.cursor(self.id) is None:  # it was forgotten, and all before its next turn stays so
            if not (wanted or any(line.kind == "task_started" for line in self._lines(self.state.place.offset))):
                return
            await self._catch_up(None, read_to=self.state.place.offset)
        if not self.path.exists():
            self.about = await self._daemon.about(self.id)
        # Codex closes a request alike if it was answered or dropped. Only a turn's end, written first, tells which.
        asked = list(self._daemon.asked.values())
        for line in self._lines(self.state.place.offset):
            self.heard_at = now_ms()
            if line.kind in ("task_complete", "turn_aborted") and self.state.turn_open:
                await self.look_at_background(failed=bool(line.body.get("error")))
            if self._is_shutdown(line):
                await self.mark(Mark(type="died", at=line.at))
            await self._tell(self.state.feed(line))
        self.server.await_step_end(self.id, self.state.awaits_step_end)
        await self._count_subagents(late=False)
        if self.state.title(self.about["name"]) != self._title:
            await self._watcher.observe(self.id, self._seen())
        await self._tell(list(self.waits.become(self._requests(asked), now_ms())))
        self._count_unasked()

    async def mark(self, mark: Mark, *, late: bool = False) -> None:
        found = await self._write(mark)
        self.server.await_step_end(self.id, self.state.awaits_step_end)
        await self._tell([replace(each, late=late) for each in found])

    async def until(self, condition: Callable[[], object], within_s: float | None = _SHOWS_WITHIN_S) -> None:
        """The record shows what the daemon has accepted a little later."""
        with anyio.move_on_after(within_s):
            await self.sync()
            while not condition():
                if self._daemon.gone.is_set():
                    break
                await anyio.sleep(_LOOK_EVERY_S)
                await self.sync()
        if not condition():
            raise HostUnavailable("Codex has not yet done what it was asked.")

    async def load(self) -> None:
        """And subscribe. It keeps the rights that it had."""
        if not self.subscribed:
            had = self.state.settings
            given = {} if self.loaded else settings.overrides(had)
            try:
                resumed = await self._daemon.call("thread/resume", threadId=self.id, excludeTurns=True, **given)
            except Draining:
                if not self.state.turn:
                    raise
                return  # the record and the hooks still tell of the turn
            self.about, self.subscribed = resumed["thread"], True
            if given:
                await self._daemon.call("thread/settings/update", threadId=self.id, **settings.manner(had))

    async def interrupt(self, why: Cut | None, error: Json | None = None) -> None:
        """Ours ends a turn just as the person's Esc does, so the reason is on disk first. With none, it is theirs."""
        if turn := self.state.turn:
            await self.mark(Mark(type="cut", key=turn.id, why=why, data=error or {}))
            with suppress(HostError):  # it has just ended
                await self._daemon.call("turn/interrupt", threadId=self.id, turnId=turn.id)
            await self.until(lambda: self.state.turn is not turn)

    async def set_gated(self, gated: bool) -> None:
        if gated != self.gated:
            self.gated = gated
            await self._watcher.observe(self.id, self._rejoined())

    async def question(self) -> i.StepAsked | None:
        """About the open turn's next step, unless that has been asked."""
        if not (self.state.turn and self.state.turn.step_is_due):
            return None
        await self.look_at_background()
        return self.state.question(self.server.catalog, now_ms())

    async def follow_background(self) -> None:
        """Between turns. Codex starts none when a terminal or a subagent ends."""
        before = self.state.running
        await self.look_at_background()
        now = self.state.running
        if (now.jobs, now.subagents) != (before.jobs, before.subagents):
            await self._watcher.observe(self.id, i.BackgroundChanged(at=now_ms(), running=now))

    async def look_at_background(self, *, failed: bool = False, late: bool = False) -> None:
        goal = await background.goal_of(self._daemon, self.id)
        phase = background.phase_of(goal)
        if failed and phase == "blocked" != self.state.goal:  # Codex blocks it for any failure, and we may yet recover
            phase = "active"
        if phase != self.state.goal:
            await self.mark(Mark(type="goal", data={"phase": phase}), late=late)
        threads, subagents = (self.id, *self.state.earlier), {*self.subagents, *self.state.left_subagents}
        self.state.running = await background.running_in(self.server, threads, goal, subagents)

    async def _write(self, mark: Mark) -> list[i.Observation]:
        mark = replace(mark, at=mark.at or now_ms(), offset=0 if mark.type == "file" else self.state.place.offset)
        try:
            journal.append(self.server.places.journal(self.id), mark)
        except OSError as error:
            raise HostUnavailable(f"Cannot write {error.filename}: {error.strerror}.") from error
        return self.state.feed(mark)

    def _lines(self, start: int = 0) -> list[Line]:
        try:
            return list(record.lines_in(self.path, start))
        except FileNotFoundError:  # Codex writes nothing before the first message
            return []
        except OSError as error:
            raise HostError(f"Cannot read {self.path}: {error.strerror}.") from error

    async def _tell(self, observations: Iterable[i.Observation]) -> None:
        for each in observations:
            if isinstance(each, i.TurnEnded | i.TurnFailed):
                completed = isinstance(each, i.TurnEnded) and each.outcome == "completed"
                await self._tell(list(self.waits.become({}, each.at, "answered" if completed else "withdrawn")))
                self.retry, self.compacting = None, False
            await self._watcher.observe(self.id, each)
            if isinstance(each, i.TurnStarted):
                loaded = self.id if self.subscribed else None
                await self.set_gated(await self.server.has_gate(self.about["cwd"], loaded))
                await self._watcher.before_tools(self.id, each.at)  # no hook comes between a reply and its tools

    def _requests(self, among: Iterable[Said]) -> dict[str, Open]:
        found = {}
        for asked in among:
            owner, turn = asked.params.get("threadId"), self.state.turn
            is_own = owner == self.id and turn is not None and asked.params.get("turnId") in (turn.id, None)
            if asked.method in requests.WAITS and (is_own or owner in self.subagents):
                key = requests.key_of(asked, self.state.running.process)
                changes = self.changes.get(asked.params.get("itemId", ""))
                found[key] = self.waits.open.get(key) or Open(asked, requests.request_of(asked, key, changes), is_own)
        return found

    def _count_unasked(self) -> None:
        self.server.unasked += self.state.unasked if self.gated else []
        self.state.unasked = []

    async def _count_subagents(self, *, late: bool) -> None:
        for subagent in list(self.subagents.values()):
            for mark in subagent.spent():
                if ("spent", mark.key) not in self.state.keyed:
                    await self.mark(mark, late=late)

    def _seen(self) -> i.SessionSeen:
        self._title = self.state.title(self.about["name"])
        return i.SessionSeen(at=now_ms(), title=self._title, directory=self.about["cwd"])

    def _rejoined(self) -> i.Rejoined:
        state = self.state
        return i.Rejoined(
            at=now_ms(),
            cursor=str(state.place),
            turn=state.turns,
            turn_open=state.turn_open,
            waiting_on=self.waits.on,
            requests=tuple(request.id for request in self.waits.requests),
            ending=state.ending,
            running=state.running,
            model=settings.model_of(self.about),
            successor=state.successor,
            abilities=Abilities(gate=self.gated, withdrawal=self.gated),
        )

    async def _catch_up(self, since: int | None, read_to: int = 0) -> None:
        cursor, server = await self._watcher.cursor(self.id), self.server
        self.gated = await server.has_gate(self.about["cwd"])
        # The status must be older than the lines, or a turn that began in between would seem to have died.
        looked_at = now_ms()
        self.about = await self._daemon.about(self.id)
        missed = await self._replay(Place.at(cursor), looked_at, read_to)
        is_at_rest = self.about["status"]["type"] != "active"
        if self.state.turn and is_at_rest and self.loaded:
            # Either the turn's end is about to be written, or a TUI has loaded the thread again after a crash.
            await anyio.sleep(_WRITES_WITHIN_S)
            missed = await self._replay(Place.at(cursor), looked_at, read_to)
        if self.state.turn and is_at_rest:
            ended_at = max(self.state.last_at, min(server.last_heard or 0, now_ms()) if cursor else 0)
            missed += await self._write(Mark(type="died", at=ended_at))
        missed = [replace(each, late=True) for each in missed]
        seen = self._seen()
        if cursor is None:
            undone = self.id in server.grown and self.state.ending != "completed"
            missed = introduction(replace(seen, answer=self.state.answer), missed, since, left_undone=undone)
            self.state.unasked = []
        await report_missed(self._watcher, self.id, missed)
        if self.state.delegates:
            for about in await self._daemon.listed("thread/list", ancestorThreadId=self.id):
                self.subagents.setdefault(about["id"], Subagent(about))
            await self._count_subagents(late=True)
        await self.look_at_background(failed=self.state.ending == "failed", late=True)
        await self._rejoin_requests()
        await self._watcher.observe(self.id, self._rejoined())
        self.caught_up = True

    async def _replay(self, cursor: Place, looked_at: int, read_to: int) -> list[i.Observation]:
        """Returns what lies beyond the cursor. A turn that began on this connection is left for `sync`."""
        file, self.state = self.server.places.journal(self.id), Translator(self.server.process, self.server.zone)
        marks = journal.marks_in(file)
        if [mark.key for mark in marks if mark.type == "file"][-1:] != [self.path.name]:
            await self._write(Mark(type="file", key=self.path.name))
            marks, self.state = journal.marks_in(file), Translator(self.server.process, self.server.zone)
        if any(mark.type == "file" for mark in marks[cursor.marks :]):
            cursor = Place(cursor.marks)
        lines = await anyio.to_thread.run_sync(self._lines)
        told = max(cursor.offset, marks[-1].offset, read_to)
        live_from = min(looked_at, self.server.joined_at) if self.loaded else looked_at
        starts = (at for at, line in enumerate(lines) if line.kind == "task_started" and line.end > told)
        lines = lines[: next((at for at in starts if live_from <= lines[at].at <= now_ms()), None)]
        missed = []
        for item in journal.merged(lines, marks):
            if isinstance(item, Line) and item.end > told and self._is_shutdown(item):
                missed += await self._write(Mark(type="died", at=item.at))
            found, place = self.state.feed(item), self.state.place
            if place.offset > cursor.offset if isinstance(item, Line) else place.marks > cursor.marks:
                missed += found
            else:
                self.state.unasked = []
        return missed

    def _is_shutdown(self, line: Line) -> bool:
        """A daemon that is asked to end aborts a turn that it has lost count of, and records that as it does Esc."""
        turn = self.state.turn
        if line.kind != "turn_aborted" or turn is None or turn.cut:
            return False
        if (told := aborts.was_shutdown(self.server.places, turn.id)) is not None:
            return told
        # With no hook, only the times can tell.
        ended_at = self.server.places.last_end(other_than=self._daemon.pid)
        # The hang-up may reach us just after the line. An Esc before that we would have told while it still answered.
        if ended_at and turn.at <= ended_at and -_HANGS_UP_WITHIN_MS < line.at - ended_at < _ENDS_WITHIN_MS:
            return True
        if turn.woken_in in ("", self.server.process):
            return False
        return not (turn.passed or turn.replied or turn.steps) and line.at - turn.at < SHUTS_DOWN_WITHIN_MS

    async def _rejoin_requests(self) -> None:
        """The daemon sends a new subscriber those that are open, just after its reply."""
        if self.loaded:
            with suppress(HostError):  # it has no record yet
                await self.load()
        if self.state.turn and self.about["status"].get("activeFlags"):
            with anyio.move_on_after(_REPLAYS_WITHIN_S):
                while not self._requests(self._daemon.asked.values()):  # noqa: ASYNC110
                    await anyio.sleep(_LOOK_EVERY_S)
        self.waits.open = self._requests(self._daemon.asked.values())
        for request in self.waits.requests:
            await self._watcher.observe(self.id, i.RequestOpened(at=now_ms(), request=request, late=True))
