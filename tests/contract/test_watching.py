"""What is reported as it happens."""

import threading

import pytest

from actors.host import HostError, HostUnavailable
from machines import asking
from machines.effects import PassAnswer, Reopen
from machines.events.inputs import (
    Rejoined,
    RequestClosed,
    RequestOpened,
    SessionSeen,
    StepAsked,
    StepFinished,
    TodosWritten,
    TurnEnded,
    TurnFailed,
    TurnStarted,
    WaitStarted,
)
from machines.failures.signals import BROKEN_REPLY
from tests.contract.scenes import (
    busy,
    finished,
    flag_in,
    heard,
    held,
    message,
    set_inbox,
    start,
    waiting,
)
from tests.world import until
from watchkeeper.demo.model import Reply, ToolCall, bash, todos

pytestmark = pytest.mark.anyio


async def test_a_turn_is_reported_in_order(world):
    session = await finished(world, bash("true", input_tokens=50_000), Reply("done"))
    seen = world.seen
    assert seen.kinds(session)[:2] == ["SessionSeen", "Rejoined"]
    assert [kind for kind in seen.kinds(session, 2) if kind != "SessionSeen"] == [
        "PersonSpoke",
        "TurnStarted",
        *["StepAsked", "StepFinished"] * 2,
        "TurnEnded",
    ]
    first, second = seen.of(session, StepAsked)
    assert (first.by_person, second.by_person, second.turn, second.step) == (True, False, 1, 2)
    assert (second.model, second.window_tokens, second.compaction_point) == (
        world.main_model,
        1_000_000,
        world.compaction_points[world.main_model],
    )
    assert 50_000 <= second.used_tokens < 51_000
    step = seen.of(session, StepFinished)[0]
    assert (step.prompt_tokens, step.tools, step.cut) == (50_000, (world.shell,), False)
    named = seen.of(session, SessionSeen)[-1]
    assert (named.title, named.directory) == ("TASK!", world.directory)
    assert not any(item.late for item in seen.log[session])


async def test_a_failure_carries_what_the_provider_said(world):
    session = await finished(world, Reply("Slow down", status=429, headers={"retry-after": "12"}))
    failure = world.seen.of(session, TurnFailed)[0].failure
    assert (failure.guess, failure.status) == ("rate-limit", 429)
    assert ((failure.wait_s, failure.message) == (12, "Slow down")) == world.can.whole_errors


async def test_the_output_limit_fails_a_turn_only_if_it_cut_the_last_step(world):
    session = await finished(world, Reply("cu", stop_reason="max_tokens"))
    assert (await world.seen.ended(session)).failure.code == "MAX_TOKENS"

    release = threading.Event()
    world.model.script(Reply("cu", stop_reason="max_tokens", hold=release), session=session)
    await world.say(session, "again")
    await until(lambda: len(world.model.requests(session=session)) == 2)
    await world.say(session, "go on", steer=True)
    release.set()
    assert (await world.seen.ended(session, 2)).outcome == "completed"


async def test_subagents_are_never_reported(world):
    before = set(world.seen.log)
    session = await start(world, Reply(tools=[ToolCall("subagent", {"description": "child", "prompt": "work"})]))
    child = await until(lambda: next((r.session for r in world.model.requests() if r.session != session), None))
    await until(lambda: any(child in world.news_in(r) for r in world.model.requests(session=session)))
    assert set(world.seen.log) - before == {session}
    assert (await world.host.facts(child)).subagent


async def test_a_reply_that_broke_off_is_told_from_one_that_never_began(world):
    broken, unbegun = [await finished(world, Reply("Half", fault=fault)) for fault in ("eof", "queued")]
    failed = await world.seen.ended(broken)
    assert (failed.failure.guess, BROKEN_REPLY in failed.failure.signals, failed.silent) == ("transport", True, False)
    failed = await world.seen.ended(unbegun)
    assert (BROKEN_REPLY in failed.failure.signals, failed.silent) == (False, True)


async def test_a_turn_is_the_persons_only_if_their_message_started_it(world):
    session = await finished(world)
    await set_inbox(world, session, message("NOTE!"), wake=True)
    await world.seen.ended(session, 2)
    assert [turn.by_person for turn in world.seen.of(session, TurnStarted)] == [True, False]


