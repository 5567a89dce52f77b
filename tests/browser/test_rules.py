"""The rule editor in Chromium, at a person's pace, with the real supervisor and real DSH behind it."""

import re

import pytest
from playwright.sync_api import expect

from machines.events.decisions import FailureJudged, RetryPlanned
from machines.policy.settings import DEFAULT_RULES
from tests.browser.browsers import hold
from tests.e2e.product import QUICK, Product
from watchkeeper.config import load_config
from watchkeeper.demo.model import Reply

pytestmark = [pytest.mark.dsh, pytest.mark.browser]

KEY_MS, CLICK_MS, SETTLED_MS = 70, 150, 700
RULE = '\n[[recovery.rules]]\nname = "{}"\nwhen = "unknown"\naction = "stop"\n'
THREE = QUICK + "".join(map(RULE.format, ("a", "quota", "c")))


@pytest.fixture(scope="module")
def product():
    with Product() as product:
        yield product
        assert "Traceback" not in product.output


class Editor:
    def __init__(self, page, product):
        self.page, self.view, self.product, self.file = page, page, product, product.home.config
        page.request.get(login := product.lab.login_url())
        self.origin = login.split("/?")[0]

    def open(self, text=THREE, query=""):
        self.file.write_text(text)
        self.page.goto(f"{self.origin}/watchkeeper/rules{query}")
        expect(self.page.locator("#editor")).to_be_visible()

    def button(self, name, number=0):
        return self.view.get_by_role("button", name=name, exact=True).nth(number)

    def field(self, label, number=0):
        return self.view.get_by_label(label).nth(number)

    def type(self, label, text):
        self.field(label).select_text()
        self.field(label).press_sequentially(text, delay=KEY_MS)

    def names(self):
        return [field.input_value() for field in self.view.locator("#rules [name=name]").all()]

    def says(self, text):
        expect(self.view.locator("#save-bar p")).to_contain_text(text, use_inner_text=True)

    def save(self, button="Save"):
        self.button(button).press("Enter")
        self.says("Saved to config.toml.")
        return load_config(self.file, {}).policy


@pytest.fixture
def editor(page, product):
    return Editor(page, product)


def test_a_draft_outlasts_another_section_of_dshs_settings_and_a_reload(editor, page):
    def section(name):
        page.get_by_role("dialog").get_by_role("button", name=name).click()

    def open_rules():
        section("watchkeeper")
        editor.view.get_by_role("link", name="Rules").click()

    editor.file.write_text(QUICK)
    page.goto(editor.origin)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Settings").click()
    editor.view = page.frame_locator(".wk-settings iframe")
    open_rules()
    editor.button("Add a rule").click()
    editor.type("Name", "mine")
    editor.type("Threshold", "0,")
    section("General")
    expect(page.locator(".wk-settings iframe")).to_have_count(0)
    open_rules()
    expect(editor.field("Threshold")).to_have_value("0,")
    editor.type("HTTP status", "503")

    editor.view = page
    editor.open(QUICK)
    editor.says("You have unsaved changes.")
    expect(editor.field("HTTP status")).to_have_value("503")
    editor.type("Threshold", "0.6")
    policy = editor.save()
    assert ([rule.name for rule in policy.recovery.rules], policy.handoff.threshold) == (["mine"], 0.6)
    page.reload()
    editor.says("This is what config.toml holds.")


def test_edits_elsewhere_arrive_while_typing_and_a_conflict_loses_nothing(editor, page, expected_errors):
    expected_errors.append("status of 409")
    editor.open()
    editor.type("Name", "ne")
    editor.file.write_text(elsewhere := f"# new\n{THREE}max_attempts = 2\n\n[handoff]\nthreshold = 0.7\n")
    expect(editor.field("Threshold")).to_have_value("0.7")
    page.keyboard.type("w", delay=KEY_MS)
    editor.save()
    assert editor.file.read_text() == elsewhere.replace('"a"', '"new"')

    editor.type("Threshold", "0.9")
    editor.file.write_text("[handoff\n")
    expect(page.get_by_text("Mend the file")).to_be_visible()
    editor.file.write_text(elsewhere.replace("0.7", "0.6"))
    editor.button("Save").click()
    editor.says("handoff.threshold = 0.6")
    expect(editor.field("Threshold")).to_have_value("0.9")
    assert editor.save("Save with mine").handoff.threshold == 0.9


def test_what_is_typed_during_a_save_stays_and_shows_in_another_window(editor, page):
    other = page.context.new_page()
    editor.open()
    other.goto(page.url)
    release = hold(page, "**/rules/save*")
    editor.button("Add a rule").click()
    editor.type("Name", "ne\nw")
    release()
    expect(editor.button("Save")).not_to_have_attribute("aria-busy", "true")
    assert 'name = "ne"' in editor.file.read_text()
    expect(other.get_by_label("Name").first).to_have_value("new")
    assert [rule.name for rule in editor.save().recovery.rules] == ["new", "a", "quota", "c"]


