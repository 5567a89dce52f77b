"""opencode as a `Host`. Everything goes over the sockets that its plugin dials, one from each instance."""

import logging
import re
from collections.abc import Mapping, Sequence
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
from watchkeeper.errors import UserError
from watchkeeper.hosts import calls, summaries
from watchkeeper.hosts.adapter import Adapter
from watchkeeper.hosts.link import Connection, Link, Wire, not_connected, pair, turn_away
from watchkeeper.hosts.opencode import effects, program
from watchkeeper.hosts.opencode.catalog import Catalog
from watchkeeper.hosts.opencode.entries import Error
from watchkeeper.hosts.opencode.failures import failure_of
from watchkeeper.hosts.opencode.history import Stored, read_history
from watchkeeper.hosts.opencode.instance import PROTOCOL, Instance, Place, locate
from watchkeeper.hosts.opencode.watching import Watching
from watchkeeper.passes import Passes
from watchkeeper.upkeep.health import Finding

log = logging.getLogger(__name__)

_ENTERS_WITHIN_S = 90
_LOOK_EVERY_S = 0.05
_SLASH_COMMAND = re.compile(r"\s*/([\w:-]+)(?:\s|$)")
_TUI_COMMANDS = ("compact", "undo", "redo", "new", "models", "share")
_UNFINISHED = {"silence": summaries.STALLED, "length": summaries.CUT_AT_CAP, "tool-calls": summaries.CALLED_A_TOOL}
# opencode scales an image down to fit, so these only keep a note within reason.
_IMAGES = ImageLimits(
    count=20,
    bytes_each=20 << 20,
    bytes_total=100 << 20,
    side_pixels=16_384,
    pixels=64 << 20,
    media_types=("image/png", "image/jpeg", "image/gif", "image/webp"),
)


class _Reply(Wire, frozen=True):
    text: str
    finish: str = ""
    error: Error | None = None


def _away(place: Place) -> HostUnavailable:
    return HostUnavailable(f"The opencode that has this session, in {place.directory}, is not connected.")


