"""Interleaved rounds, and how their figures are printed."""

import gc
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

_RESAMPLES = 2000
_forked_work = None


def rounds(count, contenders):
    """Each contender's results, one a round. The order is shuffled, so that a slow minute hits them all alike."""
    results = {name: [] for name in contenders}
    for _ in range(count):
        for name in random.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


def forked(work, *arguments):
    """A contender that calls `work(directory, *arguments)` in a fresh process, on an empty directory."""

    def contender():
        global _forked_work
        with (
            tempfile.TemporaryDirectory(prefix="watchkeeper-bench-") as directory,
            ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child,
        ):
            _forked_work = lambda: work(Path(directory), *arguments)  # noqa: E731  inherited, so nothing is pickled
            return child.submit(_do_forked_work).result()

    return contender


def _do_forked_work():
    gc.collect()  # this touches the inherited workload, so that its pages are not copied on the clock
    gc.freeze()
    return _forked_work()


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


class Cost(NamedTuple):
    seconds: float
    peak_mib: float
    cpu_seconds: float | None = None


# A child's peak memory starts at that of its parent, so the command is started from a small process.
_SPAWN = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), sum(usage[:2]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def process_cost(command, environ):
    done = subprocess.run(
        [sys.executable, "-S", "-c", _SPAWN, *map(str, command)], env=environ, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


def figure(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def typical(values, scale=1):
    return figure(median(values) * scale)


def ratio(these, those):
    """The median of the same-round ratios, with the lowest and the highest."""
    ratios = [this / that for this, that in zip(these, those, strict=True)]
    return f"{figure(median(ratios))}x ({figure(min(ratios))} to {figure(max(ratios))})"


def ratio_within(these, those):
    """The geometric mean of the same-round ratios, with its 95% confidence interval by the bootstrap."""
    ratios = [this / that for this, that in zip(these, those, strict=True)]
    means = [geometric_mean(random.choices(ratios, k=len(ratios))) for _ in range(_RESAMPLES)]
    return f"{geometric_mean(ratios):.3f}x ({percentile(means, 0.025):.3f} to {percentile(means, 0.975):.3f})"


def table(title, headings, rows):
    """As Markdown, ready for the docs."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    print(f"\n{title}\n", lines[0], "|---" * len(headings) + "|", *lines[1:], sep="\n", flush=True)
