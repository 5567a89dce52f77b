"""The pinned opencode. The first test that needs it has npm put it into the virtual environment."""

import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from tests import npm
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
    npm.install(f"opencode-ai@{VERSION}", CACHE)
    # npm has fetched each build that fits this system. The one with the shortest name is the usual one.
    program = min(CACHE.glob("node_modules/opencode-*/bin/opencode"), key=lambda path: len(str(path)))
    (CACHE / "bin").mkdir(exist_ok=True)
    (CACHE / "bin" / "opencode").symlink_to(program)
