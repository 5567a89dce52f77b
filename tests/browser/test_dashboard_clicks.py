"""Clicks and keys at a person's pace while the page changes, on a night's log and with no DSH."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from eventstore.reader import Reader
from machines.events import inputs as i
from tests.browser.browsers import hold
from tests.lab import until
from tests.watchkeeper.web.nights import HOUR, begin, fill, now, serving
from watchkeeper.home import Home

pytestmark = pytest.mark.browser

PACE_MS = 150
BY_THE_PERSON = (i.ResumeAsked, i.PauseAsked, i.HandoffAsked, i.HandoffCancelAsked, i.NoteCancelAsked)
# The second of a double click, and a click that the browser takes for a new one, as it does a second tap.
either_click = pytest.mark.parametrize("count", [2, 1])
# However slow the machine is, what a test does between these two calls is quick to the page.
TIMERS = """
const [start, cancel] = [setTimeout, clearTimeout];
let held = null;
window.holdTimers = () => { held = new Map() };
window.releaseTimers = () => { for (const timer of held.values()) start(...timer); held = null };
window.setTimeout = (...timer) => {
  const id = held ? start(() => {}) : start(...timer);
  held?.set(id, timer);
  return id;
};
window.clearTimeout = (id) => { held?.delete(id); cancel(id) };
"""


def sessions(log):
    def one(name):
        return begin(log, name, name, now() - HOUR).work(2, 9000)

    nights = {f"stopped{n}": one(f"stopped{n}").error(402, "Insufficient Balance").settle() for n in range(12)}
    nights |= {f"limited{n}": one(f"limited{n}").error(429, "Try again in 9000s.") for n in range(3)}
    nights |= {name: one(name).end() for name in ("idle1", "idle2", "doomed")}
    return {name: night.session for name, night in nights.items()}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    named = fill(home, sessions)
    with serving(home) as (_, client), Reader(home.log_db) as reader:
        client.sessions, client.reader, client.login = named, reader, client.post("/api/login").json()["dashboard"]
        yield client


@pytest.fixture
def site(served, page):
    def visit(path):
        page.goto(str(served.base_url.join(path.format(**served.sessions))))
        # Nobody types before a page is painted.
        page.wait_for_function("() => performance.getEntriesByName('first-contentful-paint').length")

    page.request.get(served.login)
    page.add_init_script(TIMERS)
    start = served.reader.last_id()
    served.visit = visit
    served.asked = lambda: [type(each.event) for each in served.reader.records(after=start, kinds=BY_THE_PERSON)]
    served.posted = []
    page.on("request", lambda request: request.method == "POST" and served.posted.append(request.url))
    return served


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def stopped_row(page, place):
    row = page.locator("#need-list li", has=button(page, "Resume")).nth(place)
    return page.locator(f"#{row.get_attribute('id')}")


@contextmanager
def in_an_instant(page, target):
    target.hover()
    page.evaluate("holdTimers()")
    yield
    page.wait_for_timeout(PACE_MS)
    page.evaluate("releaseTimers()")


def click(page, count=1):
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)


def click_twice(page, target, count, *, changed):
    """The second click comes when the page has answered the first, and the hand has not moved."""
    with in_an_instant(page, target):
        click(page)
        changed()
        click(page, count)


@either_click
def test_a_second_click_in_needs_you_leaves_the_next_session_alone(page, site, count):
    site.visit("/")
    first = stopped_row(page, 0)
    click_twice(page, button(first, "Resume"), count, changed=lambda: first.wait_for(state="detached"))
    assert (len(site.posted), site.asked()) == (1, [i.ResumeAsked])


@pytest.mark.parametrize("width", [1280, 390])
def test_a_sessions_buttons_keep_their_places_so_a_second_click_finds_the_same_one(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    for name, label in ((f"stopped{width % 4}", "Resume"), (f"limited{width % 4}", "Retry now")):
        site.visit(f"/sessions/{{{name}}}")
        buttons = page.locator("#head .buttons button")
        before = [each.bounding_box() for each in buttons.all()]
        click_twice(page, button(page, label), 1, changed=lambda: expect(page.locator("#resume")).to_be_disabled())
        assert [each.bounding_box() for each in buttons.all()] == before
        assert len({box["y"] for box in before}) == 1
    assert site.asked() == [i.ResumeAsked] * 2


def test_a_click_that_was_meant_for_one_note_does_not_cancel_a_newer_one(page, site):
    notes = f"/api/sessions/{site.sessions['idle2']}/notes"
    site.post(notes, json={"text": "one"}).raise_for_status()
    site.visit("/sessions/{idle2}")
    cancel = button(page.locator("#note-list"), "Cancel")
    with in_an_instant(page, cancel):
        site.post(notes, json={"text": "two"})
        expect(cancel).to_have_count(2)
        click(page)
    click_twice(page, cancel.last, 2, changed=lambda: expect(cancel).to_have_count(1))
    assert [note["text"] for note in site.get(notes).json() if note["status"] == "cancelled"] == ["one"]


def test_neither_a_double_click_nor_a_double_enter_passes_a_confirmation(page, site):
    site.visit("/sessions/{limited1}")
    armed = page.locator("[data-armed]:not([aria-busy])")
    click_twice(page, button(page, "Hand off now"), 2, changed=lambda: page.wait_for_timeout(PACE_MS))
    expect(armed).to_be_visible()
    page.keyboard.press("Escape")
    with in_an_instant(page, button(page, "Hand off now")):
        for _ in range(2):
            page.keyboard.press("Enter", delay=PACE_MS / 2)
    expect(armed).to_be_visible()
    assert site.posted == []
    page.keyboard.press("Enter")
    expect(button(page, "Call off the handoff")).to_be_visible()
    page.keyboard.press("Enter", delay=PACE_MS)
    assert site.asked() == [i.HandoffAsked]


def test_a_button_that_slides_under_the_pointer_takes_no_click_until_it_has_stood_still(page, site):
    site.visit("/")
    aimed_at, following = stopped_row(page, 0), stopped_row(page, 1)
    with in_an_instant(page, button(aimed_at, "Resume")):
        site.post(f"/api/sessions/{aimed_at.get_attribute('id').removeprefix('need-')}/resume")
        aimed_at.wait_for(state="detached")
        click(page)
    assert site.posted == []
    button(following, "Resume").click()
    expect(following).to_have_count(0)


def test_by_keyboard_the_focus_stays_near_and_a_second_enter_presses_nothing(page, site):
    site.visit("/")
    first = stopped_row(page, 0)
    button(first, "Resume").press("Enter")
    expect(first).to_have_count(0)
    page.keyboard.press("Enter", delay=PACE_MS)
    page.keyboard.press("Tab")
    expect(page.locator("#need-list a:focus")).to_have_count(1)

    button(page, "Pause all").press("Enter")
    expect(button(page, "Pause all")).to_be_disabled()
    expect(button(page, "Pause all")).to_be_focused()
    page.keyboard.press("Enter", delay=PACE_MS)
    button(page, "Resume all").press("Enter")
    expect(button(page, "Pause all")).to_be_enabled()
    assert len(site.posted) == 3


def test_a_note_is_typed_through_updates_and_counts_once_if_its_answer_was_lost(page, site, expected_errors):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    expected_errors.append("net::ERR_FAILED")
    site.visit("/sessions/{idle1}")
    note, api = page.get_by_label("A note for the model"), f"/api/sessions/{site.sessions['idle1']}"
    note.focus()
    for word, command in (("keep ", "pause"), ("tabs", "resume")):
        site.post(f"{api}/{command}")
        page.keyboard.type(word, delay=PACE_MS / 2)
    expect(note).to_have_value("keep tabs")
    page.route("**/notes?*", lose_the_answer, times=1)
    page.keyboard.press("Enter")
    expect(note).to_have_value("")
    expect(page.locator("#steer .queued")).to_be_hidden()
    until(lambda: page.evaluate("true") and len(site.posted) == 2, "the second try")
    assert [each["text"] for each in site.get(f"{api}/notes").json()].count("keep tabs") == 1


def test_notes_and_files_that_come_during_an_upload_neither_merge_nor_vanish(page, site):
    def attach(name):
        page.get_by_label("Attach files").set_input_files({"name": name, "mimeType": "text/csv", "buffer": b"1"})

    site.visit("/sessions/{limited0}")
    upload, queued = hold(page, "**/attachments?*"), page.locator("#steer .queued")
    attach("a.csv")
    page.keyboard.type("q1\nq2\nq3\nq4", delay=PACE_MS / 2)
    attach("b.csv")
    attach("fake.png")
    expect(queued).to_have_text("queued · q1 queued · q2 queued · q3")
    upload()
    expect(queued).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator("#steer .problem")).to_contain_text('"fake.png" is named as a PNG image')
    expect(page.get_by_label("A note for the model")).to_have_value("q4")
    button(page, "Remove").click()
    page.keyboard.type("!\n")
    expect(page.locator("#note-list li")).to_have_count(5)
    notes = site.get(f"/api/sessions/{site.sessions['limited0']}/notes").json()
    sent = [(note["text"], len(note["attachments"])) for note in notes]
    assert sent == [("q1", 1), ("q2", 0), ("q3", 0), ("q4", 2), ("q4!", 0)]


def test_attached_files_outlast_a_reload_until_they_are_sent(page, site):
    def reload_once_stored():
        page.wait_for_function("() => dispatchEvent(new Event('beforeunload', { cancelable: true }))")
        page.reload()

    site.visit("/sessions/{idle1}")
    page.get_by_label("Attach files").set_input_files({"name": "kept.csv", "mimeType": "text/csv", "buffer": b"1,2"})
    expect(page.locator("#steer")).to_contain_text("kept.csv")
    reload_once_stored()
    expect(page.locator("#steer")).to_contain_text("kept.csv")
    page.get_by_label("A note for the model").press("Enter")
    link = page.locator("#note-list").get_by_role("link", name="kept.csv")
    assert site.get(link.get_attribute("href")).content == b"1,2"
    reload_once_stored()
    assert page.evaluate("async () => (await import('/static/shelf.js')).unshelve(IDBKeyRange.lowerBound(''))") is None


def test_a_forgotten_session_leaves_every_open_page(page, site, expected_errors):
    expected_errors.append("status of 404")
    tabs = [page, page.context.new_page(), page.context.new_page()]
    for tab, path in zip(tabs, ("/", "/activity", f"/sessions/{site.sessions['doomed']}"), strict=True):
        tab.goto(str(site.base_url.join(path)))
        expect(tab.locator("main")).to_contain_text("doomed")
    site.post("/api/forget", json={"session": "doomed"}).raise_for_status()
    for tab in tabs:
        expect(tab.locator("main")).not_to_contain_text("doomed")


def test_a_page_that_has_lost_its_login_says_so_and_a_reload_says_how_to_get_it_back(page, site, expected_errors):
    expected_errors.append("status of 401")
    page.route("**/live", lambda route: (page.context.clear_cookies(), route.fulfill(status=401)), times=1)
    site.visit("/")
    expect(page.locator("#offline")).to_contain_text("no longer logged in")
    page.reload()
    expect(page.locator("code")).to_have_text("watchkeeper login")
