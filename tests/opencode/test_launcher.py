import pytest

from tests.opencode.lab import OpencodeLab
from watchkeeper.hosts.opencode.launcher import Launcher

pytestmark = pytest.mark.opencode


def test_a_server_that_a_killed_supervisor_had_only_just_started_is_adopted():
    with OpencodeLab(start=False) as lab:
        lab.home.create()
        left = lab.launcher._spawn()
        running = Launcher(lab.home, lab.work, environ=lab.environ).start()
        assert (running.adopted, running.pid) == (True, left.pid)
        assert lab.open_session()
