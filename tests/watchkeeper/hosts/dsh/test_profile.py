import json
import stat
from pathlib import Path

import pytest

from tests.lab import Lab, until
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh import profile as profile_module
from watchkeeper.hosts.dsh.profile import Profile

FILES = {
    "as DSH makes it": "# Your patch layer\n[]\n",
    "block": "# mine\n- id: a\n  disabled: !!js ctx.get('x') !== 1  # why\n\n# the end\n",
    "no final newline": "- id: a\n  config: {title: 标题}",
    "Windows": "\ufeff- id: a\r\n  disabled: true\r\n",
    "Windows, no final newline": "- id: a\r\n  disabled: true",
    "CR": "- id: a\r  disabled: true\r",
    "indented": "---\n  - id: a\n  - id: b\n...\n",
    "flow": '[\n  {"id": "a"},\n  {id: b}\n]',
    "YAML 1.2": "- id: &a a\n  config: &a {args: [https://a.example/mcp?b=c, :8080]}\n",
    "block text": "- id: a\n  config:\n    prompt: |\n      - id: watchkeeper\n",
}


@pytest.fixture
def profile(tmp_path):
    profile = Profile(tmp_path / "dsh")
    profile.directory.mkdir(parents=True)
    return profile


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / 'a "home": it\'s #1, 家')


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_install_is_idempotent_and_remove_gives_back_every_byte(profile, home, text):
    profile.patch.write_bytes(text.encode())
    assert (profile.install(home), profile.install(home)) == (True, False)
    assert profile.installed().serves(home)
    assert (profile.remove(), profile.remove()) == (True, False)
    assert profile.patch.read_bytes() == text.encode()


@pytest.mark.parametrize("spelling", ["{}", "'{}'", '"{}"', ">-\n        {}"])
def test_this_homes_row_follows_the_plugin_and_all_else_stays(profile, home, spelling):
    row = "- insert:\n    - id: watchkeeper\n      name: {}\n      config: {{home: /elsewhere}}  # mine\n"
    former = row.format(spelling.format("/tool/lib/python3.10/site-packages/watchkeeper/dsh/plugin/index.js"))
    profile.patch.write_text(former)
    assert (profile.mend(home), profile.patch.read_text()) == (False, former)

    assert [profile.mend(Home(Path("/elsewhere"))) for _ in range(2)] == [True, False]
    assert profile.patch.read_text() == row.format(json.dumps(str(profile_module.PLUGIN)))


def test_a_file_that_install_made_is_removed_again(profile, home):
    profile.install(home)
    assert profile.installed().serves(home)
    profile.remove()
    assert list(profile.directory.iterdir()) == []


def test_installing_for_another_home_replaces_the_row(profile, home, tmp_path):
    profile.install(Home(tmp_path / "old"))
    assert profile.install(home)
    assert profile.installed().serves(home)
    assert profile.patch.read_text().count("insert") == 1


@pytest.mark.parametrize(
    ("edited", "left"),
    [
        ("- insert:\n    - id: watchkeeper\n      name: x\n# keep\n- id: a\n", "# keep\n- id: a\n"),
        ("- id: a\r- insert: [{id: watchkeeper}]\r- id: b\r", "- id: a\r- id: b\r"),
        ("- insert:\n    - id: watchkeeper\n    - id: mine\n", "- insert:\n    - id: mine\n"),
        ("# keep\n- insert:\n    - id: watchkeeper\n", "# keep\n[]\n"),
        ("- id: &a a\n- insert:\n    - id: watchkeeper\n      name: *a\n", "- id: &a a\n"),
        ("- &a\n  insert:\n    - id: watchkeeper\n  itself: *a\n- id: a\n", "- id: a\n"),
        ("- a: &r\n    - id: watchkeeper\n    - id: b\n- insert: *r\n", "- a: &r\n    - id: b\n- insert: *r\n"),
    ],
)
def test_remove_takes_only_our_row_from_a_file_edited_since(profile, edited, left):
    profile.patch.write_text(edited)
    profile.remove()
    assert profile.patch.read_bytes() == left.encode()


