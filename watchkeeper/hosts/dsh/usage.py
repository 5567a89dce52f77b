"""DSH's counts of tokens, with their list price. Its `inputTokens` leaves out what the cache served or stored."""

from typing import Annotated

import msgspec

from machines.usage import Purpose, Usage
from machines.vocabulary import Model
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.shapes import Json
from watchkeeper.prices import is_listed, priced

_Count = Annotated[int, msgspec.Meta(ge=0)]

_DEEPSEEK = ("deepseek-official", "deepseek-account")


class _Tokens(Wire, frozen=True):
    input_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    output_tokens: _Count = 0


class Call(Wire, frozen=True):
    """A line of the plugin's record of the calls that DSH's log of the session does not show as its steps."""

    number: int  # it rises from line to line
    time: int
    purpose: Purpose
    model: Model
    usage: Json


def usage_of(model: Model, counts: Json, at: int) -> Usage:
    tokens = msgspec.convert(counts, _Tokens)
    usage = Usage(
        input=tokens.input_tokens,
        cache_read=tokens.cache_read_tokens,
        cache_write=tokens.cache_write_tokens,
        output=tokens.output_tokens,
    )
    return priced(usage, model, at, listed_as=_as_listed(model))


def is_unlisted(model: Model | None) -> bool:
    return model is not None and not is_listed(_as_listed(model))


def _as_listed(model: Model) -> Model:
    provider, _, name = model.partition("/")
    return f"deepseek/{name}" if provider in _DEEPSEEK else model
