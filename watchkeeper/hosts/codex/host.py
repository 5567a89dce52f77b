"""Codex as a `Host`. We dial its daemon, and only once the person has asked for that."""

import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
import psutil
from msgspec.structs import replace

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable, ImageLimits, SessionFacts, Watcher
from machines import effects as e
from machines.events import inputs as i
from machines.vocabulary import Abilities, Capacity, Model
from watchkeeper.briefs.history import History, Takeover
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.codex import (
    background,
    check,
    effects,
    goals,
    inbox,
    inheritance,
    journal,
    readiness,
    record,
    settings,
    side_call,
)
from watchkeeper.hosts.codex.catalog import Catalog, Listing, listings_of
from watchkeeper.hosts.codex.daemon import Daemon, connected
from watchkeeper.hosts.codex.gate import Gate
from watchkeeper.hosts.codex.history import read_history
from watchkeeper.hosts.codex.places import Places, socket_in
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.thread import Thread
from watchkeeper.hosts.codex.watching import Watching
from watchkeeper.hosts.link import Connection, not_connected
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE
from watchkeeper.upkeep.health import Finding

log = logging.getLogger(__name__)

TUI_CONNECTS_WITHIN_S = 3.0
_LOOK_EVERY_S = 0.5
_DIAL_EVERY_S = 0.2
_AFTER_A_FAULT_S = 10
_SLASH_COMMAND = re.compile(r"\s*(/(?:compact|new|clear|model|resume|fork|review|goal|plan|permissions))(?:\s|$)")
_ABILITIES = Abilities(
    notices=False,
    view=False,
    drops_images=False,
    ends_commands=False,
    rounds=False,
    queue=False,
    wakes=False,
    stop_at_rest=False,
    stored_inbox=False,
    whole_errors=False,
    capped_side_call=False,
)
# Codex scales an image down to fit, so these only keep a note within reason.
_IMAGES = ImageLimits(
    count=20,
    bytes_each=20 << 20,
    bytes_total=50 << 20,
    side_pixels=16_384,
    pixels=64 << 20,
    media_types=("image/png", "image/jpeg", "image/gif", "image/webp"),
)


