import pytest

from tests.lab import until
from tests.opencode.lab import OpencodeLab
from watchkeeper.hosts.opencode.launcher import Launcher

pytestmark = pytest.mark.opencode


def test_a_server_that_a_killed_supervisor_had_only_just_started_is_adopted():
    with OpencodeLab(start=False) as lab:
        lab.home.create()
        left, later = lab.launcher._spawn(), Launcher(lab.home, lab.work, environ=lab.environ)
        until(later.find, "its environment, which is empty while the kernel loads a program")
        running = later.start()
        assert (running.adopted, running.pid) == (True, left.pid)
        assert lab.open_session()
