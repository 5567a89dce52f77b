"""One real DSH for all these modules, and one tab in each browser: both take longer to start than a test to run."""

import signal
from functools import cache
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.browsers import EVERY_PAGE, launch
from tests.browser.dock.person import SKIPPABLE_CLOCK, Dock
from tests.e2e.product import QUICK, Product


@pytest.fixture(scope="package")
def product():
    with Product() as running:
        yield running


@pytest.fixture(scope="package")
def tab_in(product):
    @cache
    def window(name):
        context = launch(playwright, name).new_context(
            viewport={"width": 1280, "height": 800}, locale="en-US", reduced_motion="reduce"
        )
        context.add_init_script(EVERY_PAGE + SKIPPABLE_CLOCK)
        return context.new_page()

    def tab(name):
        page, address = window(name), product.lab.login_url()
        if urlsplit(page.url).port != urlsplit(address).port:
            page.goto(address)
            page.get_by_role("button", name="Settings").wait_for(timeout=120_000)
        return page

    with sync_playwright() as playwright:
        tab("chromium").get_by_role("button", name="Continue").click()  # DSH's welcome, once for its home
        yield tab


@pytest.fixture
def browser_name():
    """Unless the test is marked `in_both_browsers`."""
    return "chromium"


@pytest.fixture
def dock(tab_in, browser_name, product, expected_errors):
    if product.process.poll() is not None:
        product.run()
    tab = tab_in(browser_name)
    product.configure(QUICK)
    product.model.reset()
    tab.clear_console_messages()
    tab.clear_page_errors()
    yield Dock(tab, product)
    product.kill(signal.SIGCONT)
    errors = [message.text for message in tab.console_messages() if message.type == "error"]
    errors += map(str, tab.page_errors())
    assert [error for error in errors if not any(part in error for part in expected_errors)] == []
    assert "Traceback" not in product.output
