"""`make check-wheel`: the product as it is installed, outside the checkout. `make test` does not collect this file.

With WATCHKEEPER_FROM set, pip installs that, such as git+file:///path/to/checkout, in place of a fresh wheel.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.codex.lab import CodexLab
from tests.e2e import product as product_module
from tests.e2e.demo import check_whole_night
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
    check_whole_night([environment / "bin" / "python", "-m", "watchkeeper"], cwd=add_namesakes(tmp_path / "project"))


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


def test_the_plugin_finds_its_own_watchkeeper_off_the_path(environment):
    (script,) = environment.glob("lib/*/site-packages/watchkeeper/hosts/dsh/plugin/home.js")
    context = "{ get: () => ({ getFrom: () => true }) }"
    ask = f"import({script.as_uri()!r}).then(({{ askForHome }}) => console.log(askForHome({context})))"
    environ = {"WATCHKEEPER_HOME": str(environment / "家")}
    ran = subprocess.run([shutil.which("node"), "-e", ask], env=environ, capture_output=True, text=True)
    assert ran.stdout == f"{environment / '家'}\n", ran.stderr


def test_without_the_bundled_dsh_only_what_needs_it_is_refused(environment, monkeypatch):
    """This comes last, since it changes the installation to what a platform without DSH's wheel gets."""
    uninstall = ["uninstall", "--yes", "deepseek-harness-runtime-bin"]
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--python", environment, *uninstall], check=True)
    monkeypatch.setattr(product_module, "WATCHKEEPER", str(environment / "bin" / "watchkeeper"))
    with Product(start=False, lab=CodexLab(start=False)) as product:
        refused = product.cli("run", "--no-open", "--port", "0", check=False)
        assert refused.returncode == 1 and "has no bundled DSH" in refused.stderr
        assert "has no bundled DSH" in product.cli("doctor", check=False).stdout
        product.run("--host", "codex")
        assert product.rests(product.cli("start", "A task").stdout.strip()).turn.ending == "completed"
        product.cli("doctor")
