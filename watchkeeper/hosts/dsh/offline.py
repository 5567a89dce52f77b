"""The arguments and environment that tie a DSH to the scripted model and to nothing else."""

from pathlib import Path

from watchkeeper.hosts.offline import inherited

OFFLINE_PATCH = Path(__file__).with_name("offline.patch.yml")
OFFLINE_WEB_ARGS = ("--patch", str(OFFLINE_PATCH), "--port", "0")


def offline_environment(
    model_url: str,
    scratch: Path,
    *,
    retries: int = 0,
    idle_timeout_s: float = 300,
    permission: str = "danger-full-access",
) -> dict[str, str]:
    """The whole environment for a DSH started with OFFLINE_WEB_ARGS. `scratch` stands in for the user's directories.

    `retries` is how often DSH itself retries a step before it fails the turn (5 as shipped). `permission` is the mode
    of new sessions: in any other than the default here, `bash` fails on a system that has no sandbox.
    """
    return {
        **inherited("SYSTEMROOT", "COMSPEC", "PATHEXT"),
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(scratch)),
        "DEEPSEEK_API_KEY": "scripted",
        "DEEPSEEK_BASE_URL": model_url,
        "DSH_PERMISSION_MODE": permission,
        "DSH_TELEMETRY_DISABLED": "1",
        "WATCHKEEPER_OFFLINE_IDLE_MS": str(round(idle_timeout_s * 1000)),
        "WATCHKEEPER_OFFLINE_RETRIES": str(retries),
    }
