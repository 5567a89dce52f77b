"""What a person is writing stays as it is while the page changes."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.dock.person import PICTURE
from tests.e2e.scenes import summary
from watchkeeper.demo.model import Reply

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_at_the_end_of_a_turn_a_draft_moves_to_the_composer_unless_the_cursor_is_in_it(dock):
    release = dock.start_held()
    dock.composer.fill("already here")
    dock.field.fill("left behind")
    dock.pick(PICTURE)
    dock.field.press("Escape")
    release.set()
    expect(dock.composer).to_have_text(re.compile(r"already here\s*left behind"))
    expect(dock.composer_images).to_have_count(1)
    expect(dock.box).to_be_hidden()

    release = dock.start_held()
    dock.field.fill("still typing")
    release.set()
    move = dock.box.get_by_role("button", name="Move to composer")
    expect(move).to_be_visible()
    expect(dock.field).to_be_focused()
    move.click()
    expect(dock.composer).to_have_text("still typing")
    expect(dock.box).to_be_hidden()


def test_a_handoff_takes_two_clicks_and_the_page_follows_with_both_drafts(dock):
    release, brief = dock.start_held(), threading.Event()
    dock.model.script(Reply(summary().text, hold=brief), summary=True)
    dock.composer.fill("in the composer")
    dock.field.fill("in the box")
    dock.pick(PICTURE)

    dock.press("Hand off now")
    dock.page.keyboard.press("Escape")
    dock.press("Hand off now")
    expect(dock.pill.locator(".wk-armed")).to_have_text("Click to confirm")
    assert dock.product.state(dock.session).handoff is None
    dock.press("Click to confirm")
    expect(dock.state).to_have_text("handing off at the next step")
    release.set()
    expect(dock.state).to_have_text("writing the brief")
    dock.field.focus()
    brief.set()

    expect(dock.selected).to_contain_text(f"[2] {dock.title}")
    dock.product.rests(dock.product.successor(dock.session))
    expect(dock.box).to_contain_text("No turn is running")
    expect(dock.composer).to_have_text("in the composer")
    expect(dock.field).to_have_value("in the box")
    expect(dock.field).to_be_focused()
    expect(dock.files).to_contain_text(["sketch.png"])

    dock.show(dock.title)  # going back to read it does not bounce
    expect(dock.state).to_have_text("handed off")
    expect(dock.composer).to_have_text("")
    expect(dock.box).to_be_hidden()
    dock.press("Open the successor")
    expect(dock.selected).to_contain_text(f"[2] {dock.title}")


def test_a_handoff_out_of_sight_leaves_the_page_alone_and_the_draft_waits_in_the_successor(dock):
    release, first, title = dock.start_held(), dock.session, dock.title
    dock.field.fill("for later")
    dock.start_held()
    dock.product.api("POST", f"/api/sessions/{first}/handoff")
    release.set()
    dock.product.rests(dock.product.successor(first))
    expect(dock.page.get_by_role("treeitem", name=f"[2] {title}")).to_be_visible()
    expect(dock.selected).to_contain_text(dock.title)
    expect(dock.field).to_have_value("")
    dock.show(f"[2] {title}")
    expect(dock.composer).to_have_text("for later")
