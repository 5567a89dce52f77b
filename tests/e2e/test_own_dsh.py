"""A DSH that is not the one that `run` would start by itself."""

import shlex
import signal
import sys

import pytest

from tests.e2e.product import Product
from tests.lab import until
from watchkeeper.demo.model import Reply
from watchkeeper.hosts.dsh import bundled
from watchkeeper.hosts.dsh.profile import PLUGIN, Profile

pytestmark = pytest.mark.dsh


def is_supervised(product):
    product.model.script(Reply("busy", status=503), Reply("done"))
    session = product.lab.open_session("work")
    until(lambda: len(product.lab.turn_ends(session)) == 2, "the failure to be resumed")
    product.rests(session)
    return [end["kind"] for end in product.lab.turn_ends(session)] == ["error", "completed"]


def findings(product):
    return {row["check"]: row["result"] for row in product.rows("doctor")}


def test_install_attach_in_either_order_and_remove():
    with Product(start=False) as product:
        lab, profile = product.lab, Profile(product.home.dsh)
        lab.environ["DSH_HOME"] = str(product.home.dsh)
        assert "Start that DSH once" in product.cli("plugin", "install", check=False).stderr
        lab.start_as_user()
        lab.stop()
        original = profile.patch.read_bytes()
        assert "Added" in product.cli("plugin", "install").stdout
        assert "already" in product.cli("plugin", "install").stdout

        product.run("--attach", wait=False)
        until(lambda: "Waiting for DSH" in product.output)
        assert "no DSH is connected" in product.cli("doctor", check=False).stdout
        lab.start_as_user()
        until(lambda: "Watching." in product.output)
        assert f"DSH: {lab.login_url()}" in product.cli("login").stdout
        assert is_supervised(product)
        assert {check for check, result in findings(product).items() if result != "ok"} <= {"alerts", "disk"}

        login = lab.login_url()
        product.kill(signal.SIGINT)
        second, row = {"WATCHKEEPER_HOME": str(lab.root / "second")}, profile.patch.read_bytes()
        refused = product.cli("plugin", "install", environ=second, check=False)
        assert f"in use under another home, {product.home.root}" in refused.stderr
        assert refused.returncode == 1 and profile.patch.read_bytes() == row
        assert "run --attach" in product.cli("run", "--no-open", "--", *lab.web_args, check=False).stderr
        product.run("--attach")
        assert lab.login_url() == login and is_supervised(product)

        product.kill(signal.SIGSTOP)
        assert "does not answer" in product.cli("doctor", check=False).stdout
        product.kill(signal.SIGCONT)

        assert "Removed" in product.cli("plugin", "remove").stdout
        assert profile.patch.read_bytes() == original


def test_a_row_from_before_the_plugin_moved_is_mended_even_under_a_running_dsh():
    with Product(start=False) as product:
        lab, profile = product.lab, Profile(product.home.dsh)
        lab.environ["DSH_HOME"] = str(product.home.dsh)
        lab.start_as_user()
        lab.stop()
        product.cli("plugin", "install")
        profile.patch.write_text(
            profile.patch.read_text().replace(str(PLUGIN), "/gone/watchkeeper/dsh/plugin/index.js")
        )
        assert "watchkeeper plugin install --profile web" in product.cli("doctor", check=False).stdout

        lab.start_as_user()
        assert f"Updated the plugin's row in {profile.patch}" in product.run("--attach").output
        assert is_supervised(product)


@pytest.mark.skipif(sys.platform == "win32", reason="a shell script")
def test_a_named_dsh_is_started_supervised_and_ended_and_its_errors_show_no_key():
    with Product(start=False) as product:
        lab, key = product.lab, "sk-" + "k3Y9" * 8
        wrapper, repair = lab.root / "my dsh", lab.root / "repair.yml"
        repair.write_text("\n".join(bundled.repair_rows()))
        options = "--dsh", shlex.quote(str(wrapper)), "--", "--patch", str(repair), *lab.web_args

        wrapper.write_text(f"#!/bin/sh\necho 'cannot use {key}' >&2; exit 3")
        wrapper.chmod(0o700)
        failed = product.cli("run", "--no-open", "--port", "0", *options, check=False)
        assert "status 3" in failed.stderr and "cannot use [masked]" in failed.stderr

        wrapper.write_text(f'#!/bin/sh\n{shlex.quote(str(bundled.executable()))} "$@"')
        product.run(*options)
        assert str(wrapper) in lab.launcher.find().cmdline()
        assert is_supervised(product)
        product.kill(signal.SIGINT)
        assert lab.launcher.find() is None


def test_a_dsh_that_dies_after_opening_its_port_is_reported_and_not_restarted():
    with Product(start=False) as product:
        script = product.lab.root / "old_dsh.py"
        script.write_text(
            "import socket, sys, time\n"
            "port = socket.create_server(('127.0.0.1', int(sys.argv[-1])))\n"
            "time.sleep(2)\n"
            "sys.exit('1 entry did not activate')"
        )
        options = "--dsh", shlex.join([sys.executable, str(script)]), "--", *product.lab.web_args
        failed = product.cli("run", "--no-open", "--port", "0", *options, check=False)
        assert "DSH ended" in failed.stderr and "1 entry did not activate" in failed.stderr
        assert "host.restarted" not in product.cli("log").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_run_on_a_full_disk_says_so():
    def no_space():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    with Product(start=False) as product:
        failed = product.cli("run", "--attach", "--port", "0", check=False, preexec_fn=no_space)
        assert failed.returncode == 1 and "Traceback" not in failed.stderr and "disk may be full" in failed.stderr
