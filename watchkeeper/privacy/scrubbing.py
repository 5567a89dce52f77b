"""Takes secrets and a brief's excerpts, or all conversation text, out of events. What is decided stays the same."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, get_args, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from actors.privacy import Anything
from eventstore.recording import REDACTED, Recording, Source
from machines.chain import Loop
from machines.events.inputs import SessionSeen, StepAsked, TurnEnded, TurnFailed
from machines.failures.classes import Failure
from machines.policy.settings import Recovery, Rule
from machines.vocabulary import EXCERPT, Attachment, Event, Text
from machines.work import Work
from watchkeeper.privacy.masking import Known, mask

# An editor may have trimmed the space after the mark.
_EXCERPTS = re.compile(rf"(?:^{re.escape(EXCERPT.rstrip())}(?: .*|\r?)$\n?)+", re.MULTILINE)
_LEFT_OUT = "[excerpt left out]\n"


def is_excerpt(text: str) -> bool:
    """Whether an export leaves out every line of it."""
    return bool(_EXCERPTS.fullmatch(text))


def rewritten(
    value: Anything,
    change: Callable[[str], str],
    *,
    is_text: bool = False,
    others: Callable[[Struct], dict[str, Any]] = lambda _: {},
) -> Anything:
    """With `change` applied to all that is typed as `Text`, however deep. `others` gives further fields to replace."""

    def walk(part: Any, is_text: bool) -> Any:
        match part:
            case str() if is_text and part:
                return change(part)
            case tuple():
                return tuple(walk(item, is_text) for item in part)
            case dict():
                return {key: walk(item, is_text) for key, item in part.items()}
            case Struct():
                fields = {name: walk(getattr(part, name), text) for name, text in _fields(type(part))}
                return replace(part, **fields | others(part))
        return part

    result: Anything = walk(value, is_text)
    return result


@cache
def has_text(kind: type[Struct]) -> bool:
    """Whether it can hold `Text`, however deep."""

    def reaches_text(hint: object) -> bool:
        if isinstance(hint, type) and issubclass(hint, Struct):
            return has_text(hint)
        return hint == Text or any(map(reaches_text, get_args(hint)))

    return any(map(reaches_text, _hints(kind).values()))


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
        return REDACTED if self._redact and text else mask(_EXCERPTS.sub(_LEFT_OUT, text), *self._known)

    def _phrase(self, phrase: str) -> str:
        """`decide` compares a rule's phrase with those that a failure matched, so both get the same stand-in."""
        if self._text(phrase) != phrase:
            self._stand_ins.setdefault(phrase.casefold(), f"[phrase {len(self._stand_ins) + 1}]")
        return self._stand_ins.get(phrase.casefold(), phrase)


def export(source: Source, session: str, *, redact: bool = False, known: Sequence[Known] = ()) -> Recording:
    """The session's whole chain, with its secrets masked. `redact` removes all conversation text."""
    redact = redact or (isinstance(source, Recording) and source.redacted)
    scrub = Scrubber(redact=redact, known=known)
    records = source.records(source.chain(session))
    renumber = partial(rewritten, change=str, others=partial(_digests_numbered, {}))
    scrubbed = (record._replace(event=renumber(scrub(_without_answer(record.event)))) for record in records)
    return Recording(scrubbed, redacted=redact)


def _without_answer(event: Event) -> Event:
    """Like an excerpt, it is the conversation itself."""
    if isinstance(event, SessionSeen | TurnEnded | TurnFailed) and event.answer:
        return replace(event, answer=_LEFT_OUT.strip())
    return event


def _digests_numbered(numbers: dict[int, int], value: Struct) -> dict[str, Any]:
    """A digest would confirm a guess at a call or its result. `decide` asks only which of them are equal."""

    def number(digest: int) -> int:
        return numbers.setdefault(digest, len(numbers))

    match value:
        case StepAsked(digest=int(digest)):
            return {"digest": number(digest)}
        case Loop(recent=recent):
            return {"recent": tuple(map(number, recent))}
        case Work(stuck_on=stuck_on):
            return {"stuck_on": tuple(map(number, stuck_on))}
    return {}


def _hints(kind: type[Struct]) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


@cache
def _fields(kind: type[Struct]) -> list[tuple[str, bool]]:
    hints = _hints(kind)
    return [(name, _holds_text(hints[name])) for name in kind.__struct_fields__]


def _holds_text(hint: object) -> bool:
    return hint == Text or any(map(_holds_text, get_args(hint)))