class CodexHost(Adapter):
    """`launched_in` is the Codex home of a `run --host codex`. Effects need `watch` to be running."""

    name = "codex"
    abilities = _ABILITIES

    def __init__(self, home: Home, launched_in: Path | None = None) -> None:
        self._home, self._places, self._launched_in = home, Places(home), launched_in
        self._connection: Connection | None = None
        self._watching: Watching | None = None
        self._catalog = Catalog()
        self._gate = Gate(self._places, lambda: self._watching)
        self._lost_at: int | None = None

    @property
    def connections(self) -> Sequence[Connection]:
        return [self._connection] if self._connection else []

    @property
    def projects(self) -> set[Path]:
        return self._watching.directories if self._watching else set()

    async def watch(self, watcher: Watcher) -> None:
        while sys.platform != "win32":
            if (codex_home := self._wanted()) and (self._launched_in or not _awaits_its_tui(codex_home)):
                try:
                    async with connected(socket_in(codex_home)) as daemon:
                        await self._serve(daemon, codex_home, watcher)
                except* HostUnavailable:
                    pass
                except* (HostError, OSError, psutil.Error, *UNKNOWN_SHAPE) as faults:
                    log.error("Cannot watch Codex: %r", faults.exceptions[0])
                    await anyio.sleep(_AFTER_A_FAULT_S)
            await anyio.sleep(_DIAL_EVERY_S if codex_home else _LOOK_EVERY_S * 2)

    def reaches(self, session: str) -> bool:
        return self._watching is not None and self._watching.reaches(session)

    async def responsive(self, connection: Connection) -> bool:
        with suppress(HostUnavailable, HostError):
            return bool(self._watching is None or await self._watching.server.daemon.call("thread/loaded/list"))
        return False

    def too_old(self, connection: Connection) -> Finding | None:
        return readiness.lacking(connection)

    async def obstacles(self, home: Path) -> list[Finding]:
        if self._connection and (lacking := readiness.lacking(self._connection)):
            return [lacking]
        return await readiness.obstacles(self._watched(), self.connections[0], home)

    @property
    def known_models(self) -> Mapping[Model, int | None]:
        return self._catalog.windows

    async def models(self) -> Mapping[Model, int | None]:
        server = self._watched().server
        self._catalog = server.catalog = await _catalog(server.daemon, server.program, server.environ)
        return self.known_models

    def capacity_of(self, model: Model) -> Capacity | None:
        return self._catalog.capacity_of(model) if model in self._catalog.windows else None

    async def default_gauge(self) -> tuple[Model, Capacity] | None:
        model = self._catalog.default
        return (model, self._catalog.capacity_of(model)) if model else None

    async def permission_for(self, asked: str | None, directory: str, home: Path) -> str | None:
        return await readiness.permission_for(self._watched().server, asked, directory, home)

    async def command_in(self, text: str) -> str | None:
        found = _SLASH_COMMAND.match(text)
        return found[1] if found else None

    async def open_session(self, directory: str, title: str = "", permission: str | None = None) -> str:
        if not Path(directory).is_dir():
            raise HostError(f"{directory} is not a directory.")
        return await effects.open_thread(self._watched(), title, cwd=directory, sandbox=permission)

    async def perform(self, session: str, effect: e.HostEffect) -> i.Outcome:
        watching = self._watched()
        if isinstance(effect, e.CreateSuccessor):
            made = await effects.create_successor(watching, session, effect)
            return i.SuccessorMade(at=now_ms(), effect=effect.id, successor=made)
        async with watching.at(session) as thread:
            if not isinstance(effect, e.RunCommand):
                return await self._perform(watching, thread, effect)
        run = await check.run(watching.server, thread.state.settings, effect)
        return i.Checked(at=now_ms(), effect=effect.id, run=run)

    async def set_goal(self, session: str, objective: str) -> None:
        async with self._watched().at(session) as thread:
            await goals.give(thread, objective)

    async def goes_on(self, session: str) -> bool:
        async with self._watched().at(session) as thread:
            return thread.state.turn is not None

    async def stop(self, session: str) -> None:
        async with self._watched().at(session) as thread:
            was_open = thread.state.turn_open
            await goals.pause(thread)
            await thread.interrupt(None)
            if not (was_open and thread.state.ending == "stopped"):
                await thread.mark(journal.Mark(type="stopped"))

    async def introduce(self, session: str) -> None:
        async with self._watched().at(session) as thread:
            await thread.sync(wanted=True)

    async def facts(self, session: str) -> SessionFacts | None:
        if (about := await self._watched().about(session)) is None:
            return None
        model = settings.model_of(about)
        sees_images = "image" in (self._catalog.listing(model) if model else Listing("")).input_modalities
        subagent = about["parentThreadId"] is not None
        return SessionFacts(subagent=subagent, model=model, sees_images=sees_images, image_limits=_IMAGES)

    async def history(self, session: str, until: Takeover | None = None) -> History:
        server = self._watched().server
        if (about := await self._watched().about(session)) is None:
            raise HostError(f"Codex has no thread {session}.")

        path, marks = Path(about["path"]), journal.marks_in(self._places.journal(session))

        def read() -> History:
            items = [*journal.merged(record.lines_in(path), marks, record.inherited(path, server.codex_home))]
            return read_history(session, items, self._home.attachments, until)

        try:
            history = await anyio.to_thread.run_sync(read)
        except OSError as error:
            raise HostError(f"Cannot read the record of thread {session}: {error.strerror}.") from error
        goal = await background.goal_of(server.daemon, session)
        earlier = (name for mark in marks if mark.type == "inherited" for name in mark.ids)
        running = [
            f"a terminal ({inheritance.NO_WAKE}): {each['command']}"
            for each in await background.terminals_of(server.daemon, (*earlier, session))
        ]
        thread = await self._watched().thread(session)
        running += [
            f"subagent {name} ({inheritance.NO_WAKE})" for name in (thread.state.running.subagents if thread else ())
        ]
        objective = None if background.phase_of(goal) == "over" else goal["objective"]
        return replace(history, goal=objective, background=tuple(running))

    async def ask_model(
        self, session: str, instruction: str, max_tokens: int, model: Model | None, silence_s: float
    ) -> str:
        async with self._watched().at(session) as thread:
            await thread.load()
        return await side_call.ask(thread, instruction, max_tokens, model or thread.state.model, silence_s)

    async def _perform(self, watching: Watching, thread: Thread, effect: e.HostEffect) -> i.Outcome:
        match effect:
            case e.SetInbox():
                return await inbox.set_inbox(watching, thread, effect, self._home.attachments)
            case e.SelectModel():
                return await effects.select_model(thread, effect)
            case e.Compact():
                return await effects.compact(thread, effect)
            case e.Probe():
                return effects.probe(thread, effect)
            case e.DropImages():
                raise HostError("Codex cannot leave an image out without rewriting the thread.")
            case e.CancelTurn() if thread.state.turn_open and thread.state.turns == effect.turn:
                if (now := effects.probe(thread, effect)).excused or now.quiet_s < effect.quiet_s:
                    return now
                await thread.interrupt("cancel")
            case e.Reopen():
                await inbox.reopen(thread)
            case e.PassAnswer():
                await effects.pass_answer(thread, effect)
        return i.EffectDone(at=now_ms(), effect=effect.id)

    def _wanted(self) -> Path | None:
        return self._launched_in or self._places.asked_to_join()

    def _watched(self) -> Watching:
        if self._watching is None:
            raise not_connected("Codex")
        return self._watching

    async def _serve(self, daemon: Daemon, codex_home: Path, watcher: Watcher) -> None:
        """For as long as the connection lasts, and the person wants it."""
        joined_at, missing = now_ms(), readiness.missing(await daemon.methods())
        try:
            async with anyio.create_task_group() as tasks:
                connection = Connection(pid=daemon.pid, version=daemon.version, missing=missing)
                if readiness.lacking(connection):
                    self._connection = replace(connection, outdated=True)
                else:
                    self.abilities = replace(_ABILITIES, side_call=readiness.SIDE_CALL not in missing)
                    program, environ = _program_of(daemon.pid), processes.surroundings(daemon.pid)[0]
                    self._catalog = await _catalog(daemon, program, environ)
                    since = watcher.watched_until()
                    server = Server(
                        daemon=daemon,
                        watcher=watcher,
                        places=self._places,
                        codex_home=codex_home,
                        program=program,
                        environ=environ,
                        catalog=self._catalog,
                        listens=await self._gate.listen(tasks),
                        joined_at=joined_at,
                        since=since,
                        last_heard=self._lost_at or since,
                    )
                    self._connection, self._watching = connection, Watching(server, tasks)
                    await self._watching.join()
                    self._gate.listen_again()
                    watcher.joined()
                while not daemon.gone.is_set() and self._wanted() == codex_home:
                    with anyio.move_on_after(_LOOK_EVERY_S):
                        await daemon.gone.wait()
                    self._gate.listen_again()
                    if self._watching:
                        self._watching.tick()
                tasks.cancel_scope.cancel()
        finally:
            if daemon.hung_up_at:
                self._places.note_end(daemon.pid, daemon.hung_up_at)
            if self._watching:
                self._watching.remember()
            self._connection, self._watching, self._lost_at = None, None, now_ms()
            watcher.lost()


def _awaits_its_tui(codex_home: Path) -> bool:
    """A daemon names its first client to the provider as the origin of all its threads, so we let the TUI go first."""
    with suppress(OSError):
        is_new = abs(now_ms() / 1000 - socket_in(codex_home).stat().st_mtime) < TUI_CONNECTS_WITHIN_S
        return is_new and not record.open_threads(codex_home)
    return False


def _program_of(pid: int) -> str:
    """An update may have replaced the file that the daemon was started from."""
    running = f"/proc/{pid}/exe"
    program = psutil.Process(pid).exe()
    return program if os.access(program, os.X_OK) else running


async def _catalog(daemon: Daemon, program: str, environ: Mapping[str, str]) -> Catalog:
    """The rest of its configuration may hold keys."""
    config = (await daemon.call("config/read"))["config"]
    names = ("model", "model_provider", "model_context_window", "model_auto_compact_token_limit")
    return Catalog(await listings_of(program, environ), {name: config.get(name) for name in names})
