"""Full contexts, briefs and successors."""

import signal

from machines.events import decisions as d
from machines.events import inputs as i
from tests.e2e.scenes import held, job
from tests.replays.recovery_scenes import BAD_KEY, DONE, LONG_WAIT, OVERLOADED
from tests.replays.stage import QUESTION, scene
from watchkeeper.demo.model import Reply, ToolCall, bash

BRIEF = Reply("The lexer and the expression rules are ported.\nStatements are next.\ntest_loops still fails.")
HALF = {"threshold": 0.5}


def at(tokens):
    """A step that leaves the context at exactly this size; its reply is one token."""
    return bash("true", input_tokens=tokens - 1)


@scene()
def full_context_hands_off_before_dsh_would_compact(stage):
    stage.model.script(BRIEF, summary=True)
    write = Reply(
        tools=[ToolCall("write", {"file_path": "lexer.py", "content": "TOKENS = []\n"})], input_tokens=120_000
    )
    stage.begin(at(40_000), write, at(150_000), at(610_000), at(690_000), DONE)
    stage.follow()
    stage.rests()


@scene(handoff=HALF)
def context_exactly_at_the_threshold_hands_off_after_a_failed_brief(stage):
    stage.model.script(OVERLOADED, BRIEF, summary=True)
    stage.begin(at(400_000), at(500_000), DONE)
    stage.follow()
    stage.rests()


@scene(handoff=HALF)
def successor_that_starts_too_full_stops(stage):
    stage.model.script(BAD_KEY, summary=True)
    stage.begin(at(20_000), at(520_000), at(510_000))
    stage.follow()
    stage.reaches("stopped")
    stage.rests()


@scene()
def idle_session_is_handed_off_relays_a_message_and_is_reopened(stage):
    stage.begin(DONE)
    stage.rests()
    stage.post("handoff", note="Leave the docs for last")
    stage.follow()
    stage.rests()
    stage.lab.prompt(stage.first, "This went to the old tab.")
    stage.rests(turn=2)
    stage.session = stage.first
    stage.rests(turn=2)
    stage.post("resume")
    stage.rests()


@scene(recovery=LONG_WAIT)
def person_hands_off_a_running_a_backing_off_and_a_stopped_session(stage):
    first, go = held(bash("ls"))
    stage.begin(first, OVERLOADED, BAD_KEY, DONE)
    stage.asked(1)
    stage.post("handoff")
    go.set()
    for phase in ("backing-off", "stopped"):
        stage.follow()
        stage.reaches(phase)
        stage.post("handoff")
    stage.follow()
    stage.rests()


@scene(recovery={"rules": [{"name": "fresh-start", "when": "server", "message": "too busy", "action": "handoff"}]})
def rule_with_a_phrase_hands_off(stage):
    stage.begin(bash("ls"), OVERLOADED, DONE)
    stage.follow()
    stage.rests()


@scene()
def person_calls_off_the_handoff_of_an_idle_session(stage):
    brief, go = held(BRIEF)
    stage.model.script(brief, summary=True)
    stage.begin(DONE)
    stage.rests()
    stage.post("handoff")
    stage.asked(1, summary=True)
    stage.post("handoff/cancel")
    stage.rests()
    go.set()


@scene(handoff=HALF)
def person_calls_off_an_automatic_handoff_and_the_session_stops(stage):
    brief, go = held(BRIEF)
    stage.model.script(brief, summary=True)
    stage.begin(at(520_000))
    stage.asked(1, summary=True)
    stage.post("handoff/cancel")
    stage.reaches("stopped")
    stage.rests()
    go.set()


@scene()
def briefing_is_called_off_by_a_step_that_ran_while_the_supervisor_was_down(stage):
    brief, go = held(BRIEF)
    stage.model.script(brief, summary=True)
    stage.begin(DONE, DONE)
    stage.rests()
    stage.post("handoff")
    stage.asked(1, summary=True)
    stage.product.kill()
    go.set()
    stage.say("One more thing.")
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.logs(d.HandoffCalledOff)
    stage.rests(turn=2)


