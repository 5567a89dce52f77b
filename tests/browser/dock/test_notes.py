"""Notes, from Enter to the model."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.dock.person import PICTURE, SUPERVISOR_DOWN, TABLE
from watchkeeper.demo.model import bash

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_notes_are_sent_once_by_enter_and_can_be_cancelled_and_used_again(dock, expected_errors):
    release = dock.start_held()
    dock.field.press("Enter")
    dock.field.fill("<b>one</b>")
    dock.field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    dock.field.press("Shift+Enter")
    dock.field.press_sequentially("two")
    dock.field.evaluate(
        "field => [1, 2].map(() => field.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true})))"
    )
    expect(dock.field).to_have_value("")
    expect(dock.notes).to_have_text([re.compile(r"<b>one</b>\s+two\s*delivered")])

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    expected_errors.append("ERR_FAILED")
    dock.page.route("**/notes", lose_the_answer, times=1)
    dock.field.fill("second thoughts")
    dock.field.press("Enter")
    expect(dock.field).to_have_value("")  # the stream tells that it arrived
    dock.notes.filter(has_text="second thoughts").get_by_role("button", name="Cancel this note").click()
    expect(dock.notes).to_have_count(1)
    release.set()
    dock.product.rests(dock.session)
    assert dock.logged_notes() == [("<b>one</b>\ntwo", "read"), ("second thoughts", "cancelled")]
    heard = dock.model.requests(session=dock.session)[-1].user_text
    assert heard.count("<b>one</b>\ntwo") == 1 and "second thoughts" not in heard

    expect(dock.box).to_be_hidden()
    dock.press("Notes")
    expect(dock.notes.locator(".wk-status")).to_have_text(["cancelled", "read"])
    dock.notes.first.get_by_role("button", name="Use this note again").click()
    expect(dock.field).to_be_focused()
    dock.page.keyboard.press("Enter")  # with no turn running, it starts one
    expect(dock.notes.locator(".wk-status")).to_have_text(["read", "cancelled", "read"])

    dock.box.get_by_role("button", name="Clear the list").click()
    expect(dock.box).to_be_hidden()
    dock.page.reload()
    expect(dock.state).to_have_text("watching")
    expect(dock.pill.get_by_role("button", name="Notes")).to_be_disabled()
    assert len(dock.logged_notes()) == 3


def test_files_come_by_picker_paste_and_drop_survive_a_reload_and_reach_the_model(dock):
    release = dock.start_held()
    dock.field.fill("see these")
    dock.pick(TABLE, {**PICTURE, "name": "fake.png", "buffer": b"not a picture"})
    dock.transfer("paste", "pasted.png")
    dock.transfer("drop", "dropped.png")
    expect(dock.files.locator("small")).to_have_count(4)
    expect(dock.composer_images).to_have_count(0)

    dock.page.reload()
    expect(dock.field).to_have_value("see these")
    expect(dock.files).to_contain_text(["prices.csv", "fake.png", "pasted.png", "dropped.png"])
    expect(dock.files.locator("img")).to_have_count(2)

    dock.field.press("Enter")
    expect(dock.box.get_by_role("alert")).to_contain_text('"fake.png" is named as a PNG image')
    dock.box.get_by_role("button", name="Remove fake.png").click()
    dock.field.press("Enter")
    expect(dock.files).to_have_count(0)
    dock.notes.get_by_role("button", name="Use this note again").click()
    expect(dock.files).to_contain_text(["prices.csv", "pasted.png", "dropped.png"])
    release.set()
    dock.product.rests(dock.session)
    heard = str(dock.model.requests(session=dock.session)[-1].body["messages"])
    assert heard.count("'type': 'image'") == 2 and "prices.csv" in heard


def test_a_file_past_the_limit_is_refused_before_it_is_uploaded(dock, tmp_path):
    dock.start_held()
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    dock.pick(tmp_path / "huge.bin")
    expect(dock.box.get_by_role("alert")).to_contain_text('"huge.bin" is larger than the limit of 256 MiB')
    expect(dock.files).to_have_count(0)


def test_with_the_supervisor_down_the_pill_says_so_and_drafts_are_kept(dock, expected_errors):
    expected_errors.extend(SUPERVISOR_DOWN)
    dock.start_held(bash("true", input_tokens=200_000))
    dock.product.kill()
    expect(dock.state).to_have_text("watchkeeper is not running")
    dock.field.fill("keep me")
    dock.pick(TABLE)
    expect(dock.files.get_by_role("alert")).to_contain_text("supervisor is not running")
    dock.field.press("Enter")
    expect(dock.box).to_contain_text("Not sent.")

    dock.page.reload()
    expect(dock.state).to_have_text("watchkeeper is not running")
    expect(dock.meter).to_have_text("20.0%")
    expect(dock.field).to_have_value("keep me")

    dock.product.run()
    expect(dock.state).to_have_text("watching")
    expect(dock.files).to_contain_text(["6 B"])
    dock.field.press("Enter")
    expect(dock.notes).to_contain_text(["delivered"])
    assert dock.logged_notes() == [("keep me", "delivered")]
