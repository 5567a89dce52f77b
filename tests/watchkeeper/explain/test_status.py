"""`status` and the dock."""

import pytest

from machines.asking import Request
from machines.events import inputs as i
from machines.events.decisions import Notified
from machines.policy.settings import Budget, Policy
from machines.session.owed import owed
from machines.vocabulary import Reason
from machines.work import Running
from tests.eventstore.stories import START, Story, a_night
from watchkeeper.ending import result_of
from watchkeeper.explain.line import line_of
from watchkeeper.explain.outcomes import outcome_of
from watchkeeper.explain.report import report_of
from watchkeeper.explain.status import overview, status_of
from watchkeeper.locales import ENGLISH
from watchkeeper.web.dock import actions_of, meter_of


def promises(story):
    status = status_of(story.state, story.at)
    coming = status.next_action and status.next_action.kind
    return (
        status.auto_handoff,
        meter_of(story.state).auto_handoff,
        coming == "handoff",
        line_of(story.state, ENGLISH).kind == "handoff",
    )


def test_status_counts_down_to_a_retry_unless_paused(log):
    story = Story.begin(log, "a").turn().step().fail(503).retry().fail(429, wait_s=12)
    action = status_of(story.state, story.at).next_action
    assert (action.text, action.due, action.max_attempts) == ("retrying in 12 s, 1 of 5", story.at + 12_000, 5)
    paused = status_of(story.give(i.PauseAsked).state, story.at)
    assert (paused.next_action.due, paused.needs_person.command) == (None, "watchkeeper resume a")


def test_an_unknown_window_is_unknown(log):
    row = status_of(Story.begin(log, "a").turn().step(window=None).state, START)
    assert (row.used_tokens, row.window_tokens, row.used_share, row.handoff_tokens) == (1100, None, None, None)


def test_the_overview_never_leaves_out_what_is_stopped_or_under_way(log):
    _, _, switched, stopped = a_night(log)
    for name in "xyz":
        Story.begin(log, name)
    assert [row.session for row in overview(log.reader, START, 1)] == [stopped.session, switched.session, "z"]


def test_a_waived_handoff_is_not_promised_until_it_is_in_force_again(log):
    story = Story.begin(log, "a").turn().ask(90_000)
    assert all(promises(story))
    story.end("blocked").give(i.HandoffCancelAsked).give(i.ResumeAsked).settle().turn().step(91_000)
    assert story.state.phase == "pressured" and not any(promises(story))
    assert all(promises(story.give(i.AutoHandoffSet, enabled=True)))


def test_no_handoff_is_promised_where_the_next_step_stops_or_after_one(log):
    spent = Story.begin(log, "a", policy=Policy(budget=Budget(tokens=1000))).turn().ask()
    spent.give(i.StepFinished, turn=1, step=1, prompt_tokens=90_000)
    (done := Story.begin(log, "b").turn()).hand_off()
    assert [(each.state.phase, status_of(each.state, each.at).next_action) for each in (spent, done)] == [
        ("pressured", None),
        ("handed-off", None),
    ]


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("completed", "finished"),
        ("stopped", "cancelled"),
        *((each, "unfinished") for each in ("failed", "blocked", None)),
    ],
)
def test_only_a_completed_turn_is_finished(log, ending, outcome):
    story = Story.begin(log, "a")
    assert outcome_of(story.state) == "not started"
    story.turn().step().end().give(i.Rejoined, turn=2, turn_open=False, ending=ending)
    need = status_of(story.state, story.at).needs_person
    assert (outcome_of(story.state), need is None) == (outcome, outcome != "unfinished")
    if need:
        assert (need.kind, need.command) == ("unfinished", "watchkeeper resume a")
        assert line_of(story.state, ENGLISH).text == "unfinished" and "resume" in actions_of(story.state, story.at)
        assert status_of(story.give(i.ResumeAsked).state, story.at).next_action.text == "resuming"
        assert outcome_of(story.settle().turn().step().end().state) == "finished"


