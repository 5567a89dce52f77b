"""A key is masked however the file that holds it was typed or saved."""

import os

import pytest

from watchkeeper.home import Home
from watchkeeper.privacy.known_secrets import known_secrets

KEY = "Wd8kTq2Zs6Nf4Hb"


@pytest.fixture
def known(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (".dsh", ".codex"):
        (tmp_path / folder).mkdir()
    (tmp_path / "opencode.json").write_text('{"apiKey": "{file:key.txt}"}')
    return lambda: set(known_secrets(Home(tmp_path / "home"), {"HOME": str(tmp_path)}))


@pytest.mark.parametrize(
    ("place", "text"),
    [
        (".env", "DB_PASSWORD=KEY!\n"),
        (".env", "export\tDB_PASSWORD\xa0=\xa0KEY! # mine\n"),
        (".env", 'db.password="KEY! "\n'),
        (".env", 'DB_PASSWORD="KEY!\n'),
        (".env", 'NAME="left open\nDB_PASSWORD="KEY!"\n'),
        (".codex/.env", "OTHER_API_KEY=KEY!\n"),
        (".codex/auth.json", '// mine\n{"OPENAI_API_KEY": null, "tokens": {"id_token": "KEY!"}, "last_refresh": "1",}'),
        (".dsh/.credentials.yaml", "refs:\n  SEARCH:\tKEY!\t\n"),
        (".dsh/.credentials.yaml", "refs:\n\tSEARCH: KEY!\n"),
        (".dsh/.credentials.yaml", "refs:\n\xa0\xa0SEARCH:\xa0KEY!\n"),
        ("key.txt", "KEY!\n"),
    ],
)
def test_the_key_is_known(tmp_path, known, place, text):
    for encoding, line_end in (("utf-8", "\n"), ("utf-8-sig", "\r\n")):
        (tmp_path / place).write_text(text.replace("KEY!", KEY), encoding, newline=line_end)
        assert known() == {KEY}


def test_a_value_of_many_lines_and_one_that_was_set_again_are_known(tmp_path, known):
    (tmp_path / ".env").write_text(f"A_TOKEN={KEY}\nA_TOKEN='first-line-1\nsecond-line-2'\n")
    assert known() >= {KEY, "first-line-1\nsecond-line-2"}


@pytest.mark.parametrize("place", [".env", ".codex/auth.json", "key.txt"])
def test_a_pipe_in_place_of_a_file_is_not_waited_for(tmp_path, known, place):
    os.mkfifo(tmp_path / place)
    assert known() == set()