def test_a_second_click_hits_nothing_else(editor, page):
    def click_twice(name, number=0, *, counted=False):
        """The system counts only some pairs of clicks as a double click."""
        editor.button(name, number).hover()
        for count, then_ms in ((1, CLICK_MS), (1 + counted, SETTLED_MS)):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            page.clock.run_for(then_ms)

    page.clock.install(time=0)
    page.clock.pause_at(3600)  # so that a slow machine cannot stretch the time between two clicks
    editor.open(THREE.replace("\n\n", '\nfallback_models = ["a/1", "a/2"]\n\n', 1))
    click_twice("Remove", 0)
    assert [field.input_value() for field in page.locator("#fallbacks select").all()] == ["a/2"]
    click_twice("Move down", 1)
    assert editor.names() == ["quota", "a", "c"]
    click_twice("Move up", 3)
    assert editor.names() == ["quota", "c", "a"]
    click_twice("Remove", 1, counted=True)
    assert editor.names() == ["c", "a"]
    click_twice("Take them over")
    assert editor.names() == ["c", "a", *(rule.name for rule in DEFAULT_RULES)]
    click_twice("Discard")
    editor.says("This is what config.toml holds.")
    click_twice("Add a rule", counted=True)
    assert editor.names() == ["", "a", "quota", "c"]


def test_by_keyboard_a_move_leaves_the_built_in_rules_alone_and_restoring_keeps_ones_own(editor, page):
    def press_twice(name, number=0):
        editor.button(name, number).press("Enter", delay=CLICK_MS)
        page.keyboard.press("Enter")

    editor.open()
    press_twice("Move down")
    press_twice("Remove", 1)
    page.keyboard.press("Tab")
    expect(editor.field("Rule is on", 1)).to_be_focused()
    own = editor.save().recovery
    assert editor.file.read_text() == QUICK + RULE.format("quota") + RULE.format("a")
    expect(editor.button("Save")).to_be_focused()

    press_twice("Take them over")
    editor.says("You have unsaved changes.")
    assert [rule for _, rule in editor.save().table] == [*own.rules, *DEFAULT_RULES]
    assert "replace_defaults = true" in editor.file.read_text()
    press_twice("Restore the built-in rules")
    assert editor.save().recovery == own


@pytest.mark.parametrize("language", ["en", "zh"])
def test_on_a_phone_nothing_is_cut_off(editor, page, language):
    page.set_viewport_size({"width": 390, "height": 800})
    editor.open(THREE.replace('"stop"', '"continue-with"\nto = "backup/backup-1"'), f"?lang={language}")
    page.locator(".only-if").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    widths = page.locator("#editor select:visible").evaluate_all("all => all.map(each => each.offsetWidth)")
    assert min(widths) > 130
    if language == "zh":
        assert re.findall(r"[A-Za-z]+ [a-z]+ [a-z]+", page.locator("#editor").inner_text()) == []


def test_a_trial_and_a_preview_say_what_a_real_session_does(editor, page, product):
    def tried(*words):
        editor.button("Try").press("Enter")
        expect(page.locator("#trial:not(.outdated)")).to_contain_text(re.compile(".*".join(words), re.DOTALL))
        return product.rows("rules", "test", "--status", 418)[0]

    def real():
        product.model.script(Reply("teapot", status=418), Reply("done"), marker="teapot")
        product.rests(session := product.start("teapot"))
        return product.events(session, FailureJudged)[0], product.events(session, RetryPlanned)[0]

    provider = product.api("GET", "/api/models").json()["default"].partition("/")[0]
    rule = '[[recovery.rules]]\nname = "{}"\nwhen = "status"\ncodes = ["4xx"]\naction = "continue{}"\n{}\n'
    lacking = rule.format("lacking", "-with", 'to = "backup/none"')
    product.configure(text := QUICK + lacking + rule.format("ours", "", f'provider = "{provider}"'))
    editor.open(text)
    editor.type("HTTP status", "418")
    row = tried("ours", "retry", "Rule lacking was passed over: backup/none is unknown")
    judged, retry = real()
    assert (row["rule"], row["to"]) == (judged.rule, retry.switch_to) == ("ours", None)

    editor.field("Model to go on with").select_option("backup/backup-1")
    editor.button("Preview").click()
    expect(page.locator(".difference").first).to_contain_text(re.compile("With these.*on backup/backup-1", re.DOTALL))
    editor.save()
    product.configure(editor.file.read_text())
    row = tried("lacking", "backup/backup-1")
    judged, retry = real()
    assert (row["rule"], row["to"]) == (judged.rule, retry.switch_to) == ("lacking", "backup/backup-1")
