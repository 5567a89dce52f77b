"""Plays one seed on trio's virtual clock, and tells its story if asked."""

import logging
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import trio
import trio.testing
from trio._core import _run as scheduler

from machines.events.codec import encode_event
from machines.events.system import SYSTEM
from tests.simulation.night import Night
from tests.simulation.promises import breaches
from tests.simulation.rig import Rig

_IN_MEMORY = Path("/dev/shm")


@contextmanager
def seeded_scheduler(seed):
    """trio shuffles the tasks that are ready. This is the switch that it keeps for Hypothesis."""
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True
    scheduler._r.seed(seed)
    try:
        yield
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = False


@contextmanager
def _exceptions_logged(errors):
    def keep(record):
        if record.exc_info:
            errors.append("".join(traceback.format_exception(record.exc_info[1])))

    handler = logging.Handler()
    handler.emit = keep
    with mock.patch.object(logging.root, "handlers", [handler]):
        yield


async def _play(night, directory):
    async with Rig.around(directory, night.model, night.policy()) as rig:
        await night.play(rig)
        return breaches(night)


def play(seed):
    """The night, and the promises that it broke."""
    night, clock = Night(seed), trio.testing.MockClock(autojump_threshold=0)
    with (
        tempfile.TemporaryDirectory(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None) as directory,
        seeded_scheduler(seed),
        _exceptions_logged(night.errors),
    ):
        try:
            return night, trio.run(_play, night, Path(directory), clock=clock)
        except Exception as error:
            return night, ["".join(traceback.format_exception(error))]


def report(seed, broken):
    return "\n  ".join([f"Seed {seed} broke a promise. See its story with: make simulate SEED={seed}", *broken])


def story(night):
    """What was done and what was logged, in order, and then DSH's own logs."""
    lines = [(act.at, f"** {act.kind} {act.session or ''} {act.detail or ''}") for act in night.acts]
    for at, _, commits in night.rig.committed:
        for cause, decisions, state in commits:
            lines.append((at, f"{'' if state.session == SYSTEM else state.session[:12]} {_short(cause)}"))
            lines += [(at, f"      -> {_short(decision)}") for decision in decisions]
    told = [f"{at:9.3f} {line}" for at, line in sorted(lines, key=lambda line: line[0])]
    for name, session in night.rig.dsh.sessions.items():
        told += [f"{name[:12]} {event['seq']} {event['type']} {str(event['data'])[:150]}" for event in session.events]
    return "\n".join(told)


def _short(event):
    return encode_event(event).decode().replace('"', "").removeprefix("{type:")[:240]
