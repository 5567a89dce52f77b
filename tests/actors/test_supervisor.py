from contextlib import nullcontext

import pytest
import trio

from actors.session import MAILBOX_SIZE
from eventstore.log import StorageError
from eventstore.replay.check import check
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events import system
from machines.session.decide import take_step
from machines.vocabulary import Reason
from tests.actors.shift import on_shift, slow_down
from tests.machines.story import HOUR, policy
from tests.replays.simulated_stage import SimulatedStage
from watchkeeper.demo.script import Reply, bash

pytestmark = pytest.mark.trio

NO_KEY = Reply("Invalid API key", status=401)
FULL = bash("sleep 1", input_tokens=900_000)


def note(shift, name="wk-note"):
    return i.NoteWritten(at=shift.agenda.now(), note=name, text="Mind the tests")


class TestMailbox:
    async def test_a_full_one_holds_back_its_own_sender_and_loses_nothing(self, autojump_clock, tmp_path, nursery):
        async with on_shift(tmp_path) as shift:
            taken = []

            async def flood():
                for number in range(MAILBOX_SIZE + 50):
                    await shift.supervisor.watchers["dsh"].observe("busy", i.SessionSeen(at=0, title=str(number)))
                    taken.append(number)

            shift.disk_full = True
            nursery.start_soon(flood)
            await trio.sleep(10)
            assert len(taken) == MAILBOX_SIZE
            with pytest.raises(StorageError):
                await shift.supervisor.command("busy", note(shift))
            await shift.supervisor.watchers["dsh"].observe("other", i.SessionSeen(at=0))

            shift.disk_full = False
            await trio.sleep(10)
            assert [int(seen.title) for seen in shift.logged(i.SessionSeen, "busy")] == list(range(MAILBOX_SIZE + 50))


