"""What supervision costs each real host: turns of a bare one and a supervised one, in short rounds by turns."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from statistics import mean
from typing import NamedTuple

from benchmarks import texts
from benchmarks.measuring import figure, percentile, ratio_within, table, typical
from benchmarks.players import Codex, Dsh, Opencode
from watchkeeper.demo.model import Reply

_STEPS = 500
_FEWEST_ROUNDS = 8


class _Plan(NamedTuple):
    player: type
    turns: int  # in a round
    short_s: float  # for all rounds on that history
    long_s: float


# DSH is held to the closest figure, so it gets the most time.
_PLANS = {"DSH": _Plan(Dsh, 10, 45, 60), "opencode": _Plan(Opencode, 4, 20, 25), "Codex": _Plan(Codex, 5, 10, 15)}


class _Round(NamedTuple):
    """Seconds a turn."""

    wall: float
    host_cpu: float
    supervisor_cpu: float


def _long_session(player):
    session, notes = player.lab.open_session(), player.lab.work / "notes.txt"
    notes.write_text(texts.source_code()[:400])
    # Each with its own limit, or the brake would stop them.
    reads = (Reply("Reading the notes.", tools=[player.reading(notes, 500 + n)]) for n in range(_STEPS - 1))
    player.play(session, 1, [*reads, Reply("Done.")])
    return session


def _round(player, session, turns):
    before = player.cpu_seconds()
    wall = player.turn_seconds(session, turns)
    return _Round(wall, *((now - then) / (turns + 1) for then, now in zip(before, player.cpu_seconds(), strict=True)))


def _paired_rounds(players, turns, seconds, new_session, rounds_in_a_session):
    """Each player's rounds. They take turns to go first, so that a drift of the machine hits both alike."""
    results, end = {player: [] for player in players}, time.monotonic() + seconds
    for number in takewhile(lambda done: done < _FEWEST_ROUNDS or done % 2 or time.monotonic() < end, count()):
        if number % rounds_in_a_session == 0:
            sessions = {player: new_session(player) for player in players}
        for player in reversed(players) if number % 2 else players:
            results[player].append(_round(player, sessions[player], turns))
    return results.values()


def _row(bare, ours):
    bare_rates, our_rates = ([1 / each.wall for each in rounds] for rounds in (bare, ours))
    cpu = ([each.host_cpu for each in bare], [each.host_cpu for each in ours], [each.supervisor_cpu for each in ours])
    rates = typical(bare_rates), typical(our_rates), ratio_within(our_rates, bare_rates)
    return len(bare), *rates, *(figure(mean(seconds) * 1e3) for seconds in cpu)


def _measure(host, plan):
    with plan.player(supervised=False) as bare, plan.player(supervised=True) as ours, ThreadPoolExecutor() as both:
        players = bare, ours
        long = dict(zip(players, both.map(_long_session, players), strict=True))  # it also warms them up
        ours.hook_ms.clear()
        short = _paired_rounds(players, plan.turns, plan.short_s, lambda player: player.lab.open_session(), 2)
        forks = _paired_rounds(players, plan.turns, plan.long_s, lambda player: player.fork(long[player]), 10)
    table(
        f"Turns a second on real {host}, and CPU ms a turn. The ratio has its 95% confidence interval.",
        ("History", "Rounds", "Bare", "Supervised", "Ratio", "Bare CPU", "Supervised CPU", "watchkeeper's CPU"),
        [("short", *_row(*short)), (f"{_STEPS} steps", *_row(*forks))],
    )
    if ours.hook_ms:
        table(
            f"How long {host} waited for our hooks, by its own account.",
            ("Hook", "Calls", "p50 ms", "p99 ms"),
            [(event, len(ms), percentile(ms, 0.5), percentile(ms, 0.99)) for event, ms in ours.hook_ms.items()],
        )


def turns():
    for host, plan in _PLANS.items():
        _measure(host, plan)
