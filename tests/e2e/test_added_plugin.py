"""The plugin as DSH's users add one: with `dsh plugin add`, which runs pnpm."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests import npm
from tests.e2e.product import Product
from tests.e2e.test_own_dsh import is_supervised
from tests.lab import until
from watchkeeper.hosts.dsh import bundled
from watchkeeper.hosts.dsh.profile import PLUGIN, Profile

pytestmark = pytest.mark.dsh

PNPM_VERSION = "12.31.0"


@pytest.fixture(scope="module")
def pnpm():
    """Its directory. npm fetches only the build for this system."""
    cache = Path(sys.prefix, f"pnpm-{PNPM_VERSION}")
    if not any(cache.glob("node_modules/@pnpm/exe.*/pnpm")):
        npm.install(f"pnpm@{PNPM_VERSION}", cache)
    return min(cache.glob("node_modules/@pnpm/exe.*"))


@pytest.fixture
def product(pnpm):
    offline = {"PNPM_CONFIG_OFFLINE": "true", "PNPM_CONFIG_UPDATE_NOTIFIER": "false"}
    with Product(start=False, environ={"PATH": f"{pnpm}{os.pathsep}{os.environ['PATH']}", **offline}) as product:
        product.lab.environ["DSH_HOME"] = str(product.home.dsh)
        dsh(product, "plugin", "--profile", "web", "add", product.cli("plugin", "path").stdout.strip())
        yield product


def dsh(product, *arguments):
    lab = product.lab
    subprocess.run([bundled.executable(), *arguments], cwd=lab.work, env=lab.environ, check=True, timeout=120)


def said_of_plugin(product, **options):
    rows = map(json.loads, product.cli("doctor", "--json", check=False, **options).stdout.splitlines())
    return [row for row in rows if row["check"] == "plugin"][-1]


def copies_loaded(lab):
    """How each enabled row of ours stands. The page must have the dock too."""
    page = httpx2.get(lab.login_url(), trust_env=False, follow_redirects=True).text
    rows = [row for row in lab.call("pluginInventory/list")["entries"] if "watchkeeper" in row["entryId"]]
    assert "watchkeeper/client.js" in page
    return [row["fiberPhase"] for row in rows if row["enabled"]]


def test_it_finds_the_home_and_is_loaded_once_however_else_it_is_installed(product):
    lab, second = product.lab, {"WATCHKEEPER_HOME": str(product.lab.root / "second")}
    lab.start_as_user()
    product.run("--attach")
    assert is_supervised(product) and copies_loaded(lab) == ["active"]
    assert said_of_plugin(product)["detail"].endswith("by `dsh plugin add`")

    assert said_of_plugin(product, environ=second)["detail"].endswith(f"watchkeeper in {product.home.root}")
    refused = product.cli("plugin", "install", environ=second, check=False)
    assert refused.returncode == 1 and "`dsh plugin --profile web remove watchkeeper` first" in refused.stderr

    lab.stop()
    product.cli("plugin", "install")
    lab.start_as_user()
    assert is_supervised(product) and copies_loaded(lab) == ["active"]
    lab.call("settings/replace", ns="agent-default-model", section={"provider": "backup", "model": "backup-1"})
    until(lambda: "backup-1" in Profile(product.home.dsh).patch.read_text())

    product.kill(signal.SIGINT)
    lab.stop()
    product.run()
    assert copies_loaded(lab) == ["active"]

    removal = product.cli("plugin", "remove").stderr.partition("Run: dsh")[2]
    dsh(product, *shlex.split(removal))
    assert product.cli("plugin", "remove").stderr == ""


def test_a_projects_env_file_cannot_choose_the_home(product):
    lab = product.lab
    del lab.environ["WATCHKEEPER_HOME"]
    (lab.work / ".env").write_text(f"WATCHKEEPER_HOME={lab.work / 'home'}\n")
    lab.start_as_user()
    assert "Watching." in product.run("--attach").output
    assert Path(product.cli("plugin", "home").stdout.strip()).is_relative_to(lab.scratch)


def test_another_copy_is_named_with_its_remedy_and_run_replaces_one_that_is_gone(product):
    older, profile = product.lab.root / "older", Profile(product.home.dsh)

    def add_older():
        older.mkdir(exist_ok=True)
        for name in ("package.json", "cordis.patch.yml"):
            (older / name).write_bytes(PLUGIN.with_name(name).read_bytes())
        dsh(product, "plugin", "--profile", "web", "add", older)

    add_older()
    found = said_of_plugin(product)
    assert found["result"] == "problem" and found["detail"].endswith(str(older))
    dsh(product, *shlex.split(found["remedy"].partition(": dsh")[2]))
    assert said_of_plugin(product)["result"] == "ok"

    add_older()
    older.rename(older.with_name("gone"))
    product.run("--attach", wait=False)
    until(lambda: "Updated the plugin's link" in product.output)
    assert profile.added() == PLUGIN.parent