def test_a_linked_file_keeps_its_link_and_mode(profile, home, tmp_path):
    dotfile = tmp_path / "dotfile.yml"
    dotfile.write_text("[]")
    dotfile.chmod(0o640)
    profile.patch.symlink_to(dotfile)
    profile.install(home)
    assert "watchkeeper" in dotfile.read_text()
    assert stat.S_IMODE(dotfile.stat().st_mode) == 0o640


@pytest.mark.parametrize(("text", "says"), [("- id: a\n key: [", "line 2"), ("id: a", "YAML list"), ("", "YAML list")])
def test_a_broken_file_is_refused_and_left_alone(profile, home, text, says):
    profile.patch.write_text(text)
    with pytest.raises(UserError, match=says):
        profile.install(home)
    assert profile.patch.read_text() == text


def test_a_profile_that_does_not_exist_is_not_invented(tmp_path, home):
    with pytest.raises(UserError, match="DSH_HOME"):
        Profile(tmp_path, "desktop").install(home)


def test_rivals_are_found_as_bundles_and_as_rows_unless_disabled(profile):
    bundles = ["@deepseek-ai/dsh-base", "@someone/dsh-continue", "dsh-continue-button", "dsh-steer-note"]
    (profile.directory / "package.json").write_text(json.dumps({"dsh": {"profile": {"bundles": bundles}}}))
    package = profile.directory / "node_modules" / "dsh-steer-note"
    package.mkdir(parents=True)
    (package / "cordis.patch.yml").write_text("- insert: [{id: notes, name: dsh-steer-note}]")
    profile.patch.write_text("- insert: [{id: h, name: /src/dsh-context-handoff/index.js}]")
    assert [rival.name for rival in profile.rivals()] == ["dsh-continue", "dsh-steer-note", "dsh-context-handoff"]

    profile.patch.write_text(profile.patch.read_text() + "\n- {id: notes, disabled: true}\n- {id: h, disabled: true}")
    assert [rival.remedy for rival in profile.rivals()] == [
        "run `dsh plugin --profile web remove @someone/dsh-continue`"
    ]


@pytest.mark.dsh
def test_real_dsh_loads_the_installed_row_and_a_launch_does_not_load_it_twice(tmp_path, monkeypatch):
    loads = tmp_path / "loads"
    counter = tmp_path / "counter.mjs"
    counter.write_text(
        "import { appendFileSync } from 'node:fs'\n"
        f"export const apply = (ctx, config) => appendFileSync({json.dumps(str(loads))}, config.home + '\\n')\n"
    )
    monkeypatch.setattr(profile_module, "PLUGIN", counter)
    other = Home(tmp_path / "other")
    with Lab() as lab:
        profile = Profile(lab.home.dsh)
        original = profile.patch.read_text()
        profile.install(other)
        lab.restart()
        assert loads.read_text().splitlines() == [str(lab.home.root)] * 2

        # Saving a setting makes DSH lay the whole file out again.
        setting = {"provider": "backup", "model": "backup-1"}
        lab.call("settings/replace", ns="agent-default-model", section=setting)
        until(lambda: "backup-1" in profile.patch.read_text())
        assert profile.install(other) is False

        lab.stop()
        lab.start_as_user()
        assert loads.read_text().splitlines()[2:] == [str(other.root)]

        profile.remove()
        assert profile.patch.read_text().startswith(original.removesuffix("[]\n"))
        lab.stop()
        lab.start_as_user()
        assert len(loads.read_text().splitlines()) == 3
        assert lab.call("session/modelCatalog")["default"] == setting


@pytest.mark.parametrize("text", ["- id: a\n\tname: b\n", "- id: a\n  name:\xa0b\n"])
def test_a_patch_file_that_is_refused_for_its_white_space_says_so(tmp_path, text):
    profile = Profile(tmp_path)
    profile.directory.mkdir(parents=True)
    profile.patch.write_text(text, "utf-8")
    with pytest.raises(UserError, match=r"\(line \d\)\. Write its tabs and no-break spaces as plain spaces"):
        profile.installed()
