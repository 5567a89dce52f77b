"""Things that cross on their way between the person, DSH and us. Nights of the simulation found each."""

from unittest import mock

import pytest
import trio

from machines.events import decisions as d
from machines.events import inputs as i
from machines.usage import Usage
from tests.actors.shift import on_shift, slow_down
from tests.machines.story import HOUR, policy
from tests.simulation.dsh import Refusal
from tests.simulation.session import BACKUP, MAIN, PROJECT, TEXT_ONLY, text_of
from watchkeeper.demo.script import Reply, bash

pytestmark = pytest.mark.trio

FULL = bash("sleep 1", input_tokens=900_000)


def read(shift, session):
    return [text_of(message) for message in shift.dsh.sessions[session].all("user/message")]


async def leave(shift):
    shift.kill_supervisor()
    await shift.until(lambda: not shift.plugin.socket)


async def write_note(shift, session, text):
    await shift.supervisor.tell_chain(session, i.NoteWritten(at=shift.agenda.now(), note=f"wk-{text}", text=text))
    await shift.until(lambda: shift.reader.notes(session)[-1].status == "delivered")


@pytest.mark.parametrize("end", ["kill", "quit"])
async def test_a_note_that_a_dying_step_had_claimed_is_read_before_one_that_still_waited(autojump_clock, tmp_path, end):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(bash("sleep 5"))
        await shift.reaches(session, "running")
        await write_note(shift, session, "first")
        agent, real = shift.dsh.sessions[session], shift.plugin.holds
        shift.plugin.holds = lambda *_: iter([HOUR])  # the next step claims the note, and gets no further
        await shift.until(lambda: not agent.waiting)
        await write_note(shift, session, "second")
        shift.plugin.holds = real
        await leave(shift)
        shift.dsh.kill(max) if end == "kill" else shift.dsh.quit()
        shift.start_dsh()
        shift.scripts[session].append(bash("sleep 5"))
        shift.dsh.say(session, "Go on")  # before we can put the inbox right
        await shift.start()
        await shift.finishes(session)
        assert [text for text in read(shift, session) if text in ("first", "second")] == ["first", "second"]


async def handed_off_and_left(shift, *, successor_has):
    """The old session and its successor, with the supervisor down."""
    old = shift.dsh.create(PROJECT).id if successor_has == "a task to come" else shift.begin(FULL)
    set_inbox = shift.plugin.op_setInbox

    def not_for_the_successor(**arguments):
        if arguments["takesOver"] and successor_has != "worked":
            raise Refusal("Not yet.", "not-now")
        return set_inbox(**arguments)

    with mock.patch.object(shift.plugin, "op_setInbox", not_for_the_successor):
        if successor_has == "a task to come":
            await shift.supervisor.host().introduce(old)
            for command in (i.HandoffAsked(at=shift.agenda.now()), i.TaskGiven(at=shift.agenda.now(), text="Task")):
                await shift.supervisor.command(old, command)
        await shift.until(lambda: shift.plugin.retired)
        await trio.sleep(10)
        await leave(shift)
    return old, shift.plugin.retired[old]


@pytest.mark.parametrize("successor_has", ["its brief to come", "a task to come", "worked"])
class TestAMessageToTheOldSessionAndAStopOfItsSuccessor:
    @pytest.mark.parametrize("set_back_s", [0, HOUR])
    async def test_a_later_stop_stands_and_the_message_waits_in_the_successor(
        self, autojump_clock, tmp_path, successor_has, set_back_s
    ):
        async with on_shift(tmp_path) as shift:
            old, successor = await handed_off_and_left(shift, successor_has=successor_has)
            before = read(shift, successor)
            shift.dsh.say(old, "More")
            await trio.sleep(1)
            shift.agenda.jump(-set_back_s)
            shift.dsh.stop(successor)
            await shift.start()
            await trio.sleep(HOUR)
            assert (read(shift, successor), shift.dsh.sessions[old].waiting) == (before, [])
            shift.dsh.say(successor, "Go on")
            await shift.until(lambda: {"More", "Go on"} <= set(read(shift, successor)))

    @pytest.mark.parametrize("set_back_s", [0, HOUR])
    async def test_a_later_message_ends_the_stop(self, autojump_clock, tmp_path, successor_has, set_back_s):
        async with on_shift(tmp_path) as shift:
            old, successor = await handed_off_and_left(shift, successor_has=successor_has)
            shift.dsh.stop(successor)
            await trio.sleep(1)
            shift.agenda.jump(-set_back_s)
            shift.dsh.say(old, "More")
            await shift.start()
            await shift.until(lambda: "More" in read(shift, successor))


