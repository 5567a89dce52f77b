"""A person's moves that cross watchkeeper's own: calling off, stopping, archiving, forgetting and restoring."""

import shutil
import time
from contextlib import contextmanager

import pytest

from machines.events.inputs import StepFinished, TurnEnded, WaitEnded
from tests.e2e.product import QUICK
from tests.e2e.scenes import FULL, begin, being_briefed, busy, heard, held, job, last_request, summary
from tests.e2e.test_handoff import carried_on, finished, listed, notices
from tests.e2e.test_recovery import ESCALATION, QUESTION, ends
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh

BUSY = Reply("Service is too busy", status=503)
ASKS = Reply(tools=[ToolCall("ask_user_question", QUESTION)])


@contextmanager
def supervisor_down(product):
    product.kill()
    yield
    product.run()


def status(product, session):
    return product.api("GET", f"/api/sessions/{session}").json()


def reported(product, session):
    (chain,) = (row for row in product.rows("report") if row.get("session") == session)
    return chain


def turns_asked(product, session):
    return len(product.model.requests(session=session, summary=False))


def answered(product, session, text):
    """Write to the session, and wait until the turn that this opens is over."""
    turn = len(ends(product, session)) + 1
    product.lab.prompt(session, text)
    return rests_after(product, session, turn)


def rests_after(product, session, turn):
    until(lambda: product.rests(session).turn.number >= turn, f"turn {turn} to end")
    return product.rests(session)


def press_stop(product, session):
    product.lab.call("session/cancel", request={"sessionId": session})


def archive(product, session):
    product.lab.call("workspace/archiveSession", request={"sessionId": session, "stopActivity": True})


def idle_and_being_briefed(product):
    session, (brief, release) = finished(product), held(summary())
    product.model.script(brief, summary=True)
    product.api("POST", f"/api/sessions/{session}/handoff", json={}).raise_for_status()
    until(lambda: product.model.requests(session=session, summary=True), "the brief call")
    return session, release


def called_off(product):
    session, release = being_briefed(product)
    product.cli("handoff", session, "--cancel")
    release.set()
    return session


def failed(product):
    session, release = busy(product, bash("true", input_tokens=FULL))
    obstacle = product.home.transcripts / f"{session}.md"
    obstacle.mkdir()
    release.set()
    product.reaches(session, "stopped")
    obstacle.rmdir()
    return session


def reopened(product):
    session = begin(product, bash("true", input_tokens=FULL))
    carried_on(product, session)
    product.cli("resume", session)
    return session


@pytest.mark.parametrize("way_back", ["--auto", "room"])
@pytest.mark.parametrize("undone", [called_off, failed, reopened])
def test_a_handoff_that_did_not_stand_is_not_promised_and_turns_no_later_one_off(product, undone, way_back):
    session = undone(product)
    product.rests(session)
    product.model.script(Reply("done", input_tokens=FULL), session=session)
    assert answered(product, session, "HERE!").phase == "pressured"
    assert [status(product, session)[key] for key in ("auto_handoff", "next_action")] == [False, None]

    if way_back == "--auto":
        product.cli("handoff", session, "--auto")
    else:
        product.model.script(bash("true"), Reply("done", input_tokens=FULL), session=session)
        answered(product, session, "Less")
    assert status(product, session)["auto_handoff"]
    product.lab.prompt(session, "NEXT!")
    assert heard(product, carried_on(product, session))[-1] == "NEXT!"


def test_a_message_sent_during_a_brief_is_answered_when_the_handoff_is_called_off(product):
    session, release = idle_and_being_briefed(product)
    product.lab.prompt(session, "MEANWHILE!")
    product.turn_ends(session, 2)
    product.cli("handoff", session, "--cancel")
    release.set()
    rests_after(product, session, 3)
    assert (heard(product, session), ends(product, session)[-1]) == (["TASK!", "MEANWHILE!"], "completed")
    assert status(product, session)["auto_handoff"]


def test_a_job_that_ends_after_a_stop_starts_no_work_and_is_told_with_the_next_message(product):
    (starts, flag), (never, release) = job(product), held(Reply("never"))
    session = begin(product, starts, never)
    until(lambda: turns_asked(product, session) == 2, "the second request")
    press_stop(product, session)
    product.rests(session)
    flag.touch()
    rests_after(product, session, 2)
    release.set()
    assert (turns_asked(product, session), reported(product, session)["outcome"]) == (2, "cancelled")
    answered(product, session, "MORE!")
    assert flag.name in last_request(product, session).user_text and heard(product, session) == ["TASK!", "MORE!"]