class TestTheGate:
    def answers_among_commits(self, shift):
        """Fills with the gate's answers and the commits of its questions, as they happen."""
        order = []

        def at_boundary(name, cargo):
            if name == "frame-leaves" and "re" in cargo:
                order.append(cargo["value"])
            elif name == "after-commit" and any(isinstance(commit.cause, i.StepAsked) for commit in cargo):
                order.append("commit")

        shift.at_boundary = at_boundary
        shift.plugin.before_tools = lambda session: iter(())
        return order

    async def test_a_step_that_goes_on_is_answered_before_its_commit_and_a_hold_after(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path, policy(handoff={"max_tokens": 100_000})) as shift:
            order = self.answers_among_commits(shift)
            session = shift.begin(bash("sleep 1"), FULL)
            await shift.reaches(session, "handed-off")
            assert order[2:6] == [False, "commit", "commit", True]

    async def test_news_just_ahead_of_a_question_shares_its_commit(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            watcher, at = shift.supervisor.watchers["dsh"], shift.agenda.now()
            await watcher.observe("new", i.TurnStarted(at=at, turn=1))
            await trio.sleep(0.001)
            await watcher.gate("new", i.StepAsked(at=at, turn=1, step=1))
            await shift.supervisor.caught_up("new")
            *_, commits = shift.committed[-1]
            assert [type(commit.cause) for commit in commits][-2:] == [i.TurnStarted, i.StepAsked]

    async def test_an_early_answer_says_when_the_log_lacks_the_turn(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            watcher, at = shift.supervisor.watchers["dsh"], shift.agenda.now()
            await watcher.observe("new", i.TurnStarted(at=at, turn=1))
            assert await watcher.gate("new", i.StepAsked(at=at, turn=1, step=1)) == "unchecked"
            await shift.supervisor.caught_up("new")
            assert await watcher.gate("new", i.StepAsked(at=at, turn=1, step=2)) == "go"

    async def test_a_note_that_is_still_in_the_mail_is_committed_before_the_answer(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            session = shift.begin(bash("sleep 30"))
            await shift.until(lambda: shift.logged(i.StepFinished, session))
            committer = shift.supervisor._committer
            committer.post(committer.actor(session), note(shift))
            await shift.supervisor.watchers["dsh"].gate(session, i.StepAsked(at=shift.agenda.now(), turn=1, step=2))
            assert shift.logged(d.InboxDeclared, session)[-1].messages == ("wk-note",)


class TestABugOfOurs:
    def break_on_failure(self, monkeypatch, session, times):
        left = iter(range(times))

        def faulty(state, cause):
            if state.session == session and isinstance(cause, i.TurnFailed) and next(left, None) is not None:
                raise ZeroDivisionError("planted")
            return take_step(state, cause)

        monkeypatch.setattr("actors.session.take_step", faulty)

    async def test_an_event_of_the_supervisor_that_cannot_be_stored_harms_no_session(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            shift.supervisor.record(system.ActorRestarted(at=0, error="", session="caf\udce9"))
            shift.supervisor.record(system.HostRestarted(at=0, reason=Reason(code="fine")))
            await shift.finishes(shift.begin(slow_down(5)))
            assert [event.reason.code for event in shift.logged(system.HostRestarted)] == ["fine"]

    async def test_the_actor_is_restarted_from_the_log(self, autojump_clock, tmp_path, monkeypatch):
        async with on_shift(tmp_path) as shift:
            session = shift.begin(slow_down(5))
            self.break_on_failure(monkeypatch, session, times=1)
            await shift.finishes(session)
            [restart] = shift.logged(system.ActorRestarted)
            assert (restart.session, restart.error) == (session, "ZeroDivisionError: planted")
            assert shift.supervisor.state(session) == shift.reader.rebuild(session)

    async def test_if_it_recurs_that_session_is_stopped_and_reported_and_others_go_on(
        self, autojump_clock, tmp_path, monkeypatch
    ):
        async with on_shift(tmp_path) as shift:
            broken, sound = shift.begin(slow_down(5)), shift.begin(slow_down(5))
            self.break_on_failure(monkeypatch, broken, times=100)
            await shift.finishes(sound)
            await trio.sleep(HOUR)
            assert [stop.reason for stop in shift.logged(d.Stopped)] == ["bug"]
            [notice] = shift.notices(broken)
            assert "planted" in notice
            assert [text for _, text in shift.alerts] == [notice]

            shift.dsh.say(broken, "Go on")
            await shift.finishes(broken)


class TestAFailedWrite:
    async def test_a_command_is_refused_and_leaves_no_trace(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            session = shift.begin(bash("sleep 30"))
            await shift.reaches(session, "running")
            shift.disk_full = True
            with pytest.raises(StorageError, match=r"log\.db"):
                await shift.supervisor.command(session, note(shift))
            with pytest.raises(StorageError):
                shift.supervisor.pause_all(True)
            shift.disk_full = False
            await shift.finishes(session)
            assert not shift.logged(i.NoteWritten)
            assert not shift.supervisor.all_paused
            assert shift.supervisor.storage_error is None

    async def test_the_gate_stays_open_and_supervision_returns_with_the_space(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            shift.disk_full = True
            session = shift.begin(bash("sleep 0", input_tokens=600_000), bash("sleep 0"), slow_down(5))
            await trio.sleep(60)
            first, *_, last = shift.requests[session]
            assert (len(shift.requests[session]), last - first < 1) == (3, True)
            assert shift.supervisor.storage_error
            assert shift.phase(session) is None

            shift.disk_full = False
            await shift.finishes(session)
            assert len(shift.logged(i.StepFinished)) == 3
            assert len(shift.logged(d.ResumeRequested)) == 1


class TestAlerts:
    async def test_a_failed_one_is_retried_across_a_restart_and_blocks_nothing(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            tries = []

            async def fail_twice():
                tries.append(shift.agenda.elapsed)
                if len(tries) <= 2:
                    raise OSError("No route")

            shift.before_alert = fail_twice
            session = shift.begin(NO_KEY)
            await shift.until(lambda: shift.logged(d.AlertPostponed) and shift.notices(session))
            assert not shift.alerts
            shift.kill_supervisor()
            await shift.start()
            await trio.sleep(HOUR)
            assert [round(at - tries[0]) for at in tries] == [0, 10, 40]
            assert [text for _, text in shift.alerts] == shift.notices(session)

    async def test_one_that_hangs_does_not_hold_up_its_session(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            shift.before_alert = trio.sleep_forever
            session = shift.begin(NO_KEY)
            await shift.until(lambda: shift.notices(session))
            await shift.supervisor.command(session, i.ResumeAsked(at=shift.agenda.now()))
            await shift.finishes(session)

    async def test_a_host_that_stays_down_gives_one_alert_and_one_notice(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            done, cut = shift.begin(), shift.begin(bash("sleep 100"))
            await trio.sleep(5)
            shift.dsh.kill(max)
            await trio.sleep(110)
            assert not shift.alerts
            await trio.sleep(HOUR)
            shift.start_dsh()
            await shift.finishes(cut)
            assert [title for title, _ in shift.alerts] == ["watchkeeper: DSH is down"]
            assert ["DSH was down" in notice for notice in shift.notices(cut)] == [True]
            assert not shift.notices(done)

    async def test_an_alert_that_keeps_failing_does_not_delay_that_of_the_next_outage(self, autojump_clock, tmp_path):
        async def unreachable():
            raise OSError("unreachable")

        async with on_shift(tmp_path) as shift:
            shift.begin(bash("sleep 100"), bash("sleep 100"))
            shift.before_alert = unreachable
            await trio.sleep(5)
            shift.dsh.kill(max)
            await trio.sleep(1500)
            assert [failed.attempt for failed in shift.logged(system.AlertFailed)] == [1, 2, 3, 4, 5, 6]
            shift.before_alert = trio.lowlevel.checkpoint
            shift.start_dsh()
            await trio.sleep(20)
            shift.dsh.kill(max)
            await trio.sleep(130)
            assert [title for title, _ in shift.alerts] == ["watchkeeper: DSH is down"]

    async def test_a_host_that_nothing_waits_for_gives_none(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            await shift.finishes(shift.begin())
            shift.dsh.kill(max)
            await trio.sleep(HOUR)
            assert not shift.alerts


class TestPolicy:
    async def test_a_change_reaches_a_running_session_and_is_logged(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            session = shift.begin(bash("sleep 10"), slow_down(5))
            await shift.reaches(session, "running")
            new = policy(enabled=False)
            shift.supervisor.adopt(new)
            await shift.reaches(session, "stopped")
            versions = [shift.policy.version, new.version]
            assert [loaded.version for loaded in shift.logged(system.PolicyLoaded)] == versions
            assert [adopted.version for adopted in shift.logged(i.PolicyAdopted, session)] == versions

    async def test_pausing_all_holds_old_and_new_sessions_across_a_restart(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            old = shift.begin(slow_down(5))
            await shift.reaches(old, "backing-off")
            shift.supervisor.pause_all(True)
            shift.kill_supervisor()
            await shift.start()
            new = shift.begin(slow_down(5))
            await trio.sleep(HOUR)
            assert (shift.phase(old), shift.phase(new)) == ("backing-off", "failed")
            assert not shift.logged(d.ResumeRequested)
            shift.supervisor.pause_all(False)
            await shift.finishes(old)
            await shift.finishes(new)


class TestHandoff:
    @pytest.mark.parametrize("boundary", ["before-commit", "after-commit"])
    async def test_handed_off_and_inherited_are_one_transaction(self, autojump_clock, tmp_path, boundary):
        async with on_shift(tmp_path) as shift:

            def die_at_the_handover(name, commits):
                if name == boundary and any(commit.state.phase == "handed-off" for commit in commits):
                    shift.at_boundary = lambda *_: None
                    shift.kill_supervisor()

            shift.at_boundary = die_at_the_handover
            old = shift.begin(FULL)
            await shift.until(lambda: not shift.supervisor)
            stored = int(boundary == "after-commit")
            assert (len(shift.logged(d.HandedOff)), len(shift.logged(i.Inherited))) == (stored, stored)

            await shift.start()
            await shift.reaches(old, "handed-off")
            [successor] = shift.plugin.successors
            await shift.finishes(successor)
            assert [each["purpose"] for each in shift.dsh.sessions[successor].all("user/message")] == ["brief"]

    async def test_a_crash_hides_no_first_turn_whatever_the_clock_said(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:

            def fail_to_store_its_cursor(name, commits):
                if name == "before-commit" and any(each.state.cursor and each.state.chain.earlier for each in commits):
                    shift.at_boundary, shift.disk_full = lambda *_: None, True
                    shift.agenda.jump(-3600)

            shift.at_boundary = fail_to_store_its_cursor
            shift.begin(FULL)
            await shift.until(lambda: shift.disk_full)
            await trio.sleep(1)
            shift.kill_supervisor()
            shift.disk_full = False
            await trio.sleep(600)
            await shift.start()
            [successor] = shift.plugin.successors
            await shift.finishes(successor)
            assert len(shift.logged(i.TurnEnded, successor)) == 1

    async def test_a_session_that_is_reopened_at_once_does_not_stay_retired(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            old = shift.begin(FULL)
            await shift.supervisor.until(lambda: shift.phase(old) == "handed-off")
            shift.socket.freeze(1)
            shift.dsh.kill(max)
            await shift.supervisor.command(old, i.ResumeAsked(at=shift.agenda.now()))
            shift.start_dsh()
            await trio.sleep(60)
            assert shift.phase(shift.supervisor.state(old).successor) == "idle"
            assert not shift.plugin.retired

    @pytest.mark.parametrize("taken", [False, True])
    async def test_a_message_is_answered_once_when_its_session_is_reopened(self, autojump_clock, tmp_path, taken):
        async with SimulatedStage.around(tmp_path, None, policy()) as stage:
            await stage.start()
            stage.begin(FULL)
            await stage.rests("handed-off")
            old, new = stage.session, stage.supervisor.live_end(stage.session)
            with nullcontext() if taken else stage.late("setInbox", new):
                stage.say("LATE!")
                await trio.sleep(2)
                await stage.ask(i.ResumeAsked)
                await trio.sleep(2)
            await stage.rests()
            assert len(stage.logged(d.StartRequested, old)) == stage.read.count("LATE!") == (not taken)
            stage.session = new
            assert stage.read.count("LATE!") == taken

    async def test_a_person_at_work_in_an_unfinished_successor_blocks_nothing(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:

            def die_once_it_exists(name, frame):
                if name == "frame-arrives" and frame.get("op") == "createSuccessor":
                    shift.at_boundary = lambda *_: None
                    shift.kill_supervisor()

            shift.at_boundary = die_once_it_exists
            old = shift.begin(FULL)
            await shift.until(lambda: shift.plugin.successors and not shift.plugin.socket)
            [successor] = shift.plugin.successors
            shift.scripts[successor] += [bash("sleep 0")] * 200
            shift.dsh.say(successor, "Hello")
            await shift.start()
            await shift.reaches(old, "handed-off")

    async def test_a_successor_that_stirs_before_it_has_inherited_keeps_both(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:

            def write_to_it(name, commits):
                if name == "before-commit" and any(isinstance(each.cause, i.SuccessorMade) for each in commits):
                    shift.at_boundary, shift.disk_full = lambda *_: None, True
                    [successor] = shift.plugin.successors
                    shift.scripts[successor].append(bash("sleep 30"))
                    shift.dsh.say(successor, "Hello")

            shift.at_boundary = write_to_it
            old = shift.begin(FULL)
            await shift.reaches(old, "pressured")
            await shift.supervisor.tell_chain(old, note(shift))
            await shift.until(lambda: shift.disk_full)
            await trio.sleep(10)
            shift.disk_full = False
            [successor] = shift.plugin.successors
            await shift.finishes(successor)
            read = [each.get("purpose", "theirs") for each in shift.dsh.sessions[successor].all("user/message")]
            assert read == ["theirs", "brief", "note"]
            assert shift.reader.chain(successor) == [old, successor]
            assert [check(shift.reader, name).result for name in (old, successor)] == ["same", "same"]


class TestColdSessions:
    async def test_they_get_no_actor_and_are_not_woken_until_they_stir(self, autojump_clock, tmp_path):
        async with on_shift(tmp_path) as shift:
            cold, stopped, warm = shift.begin(), shift.begin(NO_KEY), shift.begin(slow_down(600))
            await trio.sleep(100)
            shift.dsh.say(warm, "Try again")
            shift.scripts[warm].append(slow_down(600))
            await trio.sleep(10)
            shift.kill_supervisor()
            shift.dsh.kill(max)
            shift.start_dsh()
            await shift.start()
            actors = shift.supervisor._committer.actors
            assert list(actors) == [warm]
            assert (shift.supervisor.state(cold).phase, shift.supervisor.state(stopped).phase) == ("idle", "stopped")
            assert not any(session.loaded for session in shift.dsh.sessions.values())

            shift.dsh.say(cold, "More")
            await shift.until(lambda: len(shift.logged(i.TurnEnded, cold)) == 2)
            assert list(actors) == [warm, cold]
