"""`watchkeeper demo`."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import anyio
import click

from watchkeeper.cli.live import Activity
from watchkeeper.cli.output import host_option
from watchkeeper.cli.run import address_line, end_on_signals, show_dashboard
from watchkeeper.cli.status import status
from watchkeeper.cli.why import why
from watchkeeper.demo import night
from watchkeeper.demo.model import ScriptedModel
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts import setup_of, written
from watchkeeper.hosts.setup import Launcher
from watchkeeper.launching import launch
from watchkeeper.service import Service, open_service

_GIVE_UP_AFTER_S = 180


@click.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, until Ctrl-C, so that you can look around.")
@host_option("The host to play it on.")
@click.pass_context
def demo(context: click.Context, host: str, keep: bool) -> None:
    """Play a night's incidents in a minute or so: a real host, a scripted local model, a throwaway home.

    It needs no key and no network.

    \b
    Example:
      watchkeeper demo --keep
    """
    with tempfile.TemporaryDirectory(prefix="watchkeeper-demo-", ignore_cleanup_errors=True) as scratch:
        home = Home(Path(scratch, "home")).create()
        home.config.write_text(night.CONFIG)
        os.environ["WATCHKEEPER_HOME"] = str(home.root)  # for `status` and `why` at the end
        workspace = home.root.with_name("project")
        workspace.mkdir()
        with ScriptedModel() as model:
            launcher = setup_of(host).demo_launcher(home, workspace, model.url)
            try:
                anyio.run(_run, _Demo(context, home, workspace, host, launcher, model, keep))
            finally:
                launcher.stop()


class _Demo(NamedTuple):
    context: click.Context
    home: Home
    workspace: Path
    host: str
    launcher: Launcher
    model: ScriptedModel
    keep: bool


async def _run(demo: _Demo) -> None:
    click.echo(
        f"Starting real {written(demo.host)} with a scripted model. Seven tasks will meet a rate limit, an outage,"
    )
    click.echo('an empty balance, a loop, a false "done" with and without --until, and a full context.\n')
    # As the host has it. With the person's, we would join their own Codex and read their keys.
    environ = {"HOME": str(demo.home.root.parent)}
    async with open_service(demo.home, port=0, host=demo.host, workspace=demo.workspace, environ=environ) as service:
        with anyio.CancelScope() as until_signal:
            end_on_signals(service, until_signal)
            await _play(demo, service)


async def _play(demo: _Demo, service: Service) -> None:
    context, home, workspace, host, launcher, model, keep = demo
    assert service.tasks
    _, connection = await launch(service.hosts, host, launcher, service.tasks)
    show_dashboard(service)
    click.echo(f"{address_line(host, connection)}\n")
    activity, handed_off = Activity(service.supervisor), None
    with anyio.move_on_after(_GIVE_UP_AFTER_S):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(activity.follow)
            handed_off = await night.play(service.supervisor, host, model, workspace)
            tasks.cancel_scope.cancel()
    await activity.catch_up()
    if handed_off is None:
        raise UserError(f"The demo's sessions did not finish within {_GIVE_UP_AFTER_S} s.")
    click.secho("\n$ watchkeeper status", bold=True)
    context.invoke(status)
    click.secho(f"\n$ watchkeeper why {handed_off}", bold=True)
    context.invoke(why, target=handed_off)
    if keep:
        click.echo(f"\nStill up, until Ctrl-C. For other commands: export WATCHKEEPER_HOME={home.root}")
        await activity.follow()
