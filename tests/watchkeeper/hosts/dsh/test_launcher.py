import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.lab import Lab, until
from watchkeeper.demo.model import bash
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts import processes
from watchkeeper.hosts.dsh import instances
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.hosts.setup import LaunchError, Running

pytestmark = pytest.mark.dsh

DIE_AFTER_SPAWN = """
import os, signal, subprocess, sys
from watchkeeper.hosts.dsh.launcher import Launcher
from watchkeeper.home import Home

spawn = subprocess.Popen.__init__
def spawn_and_die(*args, **kwargs):
    spawn(*args, **kwargs)
    os.killpg(0, signal.SIGKILL)
subprocess.Popen.__init__ = spawn_and_die
Launcher(Home.locate(), web_args=sys.argv[1:]).start()
"""


@pytest.fixture
def lab():
    with Lab(start=False) as lab:
        yield lab


def launcher_for(lab, *web_args, home=None, command=None):
    environ = {**lab.environ, "DSH_HOME": str(lab.home.dsh)}
    return Launcher(home or lab.home, command=command, web_args=[*lab.web_args, *web_args], environ=environ)


def test_a_launched_dsh_is_whole_private_adopted_and_keeps_its_port(lab):
    first = lab.start()
    assert lab.call("workspace/create", request={"path": str(lab.work)})["created"]
    assert "did not activate" not in lab.launcher.error_output()
    token = lab.login_url().partition("token=")[2].encode()
    assert [path for path in lab.home.root.rglob("*") if path.is_file() and token in path.read_bytes()] == []
    assert launcher_for(lab).start() == Running(first.pid, first.port, adopted=True)
    (lab.home.root / "dsh.json").unlink()
    assert launcher_for(lab).start() == Running(first.pid, first.port, adopted=True)

    with pytest.raises(LaunchError, match=f"process {first.pid}"):
        launcher_for(lab, home=Home(lab.root / "second")).start()

    lab.model.script(bash("touch started; sleep 600"), marker="tool")
    lab.open_session("tool")
    until((lab.work / "started").exists)
    second = lab.restart()
    assert (second.port, second.adopted) == (first.port, False)

    process = psutil.Process(second.pid)
    lab.kill(signal.SIGSTOP)
    lab.stop()
    assert not processes.is_alive(process)
    assert lab.launcher.find() is None


def test_a_supervisor_killed_right_after_the_spawn_leaves_one_dsh_to_adopt(lab):
    argv = [sys.executable, "-c", DIE_AFTER_SPAWN, *lab.web_args]
    assert subprocess.run(argv, env=lab.environ, start_new_session=True).returncode == -signal.SIGKILL
    running = lab.start()
    assert running.adopted and processes.listens_on(psutil.Process(running.pid), running.port)
    assert f":{running.port}/" in lab.login_url()
    assert [process.pid for process in instances.using_home(lab.home.dsh)] == [running.pid]


def test_one_that_was_left_ending_is_not_adopted_but_replaced(lab, monkeypatch):
    lab.home.create()
    left, launcher = launcher_for(lab, command="sh -c 'sleep 600; exit'")._spawn(), launcher_for(lab)
    until(launcher.find, "its command line, which is empty while the kernel loads a program")
    listens = launcher._listens

    def ends_once_it_is_waited_for(process, port):
        processes.end([left], grace_s=0)
        return listens(process, port)

    monkeypatch.setattr(launcher, "_listens", ends_once_it_is_waited_for)
    running = launcher.start()
    assert not running.adopted and processes.listens_on(psutil.Process(running.pid), running.port)


def test_stop_ends_a_dsh_behind_a_wrapper_that_passes_on_no_signal(lab):
    dsh = Path(sys.executable).with_name("dsh")
    launcher = launcher_for(lab, command=shlex.join(["sh", "-c", '"$0" "$@"; exit', str(dsh)]))
    wrapper = psutil.Process(launcher.start().pid)
    family = [wrapper, *wrapper.children()]
    launcher.stop()
    assert [processes.is_alive(process) for process in family] == [False, False]


def test_a_failed_start_says_why(lab):
    with pytest.raises(LaunchError, match="unknown option '--no-such-flag'"):
        launcher_for(lab, "--no-such-flag").start()


def test_a_port_in_use_is_not_mistaken_for_a_started_dsh(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(LaunchError, match="EADDRINUSE"):
        launcher_for(lab, f"--port={taken.getsockname()[1]}").start()


def test_a_reused_pid_is_not_taken_for_dsh(lab):
    (lab.home.root / "dsh.json").write_text(f'{{"port": 1, "pid": {os.getpid()}, "created": 1.0}}')
    assert lab.launcher.find() is None


def test_a_home_with_another_versions_logs_is_refused(lab):
    log = lab.home.dsh / "sessions" / "--work--" / "one" / "session.v3.jsonl.zstd"
    log.parent.mkdir(parents=True)
    log.touch()
    with pytest.raises(UserError, match="another DSH version"):
        lab.start()
    assert lab.launcher.find() is None


@pytest.mark.parametrize(("command", "says"), [("no-such-dsh", "no program"), ("", "empty"), ("'dsh", "open quote")])
def test_a_bad_command_is_explained(lab, command, says):
    with pytest.raises(LaunchError, match=says):
        launcher_for(lab, command=command).start()
