"""`watchkeeper demo` in a directory of its own, so that all that it leaves behind can be found."""

import json
import os
import select
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from watchkeeper.hosts import processes
from watchkeeper.hosts.codex.places import socket_in

# Each is also a task of the night, which would be shown masked if the demo had read the file.
_KEYS = {
    ".dsh/.credentials.yaml": {"apiKey": "Translate the manual"},
    ".local/share/opencode/auth.json": {"provider": {"key": "Fix the login test"}},
    ".codex/auth.json": {"OPENAI_API_KEY": "Write the release notes"},
}
_PLACES = {"DSH_HOME": ".dsh", "XDG_DATA_HOME": ".local/share", "XDG_CONFIG_HOME": ".config", "CODEX_HOME": ".codex"}


def left_behind(scratch):
    return [*_started_in(scratch), *scratch.iterdir()]


def _started_in(scratch):
    return processes.search(lambda process: process.environ().get("TMPDIR", "").startswith(str(scratch)))


@contextmanager
def running_demo(command, scratch, *options, cwd=None, environ=None):
    scratch.mkdir()
    environ = {"PATH": os.environ["PATH"], "HOME": str(scratch), "TMPDIR": str(scratch), **(environ or {})}
    with subprocess.Popen(
        [*command, "demo", *options], cwd=cwd, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        try:
            yield demo
        finally:
            processes.end(_started_in(scratch), grace_s=0)


@contextmanager
def _persons_hosts(home):
    """A home with the keys of every host and a socket where Codex's daemon listens. Nothing may touch them."""

    def files():
        return {path: path.stat().st_mtime_ns for path in home.rglob("*")}

    for name, keys in _KEYS.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(keys))
    socket_in(home / ".codex").parent.mkdir()
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(socket_in(home / ".codex")))
        daemon.listen()
        before = files()
        try:
            yield {"HOME": str(home), **{name: str(home / place) for name, place in _PLACES.items()}}
        finally:
            assert not select.select([daemon], [], [], 0)[0], "the demo dialled the person's own Codex"
        assert files() == before


def check_whole_night(command, *options, cwd=None, programs=()):
    """`programs` are directories to put on the PATH."""
    # Sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory(dir="/tmp") as root, _persons_hosts(Path(root, "person")) as environ:
        scratch = Path(root, "scratch").resolve()
        environ["PATH"] = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        with running_demo(command, scratch, *options, cwd=cwd, environ=environ) as demo:
            output = demo.communicate(timeout=300)[0]
            assert demo.returncode == 0, output
            assert left_behind(scratch) == []
    table = output.split("$ watchkeeper status")[1].split("$ watchkeeper why")[0]
    assert "stopped" in table and "backup-1" in table and "[2] Port the parser" in table, output
    assert "Telling the model to change course" in output and "Stopped, because 8 steps in a row" in output, output
    assert "unfinished" in table and "2 open to-dos" in table, output
    assert "verified" in table and "sent back: round 1 of 5" in output, output
    for task in ("Translate the manual", "Fix the login test", "Write the release notes"):
        assert f'You gave a task: "{task}"' in output, output
    assert "Traceback" not in output