async def test_a_message_whose_turn_the_person_stopped_in_a_handed_off_session_moves_on(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        old, successor = await handed_off_and_left(shift, successor_has="worked")
        await shift.start()
        shift.socket.freeze(1)
        shift.dsh.say(old, "More")
        await trio.sleep(0.1)
        shift.dsh.stop(old)
        await trio.sleep(HOUR)
        waiting = [list(map(text_of, shift.dsh.sessions[name].waiting)) for name in (old, successor)]
        assert (waiting, len(shift.requests[successor])) == ([[], ["More"]], 1)


@pytest.mark.parametrize("held_up_by", ["the disk", "the socket"])
async def test_a_failure_from_before_the_clock_was_set_back_waits_no_longer_for_it(
    autojump_clock, tmp_path, held_up_by
):
    async with on_shift(tmp_path) as shift:
        session = shift.begin()
        await shift.finishes(session)
        await trio.sleep(60)
        if held_up_by == "the disk":
            shift.disk_full = True
        else:
            shift.socket.freeze(8)
        shift.scripts[session].append(slow_down(200))
        shift.dsh.say(session, "More")
        await trio.sleep(7)
        shift.agenda.jump(-HOUR)
        await trio.sleep(100)
        shift.disk_full = False
        await trio.sleep(80)
        assert shift.phase(session) == "backing-off"
        await trio.sleep(60)
        assert (shift.phase(session), len(shift.requests[session])) == ("idle", 3)


async def test_a_stop_while_we_are_down_cancels_the_retry(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(60))
        await shift.reaches(session, "backing-off")
        await leave(shift)
        shift.dsh.stop(session)
        shift.dsh.kill(min)
        shift.start_dsh()
        await shift.start()
        await trio.sleep(HOUR)
        assert (shift.phase(session), len(shift.requests[session])) == ("idle", 1)


@pytest.mark.parametrize("set_back_s", [0, HOUR])
@pytest.mark.parametrize("known", [True, False])
async def test_a_turn_that_began_and_died_while_we_were_away_is_reported(autojump_clock, tmp_path, known, set_back_s):
    async with on_shift(tmp_path) as shift:
        session = shift.begin() if known else shift.dsh.create(PROJECT).id
        await trio.sleep(600)
        await leave(shift)
        shift.agenda.jump(-set_back_s)
        shift.scripts[session].append(bash("sleep 100"))
        shift.dsh.say(session, "More")
        await trio.sleep(10)
        shift.dsh.kill(max)
        shift.start_dsh()
        await trio.sleep(2 * HOUR)
        await shift.start()
        await shift.until(lambda: shift.notices(session))
        assert [stop.reason for stop in shift.logged(d.Stopped)] == ["unwatched"]


async def test_so_is_the_round_of_a_goal_that_the_person_set_after_a_stop(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(bash("sleep 100"), Reply("Done", delay_s=100))
        await shift.until(lambda: shift.logged(i.StepFinished))
        shift.dsh.stop(session)
        await shift.reaches(session, "idle")
        await leave(shift)
        shift.dsh.set_goal(shift.dsh.sessions[session], "Ship", 3)
        await trio.sleep(10)
        shift.dsh.kill(max)
        shift.start_dsh()
        await shift.start()
        await shift.reaches(session, "stopped")


async def test_so_is_one_whose_steps_a_full_disk_kept_out_of_the_log(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        await trio.sleep(600)
        shift.disk_full = True
        shift.agenda.jump(-HOUR)
        session = shift.begin(bash("sleep 100"))
        await trio.sleep(10)
        shift.dsh.kill(max)
        shift.start_dsh()
        await trio.sleep(10)  # it connects again, to a supervisor that has the turn only in its memory
        await leave(shift)
        await trio.sleep(2 * HOUR)
        shift.disk_full = False
        await shift.start()
        await shift.reaches(session, "stopped")


async def test_no_step_counts_twice_when_a_crash_takes_our_place_in_a_log_whose_clock_went_back(
    autojump_clock, tmp_path
):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(bash("sleep 5"), bash("sleep 100"))
        await trio.sleep(2)
        shift.agenda.jump(-HOUR)
        await trio.sleep(10)
        shift.dsh.say(session, "Lost")
        await trio.sleep(0.1)
        shift.dsh.kill(min)
        shift.start_dsh()
        await shift.finishes(session)
        assert len(shift.logged(i.StepFinished)) == len(shift.requests[session])


async def test_a_stated_wait_outlasts_a_turn_that_the_death_of_dsh_cut(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        session = shift.begin(slow_down(100), Reply("Done", delay_s=5))
        await shift.reaches(session, "backing-off")
        shift.dsh.say(session, "Try now")
        await trio.sleep(1)
        shift.dsh.kill(max)
        shift.start_dsh()
        await shift.finishes(session)
        failed, _, resumed = shift.requests[session]
        assert 100 <= resumed - failed < 101


async def test_a_stated_wait_holds_on_the_way_back_from_a_fallback_that_refuses(autojump_clock, tmp_path):
    async with on_shift(tmp_path, policy(fallback_models=(BACKUP,), switch_after=1)) as shift:
        session = shift.begin(slow_down(100), Reply("Invalid API key", status=401))
        await shift.finishes(session)
        failed, refused, back = shift.requests[session]
        assert refused - failed < 10 < 100 <= back - failed


async def test_so_does_one_that_was_stated_before_we_knew_the_model(autojump_clock, tmp_path):
    async with on_shift(tmp_path) as shift:
        await leave(shift)
        session = shift.begin(slow_down(100), Reply("Done", delay_s=5))
        await trio.sleep(1)
        await shift.start()
        shift.dsh.say(session, "Try now")
        await trio.sleep(1)
        shift.dsh.kill(max)
        shift.start_dsh()
        await shift.finishes(session)
        assert shift.requests[session][2] - shift.requests[session][0] >= 100


async def test_a_fallback_that_has_stated_a_wait_is_passed_over_until_then(autojump_clock, tmp_path):
    async with on_shift(tmp_path, policy(fallback_models=(TEXT_ONLY,), switch_after=1)) as shift:
        session = shift.begin(Reply("Overloaded", status=503), slow_down(400), bash("sleep 1"), slow_down(12))
        await shift.finishes(session)
        assert [switch.to for switch in shift.logged(d.ModelSwitchRequested)] == [TEXT_ONLY, MAIN]


@pytest.mark.parametrize("known", [True, False])
async def test_a_first_message_whose_turn_a_crash_took_is_answered(autojump_clock, tmp_path, known):
    async with on_shift(tmp_path) as shift:
        session = await shift.supervisor.host().open_session(PROJECT) if known else shift.dsh.create(PROJECT).id
        await shift.reaches(session, "idle" if known else None)
        await leave(shift)
        shift.dsh.say(session, "Task")
        before_turn = next(each["seq"] for each in shift.dsh.sessions[session].events if each["type"] == "turn/start")
        shift.dsh.kill(lambda low, _: max(low, before_turn))
        shift.start_dsh()
        await shift.start()
        await shift.finishes(session)
        assert read(shift, session) == ["Task"]


@pytest.mark.parametrize("handoffs", [1, 2])
async def test_what_an_old_session_is_billed_comes_once_out_of_its_chains_budget(autojump_clock, tmp_path, handoffs):
    async with on_shift(tmp_path, policy(budget={"usd": 5})) as shift:
        old = live = shift.begin()
        for _ in range(handoffs):
            await shift.finishes(live)
            await shift.supervisor.command(live, i.HandoffAsked(at=shift.agenda.now()))
            await shift.reaches(live, "handed-off")
            live = shift.supervisor.live_end(live)
        await shift.finishes(live)
        before = shift.reader.state(live).meter.spent_tokens
        usage = Usage(model="other/model", input=700, output=7, listed_usd=6)
        late = i.Spent(at=shift.agenda.now(), purpose="subagent", usage=usage)
        await shift.supervisor.watchers[shift.supervisor.host().name].observe(old, late)
        await shift.supervisor.caught_up(old)
        await leave(shift)
        await shift.start()
        shift.dsh.say(live, "More")
        await shift.reaches(live, "stopped")
        state = shift.reader.state(live)
        assert (state.stop.reason, state.chain.spending.by_model[usage.model]) == ("money-budget", usage)
        assert state.meter.spent_tokens == before + 707
        assert shift.logged(i.Spent).count(late) == 1
