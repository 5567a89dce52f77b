"""The dashboard in Chromium, with the real supervisor and real DSH behind it."""

import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from eventstore.recording import read_recording
from machines.events.inputs import NoteWritten
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import summary
from tests.lab import until
from watchkeeper.config import load_config
from watchkeeper.demo.model import Reply, bash

pytestmark = [pytest.mark.dsh, pytest.mark.browser]

CONFIG = f"{QUICK}\n# My phone\n[alerts]\nurls = []  # none yet\n"


@pytest.fixture(scope="module")
def running():
    with Product(CONFIG) as product:
        yield product


@pytest.fixture
def product(running):
    running.configure(CONFIG)
    yield running
    assert "Traceback" not in running.output


def visit(page, product, path="/"):
    """On the supervisor's own port."""
    login = product.api("POST", "/api/login").json()["dashboard"]
    page.goto(login.replace("/?", f"{path}?"))


def visit_through_dsh(page, product, path):
    page.request.get(login := product.lab.login_url())
    page.goto(f"{login.split('/?')[0]}/watchkeeper{path}")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_a_stop_appears_by_itself_and_is_resumed_from_the_overview(page, product):
    visit(page, product)
    product.model.script(Reply("Insufficient <b>Balance</b>", status=402), Reply("done"), marker="out of credit")
    session = product.start("out of credit")
    need = page.locator(f"#need-{session}")
    expect(need).to_contain_text("Top up or choose another model, then press Resume")
    expect(need).to_contain_text("Insufficient <b>Balance</b>")
    expect(page).to_have_title("(1) Overview · watchkeeper")

    button(need, "Resume").press("Enter")

    expect(page.get_by_text("Nothing needs you.")).to_be_visible()
    expect(page.locator(f"#chain-{session}")).to_contain_text("idle")
    expect(page.locator("#report").get_by_role("row").filter(has_text="finished")).not_to_have_count(0)


def test_behind_dsh_a_session_is_steered_replayed_handed_off_and_exported(page, product):
    release = threading.Event()
    steps = bash("true", input_tokens=200_000), Reply("slow down", status=429, headers={"retry-after": "600"})
    product.model.script(*steps, bash("true", input_tokens=300_000), Reply("done", hold=release), marker="long job")
    product.model.script(summary("WHAT-THE-MODEL-SUMMED-UP"), summary=True)
    session = product.start("long job")
    visit_through_dsh(page, product, f"/sessions/{session}?lang=en&theme=dark#why")
    head, why, moment = page.locator("#head"), page.locator("#why"), page.locator("#moment")
    expect(head).to_contain_text(re.compile(r"retrying in \d+ min.*, 1 of 5"))
    expect(page.locator("[data-due]").first).not_to_have_text(page.locator("[data-due]").first.inner_text())

    note = page.get_by_label("A note for the model")
    note.fill("Mind the tabs")
    product.cli("resume", session)
    expect(moment).to_contain_text("30.0%")
    expect(note).to_be_focused()
    page.get_by_label("Attach files").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"1,2"})
    page.keyboard.press("Enter")
    expect(note).to_have_value("")
    expect(page.locator("#note-list")).to_contain_text("delivered")
    release.set()
    expect(page.locator("#note-list")).to_contain_text(re.compile(r"Mind the tabs\s+a.csv.* read\b", re.DOTALL))
    assert [each.text for each in product.events(session, NoteWritten)] == ["Mind the tabs"]
    product.rests(session)

    page.locator("#lane-notes a").click()
    expect(why).to_contain_text("You wrote it:")
    page.locator("#lane-failures a").press("Enter")
    expect(why).to_contain_text("The provider asked for 600 s.")
    page.get_by_label("Replay").press("Home")
    expect(moment).to_contain_text("idle")
    expect(page.locator("#scrubber-row")).to_contain_text(re.compile(r"\b1 / "))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#scrubber-row")).to_contain_text(re.compile(r"\b2 / "))
    page.get_by_role("link", name="Latest", exact=True).click()

    button(head, "Hand off now").click()
    assert product.state(session).handoff is None
    button(head, "Click again to hand off").and_(page.locator(":not([aria-busy])")).click()
    head.get_by_role("link", name="Go to the successor").click()
    page.get_by_text("Received from the predecessor").click()
    expect(page.locator("#brief-inherited pre")).to_contain_text("WHAT-THE-MODEL-SUMMED-UP")
    button(head, "Pause").click()
    expect(head).to_contain_text("paused")
    expect(page.locator("#brief-inherited pre")).to_be_visible()
    button(head, "Resume").click()
    expect(head).not_to_contain_text("paused")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")

    head.get_by_text("Export").click()
    with page.expect_download() as download:
        head.get_by_role("link", name="The whole chain").click()
    assert read_recording(download.value.path()).sessions == [session, product.successor(session)]


