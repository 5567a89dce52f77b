"""Puts the parts together and keeps them running: the log, the supervisor, the web server, the config and the hosts."""

import os
import secrets
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from actors.supervisor import Supervisor
from eventstore.errors import StorageError
from eventstore.log import Log
from machines.events import system
from watchkeeper.alerts import AlertError, send_alert
from watchkeeper.briefs.writers import Writers
from watchkeeper.changes.tracker import Tracker
from watchkeeper.checks.runner import Runner
from watchkeeper.config import Config, ConfigError, load_config
from watchkeeper.config.watch import watch_config
from watchkeeper.errors import UserError
from watchkeeper.explain.messages import Messages
from watchkeeper.held_tasks import follow_earlier
from watchkeeper.home import Endpoint, Home
from watchkeeper.hosts import HOSTS, setup_of
from watchkeeper.locales.dock import write_dock_words
from watchkeeper.passes import Passes
from watchkeeper.privacy.known_secrets import in_urls
from watchkeeper.privacy.live_secrets import LiveSecrets
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.roster import Roster
from watchkeeper.web import server
from watchkeeper.web.app import create_app


class Service:
    """A running supervisor. `open_service` makes one."""

    def __init__(
        self,
        log: Log,
        home: Home,
        config: Config,
        endpoint: Endpoint,
        host: str | None,
        workspace: Path | None,
        environ: Mapping[str, str],
    ) -> None:
        self.config = config
        self.port, self.passes = endpoint.port, Passes(home)
        adapters = {
            name: setup_of(name).adapter(home, endpoint.token, workspace if name == host else None, environ)
            for name in HOSTS
        }
        self._secrets = LiveSecrets(home, environ, adapters)
        store = SecretStore(home.transcripts, self._secrets.now)
        self.supervisor = Supervisor(
            log,
            list(adapters.values()),
            config.policy,
            briefs=Writers(adapters, store),
            checks=Runner(store),
            words=Messages(self._latest_title),
            secrets=store,
            alerter=self._alert,
            before_tools=lambda session, at: self.changes.before_tools(session, at),
        )
        self.hosts = Roster(self.supervisor, adapters, host, launched=workspace is not None)
        self.changes: Tracker = Tracker(self.supervisor, home)
        self.quit_by_person = False
        self.tasks: TaskGroup | None = None
        self._reached: dict[tuple[str, str], set[str]] = {}

    async def config_changed(self, reading: Config | ConfigError) -> None:
        supervisor = self.supervisor
        if isinstance(reading, Config):
            self.config = reading
            self._secrets.add(in_urls(reading.alert_urls))
            supervisor.adopt(reading.policy)
        else:
            kept = supervisor.policy.version
            supervisor.record(system.PolicyRejected(at=supervisor.now(), reason=str(reading), kept=kept))

    def _latest_title(self) -> str:
        with suppress(StorageError):  # that may be what the alert is about
            return "".join(row.title for row in self.supervisor.log.reader.sessions(limit=1))
        return ""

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
    home: Home,
    *,
    port: int | None = None,
    host: str | None = None,
    workspace: Path | None = None,
    environ: Mapping[str, str] = os.environ,
) -> AsyncIterator[Service]:
    """Every host is served. `host` is the one that this run is for, and has a `workspace` if it is to be launched."""
    config = load_config(home.create().config, environ)
    last = Endpoint.read(home)
    with Log(home.log_db) as log, server.listen(port, last.port if last else None) as listener:
        shutil.rmtree(home.scratch, ignore_errors=True)  # what a crash left
        # The token stays the same from run to run, for scripts that read, and since a browser's cookie is named by it.
        token = last.token if last else secrets.token_urlsafe(32)
        endpoint = Endpoint(port=listener.getsockname()[1], pid=os.getpid(), token=token)
        try:
            endpoint.write(home)
        except OSError as error:
            raise UserError(f"Cannot write {home.endpoint}: {error.strerror}.") from error
        write_dock_words(home)
        service = Service(log, home, config, endpoint, host, workspace, environ)
        service.passes.drop_unused()
        supervisor = service.supervisor
        supervisor.record(system.SupervisorStarted(at=supervisor.now(), version=version("watchkeeper")))
        app = create_app(service.hosts, home, token)
        app.state.changes = service.changes
        failure: Exception | None = None
        try:
            async with anyio.create_task_group() as tasks:
                service.tasks = tasks
                service.changes.start(tasks)
                tasks.start_soon(supervisor.run)
                for session in log.reader.unsettled():
                    tasks.start_soon(follow_earlier, service.hosts, session)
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
