"""`watchkeeper demo`."""

import os
import tempfile
from pathlib import Path

import anyio
import click

from watchkeeper.cli.live import Activity
from watchkeeper.cli.run import end_on_signals, show_dashboard, show_dsh
from watchkeeper.cli.status import status
from watchkeeper.cli.why import why
from watchkeeper.demo import night
from watchkeeper.demo.model import ScriptedModel
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.hosts.dsh.offline import OFFLINE_WEB_ARGS, offline_environment
from watchkeeper.service import Service, open_service

_GIVE_UP_AFTER_S = 180


@click.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, until Ctrl-C, so that you can look around.")
@click.pass_context
def demo(context: click.Context, keep: bool) -> None:
    """Play a night's incidents in under a minute: real DSH, a scripted local model, a throwaway home.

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
            environ = offline_environment(model.url, home.root.parent)
            launcher = Launcher(home, web_args=OFFLINE_WEB_ARGS, cwd=workspace, environ=environ)
            try:
                anyio.run(_run, context, launcher, model, workspace, keep)
            finally:
                launcher.stop()


async def _run(context: click.Context, launcher: Launcher, model: ScriptedModel, workspace: Path, keep: bool) -> None:
    click.echo("Starting real DSH with a scripted model. Six tasks will meet a rate limit, an outage,")
    click.echo('an empty balance, a loop, a false "done" and a full context.\n')
    async with open_service(launcher.home, port=0, workspace=workspace, environ={}) as service:
        with anyio.CancelScope() as until_signal:
            end_on_signals(service, until_signal)
            await _play(context, service, launcher, model, workspace, keep)


async def _play(
    context: click.Context, service: Service, launcher: Launcher, model: ScriptedModel, workspace: Path, keep: bool
) -> None:
    _, connection = await service.launch(launcher)
    show_dashboard(service)
    show_dsh(connection)
    click.echo()
    activity, handed_off = Activity(service.supervisor), None
    with anyio.move_on_after(_GIVE_UP_AFTER_S):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(activity.follow)
            handed_off = await night.play(service.supervisor, model, workspace)
            tasks.cancel_scope.cancel()
    await activity.catch_up()
    if handed_off is None:
        raise UserError(f"The demo's sessions did not finish within {_GIVE_UP_AFTER_S} s.")
    click.secho("\n$ watchkeeper status", bold=True)
    context.invoke(status)
    click.secho(f"\n$ watchkeeper why {handed_off}", bold=True)
    context.invoke(why, target=handed_off)
    if keep:
        click.echo(f"\nStill up, until Ctrl-C. For other commands: export WATCHKEEPER_HOME={launcher.home.root}")
        await activity.follow()
