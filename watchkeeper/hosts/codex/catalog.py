"""Codex's models: what each holds, when Codex compacts it, and what a call costs."""

import subprocess
from collections.abc import Mapping
from typing import Any

import anyio
import msgspec

from machines.usage import Usage
from machines.vocabulary import Capacity, Model
from watchkeeper.prices import priced

_COMPACTS_AT_PERCENT = 90
_USABLE_PERCENT = 95
_ANSWERS_WITHIN_S = 20


class Listing(msgspec.Struct, frozen=True):
    slug: str
    context_window: int | None = None
    auto_compact_token_limit: int | None = None
    effective_context_window_percent: int = _USABLE_PERCENT
    input_modalities: tuple[str, ...] = ("text", "image")


class _Listings(msgspec.Struct, frozen=True):
    models: tuple[Listing, ...]


class Catalog(msgspec.Struct, frozen=True):
    """Codex offers every model through whichever provider a thread has."""

    listings: tuple[Listing, ...] = ()
    config: dict[str, Any] = {}

    @property
    def provider(self) -> str:
        return self.config.get("model_provider") or "openai"

    @property
    def default(self) -> Model | None:
        return f"{self.provider}/{self.config['model']}" if self.config.get("model") else None

    @property
    def windows(self) -> dict[Model, int | None]:
        models = filter(None, (self.default, *(f"{self.provider}/{each.slug}" for each in self.listings)))
        return {model: self.capacity_of(model).window for model in models}

    def listing(self, model: Model) -> Listing:
        name = model.partition("/")[2]
        return next((each for each in self.listings if each.slug == name), Listing(name))

    def capacity_of(self, model: Model, window: int | None = None) -> Capacity:
        """`window` is the usable one, where a thread has told it."""
        listing = self.listing(model)
        whole = self.config.get("model_context_window") or listing.context_window
        usable = listing.effective_context_window_percent
        if window:
            whole = window * 100 // usable
        if not whole:
            return Capacity()
        limit = self.config.get("model_auto_compact_token_limit") or listing.auto_compact_token_limit or whole
        point = min(limit, whole * _COMPACTS_AT_PERCENT // 100)
        return Capacity(window=window or whole * usable // 100, compaction_point=point)


async def listings_of(program: str, environ: Mapping[str, str]) -> tuple[Listing, ...]:
    """The daemon's own list has no windows. Without these, they are learnt from each thread's first turn."""
    try:
        with anyio.fail_after(_ANSWERS_WITHIN_S):
            ran = await anyio.run_process([program, "debug", "models"], env=environ, cwd="/", stdin=subprocess.DEVNULL)
        return msgspec.json.decode(ran.stdout, type=_Listings).models
    except (OSError, subprocess.CalledProcessError, msgspec.DecodeError):
        return ()


def usage_of(model: Model, counts: Mapping[str, Any], at: int) -> Usage:
    """Codex counts what the cache served or stored as input too."""
    read, write = counts.get("cached_input_tokens") or 0, counts.get("cache_write_input_tokens") or 0
    fresh, output = max((counts.get("input_tokens") or 0) - read - write, 0), counts.get("output_tokens") or 0
    return priced(Usage(input=fresh, cache_read=read, cache_write=write, output=output), model, at)
