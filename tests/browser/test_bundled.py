import pytest
from playwright.sync_api import expect

from tests.lab import Lab

pytestmark = [pytest.mark.dsh, pytest.mark.browser]


def test_the_page_works_and_an_open_tab_follows_dsh_through_a_restart(page, expected_errors):
    def workspace_shows(name):
        (lab.work / name).mkdir()
        lab.call("workspace/create", request={"path": str(lab.work / name)})
        expect(page.get_by_text(name).first).to_be_visible(timeout=60_000)

    with Lab() as lab:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        with page.expect_response("**/words.json", timeout=120_000) as words:
            page.goto(lab.login_url())
        assert words.value.ok  # though no supervisor has ever run
        workspace_shows("made-before")
        # Killing DSH cuts whatever the page was loading, and each part of it complains in words of its own.
        expected_errors += [
            "net::ERR_",
            "WebSocket",
            "fetch",
            "status of 503",
            lab.login_url().partition("/?")[0] + "/plugins/",
        ]
        lab.restart()
        workspace_shows("made-after")
        # Live reloading would blank the tab a moment later, once this stream had reconnected.
        assert [url for url in requested if "/plugins/events" in url] == []
