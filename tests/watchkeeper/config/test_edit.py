import stat

import pytest
from msgspec.structs import replace

from machines.policy.settings import Rule
from watchkeeper.config import parse_config
from watchkeeper.config.edit import ConfigFile, EditedElsewhere
from watchkeeper.errors import UserError

URL = "ntfy://secret-topic"
COMMENTED = f"""\
# My settings

[handoff]
Threshold = 0.8  # early

[recovery]
delay-s = 3

# about first
[[recovery.rules]]
name = "first"  # beside first
when = "server"
action = "continue"

# about second
[[recovery.rules]]
name = "second"
when = "auth"
action = "stop"

# stray thought

# about alerts
[alerts]
urls = ["{URL}"]  # my phone
"""
RULE = 'when = "server"\naction = "continue"\n'
OTHER = 'when = "auth"\naction = "stop"\n'
NEW = Rule(when="status", codes=(529, "overloaded"), action="continue-with", to="a/b", message='say "hi"\n', delay_s=2)


def file_of(tmp_path, text):
    (tmp_path / "config.toml").write_bytes(text.encode())
    return ConfigFile.read(tmp_path / "config.toml")


def changed(policy, section, **values):
    return replace(policy, **{section: replace(getattr(policy, section), **values)})


def with_rules(file, *rows):
    """A row is the index of one of the file's rules, or a new rule."""
    rules = tuple(file.policy.recovery.rules[row] if isinstance(row, int) else row for row in rows)
    origins = [row if isinstance(row, int) else None for row in rows]
    return file.edited(changed(file.policy, "recovery", rules=rules), origins)


def test_a_changed_setting_changes_only_its_value_however_it_is_spelled(tmp_path):
    file = file_of(tmp_path, COMMENTED)
    policy = changed(changed(file.policy, "handoff", threshold=0.7), "recovery", delay_s=5.0)
    assert file.edited(policy, [0, 1]).text == COMMENTED.replace("0.8 ", "0.7 ").replace("-s = 3", "-s = 5")


def test_no_change_gives_the_same_text(tmp_path):
    file = file_of(tmp_path, COMMENTED)
    assert with_rules(file, 0, 1) == file


def test_comments_move_with_their_rules(tmp_path):
    text = with_rules(file_of(tmp_path, COMMENTED), 1, NEW, 0).text
    assert sorted(line for line in text.splitlines() if "#" in line) == sorted(
        line for line in COMMENTED.splitlines() if "#" in line
    )
    assert '# about second\n[[recovery.rules]]\nname = "second"' in text
    assert '# about first\n[[recovery.rules]]\nname = "first"  # beside first' in text
    assert "# about alerts\n[alerts]" in text
    assert text.index("second") < text.index("529") < text.index("first")


def test_a_removed_rule_takes_only_its_own_comments(tmp_path):
    text = with_rules(file_of(tmp_path, COMMENTED), 0).text
    assert "second" not in text
    assert all(comment in text for comment in ("# stray thought", "# about alerts\n[alerts]", "# about first"))


