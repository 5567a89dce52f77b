"""The files and environment that tie an opencode to the scripted model and to nothing else."""

import json
from collections.abc import Mapping
from pathlib import Path

from watchkeeper.hosts.offline import inherited, proxied_by
from watchkeeper.hosts.opencode.program import config_directory

_SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE", "EXTERNAL_SKILLS")
# By provider and name: the window, and whether it sees images. The names are those of the demo's night.
_MODELS = {
    "deepseek-official": {"deepseek-flash": (1_000_000, True), "deepseek-v4-pro": (1_000_000, False)},
    "backup": {"backup-1": (200_000, True)},
}


def offline_environment(model_url: str, scratch: Path, config: Mapping[str, object] | None = None) -> dict[str, str]:
    """The whole environment. `scratch` stands in for the user's directories. Its opencode.json gets `config`."""
    environ = {
        **inherited(),
        **dict.fromkeys(("HOME", "TMPDIR"), str(scratch)),
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF},
        **proxied_by(model_url),
    }
    settings = {
        "$schema": "https://opencode.ai/config.json",  # or opencode writes it in
        "model": "deepseek-official/deepseek-flash",
        "provider": {name: _provider(model_url, models) for name, models in _MODELS.items()},
        "enabled_providers": list(_MODELS),
        "agent": {"title": {"disable": True}},
        "autoupdate": False,
        "share": "disabled",
        **(config or {}),
    }
    # opencode installs its plugin package in this directory before it loads any plugin, unless that seems done.
    package = {"dependencies": {"@opencode-ai/plugin": "*"}}
    files = {"opencode.json": settings, "package.json": package, "package-lock.json": {"packages": {"": package}}}
    (config_directory(environ) / "node_modules").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (config_directory(environ) / name).write_text(json.dumps(content))
    return environ


def _provider(url: str, models: Mapping[str, tuple[int, bool]]) -> dict[str, object]:
    listed = {
        name: {
            "limit": {"context": window, "output": 32_000},
            "modalities": {"input": ["text", *["image"] * sees_images], "output": ["text"]},
        }
        for name, (window, sees_images) in models.items()
    }
    return {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "scripted"}, "models": listed}
