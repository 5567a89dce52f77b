"""The short form of `make chaos`, and proof that its checks can fail."""

import copy

import pytest
from msgspec.structs import replace

from machines.events.decisions import Stopped
from machines.session import states
from tests.chaos import promises
from tests.chaos.night import BLOWS, survive
from tests.chaos.records import Message, Turn

pytestmark = pytest.mark.dsh


@pytest.fixture(scope="module")
def morning():
    return survive(seed=1, sessions=6, blows=len(BLOWS), step_s=0.2, pause_s=1)


def test_the_promises_hold_through_one_blow_of_each_kind(morning):
    assert morning.broken == []
    assert len(morning.blows) == len(BLOWS)
    figures = promises.figures(morning.evidence)
    assert figures["resumes"] and figures["notes acknowledged"]


def test_a_breach_of_each_promise_is_found(morning):
    def found(spoil):
        evidence = copy.deepcopy(morning.evidence)
        chain = evidence.chains[0]
        spoil(evidence, chain, evidence.turns[evidence.sessions[chain.root][-1]])
        return " ".join(promises.broken(evidence))

    def stop(evidence, chain, _):
        evidence.states[chain.root] = replace(
            evidence.states[chain.root], current=states.Stopped(why=Stopped(reason="rule"))
        )

    resume, brief = Message("wk-r", "resume", ""), Message("wk-b", "brief", "")
    assert "is in no chain" in found(lambda evidence, *_: evidence.turns.update(twin=[Turn()]))
    assert "briefs" in found(lambda _, __, turns: turns[-1].messages.append(brief))
    assert "wk-r was read 2 times" in found(lambda _, __, turns: turns[-1].messages.extend([resume, resume]))
    assert "is not in the log" in found(lambda _, chain, __: chain.notes.update({"NOTE-lost!": True}))
    assert "ended with 'completed'" in found(lambda _, __, turns: turns.append(Turn("completed", 0, [resume])))
    assert "neither resumed nor reported" in found(lambda _, __, turns: setattr(turns[-1], "end", "error"))
    assert "no good reason" in found(stop)
