"""The pill says what is so, and a click hits what it was aimed at."""

import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from machines.events.inputs import HandoffAsked, ResumeAsked
from tests.browser.dock.person import LIMITED, REJECTED, SUPERVISOR_DOWN, Dock, in_both_browsers
from tests.e2e.product import QUICK
from tests.e2e.scenes import summary
from watchkeeper.demo.model import Reply, bash

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_the_meter_follows_dsh_the_real_handoff_point_and_the_chosen_model(dock):
    mark = dock.meter.locator(".wk-mark")
    dock.start_held(bash("true", input_tokens=412_000))
    expect(dock.meter).to_have_text("41.2%")
    expect(dock.page.get_by_role("button", name="41% of context used")).to_be_visible()
    expect(dock.meter).to_have_attribute("data-colour", "green")
    expect(mark).to_have_attribute("style", "left: 67.8%;")  # where DSH would compact

    for point, colour, place in ((550_000, "yellow", "55%"), (430_000, "red", "43%")):
        dock.product.configure(f"[handoff]\nmax_tokens = {point}\n")
        expect(dock.meter).to_have_attribute("data-colour", colour)
        expect(mark).to_have_attribute("style", f"left: {place};")

    dock.ask("handoff/auto", enabled=False)
    expect(dock.meter).to_have_attribute("data-colour", "green")
    expect(mark).to_have_count(0)

    def choose(provider, model):
        request = {"sessionId": dock.session, "provider": provider, "model": model}
        dock.product.lab.call("session/selectModel", request=request)

    try:
        choose("backup", "backup-1")
        expect(dock.meter).to_have_text(re.compile(r"^206\.\d%$"))
        expect(dock.meter).to_have_attribute("data-colour", "red")
    finally:
        choose("deepseek-official", "deepseek-flash")  # DSH has made the choice its default
    expect(dock.meter).to_have_text("41.2%")


def test_unknown_use_is_not_shown_as_none_and_an_idle_session_is_not_shown_as_handing_off(dock):
    dock.start_held()
    expect(dock.pill).not_to_contain_text("0.0%")

    dock.product.rests(dock.start(Reply("done", input_tokens=700_000)))
    expect(dock.state).to_have_text("due for a handoff at its next turn")
    expect(dock.state).not_to_have_attribute("data-tone", "busy")


@in_both_browsers
def test_no_button_moves_and_a_double_click_is_one_click_through_a_retry_a_stop_and_a_fallback(dock):
    def places():
        return [dock.button(name).bounding_box() for name in ("Notes", re.compile("Hand off now|Click to confirm"))]

    session = dock.start(LIMITED, REJECTED, LIMITED)
    expect(dock.state).to_have_text(re.compile(r"^retrying in \d+ s, 1 of 5$"))
    expect(dock.state).not_to_have_text(dock.state.inner_text())  # it counts down
    expect(dock.state).to_have_attribute("href", re.compile(rf"/watchkeeper/sessions/{session}\?lang=en.*#why$"))
    at_first = places()

    dock.double_click(dock.button("Hand off now"))
    expect(dock.button("Click to confirm")).to_be_visible()
    assert places() == at_first

    dock.double_click(dock.button("Retry now"))
    expect(dock.state).to_have_text("stopped: invalid request")
    expect(dock.pill.get_by_role("alert")).to_contain_text("No such thing <img src=x>")
    assert places() == at_first

    dock.double_click(dock.button("Resume"))
    expect(dock.state).to_contain_text("retrying in")
    assert [len(dock.product.events(session, kind)) for kind in (ResumeAsked, HandoffAsked)] == [2, 0]

    dock.product.configure(QUICK + 'fallback_models = ["backup/backup-1"]\nswitch_after = 2\n')
    dock.model.reset()
    dock.model.script(Reply("down", status=500), model="deepseek-flash", repeat=True)
    dock.press("Retry now")
    expect(dock.state).to_have_text("on backup-1")


