"""What the demo and the tests give any host, so that it reaches the scripted model and nothing else."""

import os

_INHERITED = ("PATH", "LANG", "LC_ALL", "TZ")  # and so no real key, proxy or configuration


def inherited(*more: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*_INHERITED, *more) if name in os.environ}


def proxied_by(model_url: str) -> dict[str, str]:
    """Whatever the host might still fetch is refused by the scripted model's server."""
    return {"HTTPS_PROXY": model_url, "NO_PROXY": "127.0.0.1,localhost"}
