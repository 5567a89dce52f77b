"""DSH's counts of tokens, with their list price. Its `inputTokens` leaves out what the cache served or stored."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from machines.usage import Purpose, Usage
from machines.vocabulary import Model
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.shapes import Json
from watchkeeper.prices import is_listed, listed_usd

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
    if not usage.prompt:  # DSH gives zeros for a provider that reports nothing
        return usage
    return replace(usage, model=model, listed_usd=listed_usd(*_as_listed(model), usage, at))


def is_unlisted(model: Model | None) -> bool:
    return model is not None and not is_listed(*_as_listed(model))


def _as_listed(model: Model) -> tuple[str, str]:
    provider, _, name = model.partition("/")
    return "deepseek" if provider in _DEEPSEEK else provider, name
