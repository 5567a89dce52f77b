"""The dock as a part of DSH's page: where it shows, what it needs, and its section of the settings."""

import re
import threading

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser.dock.person import PICTURE, SUPERVISOR_DOWN, TABLE
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_a_session_that_the_log_does_not_know_is_taken_on_at_its_next_turn(dock):
    session, title = dock.start(Reply("done")), dock.title
    dock.product.rests(session)
    dock.start_held()
    dock.product.api("POST", "/api/forget", json={"session": session}).raise_for_status()
    dock.show(title)
    expect(dock.state).to_have_text("not watched yet")
    expect(dock.meter).to_have_text(re.compile(r"^\d\.\d%$"))
    expect(dock.page.get_by_role("button", name="Hand off now")).to_be_visible()
    dock.product.lab.prompt(session, "more")
    expect(dock.state).to_have_text("watching")


def test_a_subagent_has_no_dock(dock):
    dock.model.script(Reply("found", hold=threading.Event()), marker="look around")
    dock.start(Reply(tools=[ToolCall("subagent", {"description": "scout", "prompt": "look around"})]))
    child = until(lambda: dock.model.requests(marker="look around"))[0].session
    expect(dock.pill).to_be_visible()
    dock.page.evaluate("async (id) => (await import('/watchkeeper-dock/dsh.js')).openSession(id)", child)
    expect(dock.page.locator(f"[data-conversation-session='{child}']")).to_contain_text("look around")
    expect(dock.page.locator(".wk")).to_have_count(0)


def test_a_hidden_tab_holds_no_connection_and_catches_up(dock):
    def set_hidden(hidden):
        dock.page.evaluate(
            """(value) => {
                Object.defineProperty(document, 'hidden', {value, configurable: true})
                document.dispatchEvent(new Event('visibilitychange'))
            }""",
            hidden,
        )

    dock.product.rests(dock.start(Reply("done")))
    expect(dock.state).to_have_text("watching")
    with dock.page.expect_event("requestfailed", lambda request: f"{dock.session}/dock" in request.url):
        set_hidden(True)
    dock.product.api("POST", f"/api/sessions/{dock.session}/pause")
    set_hidden(False)
    expect(dock.state).to_have_text("paused")


def test_a_missing_service_or_a_fault_of_ours_costs_only_that_feature(dock, expected_errors):
    def give_the_dock(services):
        dock.page.evaluate(f"async () => (await import('/watchkeeper-dock/dsh.js')).provide({services}, withReact)")

    dock.page.evaluate(
        """async () => {
            const {React, icons, service} = await import('/watchkeeper-dock/dsh.js')
            Object.assign(window, {withReact: (name) => name === 'react' ? React : icons, everyService: {get: service}})
        }"""
    )
    release = dock.start_held()
    try:
        give_the_dock("{get() {}}")
        dock.pick(TABLE)
        release.set()
        dock.ask("handoff")
        dock.press("Open the successor")
        expect(dock.pill.get_by_role("alert")).to_contain_text("Choose the session in the sidebar")

        expected_errors.append("a fault of ours")
        give_the_dock("{get() { throw new Error('a fault of ours') }}")
        dock.composer.fill("DSH still works")
        broken = dock.page.get_by_role("alert").filter(has_text="This part of watchkeeper could not be shown.")
        expect(broken).to_be_visible()
        expect(dock.composer).to_have_text("DSH still works")
        expect(dock.state).to_have_text("handed off")
    finally:
        give_the_dock("everyService")
    broken.get_by_role("button", name="Retry").click()
    expect(dock.files).to_have_count(1)


def test_the_modules_are_behind_the_login(dock):
    address = httpx2.URL(dock.product.lab.login_url()).join("/watchkeeper-dock/")
    assert httpx2.get(address.join("main.js"), trust_env=False).status_code == 401
    statuses = [dock.page.request.get(f"{address}{name}").status for name in ("main.js", "..%2Findex.js", "none.js")]
    assert statuses == [200, 404, 404]


def test_the_dock_and_the_settings_follow_language_theme_and_width_and_outlast_a_restart(dock, expected_errors):
    page, frame = dock.page, dock.page.locator(".wk-settings iframe")
    dialog = page.get_by_role("dialog")

    def choose(section):
        dialog.locator("nav").get_by_role("button", name=section).click()

    dock.start_held()
    light = dock.box.evaluate("box => getComputedStyle(box).backgroundColor")
    page.get_by_role("button", name="Settings").click()
    page.emulate_media(color_scheme="dark")
    page.get_by_role("button", name="English").click()
    page.get_by_text("中文").click()
    try:
        choose("watchkeeper")
        expect(frame).to_have_attribute("src", re.compile(r"/watchkeeper/\?lang=zh&theme=dark$"))
        expect(frame.content_frame.get_by_text(dock.title).first).to_be_visible()
        expect(dock.state).to_have_text("看护中")
        expect(dock.box).not_to_have_css("background-color", light)

        expected_errors += SUPERVISOR_DOWN
        dock.product.kill()
        frame.content_frame.get_by_role("link", name=dock.title).first.click()
        expect(dialog.get_by_role("status")).to_contain_text("watchkeeper 未运行")
        expect(frame).to_be_hidden()
        expect(dock.state).to_have_text("watchkeeper 未运行")
        dock.product.run()
        expect(frame).to_be_visible()
        expect(frame.content_frame.get_by_text(dock.title).first).to_be_visible()

        page.set_viewport_size({"width": 390, "height": 800})
        assert frame.bounding_box()["width"] > 280
        page.set_viewport_size({"width": 1280, "height": 800})

        choose("watchkeeper")
        page.keyboard.press("Escape")
        dock.box.locator("input").set_input_files({**PICTURE, "buffer": b"not a picture"})
        dock.field.press("Enter")
        expect(dock.box).to_contain_text("内容不是图片")
    finally:
        page.set_viewport_size({"width": 1280, "height": 800})
        page.emulate_media(color_scheme="light")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="设置").click()
        choose("通用")
        page.get_by_role("button", name="中文").click()
        page.get_by_text("English").click()
        expect(page.locator("html")).to_have_attribute("lang", re.compile("^en"))
        page.keyboard.press("Escape")
