"""The benchmarks compare like with like only while the supervisor does what their workload expects."""

import math

import anyio

from actors.clock import now_ms
from benchmarks import playing
from benchmarks.workload import Chain
from machines.events.inputs import NoteWritten, TurnFailed, WaitStarted
from watchkeeper.home import Home


def test_the_supervisor_stores_the_events_that_the_peers_are_given(tmp_path, monkeypatch):
    monkeypatch.setattr(playing, "_RUN_S", math.inf)
    chains = [Chain(seed, now_ms() - 3_600_000).work(300) for seed in range(10)]
    assert {NoteWritten, TurnFailed, WaitStarted} <= {
        type(each.message) for chain in chains for each in chain.exchanges
    }
    result = anyio.run(playing.play, Home(tmp_path).create(), chains, playing.Meter())
    assert result.events == sum(chain.size for chain in chains)
