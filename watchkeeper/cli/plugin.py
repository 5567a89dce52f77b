"""The `plugin` commands."""

import os

import click

from watchkeeper.cli.output import host_option, print_said
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts import setup_of, written

_host_option = host_option("The host that you start yourself.")
_profile_option = click.option(
    "--profile", metavar="NAME", help="For DSH, the profile in $DSH_HOME or else in ~/.dsh: web (default) or desktop."
)


@click.group()
def plugin() -> None:
    """Add our plugin to a host that you start yourself, for `run --attach`, or take it out.

    \b
    Example:
      watchkeeper plugin install && watchkeeper run --attach
    """


@plugin.command()
@_host_option
@_profile_option
def install(host: str, profile: str | None) -> None:
    """Have the host load our plugin. The rest of its settings stay as they are.

    A host has one supervisor. While it is in use under another home, it is not taken over.

    \b
    Example:
      watchkeeper plugin install --profile desktop
    """
    print_said(setup_of(host).install(Home.locate(), _checked(host, profile)))


@plugin.command()
@_host_option
@_profile_option
def remove(host: str, profile: str | None) -> None:
    """Undo `plugin install`.

    \b
    Example:
      watchkeeper plugin remove
    """
    print_said(setup_of(host).remove(Home.locate(), _checked(host, profile)))


@plugin.command()
@_host_option
def path(host: str) -> None:
    """Print the plugin's directory, for a host that adds plugins with a command of its own.

    \b
    Example:
      dsh plugin --profile web add "$(watchkeeper plugin path)"
    """
    if (package := setup_of(host).package) is None:
        raise UserError(f"{written(host)} takes the plugin only from `watchkeeper plugin install --host {host}`.")
    click.echo(os.fsencode(package))


@plugin.command()
def home() -> None:
    """Print watchkeeper's home. A plugin that `dsh plugin add` has added asks this.

    \b
    Example:
      ls "$(watchkeeper plugin home)"
    """
    click.echo(os.fsencode(Home.locate().root))


def _checked(host: str, profile: str | None) -> str | None:
    if profile is not None and profile.lower() not in (known := setup_of(host).profiles):
        has = f"only {', '.join(known)}" if known else "no profiles"
        raise click.BadParameter(f"{written(host)} has {has}.", param_hint="--profile")
    return profile and profile.lower()
