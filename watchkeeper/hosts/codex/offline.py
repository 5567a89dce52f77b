"""The files and environment that tie a Codex to the scripted model and to nothing else."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import anyio
import tomlkit

from watchkeeper.home import Home
from watchkeeper.hosts.codex import hooks
from watchkeeper.hosts.codex.daemon import connected
from watchkeeper.hosts.codex.launcher import Launcher
from watchkeeper.hosts.codex.places import Places, codex_home, socket_in
from watchkeeper.hosts.offline import inherited, proxied_by
from watchkeeper.hosts.setup import LaunchError, Running

# The window, and whether it sees images. The names are those of the demo's night.
_MODELS = {"deepseek-flash": (1_000_000, True), "deepseek-v4-pro": (1_000_000, False), "backup-1": (200_000, True)}
_FEATURES_OFF = ("plugins", "apps", "daemon_updates", "shell_snapshot", "unbounded_connection_retries")
_LONGEST_SOCKET_PATH = 103


class DemoLauncher(Launcher):
    """The one place where we trust our own hooks: in a Codex home that we have just made, and will delete."""

    def __init__(self, home: Home, workspace: Path, model_url: str) -> None:
        if len(os.fsencode(Places(home).gate)) > _LONGEST_SOCKET_PATH:
            raise LaunchError(
                f"The hooks need a socket in {home.root}, which is too long. Set TMPDIR to a shorter path."
            )
        super().__init__(home, workspace, environ=offline_environment(model_url, home.root.parent, workspace))
        hooks.File(codex_home(self._environ)).add(Places(home))
        self._bound: Path | None = None

    def start(self) -> Running:
        running = super().start()
        self._bound = self._socket.resolve()
        anyio.run(trust_hooks, codex_home(self._environ))
        return running

    def stop(self, grace_s: float = 0) -> None:
        """Codex keeps the socket itself and a lock for it in /tmp, and would leave them there."""
        super().stop(grace_s)
        if self._bound:
            self._bound.unlink(missing_ok=True)
            self._bound.with_suffix(".lock").unlink(missing_ok=True)


async def trust_hooks(throwaway_home: Path) -> None:
    """What a person does with /hooks."""
    async with connected(socket_in(throwaway_home)) as daemon:
        [listing] = (await daemon.call("hooks/list", cwds=[str(throwaway_home)]))["data"]
        trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in listing["hooks"]}
        edit = {"keyPath": "hooks.state", "value": trust, "mergeStrategy": "upsert"}
        await daemon.call("config/batchWrite", edits=[edit], reloadUserConfig=True)


def offline_environment(
    model_url: str,
    scratch: Path,
    workspace: Path,
    features: Mapping[str, bool] | None = None,
    stream_retries: int = 0,
) -> dict[str, str]:
    """The whole environment. `scratch` stands in for the user's directories."""
    folder = scratch / ".codex"
    (folder / "app-server-daemon").mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "app-server-daemon" / "settings.json").write_text(json.dumps({"updater": {"autoUpdateEnabled": False}}))
    (folder / "models.json").write_text(json.dumps({"models": [_listing(name, *_MODELS[name]) for name in _MODELS]}))
    provider = {
        "base_url": model_url,
        "env_key": "SCRIPTED_KEY",
        "request_max_retries": 0,
        "stream_max_retries": stream_retries,
    }
    settings = {
        "model": "deepseek-flash",
        "model_provider": "deepseek-official",
        "model_catalog_json": str(folder / "models.json"),
        "approval_policy": "on-request",
        "sandbox_mode": "danger-full-access",
        "allow_login_shell": False,
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "features": {
            **dict.fromkeys(_FEATURES_OFF, False),
            "default_mode_request_user_input": True,
            **(features or {}),
        },
        "tools": {"update_plan": {"enabled": True}},
        "model_providers": {"deepseek-official": {"name": "scripted", **provider}},
        "projects": {str(workspace): {"trust_level": "trusted"}},
    }
    (folder / "config.toml").write_text(tomlkit.dumps(settings))
    (scratch / "tmp").mkdir(exist_ok=True)
    return {
        **inherited(),
        "HOME": str(scratch),
        "TMPDIR": str(scratch / "tmp"),
        "SCRIPTED_KEY": "scripted",
        **proxied_by(model_url),
    }


def _listing(name: str, window: int, sees_images: bool) -> dict[str, object]:
    return {
        "slug": name,
        "display_name": name,
        "context_window": window,
        "effective_context_window_percent": 100,
        "input_modalities": ["text", *["image"] * sees_images],
        "base_instructions": "You are a coding agent.",
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "supported_reasoning_levels": [],
        "experimental_supported_tools": [],
        "support_verbosity": False,
        "supported_in_api": True,
        "visibility": "list",
        "priority": 1,
    }
