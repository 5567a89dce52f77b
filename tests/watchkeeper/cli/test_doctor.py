"""Each finding of `doctor`, with its remedy."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from eventstore.log import Log
from tests.alert_server import AlertServer
from tests.eventstore.stories import Story
from watchkeeper.cli import main
from watchkeeper.home import Home
from watchkeeper.hosts.dsh import bundled
from watchkeeper.hosts.dsh.profile import Profile
from watchkeeper.upkeep.checkup import check_up
from watchkeeper.upkeep.health import Health, HostHealth


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    return Home.locate().create()


@pytest.fixture
def profile(tmp_path):
    profile = Profile(tmp_path / "dsh")
    profile.directory.mkdir(parents=True)
    return profile


def doctor(*options):
    """All that it says of each check that is not in order."""
    result = CliRunner().invoke(main, ["doctor", "--json", *options], catch_exceptions=False)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == any(row["result"] == "problem" for row in rows)
    return {row["check"]: f"{row['result']}: {row['detail']} {row['remedy']}" for row in rows if row["result"] != "ok"}


def running(home, *, paused=False, version="0.2.1-rc.2", connected=True):
    dsh = HostHealth(version, (), {"acme/large": 1000, "acme/vague": None}) if connected else None
    findings = check_up(home, Health("1", paused, None, dsh, {"dsh": dsh}))
    return {each.check: f"{each.result}: {each.detail} {each.remedy}" for each in findings if each.result != "ok"}


def test_a_new_user_has_no_problem_and_nothing_is_made(home):
    shutil.rmtree(home.root)
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0 and not home.root.exists()
    assert [line.split()[:2] for line in result.output.splitlines() if line[0] != " "] == [
        *(["ok", "config"], ["ok", "log"], ["warning", "supervisor"]),
        *(["ok", "dsh"], ["warning", "ready"], ["ok", "plugin"], ["warning", "alerts"]),
    ]
    assert "Run: watchkeeper run" in result.output


def test_a_bad_setting_is_mended_where_it_was_set(home, monkeypatch):
    home.config.write_text("[handoff]\nthreshhold = 0.8")
    assert "threshold" in doctor()["config"] and f"Edit {home.config}" in doctor()["config"]
    home.config.write_text('[[recovery.rules]]\nwhen = "status"\ncodes = [">=500"]\naction = "stop"')
    assert doctor()["config"].startswith('warning: recovery.rules[1].codes: ">=500" would never match.')
    home.config.unlink()
    monkeypatch.setenv("HANDOFF_THRESHOLD", "85%")
    assert "unset HANDOFF_THRESHOLD" in doctor()["config"]


def test_a_damaged_or_newer_log_is_named_and_left_alone(home):
    with Log(home.log_db) as log:
        Story.begin(log, "one").turn().end()
    assert "log" not in doctor()
    with closing(sqlite3.connect(home.log_db)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade watchkeeper" in doctor()["log"] and "backup" not in doctor()["log"]
    home.log_db.write_bytes(b"not a database" * 500)
    assert "Restore a backup" in doctor()["log"]
    assert home.log_db.read_bytes() == b"not a database" * 500


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_home_that_is_open_full_or_a_file(home, monkeypatch):
    home.root.chmod(0o755)
    assert f"chmod 700 {home.root}" in doctor()["home"]
    usage = shutil.disk_usage(home.root)._replace(free=5 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "only 5 MiB" in doctor()["disk"]
    shutil.rmtree(home.root)
    home.root.touch()
    assert "Set WATCHKEEPER_HOME" in doctor()["home"]


def test_what_the_supervisor_says_of_itself_and_its_dsh(home):
    assert running(home).keys() == {"alerts"}
    assert "resume --all" in running(home, paused=True)["supervisor"]
    assert running(home, version="0.3.0")["dsh"].startswith("warning: 0.3.0")
    assert "plugin install" in running(home, connected=False)["plugin"]
    for model in ("acme/absent", "acme/vague"):
        home.config.write_text(f'[recovery]\nfallback_models = ["acme/large", "{model}"]')
        assert running(home)["models"].startswith(f"problem: DSH has no {model} with a known window")
        assert running(home)["models"].endswith("name one of: acme/large.")


def test_another_version_of_the_bundled_dsh(monkeypatch):
    monkeypatch.setattr(bundled, "VERSION", "9.9")
    assert "Reinstall" in doctor()["dsh"]


@pytest.mark.parametrize("command", ["doctor", "status", "log"])
def test_a_sqlite_that_is_too_old_is_named_before_a_log_is_made(home, monkeypatch, command):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == 1 and "needs SQLite 3.32 or later, and this Python has 3.31.1" in result.output
    assert not home.log_db.exists()


def test_a_row_for_another_home_is_mended_by_its_remedy(profile, tmp_path):
    profile.install(Home(tmp_path / "other"))
    assert doctor()["plugin"].endswith("watchkeeper plugin install --profile web")
    said = CliRunner().invoke(main, ["plugin", "install", "--profile", "web"]).stderr
    assert f"{tmp_path / 'other'} no longer supervises" in said
    assert "plugin" not in doctor()


@pytest.mark.parametrize(("name", "text"), [("cordis.patch.yml", "- [open"), ("package.json", "[]")])
def test_a_broken_profile_is_named(profile, name, text):
    (profile.directory / name).write_text(text)
    assert name in doctor()["plugin"]


@pytest.mark.parametrize("rival", ["dsh-context-handoff", "dsh-continue", "dsh-steer-note"])
def test_each_plugin_that_we_replace_is_warned_of(profile, rival):
    (profile.directory / "package.json").write_text(json.dumps({"dsh": {"profile": {"bundles": [rival]}}}))
    assert f"dsh plugin --profile web remove {rival}" in doctor()["rivals"]


def test_alerts_are_checked_and_tried_without_showing_their_urls(home):
    assert "no URL" in doctor("--send-alert")["test alert"]
    home.config.write_text('[alerts]\nurls = ["nonsense://hidden"]')
    assert "alerts.urls[1]" in doctor()["alerts"] and "hidden" not in str(doctor())
    with AlertServer() as server:
        home.config.write_text(f'[alerts]\nurls = ["{server.url}/hidden", "{server.url}/hidden-broken"]')
        findings = doctor("--send-alert")
    assert "alerts.urls[2] answered HTTP 503" in findings["test alert"] and "hidden" not in str(findings)
    assert len(server.received) == 1
