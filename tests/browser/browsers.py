"""The machine's own Chromium and Firefox, each with a throwaway profile, and able to look up no name."""

import os
import shutil

import pytest

from tests.lab import until

_PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
_CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Playwright's own preferences turn off the updates of Firefox, its add-ons and its block lists.
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "app.normandy.enabled": False,
    "ui.prefersReducedMotion": 1,
    "browser.region.update.enabled": False,
}
EVERY_PAGE = """
// DSH's page does not connect while the browser believes that it is offline.
Object.defineProperty(navigator, 'onLine', {get: () => true});
addEventListener('securitypolicyviolation', (e) => console.error(`CSP violation: ${e.violatedDirective}`));
"""


def launch(playwright, name):
    program = os.environ.get(name.upper()) or next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"No {name} on PATH. Install it (Debian: apt-get install {_PROGRAMS[name][0]}), or set ${name.upper()}."
        )
    if name == "chromium":
        return playwright.chromium.launch(executable_path=program, args=_CHROMIUM_ARGUMENTS)
    # This channel drives an ordinary Firefox, over WebDriver BiDi.
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=program, firefox_user_prefs=_FIREFOX_PREFERENCES
    )


def hold(page, url):
    """Holds the next such request. Call what is returned: one left open can break Playwright in a later test."""
    held = []
    page.route(url, lambda route: held.append(route), times=1)
    # Playwright hears of it only during a call.
    return lambda: until(lambda: page.evaluate("true") and held, "the request").pop().continue_()
