"""DSH outlives an upgrade of watchkeeper, and still runs the plugin that it loaded before."""

import shutil

import pytest

from tests.e2e.product import Product
from tests.e2e.scenes import FULL, begin, busy
from tests.lab import until
from watchkeeper.demo.model import Reply, bash
from watchkeeper.hosts.dsh import profile
from watchkeeper.hosts.dsh.host import PROTOCOL

pytestmark = pytest.mark.dsh


@pytest.fixture
def outdated(tmp_path, monkeypatch):
    """A DSH that the test itself starts gets a plugin with another number. One that `run` starts gets today's."""
    index = shutil.copytree(hosts := profile.PLUGIN.parents[2], tmp_path / "hosts") / profile.PLUGIN.relative_to(hosts)
    index.write_text(index.read_text().replace(f"PROTOCOL = {PROTOCOL}", "PROTOCOL = 1"))
    monkeypatch.setattr(profile, "PLUGIN", index)


def test_ours_is_restarted_once_no_turn_is_open_and_pending_work_then_carries_on(outdated):
    with Product("[recovery]\ndelay_s = 600\nmax_delay_s = 600\n") as product:
        failed = begin(product, Reply("Busy", status=503))
        product.reaches(failed, "backing-off")
        product.kill()
        product.lab.restart()
        before = product.lab.launcher.find().pid
        working, release = busy(product, bash("true", input_tokens=FULL))

        assert "plugin of another version" in product.run().output
        assert "plugin of another version" in product.cli("doctor", check=False).stdout
        product.cli("resume", failed)
        assert (product.lab.launcher.find().pid, len(product.model.requests(session=failed))) == (before, 1)

        later, release_later = busy(product)
        release.set()
        product.turn_ends(working, 1)
        assert "plugin of another version" in product.cli("doctor", check=False).stdout
        release_later.set()
        until(lambda: "Watching." in product.output, "the restart")
        assert product.lab.launcher.find().pid != before
        assert (
            product.lab.turn_ends(working) == product.lab.turn_ends(later) == [{"kind": "completed"}]
        )  # neither held nor cut
        assert product.turn_ends(failed, 2)[1] == {"kind": "completed"}
        assert "Traceback" not in product.output


def test_one_that_is_not_ours_is_left_running_and_named(outdated):
    with Product(start=False) as product:
        before = product.lab.start().pid
        assert "Restart any other yourself" in product.run("--attach").output
        session = begin(product, bash("true", input_tokens=FULL))
        assert product.turn_ends(session, 1) == [{"kind": "completed"}]
        assert product.lab.launcher.find().pid == before
        assert product.cli("doctor", check=False).returncode == 1