def test_a_turn_that_the_host_blocked_needs_the_person(log):
    story = Story.begin(log, "a").turn().end("blocked")
    need = status_of(story.state, story.at).needs_person
    assert (outcome_of(story.state), need.command) == ("stopped", "watchkeeper resume a")
    assert line_of(story.state, ENGLISH).text == "stopped: blocked by DSH"


def leaving(story, **running):
    return story.give(i.TurnEnded, turn=story.state.turn.number, outcome="completed", running=Running(**running))


def test_work_that_is_not_done_is_listed_however_old(log):
    Story.begin(log, "a").turn().step().give(i.TodosWritten, open=1, next="Docs").end().settle()
    Story.begin(log, "b").turn().step().give(i.QuestionExpired).end().settle()
    Story.begin(log, "c").give(i.Rejoined, turn=1, turn_open=False, ending="failed")
    for name in "xyz":
        Story.begin(log, name)
    expected, later = {"a": "unfinished", "b": "blocked", "c": "unfinished"}, START + 10**10
    assert {row.session: row.outcome for row in overview(log.reader, later, 1)} == expected | {"z": "not started"}
    assert {each.session: each.outcome for each in report_of(log.reader, later, later).chains} == expected


def test_a_refused_note_is_listed_however_old_until_it_is_dealt_with(log):
    def listed():
        return [(row.session, row.needs_person.kind) for row in overview(log.reader, story.at, 0) if row.needs_person]

    story = Story.begin(log, "a").turn().step().give(i.NoteWritten, note="wk-1", text="See this.")
    story.give(i.InboxSet, effect=owed(story.state).id, refused={"wk-1": Reason(code="no-vision")}).settle()
    story = story.hand_off().step().end().settle()
    assert listed() == [(story.session, "refused-notes")]
    story.give(i.NoteCancelAsked, note="wk-1").settle()
    assert listed() == log.reader.left_to_person() == []


def test_the_pill_says_what_waits_for_approval_even_if_a_subagent_asked(log):
    request = Request(id="7f3a9c", key="k", kind="approval", tool="bash", command="docker pull\npython")
    story = Story.begin(log, "a").turn().step().give(i.RequestOpened, request=request)
    assert line_of(story.state, ENGLISH).text == "waiting for your approval: docker pull python"


def test_an_armed_goal_is_not_finished_between_its_rounds_nor_when_the_host_has_died(log):
    story = Story.begin(log, "a").turn().step().give(i.GoalChanged, phase="active")
    assert outcome_of(leaving(story, goal_armed=True, process="1").state) == "running"
    assert result_of(story.state) is None
    story.give(i.Rejoined, turn=1, turn_open=False, running=Running(process="2"))
    assert outcome_of(story.state) == "unfinished" and not story.state.inbox.ours
    assert outcome_of(story.give(i.GoalChanged, phase="paused").state) == "cancelled"


@pytest.mark.parametrize(("kind", "outcome"), [(i.ShutDown, "stopped"), (i.PersonStopped, "cancelled")])
def test_a_lost_job_resumes_nothing_that_the_person_ended(log, kind, outcome):
    story = leaving(Story.begin(log, "a").turn().step(), jobs=("build",), process="1").give(kind)
    story.give(i.Rejoined, turn=1, turn_open=False, running=Running(process="2"))
    assert outcome_of(story.state) == outcome


def test_a_turn_that_nobody_asked_for_does_not_alert_again(log):
    story = Story.begin(log, "a").turn().step().give(i.TodosWritten, open=1).end().settle()
    story.give(i.TurnStarted, turn=2).step().give(i.TodosWritten, open=1).end()
    assert outcome_of(story.state) == "unfinished" and len(list(log.reader.records("a", kinds=[Notified]))) == 1


def test_a_goal_that_is_set_between_turns_is_about_to_run(log):
    story = Story.begin(log, "a").turn().step().end().give(i.GoalChanged, phase="active")
    assert outcome_of(story.state) == "running" and not story.state.pending
