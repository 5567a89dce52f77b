"""opencode's models: what each holds, when opencode compacts it, and what a call costs."""

from msgspec.structs import replace

from machines.usage import Usage
from machines.vocabulary import Capacity, Model
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.opencode.entries import Entry
from watchkeeper.prices import is_listed, priced

_MOST_RESERVED = 20_000


class Listing(Wire, frozen=True):
    model: Model
    window: int = 0  # none is known
    input: int = 0
    output: int = 0
    sees_images: bool = False
    priced: bool = False


class Catalog(Wire, frozen=True):
    models: tuple[Listing, ...] = ()
    default: Model | None = None
    compacts: bool = True
    reserved: int | None = None
    output_max: int = 32_000

    def find(self, model: Model | None) -> Listing | None:
        return next((each for each in self.models if each.model == model), None)

    def capacity_of(self, model: Model | None) -> Capacity | None:
        found = self.find(model)
        if not found or not found.window:
            return None
        cap = min(found.output, self.output_max) or self.output_max
        reserved = min(_MOST_RESERVED, cap) if self.reserved is None else self.reserved
        point = found.input - reserved if found.input else found.window - cap
        return Capacity(
            window=found.window,
            compaction_point=point if self.compacts and point > 0 else None,
            output_cap=None if found.input else cap,
            input_limit=found.input or None,
        )

    def is_unlisted(self, model: Model) -> bool:
        return not (is_listed(model) or ((found := self.find(model)) and found.priced))


def usage_in(entry: Entry) -> Usage:
    """For a model that our list lacks, opencode's own price counts, if it has one."""
    tokens = entry.tokens
    output = tokens.output + tokens.reasoning
    usage = Usage(input=tokens.input, cache_read=tokens.cache.read, cache_write=tokens.cache.write, output=output)
    usage = priced(usage, entry.model, entry.time)
    return replace(usage, listed_usd=entry.cost or None) if usage.model and usage.listed_usd is None else usage
