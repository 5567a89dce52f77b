"""`rules` and `rules test`, as a person runs them."""

import json

import pytest
from click.testing import CliRunner

from machines.policy.settings import DEFAULT_RULES
from watchkeeper.cli import main
from watchkeeper.cli.failure_file import MAX_LINE_CHARS

OWN_RULE = """
[[recovery.rules]]
name = "spare"
when = "status"
codes = [529, "overloaded_error"]
provider = "main"
action = "continue-with"
to = "backup/backup-1"
"""
CLEAN = (
    '{"status": 429, "code": null, "message": "Too many requests. Try again in 20s", "id": 1}\n'
    '{"status": null, "code": "1113", "message": null}\n'
    '{"status": 400, "message": "上下文过长"}\n'
)
VERDICTS = [("rate-limit", "continue", 20), ("quota", "stop", None), ("context", "compact", None)]


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path))
    return tmp_path / "config.toml"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "errors.jsonl"


def run(*words, **options):
    return CliRunner().invoke(main, ["rules", *map(str, words)], catch_exceptions=False, **options)


def rows(*words, **options):
    result = run(*words, "--json", **options)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def verdicts(*words, **options):
    return [(row["class"], row["action"], row["wait_s"]) for row in rows("test", *words, **options)]


def refusal(*words):
    result = run(*words)
    assert result.exit_code != 0
    assert result.stdout == ""
    return result.stderr


def test_with_no_config_the_table_holds_the_defaults_in_order():
    names = [row["name"] for row in rows()]
    assert names == [line.split()[0] for line in run().stdout.splitlines()[1:-2]]
    assert names[:2] == [rule.name for rule in DEFAULT_RULES[:2]]


def test_a_users_rule_comes_first(config):
    config.write_text(OWN_RULE)
    first = " ".join(run().stdout.splitlines()[1].split())
    assert first.startswith("spare status 529, overloaded_error; provider main continue-with backup/backup-1 5")


@pytest.mark.parametrize(("model", "rule"), [("main/big", "spare"), ("other/big", "server")])
def test_a_rule_that_names_a_provider_matches_only_its_models(config, model, rule):
    config.write_text(OWN_RULE)
    assert rows("test", "--status", 529, "--model", model)[0]["rule"] == rule


def test_with_recovery_off_everything_stops(config):
    config.write_text("[recovery]\nenabled = false")
    assert "Recovery is off" in run().stdout
    assert verdicts("--status", 503) == [("server", "stop", None)]


@pytest.mark.parametrize("words", [(), ("test", "--status", 503)])
def test_a_broken_config_is_named(config, words):
    config.write_text('[[recovery.rules]]\nwhen = "ratelimit"\naction = "stop"')
    assert "recovery.rules[1].when" in refusal(*words)


def test_one_failure_shows_what_decided_it():
    header, line = run("test", "--status", 503, "--message", "Retry in 90 seconds").stdout.splitlines()
    assert header.split()[:4] == ["CLASS", "RULE", "ACTION", "WAIT_S"]
    assert line.split() == ["server", "server", "continue", "90", "status", "503"]


def test_the_wait_until_a_time_of_day_is_printed_to_the_millisecond(monkeypatch):
    monkeypatch.setattr("watchkeeper.cli.rules.now_ms", lambda: 1_798_895_802_874)
    assert " 63797.126 " in run("test", "--status", 429, "--message", "Limit reached, resets 4pm (Asia/Tokyo)").stdout


def test_a_long_wait_is_printed_in_full():
    assert " 2592000 " in run("test", "--message", "Usage limit reached. Try again in 30 days").stdout


def test_json_may_come_before_the_subcommand():
    assert json.loads(run("--json", "test", "--status", 402).stdout)["class"] == "quota"


def test_a_code_cannot_command_the_terminal():
    assert "\x1b" not in run("test", "--code", "\x1b[2J overloaded").stdout


