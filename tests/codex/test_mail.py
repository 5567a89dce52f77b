"""What a crash leaves of a message, between the two lines that Codex writes for it."""

import pytest

from machines.vocabulary import Message
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.record import Line
from watchkeeper.hosts.codex.translate import Translator

TEXTS = {"wk-1": "Use tabs", "wk-2": "Again", "wk-3": "Again"}
LETTERS = tuple(
    Letter(name, [{"type": "text", "text": text}], Message(id=name, kind="note", text=text))
    for name, text in TEXTS.items()
)
CONTENT = [{"type": "input_text", "text": "Use tabs\n\n"}, {"type": "input_text", "text": "Again"}]
WRITTEN = [
    Line(2, 0, "message", {"role": "user", "content": CONTENT}),
    Line(3, 0, "UserMessage", {"id": "item", "client_id": "wk-1+wk-2", "content": CONTENT}),
]


@pytest.mark.parametrize(("lines", "kept"), [(0, []), (1, ["wk-1", "wk-2"]), (2, ["wk-1", "wk-2"])])
def test_only_what_the_models_history_lacks_is_sent_again(lines, kept):
    state = Translator()
    for item in (
        Mark(type="declared", ids=tuple(TEXTS), letters=LETTERS),
        Mark(type="sent", ids=tuple(TEXTS), wake=True),
        Line(1, 0, "task_started", {"turn_id": "turn", "turn_attribution": {}}),
        *WRITTEN[:lines],
        Mark(type="died"),
    ):
        state.feed(item)
    assert [each.id for each in state.mail.unread] == kept
    assert [each.id for each in state.mail.unsent] == [name for name in TEXTS if name not in kept]
