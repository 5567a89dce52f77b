import codecs

import msgspec
import pytest
import trio

from machines.policy.settings import Policy, Rule
from watchkeeper.config import MAX_CHARS, ConfigError, load_config, parse_config
from watchkeeper.config.watch import watch_config

URL = "jsons://user:hunter2@example.invalid/hook"
SAMPLE = f"""\
[handoff]
threshold = 0.7
models = {{"backup/Backup-1" = 0.6}}

[recovery]
fallback_models = ["backup/backup-1"]
message = '''继续
now'''

[[recovery.rules]]
when = "rate-limit"
action = "continue-with"
to = "backup/backup-1"

[alerts]
urls = ["{URL}"]
attempts = 2
"""
RULE = "[[recovery.rules]]\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


def refusal(text, environ=None):
    with pytest.raises(ConfigError) as caught:
        parse_config(text, environ or {})
    return caught.value


def test_a_missing_file_gives_the_defaults(path):
    config = load_config(path, {})
    assert (config.policy, config.alert_urls) == (Policy(), ())


def test_settings_reach_a_policy_that_survives_the_log():
    policy = parse_config(SAMPLE, {}).policy
    assert (policy.handoff.threshold, policy.handoff.threshold_source) == (0.7, "config.toml")
    assert policy.handoff.models == {"backup/Backup-1": 0.6}
    assert policy.recovery.rules == (Rule(when="rate-limit", action="continue-with", to="backup/backup-1"),)
    assert policy.alerts.attempts == 2
    assert msgspec.json.decode(msgspec.json.encode(policy), type=Policy) == policy


def test_alert_urls_stay_out_of_the_policy_and_of_reprs():
    config = parse_config(SAMPLE, {})
    assert config.alert_urls == (URL,)
    assert "hunter2" not in msgspec.json.encode(config.policy).decode() + repr(config)


@pytest.mark.parametrize(
    "text",
    [
        f'[alerts]\nurl = "{URL}"',
        f'[alerts]\nurls = "{URL}"',
        f"[alerts]\nurls = [{URL}]",
        f'[alerts]\nattempts = "{URL}"',
        f'[alerts]\n"{URL}" = true',
        '[alerts]\nurls = ["hunter2"]',
        '[alerts]\nurls = "hunter2"',
    ],
)
def test_errors_never_quote_an_alert_url(text):
    assert "hunter2" not in str(refusal(text))


def test_the_environment_overrides_the_threshold():
    handoff = parse_config(SAMPLE, {"HANDOFF_THRESHOLD": " 0.6 "}).policy.handoff
    assert (handoff.threshold, handoff.threshold_source) == (0.6, "HANDOFF_THRESHOLD")
    assert parse_config("[handoff]\nauto = true", {"HANDOFF_THRESHOLD": ""}).policy == Policy()


@pytest.mark.parametrize("value", ["0.2", "85", "nan", "high", "0,7"])
def test_a_bad_override_names_the_variable_and_the_range(value):
    assert str(refusal("", {"HANDOFF_THRESHOLD": value})).startswith(
        "HANDOFF_THRESHOLD: must be a number from 0.5 to 0.98"
    )


