"""A thread's settings, as its record has them. Codex forgets its sandbox when it unloads it, and takes the default."""

from collections.abc import Mapping
from typing import Any

from machines.vocabulary import Model
from watchkeeper.hosts.codex.record import Line

Settings = dict[str, Any]

MODES = ("read-only", "workspace-write", "danger-full-access")
_OF_A_TURN = ("model", "cwd", "approval_policy", "approvals_reviewer", "permission_profile")


def after(settings: Settings, line: Line) -> Settings:
    match line.kind:
        case "session_meta":
            return {"cwd": line.body["cwd"], "model_provider_id": line.body["model_provider"], **settings}
        case "thread_settings_applied":
            return dict(line.body["thread_settings"])
        case "turn_context":
            return settings | {name: line.body[name] for name in _OF_A_TURN if name in line.body}
    return settings


def model_in(settings: Settings) -> Model:
    return f"{settings['model_provider_id']}/{settings['model']}" if "model" in settings else ""


def model_of(about: Mapping[str, Any]) -> Model | None:
    """By the daemon's account of a thread, which has it before the record does."""
    return f"{about['modelProvider']}/{about['model']}" if about["model"] else None


def mode_of(settings: Settings) -> str:
    """Any profile that Codex does not manage leaves the agent unconfined by Codex."""
    profile = settings["permission_profile"]
    if profile["type"] != "managed":
        return "danger-full-access"
    return "workspace-write" if any(access == "write" for _, access in _entries(profile)) else "read-only"


def writable(settings: Settings, environ: Mapping[str, str]) -> list[str | None]:
    """The directories to which a sandbox confines writing."""
    special = {"slash_tmp": "/tmp", "tmpdir": environ.get("TMPDIR"), "project_roots": settings.get("cwd")}
    places = (place for place, access in _entries(settings.get("permission_profile", {})) if access == "write")
    return [place if place.startswith("/") else special.get(place) for place in sorted(places)]


def rights(settings: Settings) -> object:
    """Equal for two threads whose agents may do the same."""
    profile = settings["permission_profile"]
    return profile["type"], profile.get("network"), _entries(profile), settings["approval_policy"]


def overrides(settings: Settings) -> dict[str, object]:
    """What `thread/start` or `thread/resume` needs to give a thread these settings."""
    if "permission_profile" not in settings:
        return {}
    given = {
        "model": settings["model"],
        "modelProvider": settings["model_provider_id"],
        "cwd": settings["cwd"],
        "runtimeWorkspaceRoots": settings.get("runtime_workspace_roots"),
        "approvalPolicy": settings["approval_policy"],
        "approvalsReviewer": settings.get("approvals_reviewer"),
    }
    if named := settings.get("active_permission_profile"):
        return given | {"permissions": named["id"]}
    profile = settings["permission_profile"]
    places = {place for place, access in _entries(profile) if access == "write"}
    workspace = {
        "writable_roots": sorted(place for place in places - {settings["cwd"]} if place.startswith("/")),
        "network_access": profile.get("network") == "enabled",
        "exclude_tmpdir_env_var": "tmpdir" not in places,
        "exclude_slash_tmp": "slash_tmp" not in places,
    }
    mode = mode_of(settings)
    config = {"sandbox_workspace_write": workspace} if mode == "workspace-write" else {}
    return given | {"sandbox": mode, "config": config}


def manner(settings: Settings) -> dict[str, object]:
    """The rest, for `thread/settings/update`."""
    names = {
        "model": "model",
        "reasoning_effort": "effort",
        "service_tier": "serviceTier",
        "personality": "personality",
        "collaboration_mode": "collaborationMode",
        "disabled_plugin_ids": "disabledPluginIds",
    }
    return {theirs: settings[name] for name, theirs in names.items() if settings.get(name) is not None}


def _entries(profile: dict[str, Any]) -> frozenset[tuple[str, str]]:
    """Each is a path, or the name of a special place, with the access to it."""

    def place(path: dict[str, Any]) -> str:
        special = path.get("value", {})
        return str(path.get("path") or (special["kind"] if special.keys() == {"kind"} else path))

    entries = profile.get("file_system", {}).get("entries", ())
    return frozenset((place(entry["path"]), entry["access"]) for entry in entries)
