"""Whose list price a model gets."""

import pytest

from watchkeeper.prices import is_listed


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o", "xai/grok-3", "google-vertex/gemini-2.5-pro", "azure-openai-responses/gpt-4o"]
)
def test_a_provider_is_known_by_the_name_that_a_host_gives_it(model):
    assert is_listed(model)


@pytest.mark.parametrize(
    "model",
    ["openai-compatible/gpt-4o", "litellm/gpt-4o", "mistral-local/mistral-large", "my-anthropic/claude-sonnet-4-5"],
)
def test_a_proxy_or_a_local_server_gets_no_strangers_price(model):
    assert not is_listed(model)
