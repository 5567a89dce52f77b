"""Notes, from Enter to the model: each arrives once, whole and in order, or says why not."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.browser.browsers import hold
from tests.browser.dock.person import LIMITED, PICTURE, REJECTED, SUPERVISOR_DOWN, TABLE, Dock, in_both_browsers, png
from tests.lab import until
from watchkeeper.demo.model import Reply, bash

pytestmark = [pytest.mark.dsh, pytest.mark.browser]

EDIT, REUSE, CANCEL = "Take this note back to edit it", "Use this note again", "Cancel this note"


def button(dock, text, name):
    return dock.notes.filter(has_text=text).get_by_role("button", name=name)


def needs(dock):
    return (dock.product.api("GET", f"/api/sessions/{dock.session}").json()["needs_person"] or {}).get("text")


def test_a_note_is_sent_once_and_can_be_used_again_and_cleared_from_view(dock, expected_errors):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    expected_errors.append("ERR_FAILED")
    release = dock.start_held()
    dock.page.route(re.compile(r"/notes\?"), lose_the_answer, times=1)
    dock.field.press("Enter")
    dock.field.fill("<b>one</b>")
    dock.field.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    dock.field.press("Shift+Enter")
    dock.type("two\n\n")
    expect(dock.notes).to_have_text([re.compile(r"<b>one</b>\s+two\s*delivered")])
    dock.page.keyboard.press("Escape")
    release.set()
    assert dock.last_request().user_text.count("<b>one</b>\ntwo") == 1

    expect(dock.box).to_be_hidden()
    dock.press("Notes")
    dock.double_enter(button(dock, "one", REUSE))
    expect(dock.field).to_have_value("<b>one</b>\ntwo")
    dock.type("!\n")  # with no turn running, this starts one
    expect(dock.statuses).to_have_text(["read", "read"])

    dock.click(dock.box.get_by_role("button", name="Clear the list"))
    expect(dock.box).to_be_hidden()
    expect(dock.button("Notes")).to_be_disabled()
    assert dock.logged_notes() == [("<b>one</b>\ntwo", "read"), ("<b>one</b>\ntwo!", "read")]


@in_both_browsers
def test_notes_queue_behind_an_upload_of_their_own_chain_and_keep_their_order_across_a_handoff(dock):
    release, upload = dock.start_held(), hold(dock.page, re.compile(r"/attachments\?"))
    dock.pick(TABLE)
    dock.type("q1\nq2\nq3\nq4\n")
    expect(dock.statuses).to_have_text(["uploading", "queued", "queued", "queued"])
    dock.double_click(button(dock, "q3", CANCEL))
    expect(dock.notes).to_contain_text(["q1", "q2", "q4"])

    other = Dock(dock.page, dock.product)
    other.start(LIMITED)
    other.pick(TABLE)
    other.type("x\n")
    expect(other.statuses).to_have_text(["pending"])
    dock.show(dock.title)
    dock.field.click()

    dock.ask("handoff")
    dock.model.script(LIMITED, marker=dock.title)
    release.set()
    dock.follows(dock.title)
    expect(dock.field).to_be_focused()
    dock.type("q5\n")
    expect(dock.statuses).to_have_text(["uploading", "queued", "queued", "queued"])
    upload()
    expect(dock.statuses).to_have_text(["pending"] * 4)

    dock.double_click(button(dock, "q4", CANCEL))
    expect(dock.notes).to_have_count(3)
    dock.press("Retry now")
    expect(dock.notes).to_have_count(0)
    assert re.findall(r"\bq\d\b", dock.last_request(dock.product.successor(dock.session)).user_text) == [
        "q1",
        "q2",
        "q5",
    ]


def test_the_queue_and_the_draft_outlast_the_supervisor_and_a_reload(dock, expected_errors):
    expected_errors.extend(SUPERVISOR_DOWN)
    dock.start(bash("true", input_tokens=200_000), LIMITED)
    expect(dock.state).to_contain_text("retrying in")
    dock.field.click()
    dock.type("fi")
    dock.product.kill()
    dock.type("rst\n")
    expect(dock.state).to_have_text("watchkeeper is not running")
    dock.pick(TABLE)
    dock.type("2nd\nhalf")

    dock.page.reload()
    expect(dock.state).to_have_text("watchkeeper is not running")
    expect(dock.meter).to_have_text("20.0%")
    expect(dock.notes).to_have_text([re.compile(r"first\s*queued"), re.compile(r"2nd\s*1\s*queued")])
    expect(dock.field).to_have_value("half")

    dock.product.run()
    expect(dock.statuses).to_have_text(["pending", "pending"])
    dock.press("Retry now")
    expect(dock.notes).to_have_count(0)
    assert re.search(r"first.*(2nd.*prices\.csv|prices\.csv.*2nd)", dock.last_request().user_text, re.DOTALL)


def test_the_pencil_takes_a_note_back_with_its_files_and_its_secret(dock):
    dock.product.reaches(dock.start(REJECTED), "stopped")
    digest = dock.product.api("POST", "/api/attachments", params={"name": "a.png"}, content=png()).json()["digest"]
    dock.ask("notes", text="use password=Tr0ub4dor-xk29", attachments=[{"digest": digest, "name": "a.png"}])
    expect(dock.statuses).to_have_text(["unread"])
    dock.double_click(button(dock, "use", EDIT))
    dock.type(" ok\n")
    until(lambda: [status for _, status in dock.logged_notes()] == ["cancelled", "read"], "the correction")
    request = dock.last_request()
    assert re.findall("use password=.*", request.user_text) == ["use password=Tr0ub4dor-xk29 ok"]
    assert str(request.body["messages"]).count("'type': 'image'") == 1

    dock.press("Notes")
    for _ in range(2):
        dock.click(button(dock, " ok", REUSE))
    expect(dock.field).to_have_value(re.compile(r"^use password=\[masked:\w+\] ok$"))
    expect(dock.files).to_have_count(1)
    dock.click(dock.box.get_by_role("button", name="Remove a.png"))
    expect(dock.box).to_contain_text("No turn is running")
    expect(dock.box.get_by_role("button", name="Move to composer")).to_have_count(0)


def test_a_note_taken_back_while_the_supervisor_is_frozen_does_not_arrive_beside_its_correction(dock):
    dock.start(LIMITED)
    dock.field.click()
    dock.type("old\n")
    expect(dock.statuses).to_have_text(["pending"])
    dock.product.kill(signal.SIGSTOP)
    dock.click(button(dock, "old", EDIT))
    dock.type("er\n")
    expect(dock.statuses).to_have_text(["cancelling", "queued"])
    dock.product.kill(signal.SIGCONT)
    expect(dock.statuses).to_have_text(["pending"])
    assert dock.logged_notes() == [("old", "cancelled"), ("older", "pending")]


def test_a_note_that_is_refused_after_it_was_accepted_stays_in_view_and_needs_the_person(dock):
    dock.product.configure('[recovery]\ndelay_s = 50\nfallback_models = ["backup/backup-1"]\nswitch_after = 2\n')
    dock.start(*[Reply("down", status=500)] * 2)
    expect(dock.state).to_contain_text("retrying in")
    dock.pick({**PICTURE, "name": "cut.png", "buffer": png()[:60]})
    dock.type("cut\n")
    expect(dock.statuses).to_have_text(["pending"])
    dock.press("Retry now")
    expect(dock.state).to_contain_text("retrying on backup-1")
    expect(dock.statuses).to_have_text(["refused"])
    dock.pick(PICTURE)
    dock.type("shot\n")
    expect(dock.statuses).to_have_text(["refused", "pending"])
    dock.press("Retry now")
    expect(dock.statuses).to_have_text(["refused", "refused"])
    expect(dock.notes.locator("small")).to_contain_text(["malformed image", "backup-1 does not take images"])
    dock.product.rests(dock.session)
    assert needs(dock) == "2 notes were refused"

    dock.click(button(dock, "cut", CANCEL))
    expect(dock.notes).to_have_count(1)
    assert needs(dock) == "1 note was refused"
    dock.click(button(dock, "shot", EDIT))
    expect(dock.files).to_contain_text(["sketch.png"])
    expect(dock.notes).to_have_count(0)
    assert needs(dock) is None


def test_files_come_by_picker_paste_and_drop_survive_a_reload_and_reach_the_model(dock, tmp_path):
    release = dock.start_held()
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(256 * 2**20 + 1)
    dock.pick(tmp_path / "huge.bin")
    expect(dock.box.get_by_role("alert")).to_contain_text('"huge.bin" is larger than the limit of 256 MiB')

    dock.pick(TABLE, {**PICTURE, "name": "fake.png", "buffer": b"not a picture"})
    dock.transfer("paste", "pasted.png")
    dock.transfer("drop", "dropped.png")
    expect(dock.files.locator("small")).to_have_count(4)
    expect(dock.composer_images).to_have_count(0)
    dock.type("see\n")
    expect(dock.notes).to_contain_text(['"fake.png" is named as a PNG image'])

    dock.page.reload()
    dock.click(button(dock, "see", EDIT))
    expect(dock.files).to_contain_text(["prices.csv", "fake.png", "pasted.png", "dropped.png"])
    expect(dock.files.locator("img")).to_have_count(2)
    dock.double_click(dock.box.get_by_role("button", name="Remove fake.png"))
    dock.type("\n")
    expect(dock.statuses).to_have_text(["delivered"])
    release.set()
    heard = str(dock.last_request().body["messages"])
    assert heard.count("'type': 'image'") == 2 and "prices.csv" in heard
