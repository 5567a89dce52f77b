"""List prices, from the data that comes with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache

from msgspec.structs import replace

from machines.usage import Usage
from machines.vocabulary import Model
from watchkeeper.privacy.masking import mask

# The hosts' own names for providers that the list knows by another.
_LISTED_AS = {
    "amazon-bedrock": "aws",
    "azure-openai-responses": "azure",
    "cloudflare-workers-ai": "cloudflare",
    "fireworks-ai": "fireworks",
    "google-vertex": "google",
    "google-vertex-anthropic": "google",
    "togetherai": "together",
    "xai": "x-ai",
}


def priced(usage: Usage, model: Model, at: int, listed_as: Model = "") -> Usage:
    """With its model and list price. Hosts give zeros for a provider that reports nothing, and that has neither."""
    if not usage.prompt:
        return usage
    return replace(usage, model=mask(model), listed_usd=_listed_usd(listed_as or model, usage, at))


def _listed_usd(model: Model, usage: Usage, at: int) -> float | None:
    """At the price of that time of day and that size of prompt. None for a model that the list lacks."""
    import genai_prices  # slow to import, and reading a history does not need it

    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    provider, _, name = model.partition("/")
    when, provider = datetime.fromtimestamp(at / 1000, UTC), _LISTED_AS.get(provider, provider)
    try:
        found = genai_prices.calc_price(counts, name, provider_id=provider, genai_request_timestamp=when)
    except LookupError:
        return None
    # The library would take "openai-compatible" for OpenAI, and guess at what is behind "litellm".
    return float(found.total_price) if found.provider.id == provider.lower() else None


@lru_cache(maxsize=256)
def is_listed(model: Model) -> bool:
    return _listed_usd(model, Usage(), 0) is not None
