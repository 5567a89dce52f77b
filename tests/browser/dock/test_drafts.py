"""What a person is writing stays as it is, and where it is, while the page changes."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.dock.person import LIMITED, PICTURE, TABLE, Dock, in_both_browsers
from tests.e2e.scenes import summary
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall

pytestmark = [pytest.mark.dsh, pytest.mark.browser]

ASKS = ToolCall("ask_user_question", {"questions": [{"id": "q", "question": "Which database?"}]})
# The page's next switch says that it has begun, and lasts until a key is waiting.
SLOW_SWITCH = """async () => {
    const {React, icons, service, provide} = await import('/watchkeeper-dock/dsh.js')
    const give = (get) => provide({get}, (name) => name === 'react' ? React : icons)
    function openSession(id) {
        give(service)
        console.log('switching')
        for (const end = Date.now() + 5000; !navigator.scheduling.isInputPending() && Date.now() < end;);
        service('uiWorkspace').openSession(id)
    }
    give((name) => name === 'uiWorkspace' ? {openSession} : service(name))
}"""


def brief_held(dock):
    """Start a session and its handoff, which completes when the returned event is set."""
    brief = threading.Event()
    dock.product.rests(dock.start(Reply("done")))
    dock.model.script(Reply(summary().text, hold=brief), summary=True)
    dock.ask("handoff")
    expect(dock.state).to_have_text("writing the brief")
    return brief


def test_at_the_end_of_a_turn_only_unattended_text_moves_and_only_in_its_own_window(dock):
    release = dock.start_held()
    other = Dock(dock.page.context.new_page(), dock.product)
    try:
        other.page.goto(dock.page.url)
        other.show(dock.title)
        dock.composer.fill("already here")
        dock.field.click()
        dock.type("left")
        expect(other.field).to_have_value("left")
        dock.page.keyboard.press("Escape")
        release.set()
        expect(dock.composer).to_have_text(re.compile(r"already here\s*left"))
        expect(dock.box).to_be_hidden()
        expect(other.box).to_be_hidden()
        expect(other.composer).not_to_contain_text("left")
    finally:
        other.page.close()
    dock.page.reload()
    expect(dock.composer).to_have_text(re.compile(r"already here\s*left"))


def test_a_box_with_the_cursor_a_file_dialog_or_files_stays_and_enter_starts_a_turn(dock):
    release = dock.start_held()
    with dock.page.expect_file_chooser() as dialog:
        dock.click(dock.box.get_by_role("button", name="Attach images or files"))
    release.set()
    expect(dock.box).to_contain_text("No turn is running")
    dialog.value.set_files(TABLE)
    release = threading.Event()
    dock.model.script(Reply("done", hold=release), session=dock.session)
    dock.type("go\n")
    until(lambda: dock.logged_notes() == [("go", "read")], "the note's turn")

    dock.pick(PICTURE)
    dock.type("see")
    dock.page.keyboard.press("Escape")
    release.set()
    expect(dock.box).to_contain_text("No turn is running")
    dock.think()
    expect(dock.field).to_have_value("see")
    dock.click(dock.box.get_by_role("button", name="Remove sketch.png"))
    dock.click(dock.box.get_by_role("button", name="Move to composer"))
    expect(dock.composer).to_have_text("see")
    expect(dock.box).to_be_hidden()


@in_both_browsers
def test_a_question_takes_neither_the_box_nor_the_cursor(dock):
    release = threading.Event()
    dock.start(Reply(tools=[ASKS], hold=release))
    dock.field.click()
    dock.type("ke")
    release.set()
    dock.type("ep ")
    question = dock.page.get_by_role("heading", name="Which database?")
    expect(question).to_be_visible()
    dock.type("it\n")
    expect(dock.notes).to_have_text([re.compile(r"keep it\s*delivered")])
    expect(dock.composer).to_be_hidden()

    dock.page.locator("[data-composer-seat] textarea:not(.wk-box *)").click()
    dock.type("pg\n")
    expect(question).to_be_hidden()
    assert "keep it" in dock.last_request().user_text


def test_a_check_that_is_being_typed_does_not_become_the_answer_to_a_question(dock):
    release = threading.Event()
    dock.start(Reply(tools=[ASKS], hold=release))
    dock.press("Until")
    dock.type("tr")
    release.set()
    expect(dock.page.get_by_role("heading", name="Which database?")).to_be_visible()
    expect(dock.state).to_have_text("waiting for your answer: Which database?")
    dock.type("ue")
    expect(dock.pill.get_by_role("textbox")).to_have_value("true")
    dock.page.keyboard.press("Escape")
    expect(dock.composer).to_be_hidden()


@in_both_browsers
def test_the_page_follows_a_handoff_only_when_the_note_is_written(dock):
    brief = brief_held(dock)
    dock.model.script(LIMITED, marker=dock.title)
    dock.composer.fill("in the composer")
    dock.field.click()
    dock.type("Do no")
    brief.set()
    dock.type("t del")
    expect(dock.state).to_have_text("handed off")
    dock.think()
    expect(dock.selected).not_to_contain_text("[2]")
    dock.type("ete\n")

    dock.follows(dock.title)
    dock.type("them")
    expect(dock.field).to_have_value("them")
    expect(dock.composer).to_have_text("in the composer")
    assert dock.logged_notes() == [("Do not delete", "pending")]


@pytest.mark.parametrize("place", ["field", "composer"])
def test_keys_at_the_very_moment_that_the_page_follows_land_where_the_cursor_was(dock, place):
    brief = brief_held(dock)
    dock.model.script(LIMITED, marker=dock.title)
    getattr(dock, place).click()
    dock.page.evaluate(SLOW_SWITCH)
    with dock.page.expect_console_message(lambda message: message.text == "switching"):
        dock.rest()
        brief.set()
    dock.page.keyboard.type("abcdefghijklmnop")
    expect(dock.selected).to_contain_text(f"[2] {dock.title}")
    assert dock.field.input_value() + dock.composer.text_content() == "abcdefghijklmnop"
    expect(getattr(dock, place)).to_be_focused()


def test_a_composition_in_the_composer_outlasts_a_handoff_and_the_page_follows_the_message(dock):
    brief, input_method = brief_held(dock), dock.page.context.new_cdp_session(dock.page)
    dock.composer.click()
    dock.type("ok ")
    input_method.send("Input.imeSetComposition", {"text": "ni hao", "selectionStart": 6, "selectionEnd": 6})
    brief.set()
    expect(dock.state).to_have_text("handed off")
    dock.think()
    input_method.send("Input.insertText", {"text": "你好"})
    dock.type("!")
    expect(dock.composer).to_have_text("ok 你好!")
    dock.type("\n")
    dock.follows(dock.title)
    expect(dock.page.get_by_text("ok 你好!").first).to_be_visible()


def test_after_a_handoff_out_of_sight_the_draft_is_in_the_successor_and_an_old_page_leads_there(dock):
    brief, first, title = brief_held(dock), dock.session, dock.title
    dock.pick(TABLE)
    dock.type("later")
    dock.start_held()
    brief.set()
    dock.product.rests(dock.product.successor(first))
    expect(dock.page.get_by_role("treeitem", name=f"[2] {title}")).to_be_visible()
    expect(dock.selected).to_contain_text(dock.title)
    expect(dock.field).to_have_value("")
    dock.show(f"[2] {title}")
    expect(dock.field).to_have_value("later")
    expect(dock.files).to_contain_text(["prices.csv"])

    dock.show(title)  # to read it, which does not bounce
    dock.think()
    expect(dock.state).to_have_text("handed off")
    dock.composer.click()
    dock.type("more\n")
    dock.follows(title)

    dock.show(title)
    dock.page.reload()
    dock.follows(title)
