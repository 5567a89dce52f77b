"""DSH as a `Host`. Everything goes over the socket that the plugin dials, so DSH's login is only ever passed on."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from types import NoneType

import anyio
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket

from actors.clock import local_zone, now_ms
from actors.host import HostError, HostUnavailable, ImageLimits, SessionFacts, Watcher
from machines.effects import HostEffect
from machines.events.inputs import Outcome
from machines.vocabulary import Abilities, Capacity, Model
from watchkeeper.briefs.history import History, Takeover
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.hosts import calls, summaries
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.dsh import effects, import_route, readiness
from watchkeeper.hosts.dsh.error_codes import failure_of
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.gauge import Gauge
from watchkeeper.hosts.dsh.history import read_history
from watchkeeper.hosts.dsh.outdated import Standby
from watchkeeper.hosts.dsh.permissions import Permissions
from watchkeeper.hosts.dsh.watching import Watching
from watchkeeper.hosts.link import Connection, Link, Wire, not_connected, pair, turn_away
from watchkeeper.hosts.shapes import Json
from watchkeeper.passes import Passes
from watchkeeper.upkeep.health import Finding

log = logging.getLogger(__name__)

PROTOCOL = 2  # as in plugin/index.js
_CUT_SHORT = {"max-tokens": summaries.CUT_AT_CAP, "tool-calls": summaries.CALLED_A_TOOL}
_SLASH_COMMAND = re.compile(r"\s*/([a-z][a-z0-9_-]*)(?:\s|$)")
# DSH lists these only for a session that is loaded, or leaves them to its page.
_UNLISTED_COMMANDS = ("compact", "goal", "plan", "model")


class _Limits(Wire, frozen=True):
    max_images_per_message: int
    max_image_bytes: int
    max_message_image_bytes: int
    max_image_dimension: int
    max_image_pixels: int
    media_types: tuple[str, ...]


class _Facts(Wire, frozen=True):
    subagent: bool
    model: Model
    sees_images: bool
    limits: _Limits


class _Log(Wire, frozen=True):
    directory: str
    events: list[SessionEvent]
    paths: dict[str, str]
    background: list[str]


class _Reply(Wire, frozen=True):
    text: str
    finish: str = "stop"  # DSH's word for how the reply ended, or "silence"
    failure: Json | None = None


class DshHost(Adapter):
    """Serves one DSH at a time. Effects need `watch` to be running."""

    name = "dsh"
    abilities = Abilities()  # the dock moves the person's view, when it learns of a successor

    def __init__(self, token: str, passes: Passes, *, workspace: Path | None = None) -> None:
        """`token` is the one in `endpoint.json`. `workspace` is made a DSH workspace at each connection."""
        self._token, self._passes = token, passes
        self._workspace = workspace
        self._link: Link | None = None
        self._ready = False
        self._changed = anyio.Condition()
        self._watching: Watching | None = None
        self._standby: Standby | None = None
        self._catalog: dict[Model, Capacity] = {}

    @property
    def connection(self) -> Connection | None:
        return self._link.connection if self._link and self._ready else None

    @property
    def connections(self) -> list[Connection]:
        return [self.connection] if self.connection else []

    def routes(self) -> list[BaseRoute]:
        return [WebSocketRoute("/plugin", self.serve_plugin), *import_route.routes]

    async def serve_plugin(self, websocket: WebSocket) -> None:
        """The endpoint of the route /plugin. It needs no other check: pairing turns strangers away."""
        # While one DSH is served, another is refused before it can believe itself paired.
        if self._link is None:
            await websocket.accept()
            connection = await pair(websocket, self._token, self._passes, PROTOCOL)
            if connection and self._link is None:
                await self._serve(Link(websocket, connection, "DSH"))
                return
        await turn_away(websocket)

    async def responsive(self, connection: Connection) -> bool:
        with suppress(HostUnavailable):
            return await self._linked().call("ping", bool)
        return False

    async def can_be_renewed(self, connection: Connection) -> bool:
        return self._standby is not None and await self._standby.is_at_rest()

    def too_old(self, connection: Connection) -> Finding | None:
        return readiness.too_old(connection)

    async def obstacles(self, home: Path) -> list[Finding]:
        return await readiness.obstacles(self._linked(), home)

    async def models(self) -> dict[Model, int | None]:
        """DSH's models as they are now."""
        gauges = await self._current().call("catalog", list[Gauge])
        self._catalog = {gauge.model: gauge.capacity for gauge in gauges if gauge.model}
        return self.known_models

    async def default_gauge(self) -> tuple[Model, Capacity] | None:
        try:
            gauge = await self._current().call("defaultGauge", Gauge)
        except (HostError, HostUnavailable):
            return None
        return gauge.model or "", gauge.capacity

    @property
    def known_models(self) -> dict[Model, int | None]:
        return {model: capacity.window for model, capacity in self._catalog.items()}

    def capacity_of(self, model: Model) -> Capacity | None:
        capacity = self._catalog.get(model)
        return capacity if capacity and capacity.window else None

    async def watch(self, watcher: Watcher) -> None:
        link = None
        while True:
            link = await self._next_link(after=link)
            if link.connection.outdated:
                self._standby = Standby(link)
                await self._standby.run(watcher)
                self._standby = None
                continue
            self._watching = Watching(link, watcher, self.models)
            try:
                await self._watching.run()
            finally:
                self._watching = None
            watcher.lost()

    def reaches(self, session: str) -> bool:
        return self._link is not None and self._watching is not None and self._watching.caught_up

    async def perform(self, session: str, effect: HostEffect) -> Outcome:
        if self._watching is None:
            raise not_connected("DSH")
        return await effects.perform(self._watching, session, effect)

    async def open_session(self, directory: str, title: str = "", permission: str | None = None) -> str:
        if not Path(directory).is_dir():
            raise HostError(f"{directory} is not a directory.")
        session = await self._current().call("open", str, directory=directory, title=title, permission=permission)
        await self.introduce(session)
        return session

    async def permission_for(self, asked: str | None, directory: str, home: Path) -> str:
        return (await self._current().call("permissions", Permissions)).choose(asked, directory, home)

    async def presets(self) -> list[str]:
        return await self._current().call("presets", list[str])

    async def command_in(self, text: str) -> str | None:
        """The slash command that DSH's page would run in place of sending this text."""
        if not (found := _SLASH_COMMAND.match(text)):
            return None
        known = (*_UNLISTED_COMMANDS, *await self._current().call("commands", list[str]))
        return f"/{found[1]}" if found[1] in known else None

    async def goes_on(self, session: str) -> bool:
        goes_on = await self._current().call("goesOn", bool, session=session)
        await self.introduce(session)
        return goes_on

    async def set_goal(self, session: str, objective: str) -> None:
        await self._current().call("setGoal", NoneType, session=session, objective=objective)

    async def stop(self, session: str) -> None:
        await self._current().call("stop", NoneType, session=session)
        await self.introduce(session)

    async def introduce(self, session: str) -> None:
        if self._watching:
            await self._watching.settle(session, first_contact=True)

    async def facts(self, session: str) -> SessionFacts | None:
        facts: _Facts | None = await self._current().call("facts", _Facts | None, session=session)  # type: ignore[arg-type]
        if facts is None:
            return None
        limits = ImageLimits(
            count=facts.limits.max_images_per_message,
            bytes_each=facts.limits.max_image_bytes,
            bytes_total=facts.limits.max_message_image_bytes,
            side_pixels=facts.limits.max_image_dimension,
            pixels=facts.limits.max_image_pixels,
            media_types=facts.limits.media_types,
        )
        return SessionFacts(
            subagent=facts.subagent, model=facts.model, sees_images=facts.sees_images, image_limits=limits
        )

    async def history(self, session: str, until: Takeover | None = None) -> History:
        found = await self._current().call("history", _Log, session=session)
        return read_history(
            session, found.directory, found.events, until=until, background=found.background, file_paths=found.paths
        )

    async def ask_model(
        self, session: str, instruction: str, max_tokens: int, model: Model | None, silence_s: float
    ) -> str:
        reply = await calls.ask_model(self._current(), _Reply, session, instruction, max_tokens, model, silence_s)
        # DSH has a limit on silence too, which may be the shorter one.
        if reply.finish == "silence" or (reply.failure or {}).get("code") == "TIMEOUT":
            raise ModelCallFailed(summaries.STALLED)
        if not reply.failure and reply.finish != "stop":
            raise ModelCallFailed(_CUT_SHORT.get(reply.finish, summaries.NOT_FINISHED))
        if reply.failure:
            raise ModelCallFailed(failure_of(reply.failure, now_ms=now_ms(), zone=local_zone()))
        if not reply.text.strip():
            raise ModelCallFailed(summaries.EMPTY)
        return reply.text

    def _current(self) -> Link:
        if (link := self._linked()).connection.outdated:
            raise HostUnavailable(f"{readiness.OUTDATED.detail}. {readiness.OUTDATED.remedy}")
        return link

    def _linked(self) -> Link:
        if self._link is None:
            raise not_connected("DSH")
        return self._link

    async def _next_link(self, *, after: Link | None) -> Link:
        async with self._changed:
            while self._link is None or self._link is after or not self._ready:
                await self._changed.wait()
            return self._link

    async def _serve(self, link: Link) -> None:
        self._link = link
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._prepare, link)
                await link.run()
                tasks.cancel_scope.cancel()
        finally:
            self._link, self._ready = None, False

    async def _prepare(self, link: Link) -> None:
        if missing := link.connection.missing:
            log.warning("DSH %s lacks what watchkeeper uses: %s", link.connection.version, ", ".join(missing))
        with suppress(HostUnavailable):
            if not link.connection.outdated:
                await self._set_up(link)
            async with self._changed:
                self._ready = True
                self._changed.notify_all()

    async def _set_up(self, link: Link) -> None:
        try:
            await self.models()
            if self._workspace:
                await link.call("addWorkspace", NoneType, directory=str(self._workspace))
        except HostError as error:
            log.warning("DSH is connected, but not fully set up: %s", error)
