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


_MCP = "- insert:\n    - id: mcp\n      config: "


@pytest.mark.parametrize(
    ("place", "text"),
    [
        (".codex/config.toml", '[model_providers.p]\nexperimental_bearer_token = "KEY!"\nname = "some-provider-12"'),
        (".codex/config.toml", '[model_providers.p]\nhttp_headers = { X-Tenant = "KEY!", Beta = "tools-2025-08-07" }'),
        (".codex/config.toml", '[model_providers.p.query_params]\ncode = "KEY!"\napi-version = "2025-04-01-preview"'),
        (".codex/config.toml", '[model_providers.p]\nenv_key = "THE_GATEWAY_OF_OUR_TEAM"'),
        (".codex/config.toml", '[mcp_servers.m]\nbearer_token_env_var = "THE_GATEWAY_OF_OUR_TEAM"'),
        (".codex/config.toml", '[mcp_servers.m.env_http_headers]\nX-Api-Key = "THE_GATEWAY_OF_OUR_TEAM"'),
        (".codex/config.toml", '[mcp_servers.m]\nenv = { STRIPE = "KEY!", MODE = "production", BIN = "/usr/bin/x" }'),
        (".codex/config.toml", '[mcp_servers.m]\nargs = ["-y", "some-server@1.2.3", "--token", "KEY!"]'),
        (".codex/config.toml", '[mcp_servers.m]\nenv = {\n  STRIPE = "KEY!", # live\n}'),
        (".codex/config.toml", '[[hooks.Stop]]\n[mcp_servers.m.env]\nSTRIPE = "KEY!"\n[[hooks.Stop.hooks]]'),
        (".codex/auth.json", '{"auth_mode": "bedrock", "bedrock_api_key": {"api_key": "KEY!", "region": "us-east-1"}}'),
        (".codex/auth.json", '{"bedrock_access_keys": {"secret_access_key": "KEY!"}}'),
        (".codex/auth.json", '{"personal_access_token": "KEY!"}'),
        (".codex/work.config.toml", "[mcp_servers.m]\nhttp_headers.Authorization = 'Bearer KEY!'"),
        (".codex/.credentials.json", '{"m": {"access_token": "KEY!"}}'),
        ("project/.codex/config.toml", '[mcp_servers.m.env]\nDB_PASSWORD = "KEY!"'),
        ("project/opencode.jsonc", '{"mcp": {"m": {/* { */ "environment": {"A": "{b}", // "\n"STRIPE": "KEY!",}}}}'),
        ("project/opencode.json", '{"mcp": {"m": {"url": "https://a.example/", "headers": {"X-Tenant": "KEY!"}}}}'),
        ("project/opencode.json", '{"mcp": {"m": {"timeout": {env:T}, "command": ["npx", "m", "--token", "KEY!"]}}}'),
        (".config/opencode/config.json", '{"apiKey": "{env:THE_GATEWAY_OF_OUR_TEAM}", "model": "p/some-model-12345"}'),
        ("project/opencode.json", '{"headers": {"X-Tenant": "{env:THE_GATEWAY_OF_OUR_TEAM}"}}'),
        ("project/opencode.json", '{"environment": {"STRIPE": "{env:THE_GATEWAY_OF_OUR_TEAM}", "HOME": "{env:HOME}"}}'),
        ("project/opencode.json", '{"password": "{env:THE_GATEWAY_OF_OUR_TEAM}", "cwd": "{env:HOME}"}'),
        (".local/share/opencode/mcp-auth.json", '{"m": {"tokens": {"accessToken": "KEY!"}}}'),
        (".dsh/cordis.patch.yml", "- id: web-search-deepseek\n  config:\n    apiKey: KEY!"),
        (".dsh/profiles/web/cordis.patch.yml", _MCP + "{headers: {X-Tenant: KEY!}}"),
        (".dsh/profiles/web/cordis.patch.yml", _MCP + "{env: {A_TOKEN: !!js process.env.THE_GATEWAY_OF_OUR_TEAM}}"),
        (".dsh/profiles/web/cordis.patch.yml", _MCP + "{env: {STRIPE: !!js process.env.THE_GATEWAY_OF_OUR_TEAM}}"),
        (".dsh/profiles/web/cordis.patch.yml", _MCP + "{apiKeyEnv: THE_GATEWAY_OF_OUR_TEAM}"),
        (".dsh/cordis.patch.yml", _MCP + "{args: [https://a.example/mcp?a=b, :8080], at: ::1, apiKey: KEY!}"),
        (".dsh/cordis.patch.yml", _MCP + '{"args":["a"],"apiKey":"KEY!"}'),
        (".dsh/cordis.patch.yml", _MCP + "{a: &same 1, b: &same KEY!, apiKey: *same}"),
        (".dsh/cordis.patch.yml", '- "apiKey":\xa0"KEY!"\xa0# pasted'),
        (".dsh/cordis.patch.yml", _MCP + "{a: 1,\xa0apiKey:\xa0KEY!}"),
        (".dsh/cordis.patch.yml", "- note: 注意\uff1a 别删\n  or: this:\xa0one\n  apiKey: KEY!"),
        (".dsh/cordis.patch.yml", "- or: this:\xa0one\n\xa0\xa0apiKey:\u3000KEY!"),
    ],
)
def test_a_key_in_a_hosts_settings_is_known_and_nothing_else_is(tmp_path, monkeypatch, place, text):
    key = f"{KEY}x7"
    for folder in (tmp_path / "project/part", (tmp_path / place).parent):
        folder.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(tmp_path / "project/part")
    (tmp_path / place).write_text(text.replace("KEY!", key))
    environ = {"HOME": str(tmp_path), "THE_GATEWAY_OF_OUR_TEAM": key if "GATEWAY" in text else ""}
    assert set(known_secrets(Home(tmp_path / "home"), environ)) == {key}


def test_a_value_of_many_lines_and_one_that_was_set_again_are_known(tmp_path, known):
    (tmp_path / ".env").write_text(f"A_TOKEN={KEY}\nA_TOKEN='first-line-1\nsecond-line-2'\n")
    assert known() >= {KEY, "first-line-1\nsecond-line-2"}


@pytest.mark.parametrize("place", [".env", ".codex/auth.json", "key.txt"])
def test_a_pipe_in_place_of_a_file_is_not_waited_for(tmp_path, known, place):
    os.mkfifo(tmp_path / place)
    assert known() == set()