def test_either_a_file_or_a_failure_is_needed(file):
    file.write_text(CLEAN, "utf-8")
    assert "Give either FILE" in refusal("test")
    assert "Give either FILE" in refusal("test", file, "--status", 429)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n \n").rstrip(),
        CLEAN.replace("429", '"429"').replace('"1113"', "1113").replace("null", '""'),
        CLEAN.replace("429", "429.0").replace('"status"', '" Status"'),
    ],
    ids=["clean", "windows", "blank lines", "other types", "other spellings"],
)
def test_a_file_gives_one_verdict_a_row_however_it_was_saved(file, text):
    file.write_bytes(text.encode())
    assert verdicts(file) == VERDICTS


def test_a_dash_reads_standard_input():
    assert verdicts("-", input=CLEAN.encode()) == VERDICTS


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('{"status": 429,}', "trailing comma"),
        ('{"status": "N/A"}', "status"),
        ('{"status": 4290}', "status"),
        ('{"error": "x"}', "none of the keys"),
        ('[{"status": 429}]', "Each line is one object"),
        pytest.param("x" * (MAX_LINE_CHARS + 1), "longer than the limit", id="too long"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_printed(file, line, says):
    file.write_text(CLEAN + line, "utf-8")
    error = refusal("test", file)
    assert "errors.jsonl, line 4" in error
    assert says in error


@pytest.mark.parametrize(("content", "says"), [(CLEAN.encode("utf-16"), "not UTF-8"), (b"\n", "holds no failures")])
def test_a_file_with_nothing_to_read_is_refused(file, content, says):
    file.write_bytes(content)
    assert says in refusal("test", file)


def test_a_refusal_is_tried_with_the_size_of_its_request():
    def action(*meter):
        return json.loads(run("test", "--status", "400", "--json", *meter).stdout)["action"]

    assert action("--used", "125000", "--window", "128000") == "compact"
    assert action("--used", "90000", "--window", "128000") == "stop"
    assert action("--used", "90000", "--window", "128000", "--output-cap", "40000") == "compact"
    assert "without --used" in run("test", "--status", "400", "--window", "128000").output


@pytest.mark.parametrize(
    ("code", "caught"),
    [
        ("5xx", [500, 504, 529, 599]),
        ("52X", [529]),
        ("500-504", [500, 504]),
        ("429 - 500", [429, 500]),
        ("429-001", []),
    ],
)
def test_a_code_may_stand_for_several_statuses(config, code, caught):
    config.write_text(f'[[recovery.rules]]\nwhen = "status"\ncodes = ["{code}"]\naction = "stop"')
    statuses = [0, 428, 429, 500, 504, 529, 599, 600]
    tried = rows("test", "-", input="".join(f'{{"status": {status}, "message": "no"}}\n' for status in statuses))
    assert [status for status, row in zip(statuses, tried, strict=True) if row["rule"] == "rule-1"] == caught


@pytest.mark.parametrize(
    "code", ["5x", "5**", "6xx", "599-500", ">=500", "500+", "500..599", "500\u2013599", "502, 503"]
)
def test_a_range_that_would_never_match_loads_and_is_pointed_out(config, code):
    config.write_text(f'[[recovery.rules]]\nwhen = "status"\ncodes = [429, "{code}"]\naction = "stop"', "utf-8")
    for result in (run(), run("test", "--status", 429)):
        assert result.exit_code == 0 and "rule-1" in result.stdout
        assert f'recovery.rules[1].codes: "{code}" would never match. Write statuses as 503, "5xx"' in result.stderr


def test_a_long_wait_names_the_fallback_that_takes_over_and_what_could_not_be_asked(config):
    config.write_text(f'[recovery]\nfallback_models = ["backup/backup-2"]\n{OWN_RULE}')
    result = run("test", "--status", 429, "--message", "Quota exceeded. Try again in 20 hours")
    assert "continue backup/backup-2" in result.stdout
    assert "taken to have every model" in result.stderr
    assert "need --model" in result.stderr
