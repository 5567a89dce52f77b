"""What the dashboard does in the browser alone, on a night's log and with no DSH."""

import pytest
from playwright.sync_api import expect

from tests.browser.browsers import hold
from tests.watchkeeper.web.nights import a_busy_night, a_crowd, fill, serving
from watchkeeper.home import Home

pytestmark = pytest.mark.browser


COUNT_STREAMS = """
window.streams = [];
window.EventSource = class extends EventSource { constructor(url) { super(url); streams.push(this) } };
window.openStreams = () => streams.filter((stream) => stream.readyState !== EventSource.CLOSED).length;
window.hide = (hidden) => {
  Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
  document.dispatchEvent(new Event('visibilitychange'));
};
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    sessions = fill(home, lambda log: a_crowd(log, 30), a_busy_night)
    with serving(home) as (_, client):
        client.home, client.sessions, client.login = home, sessions, client.post("/api/login").json()["dashboard"]
        yield client


@pytest.fixture
def site(served, page):
    served.home.config.write_text("")
    served.post("/api/resume")
    page.request.get(served.login)
    served.visit = lambda path: page.goto(str(served.base_url.join(path.format(**served.sessions))))
    return served


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def cause_an_update(page, site):
    site.post("/api/pause")
    expect(button(page, "Resume all")).to_be_visible()


def test_no_page_is_wider_than_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", "/sessions/{migration}?lang=zh", "/sessions/{quota}", "/activity", "/rules"):
        site.visit(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_the_theme_follows_the_system_until_one_is_chosen_and_choices_last(page, site):
    page.emulate_media(color_scheme="dark")
    site.visit("/")
    dark = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
    page.get_by_role("link", name="Light").click()
    page.get_by_role("link", name="中文").click()
    page.get_by_role("link", name="动态").click()
    expect(page.get_by_role("heading", name="动态")).to_be_visible()
    expect(page.locator("html")).not_to_have_css("background-color", dark)


def test_a_filter_and_the_focus_outlast_an_update(page, site):
    site.visit("/")
    page.get_by_label("Title or id").press_sequentially("memory")
    expect(page.locator("#chains tbody tr")).to_have_count(1)
    page.locator("#chains a").focus()
    cause_an_update(page, site)
    expect(page.locator("#chains a")).to_be_focused()
    expect(page.get_by_label("Title or id")).to_have_value("memory")


def test_the_activity_log_is_paged_and_filtered(page, site):
    site.visit("/activity")
    release = hold(page, "**/page.js")  # a choice made before the script arrives counts too
    with page.expect_request("**/page.js"):
        page.get_by_role("link", name="Older").click(no_wait_after=True)
    expect(page.get_by_role("link", name="Newest")).to_be_visible()
    page.get_by_label("Topic").select_option("models")
    release()
    expect(page.locator("#entries li")).to_have_count(2)
    page.get_by_role("link", name="Switching from").click()
    expect(page.locator("#why")).to_contain_text("is the next fallback that fits")
    expect(page.locator("#lane-switches .chosen")).to_have_count(1)


def test_a_hidden_tab_holds_no_stream_and_catches_up_when_shown(page, site):
    page.add_init_script(COUNT_STREAMS)
    site.visit("/")
    assert page.evaluate("openStreams()") == 1
    assert page.evaluate("hide(true), openStreams()") == 0
    site.post("/api/pause")
    assert page.evaluate("hide(false), openStreams()") == 1
    expect(button(page, "Resume all")).to_be_visible()


def test_a_refused_command_says_why(page, site, expected_errors):
    expected_errors.append("status of 409")
    release = hold(page, "**/live")  # the page must not hear of the pause
    site.visit("/sessions/{limited}?lang=zh")
    site.post("/api/pause")
    button(page, "立即重试").click()
    expect(page.get_by_role("alert")).to_contain_text("未执行任何操作：所有会话都已暂停")
    release()


def test_a_draft_outlasts_a_reload_and_enter_in_a_composition_sends_nothing(page, site):
    site.visit("/sessions/{full}")
    note = page.get_by_label("A note for the model")
    note.fill("first")
    note.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    note.press("Shift+Enter")
    page.reload()
    expect(note).to_have_value("first\n")
    assert site.get(f"/api/sessions/{site.sessions['full']}/notes").json() == []
    note.press("Enter")
    button(page.locator("#note-list"), "Cancel").click()
    expect(page.locator("#note-list")).to_contain_text("cancelled")
