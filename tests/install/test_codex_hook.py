"""Codex trusts a hook by its command line, so that must outlast a reinstall under another version of Python."""

import json
import sys

import pytest

from watchkeeper.home import Home
from watchkeeper.hosts import setup_of
from watchkeeper.hosts.codex import hooks, program
from watchkeeper.hosts.codex.places import Places


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.setattr(program, "find", lambda _: ["codex"])
    return Home(tmp_path / "a home")


def test_the_trusted_line_stays_and_runs_the_new_script(home, tmp_path, monkeypatch):
    list(setup_of("codex").install(home, None))
    moved = tmp_path / "hook.py"
    moved.write_text("# newer")
    monkeypatch.setattr(hooks, "_SCRIPT", moved)
    assert list(setup_of("codex").mend(home)) == []
    assert [found.result for found in setup_of("codex").check_plugin(home)] == ["ok"]
    assert Places(home).hook.read_text() == "# newer"


def test_trusted_hooks_whose_python_is_gone_are_no_gate(home, tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.touch()
    monkeypatch.setattr(sys, "executable", str(python))
    list(setup_of("codex").install(home, None))
    listed = [
        {**group["hooks"][0], "eventName": event, "enabled": True, "trustStatus": "trusted"}
        for event, (group,) in json.loads((tmp_path / "hooks.json").read_text())["hooks"].items()
    ]
    assert hooks.standing(listed, Places(home)) == "trusted"
    python.unlink()
    assert hooks.standing(listed, Places(home)) == "absent"