@pytest.mark.parametrize(
    ("text", "key", "says"),
    [
        ("[handof]", "handof", "Did you mean handoff?"),
        ("[handoff]\ntreshold = 0.7", "handoff.treshold", "Did you mean threshold?"),
        ("threshold = 0.7", "threshold", "belongs under [handoff]"),
        (RULE + "switch_after = 2", "recovery.rules[1].switch_after", "belongs under [recovery]"),
        ("[handoff]\nthreshold = 85", "handoff.threshold", "from 0.5 to 0.98, not 85. For 85% write 0.85."),
        ("[handoff]\nthreshold = nan", "handoff.threshold", "from 0.5 to 0.98"),
        ('[handoff]\nthreshold = "0.7"', "handoff.threshold", "Leave out the quotes"),
        ("[handoff]\nthreshold = 0.7\nThreshold = 0.8", "handoff.threshold", "twice"),
        ('[handoff]\nthreshold_source = "me"', "handoff.threshold_source", "no such setting"),
        ("default_rules = []", "default_rules", "no such setting"),
        ("[handoff.models]\nflash = 0.7", "handoff.models", "provider/model"),
        ("[recovery]\nswitch_after = true", "recovery.switch_after", "a whole number from 1"),
        ('[recovery]\nfallback_models = ["a/b", "c"]', "recovery.fallback_models[2]", "provider/model"),
        ('[recovery.rules]\nwhen = "any"', "recovery.rules", "[[recovery.rules]]"),
        (RULE + 'when = "ratelimit"\naction = "stop"', "recovery.rules[1].when", 'Did you mean "rate-limit"?'),
        (RULE + 'when = "any"', "recovery.rules[1].action", 'is missing. It must be one of "compact", "continue"'),
        (RULE + 'when = "status"\naction = "stop"', "recovery.rules[1]", "`codes`"),
        ("[handoff]\n\nauto = True", "", "line 3"),
        ("a = " + "[" * 5000, "", "nested too deeply"),
        ("\n" + "a." * 120_000 + "a = 1", "", "more than 8 dotted parts (at line 2)"),
        ("[" + "'a' . " * 40_000 + "a]", "", "dotted parts"),
        ("x = {y = '#', " + '"=".' * 60_000 + "a = 1}", "", "dotted parts"),
        ('x = {y = """\n\'"""", ' + "a." * 120_000 + "a = 1}", "", "dotted parts (at line 2)"),
        ('a = "' + '\\"' * 120_000, "", "Unterminated string"),
        ("handoff.max_tokens = 0x" + "f" * 240_000, "handoff.max_tokens", "so large a number"),
        pytest.param("#" * (MAX_CHARS + 1), "", "limit", id="too long"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_what_is_allowed(text, key, says):
    error = refusal(text)
    assert error.key == key
    assert says in str(error)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("[handoff]", "[Handoff]").replace("threshold", "THRESHOLD").encode(),
        SAMPLE.replace("rate-limit", "RATE_LIMIT").replace("fallback_models", "fallback-models").encode(),
    ],
    ids=["byte order mark", "CRLF", "case of keys", "spelling of words"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(path, saved):
    path.write_bytes(saved)
    assert load_config(path, {}) == parse_config(SAMPLE, {})


@pytest.mark.parametrize("quotes", ['"', "'", '"""', "'''"])
def test_dots_in_text_and_comments_are_no_key(quotes):
    dots = "a." * 50
    text = f"# {dots}\nrecovery.message = {quotes}{dots}{quotes} # it's {dots}"
    assert parse_config(text, {}).policy.recovery.message == dots


def test_another_encoding_is_named(path):
    path.write_text(SAMPLE, encoding="utf-16")
    with pytest.raises(ConfigError, match="as UTF-8"):
        load_config(path, {})


@pytest.mark.trio
async def test_watching_reports_each_settled_change_once(path, nursery, autojump_clock):
    reports = []

    async def record(change):
        reports.append(change.key if isinstance(change, ConfigError) else change.policy.handoff.threshold)

    async def save(text, then_s=10):
        path.write_text(text)
        await trio.sleep(then_s)

    path.write_text("[handoff]\nthreshold = 0.7")
    current = load_config(path, {})
    nursery.start_soon(lambda: watch_config(path, {}, record, current=current))
    await save("[handoff]\nthreshold = 0.7 # only a comment")
    await save("", then_s=0.5)
    await save("[handoff]\nthresh", then_s=0.5)
    await save("[handoff]\nthreshold = 0.6")
    await save("[handoff]\nthreshold = 6")
    await save("[handoff]\nthreshold = 0.6")
    path.unlink()
    await trio.sleep(10)
    assert reports == [0.6, "handoff.threshold", 0.6, 0.85]


@pytest.mark.parametrize(("space", "name"), [("\xa0", "no-break space"), ("\u3000", "ideographic space")])
def test_a_space_that_only_looks_like_one_is_named(space, name):
    with pytest.raises(ConfigError, match=f"invisible {name} at line 3"):
        parse_config(f"# a{space}comment\n[handoff]\nthreshold ={space}0.8\n", {})
