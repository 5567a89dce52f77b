"""Takes secrets and a brief's excerpts, or all conversation text, out of events. What is decided stays the same."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from actors.privacy import Anything
from eventstore.recording import REDACTED
from machines.failures.classes import Failure
from machines.policy.settings import Recovery, Rule
from machines.vocabulary import EXCERPT, Attachment
from watchkeeper.privacy.masking import Known, mask
from watchkeeper.privacy.texts import rewritten

# An editor may have trimmed the space after the mark.
_EXCERPTS = re.compile(rf"(?:^{re.escape(EXCERPT.rstrip())}(?: .*|\r?)$\n?)+", re.MULTILINE)
LEFT_OUT = "[excerpt left out]"


def is_excerpt(text: str) -> bool:
    """Whether an export leaves out every line of it."""
    return bool(_EXCERPTS.fullmatch(text))


class Scrubber:
    """Use one for a whole recording, so that a rule's phrase has the same stand-in wherever it appears."""

    def __init__(self, *, redact: bool, known: Sequence[Known] = ()) -> None:
        self._redact = redact
        self._known = known
        self._stand_ins: dict[str, str] = {}

    def __call__(self, value: Anything, *, is_text: bool = False) -> Anything:
        """`is_text`: a bare string, or a tuple of them, is conversation text."""
        return rewritten(value, self._text, is_text=is_text, others=self._beyond_types)

    def _beyond_types(self, value: Struct) -> dict[str, Any]:
        """Private text that is not typed as `Text`."""
        match value:
            case Rule():
                return {"message": self._phrase(value.message)}
            case Failure():
                return {"matched": tuple(sorted(map(self._phrase, value.matched)))}
            case Recovery() if value.message != Recovery().message:
                return {"message": self._text(value.message)}
            case Attachment() if self._redact:  # a digest tells whoever has the same file which one it was
                return {"digest": REDACTED}
        return {}

    def _text(self, text: str) -> str:
        return REDACTED if self._redact and text else mask(_EXCERPTS.sub(f"{LEFT_OUT}\n", text), *self._known)

    def _phrase(self, phrase: str) -> str:
        """`decide` compares a rule's phrase with those that a failure matched, so both get the same stand-in."""
        if self._text(phrase) != phrase:
            self._stand_ins.setdefault(phrase.casefold(), f"[phrase {len(self._stand_ins) + 1}]")
        return self._stand_ins.get(phrase.casefold(), phrase)