def test_a_handoff_by_keyboard_and_the_way_back(dock):
    def colour():
        return dock.state.locator(".wk-dot").evaluate("dot => getComputedStyle(dot).backgroundColor")

    keyboard, brief = dock.page.keyboard, threading.Event()
    dock.product.rests(dock.start(Reply("done")))
    dock.model.script(Reply(summary().text, hold=brief), summary=True)
    dock.pill.get_by_role("link").focus()
    keyboard.press("Tab")
    keyboard.press("Tab")
    keyboard.press("Tab")
    dock.double_enter(dock.page.locator(":focus"))
    expect(dock.button("Click to confirm")).to_be_focused()
    keyboard.press("Escape")
    dock.type("\n")
    assert dock.product.events(dock.session, HandoffAsked) == []
    keyboard.press("Shift")  # any other key makes the next press one of its own
    dock.type("\n")
    expect(dock.state).to_have_text("writing the brief")
    expect(dock.button("Hand off now")).to_be_focused()
    briefing = colour()
    brief.set()

    dock.follows(dock.title)
    expect(dock.page.get_by_text(f'takes over from "{dock.title}" ({dock.session[8:16]})').first).to_be_attached()
    keyboard.press("Tab")
    dock.button(f'after "{dock.title}"').press("Enter")
    expect(dock.state).to_have_text("handed off")
    assert colour() != briefing
    dock.press("Open the successor")
    dock.follows(dock.title)


def test_a_handoff_can_be_called_off_and_a_failed_one_retried(dock):
    dock.product.rests(dock.start(Reply("done")))
    dock.model.script(Reply("never", hold=threading.Event()), summary=True)
    dock.press("Hand off now")
    dock.press("Click to confirm")
    expect(dock.state).to_have_text("writing the brief")
    dock.press("Call off")
    expect(dock.state).to_have_text("watching")

    transcripts = dock.product.home.transcripts
    transcripts.mkdir(exist_ok=True)
    transcripts.rename(aside := transcripts.with_name("aside"))
    transcripts.touch()
    try:
        dock.press("Hand off now")
        dock.press("Click to confirm")
        expect(dock.state).to_have_text("stopped: handoff failed")
        expect(dock.pill.get_by_role("alert")).to_contain_text("the handoff could not finish (")
    finally:
        transcripts.unlink()
        aside.rename(transcripts)
    dock.press("Retry")
    dock.follows(dock.title)


def test_a_check_is_set_and_cleared_from_the_pill(dock, expected_errors):
    expected_errors.append("400")

    def button(name):
        return dock.pill.get_by_role("button", name=name, exact=True)

    command, todos = dock.pill.get_by_role("textbox"), dock.pill.get_by_role("checkbox")
    dock.product.rests(dock.start(Reply("Done."), bash("touch test_mended.py"), Reply("Now it is.")))
    button("Until").click()
    command.fill("x" * 4001)
    command.press("Enter")
    expect(dock.pill.get_by_role("alert")).to_contain_text("longer than 4,000")
    command.fill("test -e test_mended.py")
    todos.check()
    Dock(dock.page, dock.product).start(Reply("done"))
    expect(command).to_have_count(0)
    dock.page.reload()
    dock.show(dock.title)
    button("Set the check").click()
    expect(dock.state).to_have_text("verified")
    expect(dock.pill).to_contain_text("Test files changed meanwhile: test_mended.py.")
    expect(button("Until")).to_be_focused()

    button("Until").click()
    expect(command).to_have_value("test -e test_mended.py")
    expect(todos).to_be_checked()
    command.fill("sleep 600")
    button("Set the check").click()
    expect(dock.state).to_have_text("running the check")
    button("Until").click()
    button("Clear the check").click()
    expect(dock.state).to_have_text("watching")
    assert not dock.product.state(dock.session).chain.check.is_set


def test_a_frozen_supervisor_is_not_said_to_be_watching(dock):
    dock.product.rests(dock.start(Reply("done")))
    expect(dock.state).to_have_text("watching")
    dock.product.kill(signal.SIGSTOP)
    expect(dock.state).to_have_text("watchkeeper is not answering")
    expect(dock.button("Hand off now")).to_be_disabled()
    dock.product.kill(signal.SIGCONT)
    expect(dock.state).to_have_text("watching")


def test_when_dsh_dies_the_pill_does_not_blame_watchkeeper(dock, expected_errors):
    """The package's last test, so that nothing has to be started again."""
    expected_errors += [*SUPERVISOR_DOWN, "WebSocket"]
    dock.product.rests(dock.start(Reply("done")))
    expect(dock.state).to_have_text("watching")
    dock.product.kill(signal.SIGSTOP)  # or it would have DSH back within seconds
    try:
        dock.product.lab.kill()
        expect(dock.state).to_have_text("no connection to DSH")
    finally:
        dock.product.kill()
