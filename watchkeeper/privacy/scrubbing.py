"""Takes secrets and a brief's excerpts, or all conversation text, out of events. What is decided stays the same."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_args, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from actors.privacy import Anything
from eventstore.recording import REDACTED
from machines.failures.classes import Failure
from machines.policy.settings import Recovery, Rule
from machines.vocabulary import EXCERPT, Attachment, Text
from watchkeeper.privacy.masking import Known, mask

# An editor may have trimmed the space after the mark.
_EXCERPTS = re.compile(rf"(?:^{re.escape(EXCERPT.rstrip())}(?: .*|\r?)$\n?)+", re.MULTILINE)
LEFT_OUT = "[excerpt left out]"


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

    result: Anything = _walk(value, is_text, change, others)
    return result


def _walk(part: Any, is_text: bool, change: Callable[[str], str], others: Callable[[Struct], dict[str, Any]]) -> Any:
    match part:
        case str() if is_text and part:
            return change(part)
        case tuple():
            return tuple(_walk(item, is_text, change, others) for item in part)
        case dict():
            return {key: _walk(item, is_text, change, others) for key, item in part.items()}
        case Struct():
            fields = others(part)
            for name, text in _fields(type(part)):
                if name not in fields and (value := getattr(part, name)):
                    fields[name] = _walk(value, text, change, others)
            return replace(part, **fields) if fields else part
    return part


@cache
def has_text(kind: type[Struct]) -> bool:
    """Whether it can hold `Text`, however deep."""
    hints = _hints(kind).values()
    return any(_holds(hint, lambda part: has_text(part) if _is_struct(part) else _is_text(part)) for hint in hints)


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


def _hints(kind: type[Struct]) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


@cache
def _fields(kind: type[Struct]) -> list[tuple[str, bool]]:
    """Those that can lead to text, and whether their own strings are text."""
    hints = _hints(kind)
    fields = ((name, _holds(hints[name], _is_text)) for name in kind.__struct_fields__)
    return [(name, is_text) for name, is_text in fields if is_text or _holds(hints[name], _is_struct)]


def _holds(hint: object, wanted: Callable[[Any], bool]) -> bool:
    return wanted(hint) or any(_holds(part, wanted) for part in get_args(hint))


def _is_text(hint: object) -> bool:
    return hint == Text


def _is_struct(hint: object) -> bool:
    return isinstance(hint, type) and issubclass(hint, Struct)