def test_a_stop_pressed_while_the_supervisor_is_down_outranks_the_retry(product):
    session = begin(product, Reply("Slow down", status=429, headers={"retry-after": "2"}))
    due = product.reaches(session, "backing-off").retry.due
    with supervisor_down(product):
        press_stop(product, session)
        until(lambda: time.time() * 1000 > due)
    product.rests(session)
    assert (turns_asked(product, session), reported(product, session)["outcome"]) == (1, "cancelled")


def test_stop_and_archive_during_a_brief_starts_no_successor(product):
    session, release = being_briefed(product)
    before = listed(product)
    archive(product, session)
    release.set()
    assert product.rests(session).successor is None
    assert listed(product) <= before and len(product.model.requests(summary=False)) == 1
    assert reported(product, session)["outcome"] == "stopped"


def test_with_the_supervisor_down_a_message_to_a_retired_session_waits_for_the_successor(product):
    session = begin(product, bash("true", input_tokens=FULL))
    successor = carried_on(product, session)
    with supervisor_down(product):
        product.lab.prompt(session, "LATE!")
        product.turn_ends(session, 2)
        until(lambda: "is kept" in notices(product, session), "the notice")
    rests_after(product, successor, 2)
    assert (heard(product, successor), turns_asked(product, session)) == (["TASK!", "LATE!"], 1)


def test_a_session_archived_during_a_backoff_is_not_finished_and_can_be_resumed(product):
    session = begin(product, Reply("Slow down", status=429, headers={"retry-after": "1"}))
    product.reaches(session, "backing-off")
    archive(product, session)
    product.rests(session)
    assert (turns_asked(product, session), reported(product, session)["outcome"]) == (1, "cancelled")
    product.lab.call("workspace/unarchiveSession", request={"sessionId": session})
    product.cli("resume", session)
    until(lambda: ends(product, session)[-1] == "completed", "the resumed turn")


def test_a_turn_that_dsh_blocks_unasked_is_a_stop_that_can_be_resumed(product):
    session = finished(product)
    archive(product, session)
    answered(product, session, "MORE!")
    assert (ends(product, session)[-1], reported(product, session)["outcome"]) == ("blocked", "stopped")
    product.lab.call("workspace/unarchiveSession", request={"sessionId": session})
    product.cli("resume", session)
    until(lambda: ends(product, session)[-1] == "completed", "the resumed turn")


def test_a_message_to_a_retired_session_that_was_forgotten_is_answered_once(product):
    session = begin(product, bash("true", input_tokens=FULL))
    successor = carried_on(product, session)
    product.cli("forget", session)
    product.lab.prompt(session, "LATE!")
    product.turn_ends(session, 2)
    assert product.successor(session) == successor
    rests_after(product, successor, 2)
    assert (heard(product, successor), turns_asked(product, session)) == (["TASK!", "LATE!"], 1)


def test_a_forgotten_session_that_goes_on_is_supervised_like_any_other(product):
    session = finished(product)
    before = status(product, session)
    product.cli("forget", session)
    product.model.script(BUSY, session=session)
    product.lab.prompt(session, "MORE!")
    rests_after(product, session, 3)
    assert ends(product, session) == ["completed", "error", "completed"]
    assert all(status(product, session)[key] == before[key] for key in ("title", "directory"))


def test_a_turn_that_began_and_died_while_the_supervisor_was_away_is_not_finished(product):
    session, (never, release) = finished(product), held(Reply("never"))
    product.model.script(never, session=session)
    with supervisor_down(product):
        product.lab.prompt(session, "MORE!")
        until(lambda: turns_asked(product, session) == 2, "the request")
        product.lab.kill()
    release.set()
    rests_after(product, session, 2)
    chain = reported(product, session)
    assert (chain["outcome"], chain["status"]["needs_person"]["kind"]) == ("stopped", "stopped")
    product.cli("resume", session)
    until(lambda: ends(product, session)[-1] == "completed" and turns_asked(product, session) == 3, "the resume")


