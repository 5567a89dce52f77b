"""The person's own opencode: where it is, whether it will do, and where it keeps its files."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from watchkeeper.hosts.setup import LaunchError
from watchkeeper.upkeep.health import Finding

VERSION = "1.19.5"  # the tests run on this one, and it is the oldest that is accepted
HOW_TO_GET = "Install it with `npm install -g opencode-ai`, or see https://opencode.ai for other ways."
_ANSWERS_WITHIN_S = 60


def find(environ: Mapping[str, str]) -> list[str]:
    if found := shutil.which("opencode", path=environ.get("PATH")):
        return [str(Path(found).absolute())]
    raise LaunchError(f"There is no `opencode` on the PATH. {HOW_TO_GET}")


def usable_version(program: Sequence[str], environ: Mapping[str, str]) -> str:
    try:
        ran = subprocess.run(
            [*program, "--version"], env=environ, capture_output=True, text=True, timeout=_ANSWERS_WITHIN_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LaunchError(f"Cannot run {program[0]}: {error}. {HOW_TO_GET}") from error
    if ran.returncode or not (found := re.search(r"\d+\.\d+\.\d+", ran.stdout)):
        raise LaunchError(f"`{program[0]} --version` gave no version, so it is no working opencode. {HOW_TO_GET}")
    if old := too_old(found[0]):
        raise LaunchError(f"{old.detail}. {old.remedy}")
    return found[0]


def too_old(version: str) -> Finding | None:
    """A build from source has no numbers, or only zeros, and is taken for a new one."""
    if [0, 0, 0] < _numbers(version) < _numbers(VERSION):
        detail = f"watchkeeper needs opencode {VERSION} or later, and this is {version}"
        return Finding("opencode", "problem", detail, "Run `opencode upgrade`.")
    return None


def config_directory(environ: Mapping[str, str]) -> Path:
    return _directory(environ, "XDG_CONFIG_HOME", ".config")


def data_directory(environ: Mapping[str, str]) -> Path:
    return _directory(environ, "XDG_DATA_HOME", ".local/share")


def _directory(environ: Mapping[str, str], variable: str, usual: str) -> Path:
    """opencode uses these places on every system."""
    return Path(environ.get(variable) or Path(environ.get("HOME") or Path.home(), usual), "opencode")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