LAYOUTS = {
    "empty": "",
    "only a comment, with no final newline": "# nothing yet",
    "commented": COMMENTED,
    "rules without their table": f"[[recovery.rules]]\n{RULE}[[recovery.rules]]\n{OTHER}",
    "rules after another table": f'[recovery]\njitter = 0\n[alerts]\nurls = ["{URL}"]\n[[recovery.rules]]\n{RULE}',
    "rules before their table": f"[[recovery.rules]]\n{RULE}[handoff]\nauto = true\n[recovery]\njitter = 0\n",
    "rules apart": f'[[recovery.rules]]\n{RULE}[alerts]\nurls = ["{URL}"]\n[[recovery.rules]]\n{OTHER}',
    "inline rules": '[recovery]\nrules = [\n  { when = "server", action = "continue" },\n]\n',
    "no rules": "[recovery]\nrules = []\njitter = 0\n",
    "inline table": "recovery = { jitter = 0 }\nhandoff = { auto = true }\n",
    "dotted keys": f'recovery.jitter = 0\nhandoff.threshold = 0.6\nalerts.urls = ["{URL}"]\n',
    "dotted, and rules": f"recovery.jitter = 0\nhandoff.auto = true\nrecovery.delay_s = 1\n[[recovery.rules]]\n{RULE}",
    "dotted inline rules": 'recovery.rules = [{ when = "server", action = "continue" }]\nrecovery.jitter = 0\n',
    "quoted and indented": f'  [ "recovery" ]  # [x]\n  jitter = 0\n  [[ recovery . "rules" ]]\n{RULE}',
    "only a subtable": '[handoff.models]\n"a/b" = 0.6\n',
    "other spellings": f"[Recovery]\nMax-Resumes = 3\n[[Recovery.Rules]]\n{RULE}",
    "a text that looks like a header": '[recovery]\nmessage = """\n# Go on\n[now]\n"""\n',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("keep", [True, False])
def test_any_layout_takes_an_edit_and_keeps_its_alert_urls(tmp_path, text, keep):
    file = file_of(tmp_path, text)
    old = file.policy.recovery.rules
    origins = [None, *reversed(range(len(old)))] if keep else []
    rules = tuple(NEW if origin is None else replace(old[origin], enabled=False) for origin in origins)
    policy = changed(file.policy, "recovery", rules=rules, fallback_models=("a/b",), max_resumes=7)
    policy = changed(changed(policy, "handoff", threshold=0.75), "budget", hours=1.5)

    file.edited(policy, origins).save_over(file)

    saved = parse_config(file.path.read_text(), {})
    assert (saved.policy.recovery, saved.policy.budget) == (policy.recovery, policy.budget)
    assert saved.policy.handoff.threshold == 0.75
    assert saved.alert_urls == parse_config(text, {}).alert_urls


LISTS = """\
[recovery]
fallback_models = [  # in order
  # slow, but never down
  "a/b",  # cheap
  "c/d", # the "best" [so far]
  "e/f"  # to go
  # "g/h",
]  # all of them
rules = [
  # about first
  { when = "status", codes = [1, 2], action = "stop", message = "#1]" },  # beside first
  { when = "auth", action = "stop" },  # beside second
]
"""


def test_comments_in_a_list_stay_with_their_entries(tmp_path):
    file = file_of(tmp_path, LISTS)
    rules = file.policy.recovery.rules[::-1]
    text = file.edited(
        changed(file.policy, "recovery", fallback_models=("c/d", "x/y", "a/b"), rules=rules), [1, 0]
    ).text
    old = LISTS.splitlines()
    assert text.splitlines() == [*old[:2], old[4], '  "x/y",', *old[2:4], *old[6:9], old[11], *old[9:11], "]"]


BANNERS = """\
# ==== Handoff ====

[handoff]
threshold = 0.8
# max_tokens = 5000

# ==== Recovery ====

[recovery]
delay_s = 3

# ==== Rules ====

# about first
[[recovery.rules]]
when = "server"
action = "continue"
# delay_s = 9

[[recovery.rules]]
when = "auth"
action = "stop"

# ==== Budget ====

[budget]
hours = 1

# ==== Alerts ====
# [alerts]
"""
STOP = Rule(when="any", action="stop")
STOP_TEXT = '[[recovery.rules]]\nwhen = "any"\naction = "stop"\n'


def test_a_new_key_follows_the_last_of_its_own_table(tmp_path):
    file = file_of(tmp_path, BANNERS)
    first, second = file.policy.recovery.rules
    policy = changed(file.policy, "recovery", max_resumes=7, rules=(first, replace(second, name="n")))
    policy = changed(changed(policy, "handoff", auto=False), "budget", tokens=9)
    expected = BANNERS
    for last, new in {
        "0.8": "auto = false",
        "= 3": "max_resumes = 7",
        '"stop"': 'name = "n"',
        "= 1": "tokens = 9",
    }.items():
        expected = expected.replace(f"{last}\n", f"{last}\n{new}\n")
    assert file.edited(policy, [0, 1]).text == expected


def test_banners_stay_where_they_are_when_rules_come_go_and_move(tmp_path):
    file = file_of(tmp_path, BANNERS)
    first, second = f"# about first\n[[recovery.rules]]\n{RULE}# delay_s = 9\n", f"[[recovery.rules]]\n{OTHER}"
    before, after = BANNERS.split(f"{first}\n{second}")
    assert with_rules(file, 1, 0).text == f"{before}{second}\n{first}{after}"
    assert with_rules(file, STOP, 0, 1, STOP).text == f"{before}{STOP_TEXT}\n{first}\n{second}\n{STOP_TEXT}{after}"
    assert with_rules(file, 0).text == f"{before}{first}{after}"


def test_a_first_rule_goes_under_its_section_and_a_missing_section_above_its_rules(tmp_path):
    before, after = "[recovery]\njitter = 0\n", "\n# ==== Alerts ====\n\n[alerts]\n"
    assert with_rules(file_of(tmp_path, before + after), STOP).text == f"{before}\n{STOP_TEXT}{after}"
    file = file_of(tmp_path, STOP_TEXT + after)
    assert file.edited(changed(file.policy, "recovery", jitter=0.0), [0]).text == f"{before}\n{STOP_TEXT}{after}"


def test_an_emptied_setting_leaves_the_file(tmp_path):
    file = file_of(tmp_path, "[budget]\ntokens = 5000\nhours = 2\n")
    assert file.edited(changed(file.policy, "budget", tokens=None), []).text == "[budget]\nhours = 2\n"


def test_an_edit_made_meanwhile_is_not_overwritten(tmp_path):
    file = file_of(tmp_path, COMMENTED)
    file.path.write_text(COMMENTED + "# just a comment\n")
    with pytest.raises(EditedElsewhere):
        with_rules(file, 0).save_over(file)
    assert file.path.read_text() == COMMENTED + "# just a comment\n"


def test_a_linked_file_from_notepad_keeps_its_link_mode_mark_and_line_ends(tmp_path):
    real = file_of(tmp_path, "\ufeff" + COMMENTED.replace("\n", "\r\n")).path
    real.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(real)
    file = ConfigFile.read(link)
    with_rules(file, NEW, 0, 1).save_over(file)
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert real.read_bytes().startswith("\ufeff# My".encode())
    assert b"529" in real.read_bytes()
    assert real.read_bytes().count(b"\n") == real.read_bytes().count(b"\r\n")


def test_a_missing_file_is_made_for_this_user_alone(tmp_path):
    file = ConfigFile.read(tmp_path / "config.toml")
    with_rules(file, NEW).save_over(file)
    assert ConfigFile.read(file.path).policy.recovery.rules == (NEW,)
    assert stat.S_IMODE(file.path.stat().st_mode) == 0o600


def test_its_repr_shows_no_alert_url(tmp_path):
    assert URL not in repr(file_of(tmp_path, COMMENTED))


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("#\n" * 120_000, 1),
        ("\n" * 240_000, 1),
        ("recovery.rules = [" + '{when="any",action="stop"},' * 9000 + "]", 1),
        ("", 100_000),
    ],
    ids=["comments", "empty lines", "rules on one line", "codes from the form"],
)
def test_more_items_than_can_be_edited_in_good_time_are_refused(tmp_path, text, codes):
    with pytest.raises(UserError, match="Edit the file"):
        with_rules(file_of(tmp_path, text), replace(NEW, codes=(529,) * codes))
