"""`watchkeeper demo` in a directory of its own, so that all that it leaves behind can be found."""

import os
import subprocess
from contextlib import contextmanager

from watchkeeper.hosts import processes


def left_behind(scratch):
    return [*_started_in(scratch), *scratch.iterdir()]


def _started_in(scratch):
    return processes.search(lambda process: process.environ().get("TMPDIR", "").startswith(str(scratch)))


@contextmanager
def running_demo(command, scratch, *options, cwd=None):
    scratch.mkdir()
    environ = {"PATH": os.environ["PATH"], "HOME": str(scratch), "TMPDIR": str(scratch)}
    with subprocess.Popen(
        [*command, "demo", *options], cwd=cwd, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        try:
            yield demo
        finally:
            processes.end(_started_in(scratch), grace_s=0)
