"""What a provider said that a call used, for the calls of which opencode says nothing."""

from msgspec.structs import replace

from watchkeeper.hosts.opencode.entries import Cache, Entry, Tokens
from watchkeeper.hosts.shapes import Json

# As OpenAI's chat and Responses, Anthropic and Google name them.
_PROMPT = ("prompt_tokens", "input_tokens", "promptTokenCount")
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount")
_CACHED = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cachedContentTokenCount")


def with_tokens(billed: Entry) -> Entry:
    """The entry, with its tokens and cost as opencode would have given them."""
    counts, price = billed.counts, billed.price
    cached = _count(counts, *_CACHED)  # these are among the prompt's tokens, and Anthropic's are not
    cache = Cache(cached or _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens"))
    fresh = max(_count(counts, *_PROMPT) - cached, 0)
    output = _count(counts, *_OUTPUT) + _count(counts, "thoughtsTokenCount")
    cost = fresh * price.input + output * price.output + cache.read * price.cache.read + cache.write * price.cache.write
    return replace(billed, tokens=Tokens(input=fresh, output=output, cache=cache), cost=cost / 1e6)


def _count(counts: Json, *names: str) -> int:
    for name in names:
        outer, _, inner = name.partition(".")
        found = counts.get(outer)
        if isinstance(found := found.get(inner) if isinstance(found, dict) else found, int):
            return found
    return 0
