"""The rule editor's routes over HTTP, on a supervisor with a night's log and no DSH."""

import json
import re
from html import unescape

import pytest

from machines.policy.settings import Policy
from tests.lab import until
from tests.watchkeeper.web.nights import a_busy_night, fill, serving
from tests.watchkeeper.web.test_dashboard import ALERTS, words
from watchkeeper.config import load_config
from watchkeeper.home import Home


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    fill(home, a_busy_night)
    with serving(home) as (service, client):
        client.home, client.supervisor = home, service.supervisor
        yield client


class Editor:
    """A page that was opened on this text."""

    def __init__(self, site, text=ALERTS):
        self.site, self.file = site, site.home.config
        self.file.write_text(text)
        self.parts = json.loads(unescape(re.search("data-parts='([^']*)'", site.get("/rules").text)[1]))

    def post(self, action, typed=None, lang="en", **more):
        changes = {name: {"was": self.parts[name], "now": now} for name, now in (typed or {}).items()}
        return self.site.post(f"/rules/{action}?lang={lang}", json={"changes": changes, **more})

    def save(self, typed, **more):
        response = self.post("save", typed, **more)
        assert response.is_success, response.text
        return load_config(self.file, {}).policy


@pytest.fixture
def editor(served):
    return Editor(served)


def test_a_rule_is_saved_without_the_built_in_ones_and_comes_into_force(editor):
    mine = {"when": "status", "codes": "５２９，unknown 5XX; 500 - 504", "action": "continue", "max_attempts": " 10 "}
    policy = editor.save({"rules": [mine], "budget.tokens": "2,000,000"})
    text = editor.file.read_text()
    assert text.startswith(ALERTS)
    assert text.count("[[recovery.rules]]") == 1
    assert (policy.recovery.rules[0].codes, policy.budget.tokens) == ((529, "unknown", "5XX", "500-504"), 2_000_000)
    until(lambda: editor.site.supervisor.policy == policy)


def test_the_resume_message_is_saved_as_typed_and_an_empty_one_is_the_default(editor):
    for typed in ("{what_happened}\n请继续，第１步。", "1"):
        assert editor.save({"recovery.message": typed}).recovery.message == typed
        editor.parts["recovery.message"] = typed
    assert editor.save({"recovery.message": ""}) == Policy()


def test_a_code_in_the_file_that_would_never_match_is_marked_and_can_be_mended(served):
    editor = Editor(served, '[[recovery.rules]]\nwhen = "status"\ncodes = [">=500"]  # mine\naction = "stop"\n')
    (rule,) = editor.parts["rules"]
    assert list(editor.post("save", {"rules": [rule | {"name": "a"}]}).json()["fields"]) == ["rules.0.codes"]
    editor.save({"rules": [rule | {"codes": "5xx"}]})
    assert 'codes = ["5xx"]  # mine' in editor.file.read_text()


def test_saving_what_is_there_leaves_the_file_alone(served):
    text = '[[recovery.rules]]\nwhen = "status"\ncodes = ["two words", "529"]\nmessage = "a\\nb"\naction = "stop"'
    editor = Editor(served, text)
    editor.save(editor.parts)
    assert editor.file.read_text() == text


def test_every_wrong_field_is_named_and_nothing_is_saved(editor):
    rules = [
        {"when": "status", "action": "continue-with", "delay_s": "nan", "max_attempts": "1.5"},
        {"when": "status", "action": "stop", "codes": "429, >=500"},
    ]
    wrong = {"rules": rules, "handoff.threshold": "85", "budget.hours": "soon", "fallbacks": [{"model": ""}]}
    response = editor.post("save", wrong)
    assert response.status_code == 422
    fields = response.json()["fields"]
    assert set(fields) == {"handoff.threshold", "budget.hours", "fallbacks.0.model", "rules.1.codes"} | {
        f"rules.0.{name}" for name in ("codes", "to", "delay_s", "max_attempts")
    }
    assert fields["handoff.threshold"] == "must be a number from 0.5 to 0.98, not 85. For 85% write 0.85."
    assert fields["rules.1.codes"].startswith('">=500" would never match.')
    chinese = editor.post("save", wrong, "zh").json()["fields"].values()
    assert [text for text in chinese if re.search("[a-z]+ [a-z]+", text)] == []
    assert editor.file.read_text() == ALERTS


@pytest.mark.parametrize("name", ["alerts.urls", "rules", "fallbacks", "nothing"])
def test_a_change_that_no_field_makes_is_refused(editor, name):
    response = editor.site.post("/rules/save", json={"changes": {name: {"was": "a", "now": "b"}}})
    assert response.status_code in (400, 422)
    assert editor.file.read_text() == ALERTS


