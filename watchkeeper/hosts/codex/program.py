"""The person's own Codex."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from watchkeeper.hosts.setup import LaunchError

VERSION = "0.173.0"  # the tests run on this one


def find(environ: Mapping[str, str]) -> list[str]:
    if sys.platform == "win32":
        raise LaunchError("Codex is supervised through Unix sockets, so not on Windows. Run both in WSL.")
    if found := shutil.which("codex", path=environ.get("PATH")):
        return [str(Path(found).absolute())]
    raise LaunchError("There is no `codex` on the PATH. Install it with `npm install -g @openai/codex`.")
