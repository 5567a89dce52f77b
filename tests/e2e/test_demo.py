"""The demo on each host. `make check-wheel` plays the whole of DSH's."""

import signal

import psutil
import pytest
from codex_cli_bin import bundled_codex_path

from tests.e2e.demo import check_whole_night, left_behind, running_demo
from tests.e2e.product import WATCHKEEPER
from tests.lab import until
from tests.opencode import program


@pytest.mark.opencode
def test_it_plays_on_opencode_and_leaves_the_persons_hosts_alone():
    check_whole_night([WATCHKEEPER], "--host", "opencode", programs=[program.directory()])


@pytest.mark.codex
def test_it_plays_on_codex_and_leaves_the_persons_hosts_alone():
    check_whole_night([WATCHKEEPER], "--host", "codex", programs=[bundled_codex_path().parent])


@pytest.mark.codex
def test_it_says_at_once_when_its_directory_is_too_long_for_codexs_hooks(tmp_path):
    with running_demo([WATCHKEEPER], scratch := tmp_path / ("long" * 25), "--host", "codex") as demo:
        assert "Set TMPDIR to a shorter path." in demo.communicate(timeout=60)[0]
        assert demo.returncode == 1 and left_behind(scratch) == []


@pytest.mark.dsh
@pytest.mark.parametrize(("sig", "at_work"), [(signal.SIGINT, True), (signal.SIGINT, False), (signal.SIGHUP, False)])
def test_it_leaves_nothing_however_often_it_is_interrupted(tmp_path, sig, at_work):
    scratch = tmp_path.resolve() / "scratch"
    with running_demo([WATCHKEEPER], scratch) as demo:
        until(psutil.Process(demo.pid).children, "DSH to be started")
        if at_work:
            assert any("Rate limit" in line for line in demo.stdout)
        assert left_behind(scratch)
        until(lambda: demo.send_signal(sig) or demo.poll() is not None, "the demo to end")
        assert "Traceback" not in demo.stdout.read()
        assert left_behind(scratch) == []
