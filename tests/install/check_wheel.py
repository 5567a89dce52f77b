"""`make check-wheel`: the product as it is installed, outside the checkout. `make test` does not collect this file.

With WATCHKEEPER_FROM set, pip installs that, such as git+file:///path/to/checkout, in place of a fresh wheel.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.e2e import product as product_module
from tests.e2e.demo import left_behind, running_demo
from tests.e2e.product import Product

ROOT = Path(__file__).parents[2]
PACKAGES = ("actors", "eventstore", "machines", "watchkeeper")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("install")
    pip, venv = [sys.executable, "-m", "pip", "--quiet"], scratch / "venv"
    if not (source := os.environ.get("WATCHKEEPER_FROM")):
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT], check=True)
        (source,) = scratch.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["install", "--no-compile", "--constraint", ROOT / "constraints.txt", source]
    subprocess.run([*pip, "--python", venv, *install], check=True)
    return venv


def add_namesakes(project):
    """A project whose own packages have the names of ours."""
    for name in ("actors", "eventstore", "machines"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise SystemExit('the project was imported')")
    return project


def test_every_file_of_the_packages_is_installed(environment):
    (site,) = environment.glob("lib/*/site-packages")
    tracked = subprocess.run(["git", "ls-files", *PACKAGES], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "watchkeeper/hosts/dsh/plugin/index.js" in tracked.stdout
    assert [name for name in tracked.stdout.splitlines() if not (site / name).is_file()] == []


def test_the_demo_plays_its_night_and_leaves_nothing(environment, tmp_path):
    scratch, command = tmp_path.resolve() / "scratch", [environment / "bin" / "python", "-m", "watchkeeper"]
    with running_demo(command, scratch, cwd=add_namesakes(tmp_path / "project")) as demo:
        output = demo.communicate(timeout=300)[0]
        assert demo.returncode == 0, output
        assert left_behind(scratch) == []
    table = output.split("$ watchkeeper status")[1].split("$ watchkeeper why")[0]
    assert "stopped" in table and "backup-1" in table and "[2] Port the parser" in table, output
    assert "Telling the model to change course" in output and "Stopped, because 8 steps in a row" in output, output
    assert "unfinished" in table and "2 open to-dos" in table, output
    assert "verified" in table and "sent back: round 1 of 5" in output, output
    assert "Traceback" not in output


def test_run_supervises_and_serves_its_pages_in_both_languages(environment, monkeypatch):
    monkeypatch.setattr(product_module, "WATCHKEEPER", str(environment / "bin" / "watchkeeper"))
    with Product(start=False) as product:
        add_namesakes(product.lab.work)
        product.run()
        assert str(environment) in product.home.dsh_patch.read_text()
        product.rests(product.cli("start", "A task").stdout.strip())
        with httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
            dsh = browser.get(product.lab.login_url()).url
            assert "A task" in browser.get(dsh.join("/watchkeeper/")).text
            assert "会话" in browser.get(dsh.join("/watchkeeper/?lang=zh")).text
            assert browser.get(dsh.join("/watchkeeper-dock/main.js")).is_success
        product.kill(signal.SIGINT)
        assert product.process.returncode == 0 and product.lab.launcher.find() is None
