"""Puts the parts together and keeps them running: the log, the supervisor, the web server, the config and DSH."""

import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from actors.supervisor import Supervisor
from eventstore.errors import StorageError
from eventstore.log import Log
from machines.events import system
from machines.vocabulary import Reason
from watchkeeper.alerts import AlertError, send_alert
from watchkeeper.briefs.writer import Writer
from watchkeeper.changes.tracker import Tracker
from watchkeeper.checks.runner import Runner
from watchkeeper.config import Config, ConfigError, load_config, watch_config
from watchkeeper.errors import UserError
from watchkeeper.explain.messages import Messages
from watchkeeper.held_tasks import follow_earlier
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts import setup_of
from watchkeeper.hosts.dsh.host import Connection, DshHost
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.hosts.processes import surroundings
from watchkeeper.hosts.restarts import keep_running
from watchkeeper.hosts.setup import LaunchError, Running
from watchkeeper.locales.dock import write_dock_words
from watchkeeper.passes import Passes
from watchkeeper.privacy.known_secrets import in_urls, in_variables, known_secrets
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.web import server
from watchkeeper.web.app import create_app

logger = logging.getLogger(__name__)

_PLUGIN_WITHIN_S = 90
_REDIALS_WITHIN_S = 5  # a DSH that we do not start, if there is one
_LOOK_EVERY_S = 0.1


class Service:
    """A running supervisor. `open_service` makes one."""

    def __init__(
        self,
        log: Log,
        home: Home,
        config: Config,
        endpoint: Endpoint,
        workspace: Path | None,
        environ: Mapping[str, str],
    ) -> None:
        self.config = config
        self.port, self.passes = endpoint.port, Passes(home)
        self.host = DshHost(endpoint.token, self.passes, workspace=workspace)
        self._secrets = set(known_secrets(home, environ))
        self._home, self._surroundings = home, [(environ, Path())]
        self._last_dsh: Connection | None = None
        store = SecretStore(home.transcripts, self._known_secrets)
        briefs = Writer(self.host, store)
        self.supervisor = Supervisor(
            log,
            [self.host],
            config.policy,
            briefs=briefs,
            checks=Runner(store),
            words=Messages(self._latest_title),
            secrets=store,
            alerter=self._alert,
            before_tools=lambda session, at: self.changes.before_tools(session, at),
        )
        self.changes: Tracker = Tracker(self.supervisor, home)
        self.quit_by_person = False
        self.tasks: TaskGroup | None = None
        self._reached: dict[tuple[str, str], set[str]] = {}

    async def launch(self, launcher: Launcher) -> tuple[Running, Connection]:
        """Start or adopt DSH, wait until we have caught up with it, and keep it running."""
        running = await anyio.to_thread.run_sync(launcher.start)
        assert self.tasks
        if running.adopted:
            self.tasks.start_soon(self._keep_running, launcher)
        with anyio.move_on_after(_PLUGIN_WITHIN_S) as limit:
            if not running.adopted:
                await self._outlast_start(launcher)
                self.tasks.start_soon(self._keep_running, launcher)
            await self.host.wait_connected()
        if limit.cancelled_caught:
            raise LaunchError(f"DSH started, but our plugin in it never connected.\n{launcher.error_output()}")
        return running, await self.joined()  # as long as it takes to read what has changed

    async def joined(self) -> Connection:
        """Wait until we have caught up with DSH, or know that we cannot before it restarts."""
        if not (await self.host.wait_connected()).outdated:
            await self.supervisor.until(lambda: self.supervisor.host_up)
        return await self.host.wait_connected()

    async def config_changed(self, reading: Config | ConfigError) -> None:
        supervisor = self.supervisor
        if isinstance(reading, Config):
            self.config = reading
            self._secrets.update(in_urls(reading.alert_urls))
            supervisor.adopt(reading.policy)
        else:
            kept = supervisor.policy.version
            supervisor.record(system.PolicyRejected(at=supervisor.now(), reason=str(reading), kept=kept))

    def _latest_title(self) -> str:
        with suppress(StorageError):  # that may be what the alert is about
            return "".join(row.title for row in self.supervisor.log.reader.sessions(limit=1))
        return ""

    def _known_secrets(self) -> list[str]:
        """As of now, since a key can be entered at any time. One that was replaced may still be in a history."""
        if (dsh := self.host.connection) and dsh is not self._last_dsh:
            environ, directory = surroundings(dsh.pid)
            self._secrets.update(in_variables(environ), parse_qs(urlsplit(dsh.login_url).query).get("token", ()))
            self._surroundings.append((environ, directory))
            self._last_dsh = dsh
        for each in self._surroundings:
            self._secrets.update(setup_of("dsh").stored_secrets(self._home, *each))
        return list(self._secrets)

    async def _outlast_start(self, launcher: Launcher) -> None:
        """DSH opens its port before it loads its plugins. One that fails there would fail at every restart."""
        while not self.host.connection:
            if await anyio.to_thread.run_sync(launcher.find) is None:
                raise LaunchError(f"DSH ended while loading its plugins.\n{launcher.error_output()}")
            await anyio.sleep(_LOOK_EVERY_S)

    async def _keep_running(self, launcher: Launcher) -> None:
        async def restarted(reason: Reason, _: Running) -> None:
            self.supervisor.record(system.HostRestarted(at=self.supervisor.now(), reason=reason, host=self.host.name))

        async def gave_up(reason: Reason) -> None:
            self.supervisor.watchers[self.host.name].alarm.give_up(reason)

        async def any_connection(asked: Callable[[Connection], Awaitable[bool]]) -> bool:
            return any([await asked(each) for each in self.host.connections])

        await keep_running(
            launcher,
            lambda: any_connection(self.host.responsive),
            can_be_renewed=lambda: any_connection(self.host.can_be_renewed),
            on_restarted=restarted,
            on_gave_up=gave_up,
        )

    async def _alert(self, title: str, text: str) -> int:
        """A second try leaves out the URLs that already have the alert."""
        reached = self._reached.pop((title, text), set())
        urls = self.config.alert_urls
        try:
            await send_alert(urls, title, text, skip=reached)
        except AlertError as error:
            self._reached[title, text] = {url for index, url in enumerate(urls) if index not in error.failed}
            raise
        return len(urls)


