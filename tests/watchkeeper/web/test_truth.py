"""What the pages, `log` and `why` say of sessions in awkward states."""

import re

import httpx2
import pytest
from msgspec.structs import replace

from eventstore.reader import Reader
from machines.events import inputs as i
from machines.failures.classes import Failure
from machines.policy.settings import Handoff, Policy
from machines.session.decide import DECIDER_VERSION
from machines.session.owed import owed
from tests.lab import until
from tests.watchkeeper.web.nights import HOUR, WINDOW, a_busy_night, begin, fill, now, serving
from tests.watchkeeper.web.test_dashboard import get, words
from watchkeeper.home import Home

BROWSER = {"accept": "text/html,*/*;q=0.8"}


def awkward(log):
    def one(name, title=""):
        return begin(log, name, title or name, now() - 9 * HOUR)

    nights = {
        "finished": one("finished").work(5, 50_000).end(),
        "manual": one("manual").give(i.AutoHandoffSet, enabled=False).work(2, 200_000).end(),
        "unmeasured": one("unmeasured").give(i.StepAsked, turn=1, step=1, used_tokens=0, window_tokens=WINDOW),
        "russian": one("russian", "Починить Ёлку und die STRASSE").work(1, 9000).end(),
        "waiting": one("waiting").error(503, "overloaded").retry().work(1, 9000).give(i.WaitStarted, on="question"),
        "left": one("left").error(503, "overloaded").retry().work(1, 9000).give(i.TodosWritten, open=2).end(),
        "briefless": one("briefless").work(9, 230_000).end("blocked"),
        "past": one("past").work(1, 9000),
        "silent": one("silent").error(402, "Insufficient Balance"),
    }
    nights["past"].give(i.StepFinished, turn=1, step=1, prompt_tokens=230_000).end()
    briefless = nights["briefless"]
    briefless.give(i.BriefFailed, effect=owed(briefless.state).id, failure=Failure(status=503, message="no brief"))
    return a_busy_night(log) | {name: night.session for name, night in nights.items()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    sessions = fill(home, awkward)
    with serving(home) as (_, client):
        client.home, client.sessions = home, sessions
        yield client


def part(html, start, end):
    return html.partition(start)[2].partition(end)[0]


def test_a_new_threshold_or_a_restart_changes_neither_a_finished_chart_nor_the_last_event(tmp_path):
    def shown(name, *later):
        def finished(log):
            night = begin(log, "s", "s", start).work(5, 50_000).end()
            for kind, fields in later:
                night.give(kind, 3600, **fields)
            return night.session

        session = fill(home := Home(tmp_path / name), finished)
        with serving(home) as (_, client):
            chart, row = client.get(f"/sessions/{session}").text, client.get("/").text
        return part(chart, '<svg class="chart"', "</div>"), part(row, '<td class="number muted">', "</td>")

    start, policy = now() - 9 * HOUR, replace(Policy(), handoff=Handoff(threshold=0.5))
    adopted = i.PolicyAdopted, {"version": policy.version, "decider": DECIDER_VERSION, "policy": policy}
    chart, last_event = shown("before")
    assert "handoff point 217,600" in chart and last_event
    assert shown("after", adopted, (i.Rejoined, {"turn": 1, "turn_open": False})) == (chart, last_event)


def test_a_failed_brief_call_is_a_failure_in_the_filter_and_in_the_chart(site):
    assert "The brief could not be written" in get(site, "/activity?topic=failures&session={briefless}")
    assert "no brief" in part(get(site, "/sessions/{briefless}"), 'id="lane-failures"', "</g>")


def test_search_finds_a_chain_by_any_of_its_ids_and_a_title_in_any_letter_case(site):
    def found(text):
        return re.findall(r'id="chain-([^"]*)"', site.get("/", params={"q": text}).text)

    first = site.sessions["migration"]
    assert found(first) == found(first[8:16].upper()) == [site.sessions["heir"]]
    assert found("пОЧИНИТЬ ёлку") == found("straße") == [site.sessions["russian"]]
    with Reader(site.home.log_db) as reader:
        assert reader.resolve("починить ёлку und die straße") == site.sessions["russian"]


@pytest.mark.parametrize(("name", "need"), [("waiting", "waits for your answer"), ("left", "2 open to-dos")])
def test_why_leads_with_what_needs_the_person_and_still_lists_the_old_failure(site, name, need):
    html = get(site, f"/sessions/{{{name}}}")
    assert need in part(html, 'class="headline">', "</p>")
    assert "A failure (server)" in html.partition("Other incidents")[2]


def test_why_says_that_no_alert_went_out_when_no_url_is_set(site):
    expected = "The alert of the stop was not sent, because alerts.urls is empty."
    until(lambda: expected in part(get(site, "/sessions/{silent}"), 'id="why"', 'id="notes"'))


def test_a_meter_and_a_chart_show_no_handoff_point_where_none_will_act(site):
    assert get(site, "/sessions/{finished}").count('class="point"') == 2
    html = get(site, "/sessions/{manual}")
    assert 'class="point' not in html and "meter red" not in html


def test_unknown_use_is_never_0(site):
    assert not re.search(r"\b0 (tokens|of)|0\.0%", words(get(site, "/sessions/{unmeasured}")))


def test_an_idle_session_past_its_point_is_not_being_handed_off(site):
    text = words(get(site, "/sessions/{past}"))
    assert "due for a handoff at its next turn" in text and "handing off" not in text and "Call off" not in text


def test_with_no_host_each_page_says_that_its_states_are_old(site):
    assert "DSH is not connected. Its sessions are shown as they last stood" in get(site, "/")


def test_lists_name_sessions_by_title_and_hold_no_whole_id(site):
    paths = ["/", "/sessions/{migration}", "/sessions/{heir}", "/activity?session={heir}"]
    with Reader(site.home.log_db) as reader:
        records = reader.records(reader.chain(site.sessions["heir"]))
        paths += [
            f"/activity?topic=everything&before={each.id + 1}" for each in {type(r.event): r for r in records}.values()
        ]
    texts = [words(get(site, path)) for path in paths]
    assert [found for text in texts for found in re.findall(r"\S*[0-9a-f]{12}\S*", text)] == []
    assert 'Handed off to "[2] Migrate the billing service to Postgres"' in texts[1]
    assert "The notice of the handoff went through." in texts[1]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/nowhere", 404, "There is nothing at this address."),
        ("/static/gone.css", 404, "There is nothing at this address."),
        ("/api/sessions/<b>", 404, "No session has the id or title"),
        ("/rules/save", 405, "Method Not Allowed"),
    ],
)
def test_an_error_is_a_page_for_a_browser_and_json_for_a_script(site, path, status, message):
    html = get(site, path, status, headers=BROWSER)
    assert html.startswith("<!doctype html>") and message in html and "<b>" not in html
    assert message in site.get(path).json()["error"]


def test_the_page_for_a_missing_login_is_in_the_browsers_language(site):
    headers = BROWSER | {"accept-language": "zh-CN"}
    response = httpx2.get(site.base_url, headers=headers, trust_env=False, verify=False)
    assert response.status_code == 401 and "尚未登录。请打开 <code>watchkeeper login</code>" in response.text