def test_a_rule_made_in_the_editor_moves_a_failing_session_to_a_model_from_dshs_catalog(page, product, expected_errors):
    expected_errors.append("status of 422")
    visit_through_dsh(page, product, "/rules")
    button(page, "Add a rule").click()
    rule = page.locator("#rules > li").first
    rule.get_by_label("Name").fill("mine")
    rule.get_by_label("When").select_option("status")
    rule.get_by_label("Statuses or codes").fill("418")
    rule.get_by_label("Then").select_option("continue-with")
    page.get_by_label("Threshold").fill("60")
    button(page, "Save").click()
    expect(page.get_by_label("Threshold")).to_be_focused()
    expect(page.get_by_label("Threshold")).to_have_accessible_description(re.compile("For 60% write 0.6"))
    expect(rule.get_by_label("Model to go on with")).to_have_accessible_description(re.compile("Choose a model"))
    assert product.home.config.read_text() == CONFIG

    page.get_by_label("Threshold").fill("0.6")
    rule.get_by_label("Model to go on with").select_option("backup/backup-1")
    page.get_by_label("HTTP status").fill("418")
    page.keyboard.press("Enter")
    expect(page.locator("#trial")).to_contain_text(re.compile(r"mine\s*Then\s*retry on another model"))
    button(page, "Save").click()
    expect(page.get_by_text("Saved to config.toml.")).to_be_visible()
    assert "# My phone\n[alerts]\nurls = []  # none yet\n" in product.home.config.read_text()
    expect(page.locator("#in-force")).to_contain_text(load_config(product.home.config, {}).policy.version)

    product.model.script(Reply("teapot", status=418), Reply("done"), marker="teapot")
    session = product.start("teapot")
    until(lambda: product.state(session).meter.model == "backup/backup-1", "the switch")
    product.rests(session)
    rule.get_by_role("switch").uncheck()
    button(page, "Preview").click()
    expect(page.locator(".difference").first).to_contain_text(re.compile("on backup/backup-1.*Stopped", re.DOTALL))


def test_an_open_page_says_when_the_supervisor_is_down_and_catches_up_with_the_next(page, product, expected_errors):
    expected_errors += ["status of 503", "net::ERR_"]
    visit_through_dsh(page, product, "/activity?topic=supervisor")
    expect(page.get_by_text("DSH connected")).to_be_visible()
    product.kill()
    expect(page.locator("#offline")).to_contain_text("The supervisor does not answer")
    (reloaded := page.context.new_page()).goto(f"{page.url}&lang=zh")
    expect(reloaded.locator("p")).to_have_text("watchkeeper 监管进程没有在运行。")
    reloaded.goto(page.url)
    expect(reloaded.locator("p")).to_have_text("The watchkeeper supervisor is not running.")
    product.run()
    expect(reloaded.get_by_role("heading", name="Activity")).to_be_visible()
    expect(page.get_by_text("The supervisor started")).to_have_count(2)
    expect(page.locator("#offline")).to_be_hidden()


def test_a_frozen_supervisor_and_a_dead_dsh_are_told_apart_and_no_command_hangs(page, product, expected_errors):
    expected_errors += ["status of 503", "net::ERR_"]
    visit_through_dsh(page, product, "/")
    product.kill(signal.SIGSTOP)
    try:
        button(page, "Pause all").click()
        expect(page.get_by_role("alert")).to_contain_text("No answer came")
        expect(page.locator("#offline")).to_contain_text("The supervisor does not answer")
        product.lab.kill()
        expect(page.locator("#offline")).to_contain_text("DSH does not answer")
    finally:
        product.kill(signal.SIGCONT)
