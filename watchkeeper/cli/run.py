"""`watchkeeper run`."""

import asyncio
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

from actors.host import HostUnavailable
from eventstore.reader import Reader
from machines.policy.handoff_point import limit_for
from machines.policy.settings import Handoff
from machines.vocabulary import Capacity
from watchkeeper.cli.live import Activity, show
from watchkeeper.cli.output import print_said, safe
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import short_id
from watchkeeper.home import Home
from watchkeeper.hosts import HOSTS, setup_of
from watchkeeper.hosts.dsh.host import Connection
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.hosts.dsh.readiness import too_old
from watchkeeper.privacy.masking import mask
from watchkeeper.service import Service, open_service
from watchkeeper.upkeep.health import Finding
from watchkeeper.web.guard import login_address

SWITCH_INTERVAL_S = 0.0005  # so that a thread that renders or exports delays no commit for long

_LISTED_AT_MOST = 10
_ASK_EVERY_S = 1


class _SafeFormatter(logging.Formatter):
    """A warning or a traceback may quote what DSH said."""

    def format(self, record: logging.LogRecord) -> str:
        return safe(mask(super().format(record)), keep_lines=True)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The dashboard's port. Default: the last one, or 3180.")
@click.option("--no-open", is_flag=True, help="Do not open DSH in the browser.")
@click.option("--dsh", "command", metavar="CMD", help="Start this DSH in place of the bundled one.")
@click.option("--attach", is_flag=True, help="Start no DSH; supervise one that has our plugin installed.")
@click.argument("web_args", nargs=-1, metavar="[-- DSH_WEB_ARGS]")
def run(port: int | None, no_open: bool, command: str | None, attach: bool, web_args: tuple[str, ...]) -> None:
    """Start the supervisor and DSH, with the current directory as a workspace.

    Ctrl-C ends both, and unfinished work then waits for `resume`. After SIGTERM or a crash, the next run resumes it.

    \b
    Examples:
      watchkeeper run
      watchkeeper run --no-open -- --port 4000
      watchkeeper run --attach
    """
    if attach and (command or web_args):
        raise UserError("--attach starts no DSH, so it takes neither --dsh nor arguments for DSH.")
    terminal = logging.StreamHandler()
    terminal.setFormatter(_SafeFormatter("%(asctime)s  %(message)s", datefmt="%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[terminal])
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    home = Home.locate()
    for each in HOSTS:
        print_said(setup_of(each).mend(home))
    launcher = None if attach else Launcher(home, command=command, web_args=web_args, cwd=Path.cwd())
    anyio.run(_run, home, port, launcher, not no_open)


async def _run(home: Home, port: int | None, launcher: Launcher | None, open_browser: bool) -> None:
    ours = False  # a second run on the same home must leave the first one's DSH alone
    try:
        async with open_service(home, port=port, workspace=Path.cwd() if launcher else None) as service:
            ours = True
            show_dashboard(service)
            with anyio.CancelScope() as until_signal:
                end_on_signals(service, until_signal)
                activity = Activity(service.supervisor)
                await _welcome(service, await _connect(service, launcher, open_browser))
                assert service.tasks
                service.tasks.start_soon(activity.follow)
                await _until_ready(service, home)
                await anyio.sleep_forever()
    finally:
        # The supervisor has ended first, or it would take DSH's exit for a crash.
        if launcher and ours:
            launcher.stop()


def show_dashboard(service: Service) -> None:
    """A login goes only to a terminal. Other output may end in a file, which a sandboxed agent could read."""
    if sys.stdout.isatty():
        click.echo(f"Dashboard: {login_address(service.port, service.passes)}")
    else:
        click.echo(f"Dashboard: http://127.0.0.1:{service.port}/")
        click.echo("This is no terminal, so the addresses here do not log you in. Those of `watchkeeper login` do.")


def show_dsh(connection: Connection) -> None:
    click.echo(safe(f"DSH: {connection.login_url if sys.stdout.isatty() else connection.login_url.partition('?')[0]}"))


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


async def _connect(service: Service, launcher: Launcher | None, open_browser: bool) -> Connection:
    if launcher is None:
        click.echo("Waiting for a DSH that has our plugin (`watchkeeper plugin install` adds it).")
        connection = await service.joined()
        show_dsh(connection)
        return connection
    running, connection = await service.launch(launcher)
    if running.adopted:
        click.echo(f"Adopted the DSH that was still running (process {running.pid}).")
    show_dsh(connection)
    # With no display, a text browser would take over this terminal.
    if open_browser and (sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))):
        await anyio.to_thread.run_sync(webbrowser.open, connection.login_url, abandon_on_cancel=True)
    return connection


async def _welcome(service: Service, connection: Connection) -> None:
    if old := too_old(connection):
        raise UserError(_sentences(old))
    if gauge := await service.host.default_gauge():
        click.echo(safe(describe_handoff_point(service.supervisor.policy.handoff, *gauge)))
    for line in stopped_lines(service.supervisor.log.reader):
        click.echo(safe(line))


async def _until_ready(service: Service, home: Home) -> None:
    """The person may be typing their key into DSH's page at this moment, so nothing here ends the run."""
    told: list[Finding] = []
    while True:
        with suppress(HostUnavailable):
            obstacles = await service.host.obstacles(home.root)
            for obstacle in obstacles:
                if obstacle not in told:
                    await show(f"{'Not ready' if obstacle.result == 'problem' else 'Warning'}. {_sentences(obstacle)}")
            told = obstacles
            if all(obstacle.result != "problem" for obstacle in obstacles):
                await service.joined()
                await show("Watching. Ctrl-C ends it.")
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


def describe_handoff_point(handoff: Handoff, model: str, capacity: Capacity) -> str:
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
        "compaction": "DSH would compact there by itself",
        "output_cap": "The rest is kept for the reply",
        "max_tokens": "That is handoff.max_tokens",
    }[limit.source]
    return f"{point}. {reason}, so the threshold of {limit.threshold:g} from {limit.threshold_source} is never reached."