class OpencodeHost(Adapter):
    """Serves any number of instances. Effects need `watch` to be running."""

    name = "opencode"
    abilities = Abilities(goals=False, ends_commands=False, rounds=False, queue=False, jobs=False, wakes=False)

    def __init__(self, token: str, passes: Passes) -> None:
        self._token, self._passes = token, passes
        self._links: list[Link] = []
        self._catalog = Catalog()
        self._watching: Watching | None = None

    def routes(self) -> Sequence[BaseRoute]:
        return [WebSocketRoute("/plugin/opencode", self._serve_plugin)]

    @property
    def connections(self) -> Sequence[Connection]:
        return [link.connection for link in self._links]

    async def watch(self, watcher: Watcher) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                self._watching = Watching(watcher, tasks)
                await anyio.sleep_forever()
        finally:
            self._watching = None

    def reaches(self, session: str) -> bool:
        return self._watching is not None and self._watching.reaches(session)

    async def responsive(self, connection: Connection) -> bool:
        return await self._says(connection, "ping")

    async def can_be_renewed(self, connection: Connection) -> bool:
        same_process = [each for each in self.connections if each.pid == connection.pid]
        return connection.outdated and all([await self._says(each, "atRest") for each in same_process])

    def too_old(self, connection: Connection) -> Finding | None:
        return program.too_old(connection.version)

    async def obstacles(self, home: Path) -> list[Finding]:
        if old := next(filter(None, map(self.too_old, self.connections)), None):
            return [old]
        if any(each.outdated for each in self.connections):
            detail = "an opencode runs the plugin of an earlier watchkeeper, and is not supervised"
            return [Finding("opencode", "problem", detail, "Restart that opencode.")]
        if await self.models():
            return []
        return [Finding("opencode", "problem", "opencode has no model", "Run `opencode auth login`.")]

    @property
    def known_models(self) -> Mapping[Model, int | None]:
        return {each.model: each.window or None for catalog in self._catalogs() for each in catalog.models}

    async def models(self) -> Mapping[Model, int | None]:
        for instance in self._instances():
            self._catalog = instance.catalog = await instance.link.call("catalog", Catalog)
        return self.known_models

    def capacity_of(self, model: Model) -> Capacity | None:
        return next(filter(None, (catalog.capacity_of(model) for catalog in self._catalogs())), None)

    async def default_gauge(self) -> tuple[Model, Capacity] | None:
        model = self._catalog.default
        return (model, self.capacity_of(model) or Capacity()) if model else None

    async def permission_for(self, asked: str | None, directory: str, home: Path) -> str | None:
        """In opencode, an agent has the permissions."""
        agents = await (await self._instance_in(directory)).link.call("agents", list[str])
        if asked and asked not in agents:
            raise UserError(f'opencode has no agent "{asked}". It has: {", ".join(agents)}.')
        return asked

    async def presets(self) -> Sequence[str]:
        return await self._names("agents")

    async def command_in(self, text: str) -> str | None:
        found = _SLASH_COMMAND.match(text)
        return f"/{found[1]}" if found and found[1] in (*_TUI_COMMANDS, *await self._names("commands")) else None

    async def open_session(self, directory: str, title: str = "", permission: str | None = None) -> str:
        instance = await self._instance_in(directory)
        session = await instance.link.call("open", str, title=title, agent=permission)
        await self._watched().settle(instance, session, first_contact=True)
        return session

    async def perform(self, session: str, effect: HostEffect) -> Outcome:
        instance = await self._runner_of(session)
        try:
            outcome = await effects.run(instance.link, session, effect)
        except (HostError, HostUnavailable):  # such as the stop for which a wake was refused
            await self._watched().settle(instance, session)
            raise
        await self._watched().settle(instance, session)
        return outcome

    async def goes_on(self, session: str) -> bool:
        instance = await self._runner_of(session)
        goes_on = await instance.link.call("goesOn", bool, session=session)
        await self._watched().settle(instance, session)
        return goes_on

    async def stop(self, session: str) -> None:
        instance = await self._runner_of(session)
        await instance.link.call("stop", NoneType, session=session)
        await self._watched().settle(instance, session)

    async def introduce(self, session: str) -> None:
        await self._runner_of(session)

    async def facts(self, session: str) -> SessionFacts | None:
        if (found := await self._find(session)) is None:
            return None
        instance, place = found
        model: Model | None = await instance.link.call("model", Model | None, session=session)  # type: ignore[arg-type]
        listing = instance.catalog.find(model)
        sees_images = listing is None or listing.sees_images
        return SessionFacts(subagent=place.subagent, model=model, sees_images=sees_images, image_limits=_IMAGES)

    async def history(self, session: str, until: Takeover | None = None) -> History:
        instance, _ = await self._require(session)
        return read_history(session, await instance.link.call("history", Stored, session=session), until)

    async def ask_model(
        self, session: str, instruction: str, max_tokens: int, model: Model | None, silence_s: float
    ) -> str:
        link = (await self._runner_of(session)).link
        reply = await calls.ask_model(link, _Reply, session, instruction, max_tokens, model, silence_s)
        if reply.finish in _UNFINISHED:
            raise ModelCallFailed(_UNFINISHED[reply.finish])
        if reply.error:
            raise ModelCallFailed(failure_of(reply.error, now_ms(), local_zone()))
        if reply.finish != "stop" or not reply.text.strip():
            raise ModelCallFailed(summaries.EMPTY if reply.finish == "stop" else summaries.NOT_FINISHED)
        return reply.text

    async def _serve_plugin(self, websocket: WebSocket) -> None:
        await websocket.accept()
        connection = await pair(websocket, self._token, self._passes, PROTOCOL) if self._watching else None
        if connection is None:
            await turn_away(websocket)
            return
        self._links.append(link := Link(websocket, connection, "opencode"))
        supervised = not (connection.outdated or self.too_old(connection))
        try:
            if self._watching and supervised:
                self._watching.tasks.start_soon(self._watch_instance, self._watching, link)
            await link.run()
        finally:
            self._links.remove(link)
            if not supervised:
                link.incoming.close()

    async def _watch_instance(self, watching: Watching, link: Link) -> None:
        with link.incoming, suppress(HostUnavailable):
            try:
                self._catalog = await link.call("catalog", Catalog)
            except HostError as error:
                log.error("Cannot watch the opencode in %s: %s", link.connection.directory, error)
            else:
                await watching.run(Instance(link, self._catalog))

    def _watched(self) -> Watching:
        if self._watching is None or not self._watching.instances:
            raise not_connected("opencode")
        return self._watching

    def _instances(self) -> list[Instance]:
        return list(self._watched().instances)

    def _catalogs(self) -> list[Catalog]:
        """A project may add providers of its own."""
        return [self._catalog, *(each.catalog for each in (self._watching.instances if self._watching else ()))]

    async def _says(self, connection: Connection, op: str) -> bool:
        with suppress(HostUnavailable, HostError):
            return any([await link.call(op, bool) for link in self._links if link.connection is connection])
        return False

    async def _names(self, op: str) -> list[str]:
        return sorted({name for each in self._instances() for name in await each.link.call(op, list[str])})

    async def _find(self, session: str) -> tuple[Instance, Place] | None:
        """The instance that runs the session, or one in its directory, or one that may open an instance there."""
        runner = self._watched().runner_of(session)
        for instance in [runner] if runner else self._instances():
            if place := await locate(instance, session):
                self._watched().places[session] = place
                able = [each for each in reversed(self._instances()) if place.is_open_to(each)]
                if not (runner or able):
                    raise _away(place)
                return runner or max(able, key=lambda each: each.directory == place.directory), place
        return None

    async def _require(self, session: str) -> tuple[Instance, Place]:
        if found := await self._find(session):
            return found
        raise HostError(f"opencode has no session {session}.")

    async def _runner_of(self, session: str) -> Instance:
        """The watcher has been told of the session by then."""
        watching = self._watched()
        instance = watching.runner_of(session)
        if instance is None:
            instance, _ = await self._require(session)
            await watching.settle(instance, session, first_contact=True)
        if instance := watching.runner_of(session):
            return instance
        raise _away(watching.places[session])

    async def _instance_in(self, directory: str) -> Instance:
        """The newest there. The opencode that we have started can work in any directory, once it is asked to."""
        if not Path(directory).is_dir():
            raise HostError(f"{directory} is not a directory.")
        directory = str(Path(directory).resolve())

        def there() -> Instance | None:
            return next((each for each in reversed(self._watched().lasting) if each.directory == directory), None)

        if not there() and not any([await each.enter(directory) for each in self._instances()]):
            raise HostError(f"No opencode is open in {directory}. Open one there, or use `run --host opencode`.")
        with anyio.move_on_after(_ENTERS_WITHIN_S):
            while not ((instance := there()) and instance.caught_up):  # noqa: ASYNC110
                await anyio.sleep(_LOOK_EVERY_S)
            return instance
        raise HostUnavailable(f"opencode has not loaded the plugin in {directory}.")
