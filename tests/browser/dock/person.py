"""The dock as a person finds it in DSH's page, and their keys and clicks at a person's pace."""

import io
import threading
from contextlib import contextmanager
from itertools import count, cycle

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.lab import until
from watchkeeper.demo.model import Reply

in_both_browsers = pytest.mark.parametrize("browser_name", ["chromium", "firefox"])

SUPERVISOR_DOWN = ["status of 503", "net::ERR_"]
LIMITED = Reply("slow down", status=429, headers={"retry-after": "100"})
REJECTED = Reply("No such thing <img src=x>", status=400)
SKIPPABLE_CLOCK = """
window.skippedMs = 0;
performance.now = () => Performance.prototype.now.call(performance) + skippedMs;
"""
_numbers = count(1)


def png():
    picture = io.BytesIO()
    Image.new("RGB", (40, 30), "teal").save(picture, "PNG")
    return picture.getvalue()


PICTURE = {"name": "sketch.png", "mimeType": "image/png", "buffer": png()}
TABLE = {"name": "prices.csv", "mimeType": "text/csv", "buffer": b"tea,3\n"}


class Dock:
    def __init__(self, page, product):
        self.page, self.product, self.model = page, product, product.model
        self.pill = page.get_by_role("group", name="watchkeeper")
        self.meter, self.state = self.pill.get_by_role("meter"), self.pill.locator(".wk-state")
        self.box = page.locator(".wk-box")
        self.field = self.box.get_by_role("textbox")
        self.files, self.notes = self.box.locator(".wk-file"), self.box.locator(".wk-note")
        self.statuses = self.notes.locator(".wk-status")
        self.composer = page.locator("[data-composer-seat] [contenteditable=true]")
        self.composer_images = page.locator("[data-composer-seat] img:not(.wk-box img)")
        self.selected = page.get_by_role("treeitem", selected=True)
        self._gaps_ms = cycle((70, 70, 110, 70, 70, 200, 70, 70))

    def start(self, *steps):
        """Start a session with this script, and look at it."""
        self.title = f"job {next(_numbers):02}"
        self.model.script(*steps, marker=self.title)
        self.session = self.product.start(self.title)
        self.show(self.title)
        return self.session

    def start_held(self, *before, then=()):
        """The same, up to a model call that lasts until the returned event is set."""
        release = threading.Event()
        self.start(*before, Reply("done", hold=release), *then)
        until(lambda: len(self.model.requests(session=self.session)) > len(before), "the held call")
        expect(self.pill.get_by_role("link")).to_be_visible()
        return release

    def show(self, title):
        self.page.get_by_role("tree").get_by_text(title, exact=True).click()
        expect(self.selected).to_contain_text(title)

    def type(self, text):
        """Wherever the cursor is. A line break is the Enter key."""
        for key in text:
            self.page.keyboard.press(key.replace("\n", "Enter"), delay=next(self._gaps_ms))

    def rest(self):
        """Longer than the quiet that the dock waits for before it moves anything, without sitting through it."""
        self.page.evaluate("skippedMs += 2100")

    def think(self):
        """The same, and then the dock has had its chance to move something."""
        self.rest()
        self.page.wait_for_timeout(500)

    def follows(self, title):
        self.rest()
        expect(self.selected).to_contain_text(f"[2] {title}")

    def button(self, name):
        return self.pill.get_by_role("button", name=name)

    def click(self, target):
        """A click of its own: the pointer comes from elsewhere."""
        self.page.mouse.move(600, 5)
        target.click()

    def press(self, name):
        self.click(self.button(name))

    @contextmanager
    def one_gesture(self):
        """Its events bear one time, so that a busy machine cannot stretch a double click into two clicks."""
        self.page.evaluate(
            """() => {
                window.clock = Object.getOwnPropertyDescriptor(Event.prototype, 'timeStamp')
                Object.defineProperty(Event.prototype, 'timeStamp', {get: () => 0})
            }"""
        )
        yield
        self.page.evaluate("void Object.defineProperty(Event.prototype, 'timeStamp', clock)")

    def double_click(self, target):
        """The second click lands wherever the first did, whatever is there by then."""
        with self.one_gesture():
            self.click(target)
            self.page.wait_for_timeout(200)
            self.page.mouse.down()
            self.page.mouse.up()

    def double_enter(self, target):
        with self.one_gesture():
            target.press("Enter", delay=100)
            self.page.keyboard.press("Enter")

    def pick(self, *files):
        with self.page.expect_file_chooser() as chooser:
            self.click(self.box.get_by_role("button", name="Attach images or files"))
        chooser.value.set_files(files)

    def transfer(self, event, name):
        """Drop or paste a picture in the box."""
        self.field.evaluate(
            """(field, [event, name, data]) => {
                const files = new DataTransfer()
                files.items.add(new File([new Uint8Array(data)], name, {type: 'image/png'}))
                const options = {bubbles: true, cancelable: true, dataTransfer: files, clipboardData: files}
                field.dispatchEvent(new (event === 'drop' ? DragEvent : ClipboardEvent)(event, options))
            }""",
            [event, name, list(png())],
        )

    def ask(self, path, **body):
        """What a person does in a terminal meanwhile."""
        return self.product.api("POST", f"/api/sessions/{self.session}/{path}", json=body).raise_for_status().json()

    def logged_notes(self):
        return [(note.text, note.status) for note in self.product.read(lambda log: log.notes(self.session))]

    def last_request(self, session=None):
        """Once the session has come to rest."""
        self.product.rests(session or self.session)
        return self.model.requests(session=session or self.session)[-1]
