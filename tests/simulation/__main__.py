"""`make simulate SEEDS=10000` plays that many nights. `make simulate SEED=7` tells the story of one."""

import gc
import multiprocessing
import sys
import time

import click

from tests.simulation.run import play, report, story


def _outcome(seed):
    night, broken = play(seed)
    return seed, broken, sum(len(commits) for *_, commits in night.rig.committed)


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=1000, help="How many nights to play.")
@click.option("--first", type=int, default=0, help="The first seed.")
@click.option("--seed", type=int, help="Play only this one, and tell its story.")
def main(seeds, first, seed):
    if seed is not None:
        night, broken = play(seed)
        click.echo(f"{story(night)}\n{report(seed, broken) if broken else 'Every promise was kept.'}")
        sys.exit(bool(broken))
    failed, inputs, began = 0, 0, time.monotonic()
    gc.freeze()
    gc.set_threshold(50_000)  # collecting less often saves a seventh of a night's time
    with multiprocessing.get_context("fork").Pool() as pool:
        for each, broken, count in pool.imap(_outcome, range(first, first + seeds), chunksize=10):
            inputs, failed = inputs + count, failed + bool(broken)
            if broken:
                click.echo(report(each, broken))
            if (each - first + 1) % 1000 == 0:
                click.echo(f"{each - first + 1:,} played", err=True)
    click.echo(f"{seeds:,} nights, {inputs:,} inputs, {time.monotonic() - began:.0f} s: {failed} broke a promise.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
