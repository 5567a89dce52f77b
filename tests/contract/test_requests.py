"""Only the person settles a request: in the host, or through a `PassAnswer` that names it."""

import pytest

from machines.asking import Choice, Reply
from machines.effects import PassAnswer
from machines.events.inputs import Rejoined, RequestClosed, RequestOpened
from tests.contract.scenes import waiting

pytestmark = pytest.mark.anyio

REPLIES = {"approval": Reply(verdict="deny"), "question": Reply(verdict="answer", choices=(Choice(text="THIS!"),))}


@pytest.mark.parametrize("on", REPLIES)
async def test_a_request_outlasts_the_link_and_takes_one_answer(world, on):
    session = await waiting(world, on)
    request = (await world.seen.next(session, RequestOpened)).request
    shown = request.command if on == "approval" else request.questions[0].text
    assert (request.kind, shown) == (on, "true" if on == "approval" else "Which?")
    await world.leave()
    await world.join()
    assert world.seen.of(session, RequestOpened)[-1].request == request
    assert world.seen.of(session, Rejoined)[-1].requests == (request.id,)

    await world.host.perform(session, PassAnswer(id="stray", key="another", reply=REPLIES[on]))
    assert not world.seen.of(session, RequestClosed)
    for _ in range(2):
        await world.host.perform(session, PassAnswer(id="answer", key=request.key, reply=REPLIES[on]))
        assert [(each.request, each.how) for each in world.seen.of(session, RequestClosed)] == [(request.id, "relayed")]
    assert (await world.seen.ended(session)).outcome == "completed"


async def test_a_stop_withdraws_a_request(world):
    session = await waiting(world, "approval")
    await world.seen.next(session, RequestOpened)
    await world.stop(session)
    assert (await world.seen.next(session, RequestClosed)).how == "withdrawn"
