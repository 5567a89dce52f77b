"""Resume messages, notices and alerts."""

import re
from typing import get_args

import pytest

from machines.events import inputs as i
from machines.events.system import HostStayedDown, StorageFailed
from machines.failures.classes import FailureClass
from machines.session.owed import owed
from machines.state import State
from machines.vocabulary import News, Reason, Resume
from tests.eventstore.stories import Story
from watchkeeper.explain.messages import Messages, language_written

WORDS = Messages()
CHINESE = re.compile("[一-鿿]")


def test_a_resume_that_was_never_answered_is_not_repeated_in_full(log):
    story, sent = Story.begin(log, "s").turn().step(), []
    for _ in range(4):
        (message,) = owed(story.fail(429).wake().state).messages
        sent.append(WORDS.resume(story.state, message.resume))
        story.give(i.InboxSet, effect=owed(story.state).id, waiting=(message.id,), woke=True).turn()
        story.give(i.MessageRead, message=message.id)
    assert "rate limit" in sent[0] and "not an answer from the user" in sent[0]
    assert sent[1:] == ["[watchkeeper] That try failed too. Go on."] * 3


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("after", [*get_args(FailureClass), "stop"])
def test_a_resume_says_what_is_new(after, again):
    text = WORDS.resume(State(session="s"), Resume(after=after, action="compact", open_tools=("bash",), again=again))
    assert "has been compacted" in text and "last call to bash is unknown" in text and "\n" not in text


@pytest.mark.parametrize(("title", "chinese"), [("Fix the parser", False), ("修复 parser.py 里的问题", True)])
def test_notices_and_alerts_are_in_the_conversations_language(log, title, chinese):
    heir = (first := Story.begin(log, "first", title).turn()).hand_off()
    states = {
        "stop": Story.begin(log, "stopped", title).turn().fail(401).state,
        "waiting": Story.begin(log, "asks", title).turn().give(i.WaitStarted, on="approval").state,
        "handed-off": first.state,
        "inherited": heir.state,
        "host-down": heir.state,
        "loop": heir.state,
        "end": heir.state,
        "silent-tool": heir.state,
        "outcome": Story.begin(log, "left", title).turn().give(i.TodosWritten, open=2).end().state,
    }
    texts = [WORDS.alert(states[about], about)[1].replace(title, "") for about in get_args(News)]
    own = (HostStayedDown(at=0, reason=Reason(code="host-down", values=(120, 1))), StorageFailed(at=0, reason="full"))
    texts += [Messages(lambda: title).own_alert(event)[0] for event in own]
    assert [bool(CHINESE.search(text)) for text in texts] == [chinese] * len(texts)
    assert WORDS.notice(states["stop"], "stop").endswith("watchkeeper resume stopped")


@pytest.mark.parametrize(
    ("title", "language"),
    [
        ("", "en"),
        ("继续", "zh"),
        ("把 src/billing/invoice_service.py 改成 async", "zh"),
        ("Rename the 保存 button on the settings page", "en"),
        ("設定画面のバグを直す", "en"),
    ],
)
def test_the_language_is_that_of_most_of_the_title(title, language):
    assert language_written(title) == language
