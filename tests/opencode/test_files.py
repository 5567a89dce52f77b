"""The files of opencode's that we read or write, and what providers say of their tokens. No opencode runs."""

import json

import msgspec
import pytest

from watchkeeper.home import Home
from watchkeeper.hosts.opencode import installing
from watchkeeper.hosts.opencode.bills import with_tokens
from watchkeeper.hosts.opencode.credentials import stored_keys
from watchkeeper.hosts.opencode.entries import Cache, Entry, Tokens


@pytest.mark.parametrize("line_end", ["\r\n", " \n", ";\n\n"])
def test_our_file_is_known_after_an_editor_has_saved_it(tmp_path, monkeypatch, line_end):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    home, file = Home(tmp_path / "home"), tmp_path / "opencode/plugins/watchkeeper.js"
    file.parent.mkdir(parents=True)
    file.write_bytes(installing.loader(home).decode().replace("\n", line_end).encode("utf-8-sig"))
    assert [finding.result for finding in installing.check(home)] == ["ok"]
    list(installing.remove())
    assert not file.exists()


def test_keys_are_found_in_logins_in_settings_with_comments_and_in_the_files_that_those_name(tmp_path):
    files = {
        ".local/share/opencode/auth.json": json.dumps({"odd": None, "a": {"type": "api", "key": "key-of-a-login-1"}}),
        ".config/opencode/opencode.jsonc": '{// mine\n"apiKey": "{file:key}", "authorization":" Bearer in-a-header-2"}',
        ".config/opencode/key": "key-in-a-file-3\n",
        "work/opencode.json": '{"key": "ollama", "apiKey": "{env:SOME_KEY_2}", "token": "of-a-project-4"}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = set(stored_keys({"HOME": str(tmp_path)}, tmp_path / "work"))
    assert found == {"key-of-a-login-1", "in-a-header-2", "key-in-a-file-3", "of-a-project-4"}


def test_googles_counts_have_the_cache_within_the_prompt_and_the_thoughts_beside_the_reply():
    counts = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 5,
        "thoughtsTokenCount": 7,
    }
    billed = msgspec.convert({"type": "billed", "time": 0, "counts": counts}, Entry)
    assert with_tokens(billed).tokens == Tokens(input=40, output=12, cache=Cache(read=60))
