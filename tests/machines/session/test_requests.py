from machines.asking import Reply, Request
from machines.effects import PassAnswer
from machines.events import inputs as i
from machines.session.owed import owed, remind_time
from tests.machines.story import running

FIRST, SECOND = (Request(id=name, key=name, kind="approval") for name in ("first", "second"))


def asking():
    story = running()
    story.tell(i.RequestOpened, request=FIRST)
    story.tell(i.WaitStarted, on="approval")
    return story


def rejoin(story):
    story.tell(i.RequestOpened, request=FIRST, late=True)
    story.tell(i.Rejoined, turn=story.state.turn.number, turn_open=True, waiting_on="approval", requests=(FIRST.id,))


def test_an_answer_that_a_crash_cut_off_is_not_sent_again_and_can_be_given_again():
    story = asking()
    for _ in range(2):
        story.tell(i.AnswerGiven, request=FIRST.id, reply=Reply(verdict="approve"))
        assert isinstance(owed(story.state), PassAnswer)
        rejoin(story)
        assert not story.state.pending


def test_each_request_of_a_wait_is_told_once():
    story = asking()
    story.now = remind_time(story.state)
    story.tell(i.Woke)
    rejoin(story)
    assert remind_time(story.state) is None
    story.tell(i.RequestOpened, request=SECOND)
    assert remind_time(story.state) <= story.now