def test_what_was_edited_elsewhere_meanwhile_stays(editor):
    elsewhere = '# new\n[alerts]\nurls = ["ntfy://other"]\n\n[handoff]\nauto = false\n'
    editor.file.write_text(elsewhere)
    editor.save({"handoff.threshold": "0.6"})
    assert editor.file.read_text() == f"{elsewhere}threshold = 0.6\n"


@pytest.mark.parametrize(("keep", "threshold"), [("mine", 0.9), ("file", 0.7)])
def test_a_conflict_is_settled_only_by_someone_who_was_told_of_it(editor, keep, threshold):
    typed = {"handoff.threshold": "0.9", "budget.hours": "3"}
    editor.file.write_text("handoff.threshold = 0.6\n")
    first = editor.post("save", typed)
    assert (first.status_code, "handoff.threshold = 0.6" in first.text) == (409, True)
    editor.file.write_text("handoff.threshold = 0.7\n")
    second = editor.post("save", typed, keep=keep, seen=first.json()["error"])
    assert (second.status_code, editor.file.read_text()) == (409, "handoff.threshold = 0.7\n")
    policy = editor.save(typed, keep=keep, seen=second.json()["error"])
    assert (policy.handoff.threshold, policy.budget.hours) == (threshold, 3)


def table(rules, key):
    """In "a b2", rule b has 2 attempts. `key` holds the letter."""
    rule = '# {0}\n[[recovery.rules]]\nwhen = "any"\naction = "continue"\n{2} = "{0}"\nmax_attempts = {1}\n'
    return "\n".join(rule.format(each[0], each[1:] or 5, key) for each in rules.split())


@pytest.mark.parametrize(
    ("key", "typed", "elsewhere", "mine_kept", "files_kept"),
    [
        ("name", "a1 b c", "a b2 c", "a1 b2 c", None),
        ("name", "x a b c", "a y b c z", "x a y b c z", None),
        ("name", "b a c", "a b2", "b2 a", None),
        ("name", "a1 c x", "c b a", "c a1 x", None),
        ("name", "x a1 b", "x a1 b", "x a1 b", None),
        ("message", "a b1 c", "y a b c", "y a b1 c", None),
        ("message", "a1 b c", "a b2 c", "a1 b2 c", None),
        ("name", "x a1 b c", "a2 b c3", "x a1 b c3", "x a2 b c3"),
        ("name", "a1 b c", "b c", "a1 b c", "b c"),
        ("name", "a c", "a b2 c", "a c", "a b2 c"),
        ("name", "b a c1", "a c b", "b a c1", "a c1 b"),
    ],
)
def test_rules_changed_on_both_sides_are_joined(served, key, typed, elsewhere, mine_kept, files_kept):
    editor = Editor(served, table("a b c", key))
    rows = {row[key]: row for row in editor.parts["rules"]}
    new = {"when": "any", "action": "continue", key: "x"}
    changes = {"rules": [rows.get(each[0], new) | {"max_attempts": each[1:]} for each in typed.split()]}
    for keep, expected in (("mine", mine_kept), ("file", files_kept or mine_kept)):
        editor.file.write_text(table(elsewhere, key))
        answer = editor.post("save", changes)
        assert answer.status_code == (409 if files_kept else 200)
        if files_kept:
            editor.save(changes, keep=keep, seen=answer.json()["error"])
        rules = load_config(editor.file, {}).policy.recovery.rules
        assert " ".join(f"{getattr(rule, key)}{rule.max_attempts}" for rule in rules).replace("5", "") == expected
        assert all(a == b for a, b in re.findall(rf'# (\w)\n.*\n.*\n.*\n{key} = "(\w)', editor.file.read_text()))


def test_a_broken_file_is_explained_and_not_written_over(served):
    editor = Editor(served, "[handoff]\nthreshold = 5\n")
    assert editor.parts is None
    assert "handoff.threshold: must be a number" in served.get("/rules").text
    assert editor.post("save").status_code == 400


def test_an_error_is_tried_against_the_unsaved_table(editor):
    error = {"status": "429", "message": "Slow down. Try again in 20s"}
    assert "Rule rate-limit Then retry Stated wait 20 s" in words(editor.post("try", error=error).text)
    mine = {"name": "mine", "when": "any", "action": "stop", "message": "slow DOWN"}
    assert "Rule mine Then stop" in words(editor.post("try", {"rules": [mine]}, error=error).text)
    assert list(editor.post("try", error={"status": "many"}).json()["fields"]) == ["error.status"]


def test_the_preview_shows_what_the_edit_would_have_changed(editor):
    patient = {"when": "quota", "action": "continue", "delay_s": "3600"}
    assert "help centre" not in editor.post("preview").text
    text = words(editor.post("preview", {"rules": [patient]}).text).split("help centre")[1]
    assert re.search("What happened .*Stopped.* With these rules .*Will retry in 1 h", text)
    assert editor.file.read_text() == ALERTS
