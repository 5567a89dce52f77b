"""`make chaos`."""

import random
import time
from pathlib import Path

import click

from tests.chaos.night import BLOWS, TOGETHER, survive
from tests.chaos.promises import figures
from tests.labs import LABS


@click.command()
@click.option("--host", type=click.Choice(list(LABS)), default="dsh", show_default=True)
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), help="Default: a random one.")
@click.option("--sessions", type=click.IntRange(1), default=20, show_default=True)
@click.option("--blows", type=click.IntRange(1), default=100, show_default=True, help="Signals to either process.")
@click.option("--together", is_flag=True, help="Also kill both at once, as a power cut would.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Copy the home, with the host's data, to this new directory."
)
def main(host, seed, sessions, blows, together, keep):
    """Run sessions on a real host while killing it and the supervisor, then check the promises against its records."""
    if keep and keep.exists():
        raise click.BadParameter(f"{keep} exists already.", param_hint="--keep")
    click.echo(f"seed {seed}")
    start = time.monotonic()
    kinds = [*BLOWS, TOGETHER] if together else BLOWS
    # The pace keeps the steps per second the same for any number of sessions.
    morning = survive(
        host=host,
        seed=seed,
        sessions=sessions,
        blows=blows,
        kinds=kinds,
        step_s=sessions / 8,
        keep=keep,
        say=click.echo,
    )
    for name, value in {"blows": dict(morning.blows), **figures(morning.evidence)}.items():
        click.echo(f"{name}: {value}")
    for breach in morning.broken:
        click.echo(f"BROKEN {breach}")
    click.echo(f"seed {seed}: {len(morning.broken)} broken promises, in {time.monotonic() - start:.0f} s")
    raise SystemExit(bool(morning.broken))


main()
