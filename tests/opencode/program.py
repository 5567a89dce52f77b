"""The pinned opencode. The first test that needs it has npm put it into the virtual environment."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from watchkeeper.hosts.opencode.program import VERSION

CACHE = Path(sys.prefix, f"opencode-{VERSION}")


@cache
def directory():
    """It has the program `opencode`, and nothing else."""
    with FileLock(f"{CACHE}.lock"):
        if not (CACHE / "bin" / "opencode").exists():
            _install()
    return CACHE / "bin"


def _install():
    if not (npm := shutil.which("npm")):
        reason = f"No npm on PATH to install opencode {VERSION} with. Install it (Debian: apt-get install npm)."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    options = [
        "--prefix",
        CACHE,
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--no-package-lock",
        "--loglevel=error",
    ]
    subprocess.run([npm, "install", *options, f"opencode-ai@{VERSION}"], check=True)
    # npm has fetched each build that fits this system. The one with the shortest name is the usual one.
    program = min(CACHE.glob("node_modules/opencode-*/bin/opencode"), key=lambda path: len(str(path)))
    (CACHE / "bin").mkdir(exist_ok=True)
    (CACHE / "bin" / "opencode").symlink_to(program)
