"""All that is particular to the DSH that ships with watchkeeper. Go through this again when its version changes."""

import json
from importlib import metadata
from pathlib import Path

from watchkeeper.errors import UserError

VERSION = "0.2.1rc2"
# As in the marker in pyproject.toml.
_PLATFORMS = "Linux with glibc 2.28+ and macOS 14+, on x86-64 and ARM64, and for Windows on x86-64"
_LOG_FORMAT = "v4"
_PICKER_HOOK = Path(__file__).with_name("picker-hook.cjs")


def executable() -> Path:
    """The runtime itself. Its `dsh` command is a Python wrapper, which on Windows would stay between us and it."""
    try:
        installed = metadata.version("deepseek-harness-runtime-bin")
    except metadata.PackageNotFoundError:
        raise UserError(
            f"This installation has no bundled DSH, which is built only for {_PLATFORMS}. "
            "Name a DSH with `run --dsh CMD`, or another host with --host."
        ) from None
    if installed != VERSION:
        raise UserError(
            f"watchkeeper bundles DSH {VERSION}, but {installed} is installed. "
            "Reinstall watchkeeper, or name a DSH with --dsh."
        )
    from deepseek_harness_runtime import bundled_runtime_path  # type: ignore[import-untyped]

    try:
        return Path(bundled_runtime_path())
    except FileNotFoundError as error:
        raise UserError(f"The bundled DSH cannot run here, so name another with --dsh. {error}") from error


def repair_rows() -> list[str]:
    """Patch rows without which this version's web UI does not work."""
    hook = json.dumps(str(_PICKER_HOOK))
    install_hook = f"process.getBuiltinModule('node:module').createRequire({hook})({hook}).install()"
    return [
        # The row cannot import one of its packages. `disabled` is evaluated before the import, so the hook that finds
        # the package is installed from there.
        f"- id: workspace-controller\n  disabled: !!js {json.dumps(f'({install_hook}, false)')}",
        # Its converter is not in the runtime.
        "- {id: office-to-pdf, disabled: true}",
        # Live reloading blanks every open tab when DSH restarts.
        "- {id: client-hmr, disabled: true}",
    ]


def refuse_foreign_logs(dsh_home: Path) -> None:
    """Opening another version's session would convert it, or fail, behind the back of the DSH that owns it."""
    for log in dsh_home.glob("sessions/*/*/session*.jsonl*"):
        if log.name.split(".")[1] != _LOG_FORMAT:
            raise UserError(
                f"{dsh_home} holds sessions of another DSH version ({log.name}); the bundled DSH {VERSION} will not be "
                "started on it. Use that version with --dsh CMD or --attach, or set DSH_HOME to another directory."
            )