@scene(handoff=HALF | {"auto": False})
def full_session_with_handoff_off_fails_asks_and_is_compacted_by_hand(stage):
    big = bash("seq 1500", input_tokens=520_000)
    asks = Reply(tools=QUESTION.tools, input_tokens=520_000)
    stage.begin(big, at(30_000), big, OVERLOADED, asks, Reply("Done.", input_tokens=500_500))
    stage.reaches("waiting")
    stage.press_stop()
    stage.rests(turn=2)
    stage.say("Use SQLite.")
    stage.rests(turn=3)
    stage.slash("/compact")
    stage.logs(i.HostCompacted)
    stage.rests(turn=3)


def hand_off_slowly(stage):
    """The brief is written once the returned event is set."""
    (brief, go), calls = held(BRIEF), len(stage.model.requests(summary=True))
    stage.model.script(brief, summary=True)
    stage.post("handoff")
    stage.asked(calls + 1, summary=True)
    return go


@scene()
def what_came_during_a_brief_is_answered_when_the_handoff_is_called_off(stage):
    starts, flag = job(stage.product)
    stage.begin(starts, DONE)
    stage.rests()
    for turn, wake in ((2, lambda: stage.say("One more thing.")), (4, flag.touch)):
        go = hand_off_slowly(stage)
        stage.post("handoff")
        wake()
        stage.logs(i.TurnEnded, turn)
        stage.post("handoff/cancel")
        stage.rests(turn=turn + 1)
        go.set()


@scene()
def person_presses_stop_and_then_quits_during_briefs(stage):
    stage.begin(DONE, BAD_KEY)
    stage.rests()
    for turn in (1, 2):
        go = hand_off_slowly(stage)
        stage.press_stop()
        stage.rests(turn=turn)
        go.set()
        if turn == 1:
            stage.say("One more thing.")
            stage.rests(turn=2)
    go = hand_off_slowly(stage)
    stage.product.kill(signal.SIGINT)
    go.set()
    stage.product.run()
    stage.rests(turn=2)


@scene()
def handoff_asked_during_a_turn_is_called_off_twice_and_then_follows_a_failure(stage):
    (never, go), (failure, fail), (last, finish) = held(DONE), held(OVERLOADED), held(DONE)
    stage.begin(never, failure, last)
    stage.asked(1)
    for path in ("handoff", "handoff/cancel", "handoff"):
        stage.post(path)
    stage.press_stop()
    stage.rests()
    go.set()
    stage.say("Go on.")
    for count, release in ((2, fail), (3, finish)):
        stage.asked(count)
        if release is finish:
            stage.logs(i.MessageRead)  # the successor's own brief
        stage.post("handoff")
        release.set()
        stage.follow()
    stage.rests()


@scene(handoff={"compact_first": 1})
def dsh_compacts_once_before_any_handoff(stage):
    stage.begin(bash("seq 1500"), at(690_000), DONE)
    stage.logs(d.CompactionAllowed)
    stage.rests()


@scene()
def handoff_fails_and_a_resume_releases_the_session(stage):
    stage.begin(DONE)
    stage.rests()
    (stage.product.home.transcripts / f"{stage.session}.md").mkdir()
    stage.post("handoff")
    stage.reaches("stopped")
    stage.post("resume")
    stage.rests()


@scene(handoff=HALF)
def chain_that_makes_no_progress_stops(stage):
    stage.begin(*[bash("true"), at(520_000)] * 4)
    for _ in range(3):
        stage.follow()
    stage.reaches("stopped")
    stage.rests()


@scene()
def forgotten_session_learns_its_successor_and_relays_a_message(stage):
    stage.begin(at(690_000), DONE)
    stage.follow()
    stage.rests()
    stage.product.cli("forget", stage.first)
    stage.lab.prompt(stage.first, "This went to the old tab.")
    stage.rests(turn=2)


@scene()
def note_asks_for_a_turn_during_a_brief(stage):
    stage.begin(DONE)
    stage.rests()
    go = hand_off_slowly(stage)
    note = stage.note("Also update the changelog.", start=True)
    go.set()
    stage.follow()
    stage.note_is(note, "read")
    stage.rests()
