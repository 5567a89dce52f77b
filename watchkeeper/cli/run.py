"""`watchkeeper run`."""

import asyncio
import gc
import logging
import os
import signal
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread
import click

from actors.host import HostError, HostUnavailable
from eventstore.reader import Reader
from machines.policy.handoff_point import limit_for
from machines.policy.settings import Handoff
from machines.vocabulary import Capacity
from watchkeeper.cli.live import Activity, show
from watchkeeper.cli.output import host_option, print_said, safe
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import short_id
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST, HOSTS, setup_of, written
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.setup import Launcher
from watchkeeper.launching import first_of, launch
from watchkeeper.privacy.masking import mask
from watchkeeper.service import Service, open_service
from watchkeeper.upkeep.health import Finding
from watchkeeper.web.guard import login_address

_LISTED_AT_MOST = 10
_ASK_EVERY_S = 1


class _SafeFormatter(logging.Formatter):
    """A warning or a traceback may quote what a host said."""

    def format(self, record: logging.LogRecord) -> str:
        return safe(mask(super().format(record)), keep_lines=True)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The dashboard's port. Default: the last one, or 3180.")
@host_option(f"The host to start, and the one that `start` goes to. Default: {FIRST_HOST}.", None)
@click.option("--no-open", is_flag=True, help="Do not open the host's page in the browser.")
@click.option("--command", "--dsh", "command", metavar="CMD", help="Start the host with this, not the usual program.")
@click.option("--attach", is_flag=True, help="Start no host; only supervise those that have our plugin installed.")
@click.argument("arguments", nargs=-1, metavar="[-- HOST_ARGS]")
def run(
    port: int | None, host: str | None, no_open: bool, command: str | None, attach: bool, arguments: tuple[str, ...]
) -> None:
    """Start the supervisor and a host, with the current directory as a workspace.

    Ctrl-C ends both, and unfinished work then waits for `resume`. After SIGTERM or a crash, the next run resumes it.
    Any other host that has our plugin is supervised too.

    \b
    Examples:
      watchkeeper run
      watchkeeper run --no-open -- --port 4000
      watchkeeper run --attach
    """
    if attach and (command or arguments):
        raise UserError("--attach starts no host, so it takes neither --command, --dsh nor arguments for one.")
    terminal = logging.StreamHandler()
    terminal.setFormatter(_SafeFormatter("%(asctime)s  %(message)s", datefmt="%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[terminal])
    tune_interpreter()
    home, launcher = Home.locate(), None
    if not attach:
        host = host or FIRST_HOST
        launcher = setup_of(host).launcher(home, Path.cwd(), command, arguments)
    anyio.run(_run, home, port, host, launcher, not no_open)


def tune_interpreter() -> None:
    sys.setswitchinterval(0.0005)  # so that a thread that renders or exports delays no commit for long
    gc.set_threshold(10_000)  # the default would go through a commit's objects again and again, and free none


async def _run(home: Home, port: int | None, host: str | None, launcher: Launcher | None, open_browser: bool) -> None:
    ours = False  # a second run on the same home must leave the first one's host alone
    try:
        async with open_service(home, port=port, host=host, workspace=Path.cwd() if launcher else None) as service:
            ours = True
            for each in HOSTS:
                print_said(setup_of(each).mend(home))
            show_dashboard(service)
            with anyio.CancelScope() as until_signal:
                end_on_signals(service, until_signal)
                activity = Activity(service.supervisor)
                if host and launcher:
                    first, connection = host, await _launch(service, host, launcher, open_browser)
                else:
                    first, connection = await _attach(service, host)
                await _welcome(service, first, connection)
                assert service.tasks
                service.tasks.start_soon(activity.follow)
                for other in HOSTS.keys() - {first}:
                    service.tasks.start_soon(_welcome_later, service, other, home)
                await _until_ready(service, first, home)
                await show("Watching. Ctrl-C ends it.")
                await anyio.sleep_forever()
    finally:
        # The supervisor has ended first, or it would take the host's exit for a crash.
        if launcher and ours:
            launcher.stop()


def show_dashboard(service: Service) -> None:
    """A login goes only to a terminal. Other output may end in a file, which a sandboxed agent could read."""
    if sys.stdout.isatty():
        click.echo(f"Dashboard: {login_address(service.port, service.passes)}")
    else:
        click.echo(f"Dashboard: http://127.0.0.1:{service.port}/")
        click.echo("This is no terminal, so the addresses here do not log you in. Those of `watchkeeper login` do.")


def address_line(host: str, connection: Connection) -> str:
    page = connection.login_url if sys.stdout.isatty() else connection.login_url.partition("?")[0]
    return safe(f"{written(host)}: {page or f'version {connection.version}, process {connection.pid}'}")


def end_on_signals(service: Service, scope: anyio.CancelScope) -> None:
    loop = asyncio.get_running_loop()

    def end(number: int, _: object) -> None:
        service.quit_by_person = number == signal.SIGINT
        if not loop.is_closed():  # a second Ctrl-C must not cut the clearing up short
            loop.call_soon_threadsafe(scope.cancel)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, end)


async def _attach(service: Service, named: str | None) -> tuple[str, Connection]:
    """The first host that connects, whichever it is."""
    hosts, awaited = service.hosts, " or ".join(map(written, [named] if named else HOSTS))
    click.echo(f"Waiting for {awaited} to connect. It needs our plugin, which `watchkeeper plugin install` adds.")
    host, connection = await first_of(hosts, lambda: [(name, each) for name in HOSTS for each in hosts.joined(name)])
    click.echo(address_line(host, connection))
    return host, connection


async def _launch(service: Service, host: str, launcher: Launcher, open_browser: bool) -> Connection:
    assert service.tasks
    running, connection = await launch(service.hosts, host, launcher, service.tasks)
    if running.adopted:
        click.echo(f"Adopted the {written(host)} that was still running (process {running.pid}).")
    click.echo(address_line(host, connection))
    # With no display, a text browser would take over this terminal.
    has_display = sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if open_browser and connection.login_url and has_display:
        await anyio.to_thread.run_sync(webbrowser.open, connection.login_url, abandon_on_cancel=True)
    return connection


async def _welcome(service: Service, host: str, connection: Connection) -> None:
    hosts = service.hosts
    if (old := hosts.adapters[host].too_old(connection)) and hosts.in_use() == [host]:
        raise UserError(_sentences(old))
    for line in (*await _handoff_point(service, host), *stopped_lines(service.supervisor.log.reader)):
        click.echo(safe(line))


async def _welcome_later(service: Service, host: str, home: Home) -> None:
    connection = await first_of(service.hosts, lambda: service.hosts.joined(host))
    await show(address_line(host, connection), *await _handoff_point(service, host))
    await _until_ready(service, host, home)
    await show(f"Watching {written(host)} too.")


async def _handoff_point(service: Service, host: str) -> list[str]:
    gauge = await service.hosts.adapters[host].default_gauge()
    return [describe_handoff_point(service.supervisor.policy.handoff, *gauge, host)] if gauge else []


async def _until_ready(service: Service, host: str, home: Home) -> None:
    """The person may be typing their key into the host at this moment, so nothing here ends the run."""
    told: list[Finding] = []
    while True:
        with suppress(HostUnavailable, HostError):
            obstacles = await service.hosts.adapters[host].obstacles(home.root)
            for obstacle in obstacles:
                if obstacle not in told:
                    await show(f"{'Not ready' if obstacle.result == 'problem' else 'Warning'}. {_sentences(obstacle)}")
            told = obstacles
            if all(obstacle.result != "problem" for obstacle in obstacles):
                await service.supervisor.until(lambda: service.supervisor.is_up(host))
                return
        await anyio.sleep(_ASK_EVERY_S)


def _sentences(obstacle: Finding) -> str:
    return f"{obstacle.detail[0].upper()}{obstacle.detail[1:]}. {obstacle.remedy}"


def stopped_lines(reader: Reader) -> Iterator[str]:
    if stopped := [row for row in reader.sessions(phase="stopped") if not row.imported]:
        yield "Stopped, and left to `watchkeeper resume SESSION`:"
        yield from (f"  {short_id(row.session)}  {row.title}" for row in stopped[:_LISTED_AT_MOST])
        if stopped[_LISTED_AT_MOST:]:
            yield "  and more: see `watchkeeper status`"


def describe_handoff_point(handoff: Handoff, model: str, capacity: Capacity, host: str = FIRST_HOST) -> str:
    limit, window = limit_for(handoff, model, capacity), capacity.window
    if not handoff.auto:
        return "Automatic handoff is off."
    if limit is None:
        return f"The window of {model} is unknown, so it is not handed off unless you set handoff.max_tokens."
    share = f" ({limit.tokens / window:.1%} of its window)" if window else ""
    point = f"On {model}, sessions hand off at {limit.tokens:,} tokens{share}"
    if limit.source == "threshold":
        return f"{point}, the threshold from {limit.threshold_source}."
    reason = {
        "compaction": f"{written(host)} would compact there by itself",
        "output_cap": "The rest is kept for the reply",
        "max_tokens": "That is handoff.max_tokens",
    }[limit.source]
    return f"{point}. {reason}, so the threshold of {limit.threshold:g} from {limit.threshold_source} is never reached."