@asynccontextmanager
async def open_service(
    home: Home, *, port: int | None = None, workspace: Path | None = None, environ: Mapping[str, str] = os.environ
) -> AsyncIterator[Service]:
    config = load_config(home.create().config, environ)
    last = Endpoint.read(home)
    with Log(home.log_db) as log, server.listen(port, last.port if last else None) as listener:
        # The token stays the same from run to run, for scripts that read, and since a browser's cookie is named by it.
        token = last.token if last else secrets.token_urlsafe(32)
        endpoint = Endpoint(port=listener.getsockname()[1], pid=os.getpid(), token=token)
        try:
            endpoint.write(home)
        except OSError as error:
            raise UserError(f"Cannot write {home.endpoint}: {error.strerror}.") from error
        write_dock_words(home)
        service = Service(log, home, config, endpoint, workspace, environ)
        service.passes.drop_unused()
        supervisor = service.supervisor
        supervisor.record(system.SupervisorStarted(at=supervisor.now(), version=version("watchkeeper")))
        app = create_app(supervisor, service.host, home, token, _PLUGIN_WITHIN_S if workspace else _REDIALS_WITHIN_S)
        app.state.changes = service.changes
        failure: Exception | None = None
        try:
            async with anyio.create_task_group() as tasks:
                service.tasks = tasks
                service.changes.start(tasks)
                tasks.start_soon(supervisor.run)
                for session in log.reader.unsettled():
                    tasks.start_soon(follow_earlier, supervisor, service.host, session)
                tasks.start_soon(server.serve, app, listener)
                tasks.start_soon(lambda: watch_config(home.config, environ, service.config_changed, current=config))
                try:
                    yield service
                except Exception as error:  # raised below, so that it does not come wrapped in a group
                    failure = error
                tasks.cancel_scope.cancel()
        finally:
            supervisor.close(by_person=service.quit_by_person)
            with suppress(OSError):
                Endpoint(port=endpoint.port, pid=0, token=token).write(home)
        if failure:
            raise failure