def test_a_backup_from_before_a_handoff_learns_the_successor_and_makes_no_other(product, tmp_path):
    session = finished(product, Reply("done", input_tokens=FULL))
    product.cli("backup", tmp_path / "backup")
    product.lab.prompt(session, "NEXT!")
    successor = carried_on(product, session)
    before = listed(product)
    with supervisor_down(product):
        for file in product.home.root.glob("log.db*"):
            file.unlink()
        shutil.copytree(tmp_path / "backup", product.home.root, dirs_exist_ok=True)
    product.lab.prompt(session, "AGAIN!")
    rests_after(product, successor, 2)
    assert heard(product, successor) == ["TASK!", "NEXT!", "AGAIN!"]
    assert (listed(product), turns_asked(product, session)) == (before, 1)
    assert (status(product, session)["successor"], status(product, successor)["predecessor"]) == (successor, session)
    assert "DSH says that it was handed off" in product.cli("why", session).stdout


def test_a_queued_follow_up_waits_until_the_cut_work_is_done(product):
    session, release = busy(product, BUSY, bash("true"), Reply("done"))
    product.lab.prompt(session, "FOLLOWUP!")
    release.set()
    rests_after(product, session, 3)
    assert ["FOLLOWUP!" in each.user_text for each in product.model.requests(session=session)] == [False] * 3 + [True]
    assert ends(product, session) == ["error", "completed", "completed"]


def test_the_step_after_a_cancelled_approval_is_held_when_the_context_is_full(product):
    session = product.lab.open_session()
    product.lab.call("commands/execute", agentId=session, line="/permission read-only", submittedAttachments=[])
    call = ToolCall("bash", ESCALATION | {"justification": "CANCELLED"})
    product.model.script(Reply(tools=[call], input_tokens=900_000), session=session)
    product.lab.prompt(session, "TASK!")
    carried_on(product, session)
    assert "waiting" in product.phases(session) and turns_asked(product, session) == 1


def test_a_question_is_called_one_at_first_contact(product):
    with supervisor_down(product):
        session = begin(product, ASKS)
        until(lambda: product.lab.events(session, "tool/call"), "the question")
    product.reaches(session, "waiting")
    assert product.rows("status", session)[0]["needs_person"]["kind"] == "question"
    product.lab.answer("q", "A")
    assert product.rests(session).turn.ending == "completed"


def test_the_time_after_a_stop_during_a_wait_is_no_work(product):
    session = begin(product, ASKS, bash("true"), Reply("done"))
    before_wait_ms = product.reaches(session, "waiting").meter.worked_ms
    press_stop(product, session)
    worked_ms = product.rests(session).meter.worked_ms
    [turn] = product.events(session, TurnEnded)  # DSH may end the wait by itself, a moment earlier
    assert worked_ms - before_wait_ms == sum(turn.at - wait.at for wait in product.events(session, WaitEnded))
    written_at = time.time() * 1000
    assert answered(product, session, "MORE!").meter.worked_ms - worked_ms <= time.time() * 1000 - written_at


def test_a_step_that_ran_unsupervised_renews_no_budget(product):
    product.configure(f"{QUICK}[budget]\ntokens = 50000\n")
    (starts, flag), (unwatched, release) = job(product), held(bash("true"))
    session = begin(product, starts, bash("true", input_tokens=60_000), unwatched)
    product.reaches(session, "stopped")
    product.rests(session)
    with supervisor_down(product):
        flag.touch()
        until(lambda: turns_asked(product, session) == 3, "the unsupervised step")
    release.set()
    assert rests_after(product, session, 2).stop.reason == "token-budget"
    assert (turns_asked(product, session), len(product.events(session, StepFinished))) == (3, 3)


def delete_queued(product, session):
    [queued] = product.lab.events(session, "agent/inbox/spliced")[-1]["data"]["inserted"]
    request = {"sessionId": session, "itemId": queued["id"], "action": {"kind": "remove"}}
    product.lab.call("session/updateQueue", request=request)


def test_a_message_that_the_person_deleted_stays_deleted_after_a_crash(product):
    (session, _), (archived, _) = busy(product), busy(product)
    for each, delete in ((session, delete_queued), (archived, archive)):
        product.lab.prompt(each, "DELETED!")
        delete(product, each)
    with supervisor_down(product):  # catching up puts DSH's log on disk
        pass
    product.lab.kill()
    rests_after(product, session, 2)
    product.lab.call("workspace/unarchiveSession", request={"sessionId": archived})
    product.cli("resume", archived)
    for each in (session, archived):
        assert rests_after(product, each, 2).turn.number == 2
        assert "DELETED!" not in last_request(product, each).user_text