@pytest.mark.needs("queue", "wakes")
async def test_a_queued_message_starts_a_turn_of_the_persons_and_a_job_does_not(world):
    flag = flag_in(world)
    session, release = await busy(world, Reply("done"), Reply("done"), first=world.job(flag))
    await world.say(session, "QUEUED!")
    release.set()
    await world.seen.ended(session, 2)
    await set_inbox(world, session, message("NOTE!"), wake=True)
    await world.seen.ended(session, 3)
    flag.touch()
    await world.seen.ended(session, 4)
    assert [turn.by_person for turn in world.seen.of(session, TurnStarted)] == [True, True, False, False]


@pytest.mark.needs("gate")
async def test_a_message_that_was_left_waiting_does_not_make_our_turn_the_persons(world):
    session = await held(world)
    world.seen.hold = lambda *_: False
    assert (await set_inbox(world, session, wake=True)).woke
    await world.seen.ended(session, 2 + world.can.queue)
    assert not world.seen.of(session, TurnStarted)[1].by_person
    assert heard(world, session) == ["TASK!", "STEER!", "QUEUED!"]


@pytest.mark.parametrize("on", ["question", "approval"])
async def test_a_wait_is_named_also_at_first_contact(world, on):
    session = await waiting(world, on)
    assert (await world.seen.next(session, WaitStarted)).on == on
    await world.leave()
    del world.seen.log[session]
    await world.join()
    rejoined = world.seen.log[session][-1]
    assert (rejoined.turn, rejoined.turn_open, rejoined.waiting_on, rejoined.ending) == (1, True, on, None)
    await world.stop(session)
    assert (await world.seen.ended(session)).outcome == "cancelled"


REPLIES = {
    "approval": asking.Reply(verdict="deny"),
    "question": asking.Reply(verdict="answer", choices=(asking.Choice(text="THIS!"),)),
}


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


async def test_a_cancelled_approval_ends_the_wait_before_the_next_step(world):
    session = await waiting(world, "approval", cancelled=True)
    await world.seen.ended(session)
    kinds = [kind for kind in world.seen.kinds(session) if kind.startswith(("Wait", "StepAsked"))]
    assert kinds == ["StepAsked", "WaitStarted", "WaitEnded", "StepAsked"]


async def test_a_session_that_we_open_is_reported_and_starts_nothing(world):
    session = await world.host.open_session(world.directory, "A title")
    seen = world.seen.of(session, SessionSeen)[-1]
    assert (seen.title, seen.directory, world.seen.of(session, Rejoined)[0].turn) == ("A title", world.directory, 0)
    assert not world.model.requests(session=session)


async def test_a_session_that_does_not_exist_is_an_error(world):
    assert await world.host.facts("no-such-session") is None
    with pytest.raises(HostError, match="no-such-session"):
        await world.host.history("no-such-session")
    with pytest.raises(HostError, match="no-such-session"):
        await set_inbox(world, "no-such-session", message("x"))


async def test_calls_say_not_now_while_the_host_is_away(world):
    assert world.host.reaches("any")
    await world.leave()
    assert not world.host.reaches("any")
    with pytest.raises(HostUnavailable):
        await world.host.perform("any", Reopen(id="r"))
    with pytest.raises(HostUnavailable):
        await world.host.facts("any")


async def test_what_a_turn_leaves_undone_is_reported(world):
    session = await finished(world, todos(["Lexer"], ["Parser", "Docs"]), Reply("done"))
    [written], [ended] = world.seen.of(session, TodosWritten), world.seen.of(session, TurnEnded)
    assert (written.open, written.next) == (2, "Parser")
    assert ended.running.process == world.seen.of(session, Rejoined)[0].running.process != ""


@pytest.mark.needs("jobs")
async def test_what_a_turn_leaves_running_is_reported(world):
    serve = ToolCall("bash", {"command": "sleep 600", "description": "Serve", "run_in_background": True})
    session = await finished(world, Reply(tools=[serve]), Reply("done"))
    assert len((await world.seen.ended(session)).running.jobs) == 1
