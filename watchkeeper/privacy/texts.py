"""Finds and changes all that is typed as `Text` in a value, however deep."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from actors.privacy import Anything
from machines.vocabulary import Text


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
