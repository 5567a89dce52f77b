"""`login` and `pass`."""

import click

from watchkeeper.cli import api
from watchkeeper.cli.output import json_option, print_json, safe
from watchkeeper.home import Home
from watchkeeper.hosts import written
from watchkeeper.passes import Passes


@click.command()
@json_option
def login(as_json: bool) -> None:
    """Print the addresses that log a browser in to the dashboard and to a host's own page.

    Keep them out of files: a sandboxed agent can read any file of yours.

    \b
    Example:
      watchkeeper login
    """
    addresses = api.call("POST", "/api/login")
    if as_json:
        print_json(addresses)
    else:
        click.echo(f"Dashboard: {addresses.pop('dashboard')}")
        for host, page in addresses.items():
            if page:
                click.echo(safe(f"{written(host)}: {page}"))
        for host, health in api.call("GET", "/api/health")["hosts"].items():
            if not (health or addresses[host]):
                click.echo(f"{written(host)}: not connected")


@click.command("pass")
def pass_() -> None:
    """Print a new pass, with which a program of yours can act through the API.

    Keep it out of files: a sandboxed agent can read any file of yours.

    \b
    Example:
      TOKEN=$(watchkeeper pass)
    """
    click.echo(Passes(Home.locate()).make())
