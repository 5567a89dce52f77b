"""Real Chromium that can reach nothing but loopback. A test that uses `page` carries the `browser` marker."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.browsers import EVERY_PAGE, launch

expect.set_options(timeout=30_000)  # it only turns a hang into a failure


# Playwright keeps an event loop running in this thread, so it must be gone before the next module's tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright, "chromium")


@pytest.fixture
def expected_errors():
    """Append a part of each console error that the test brings about on purpose."""
    return []


@pytest.fixture
def page(browser, expected_errors):
    """Fails the test on a console error, an uncaught exception or a CSP violation, in any tab or frame."""
    errors = []

    def on_console(message):
        if message.type == "error":
            errors.append(f"{message.text} ({message.location['url']})")

    with browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-US") as context:
        context.add_init_script(EVERY_PAGE)
        context.on("console", on_console)
        context.on("weberror", lambda thrown: errors.append(f"Uncaught: {thrown.error}"))
        yield context.new_page()
    assert [error for error in errors if not any(part in error for part in expected_errors)] == []
