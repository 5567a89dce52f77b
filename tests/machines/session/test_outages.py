"""What happened while the supervisor or the host was down."""

from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.owed import wake_time
from tests.machines.story import HOUR, Story, finished, only, running


def test_a_turn_that_began_and_died_while_we_were_away_is_not_finished():
    story = finished()
    story.tell(i.PersonSpoke, late=True)
    story.begin(by_person=True, late=True).tell(i.Rejoined, turn=2, turn_open=False)
    assert (story.state.stop.reason, story.state.current.work_was_cut) == ("unwatched", True)


def test_a_cut_turn_is_resumed_with_the_tool_whose_outcome_is_unknown():
    story = running()
    story.fail(code="INTERRUPTED", open_tools=("bash",), late=True)
    assert wake_time(story.state) is None  # the rest of the catch-up may overtake it
    story.tell(i.Rejoined, turn=1, turn_open=False)
    assert story.resumed().messages[0].resume.open_tools == ("bash",)


def test_a_turn_that_the_host_lost_altogether_is_resumed():
    story = running()
    assert only(d.FailureJudged, story.tell(i.Rejoined, turn=0, turn_open=False)).failure_class == "interrupted"
    story.resumed()
    assert (story.state.phase, story.state.turn.number) == ("running", 1)


def test_a_turn_that_ran_and_failed_unseen_is_left_to_the_person():
    story = Story().begin(late=True)
    assert only(d.Stopped, story.fail(code="INTERRUPTED", late=True)).reason == "unwatched"


def test_ctrl_c_leaves_a_cut_turn_and_a_pending_retry_to_resume():
    cut, waiting = running(), running()
    waiting.fail(503)
    for story in (cut, waiting):
        story.tell(i.ShutDown)
    cut.fail(code="INTERRUPTED")
    for story in (cut, waiting):
        assert story.state.stop.reason == "unwatched"
        assert story.is_quiet
        story.tell(i.ResumeAsked)
        story.resumed()


def test_work_more_than_eight_hours_overdue_is_left_to_the_person():
    story = running()
    story.fail(503)
    assert only(d.Stopped, story.after(8 * HOUR + 10).tell(i.Woke)).reason == "overdue"
