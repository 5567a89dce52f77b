"""The pages and the editor's routes over HTTP, on a supervisor with a night's log and no DSH."""

import re
import sqlite3
from html import unescape

import httpx2
import pytest

from eventstore.reader import Reader
from eventstore.recording import read_recording
from machines.events import inputs as i
from tests.watchkeeper.web.nights import HOUR, a_busy_night, a_crowd, begin, fill, now, serving
from watchkeeper.home import Home
from watchkeeper.web.dashboard.chart import MOST_READINGS, Chart

MARKUP = '<img src=x onerror="alert(1)">{0}{x}'
ALERTS = '# mine\n[alerts]\nurls = ["ntfy://secret-topic"]\n'


def with_markup(log):
    night = begin(log, "markup", MARKUP, now() - HOUR).work(2, 9000).note(MARKUP).error(401, MARKUP).settle()
    return {**a_busy_night(log), "markup": night.session}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    sessions = fill(home, lambda log: a_crowd(log, 60), with_markup)
    with serving(home) as (service, client):
        client.home, client.sessions, client.supervisor = home, sessions, service.supervisor
        yield client


@pytest.fixture
def site(served):
    served.home.config.write_text(ALERTS)
    return served


def get(site, path, status=200, **options):
    response = site.get(path.format(**site.sessions), **options)
    assert response.status_code == status, response.text
    return response.text


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def pages_from(site, path):
    while path:
        yield (html := get(site, path))
        path = (older := re.search(r'id="older" href="([^"]*)"', html)) and unescape(older[1])


PAGES = ["/", "/report", "/activity", "/rules", "/sessions/{migration}", "/sessions/{markup}", "/sessions/{limited}"]


@pytest.mark.parametrize("path", PAGES)
def test_behind_the_proxy_every_link_has_the_prefix_and_keeps_language_and_theme(site, path):
    html = get(site, f"{path}?lang=zh&theme=dark", headers={"x-forwarded-prefix": "/watchkeeper"})
    links = [unescape(link) for link in re.findall(r' (?:href|src|action)="([^"#][^"]*)"', html)]
    assert links
    assert [link for link in links if not link.startswith("/watchkeeper/")] == []
    anchors = re.findall(r'<a [^>]*href="(/[^"]*)"', html)
    assert [link for link in anchors if not ("lang=" in link and "theme=" in link)] == []
    for link in links[:15]:
        get(site, link.removeprefix("/watchkeeper"))


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("path", [*PAGES, "/activity?session={markup}&topic=everything", "/?q=%22%3E%3Cimg%20src=x"])
def test_pages_hold_no_markup_from_a_session_no_inline_code_and_no_alert_url(site, path, language):
    html = get(site, path, headers={"accept-language": language})
    assert not re.search(r"<img src=x|<style|<script(?![^>]* src=)| style=|secret-topic", html)


def test_a_title_an_error_and_a_note_are_shown_as_they_were_written(site):
    html = get(site, "/sessions/{markup}")
    for element in ("h1", "pre", 'p class="text"'):
        assert MARKUP in [unescape(text) for text in re.findall(f"<{element}[^>]*>([^<]*)<", html)]


def test_the_overview_starts_with_what_needs_the_person(site):
    text = words(get(site, "/?needs=all"))
    needs, chains = text.split("Chains", 1)
    assert "Needs you 9" in needs
    assert "Translate the help centre stopped, because the credit or quota is used up" in needs
    assert "Upgrade the CI images waiting for your approval in DSH" in needs
    assert re.search(r"checkout tests backing-off 28\.\d% deepseek/deepseek-chat retrying in \d+ min.*, 1 of 5", chains)


def test_paging_shows_each_chain_once(site):
    shown = [row for html in pages_from(site, "/") for row in re.findall(r'id="chain-([^"]*)"', html)]
    assert len(shown) == len(set(shown)) == 68
    assert site.sessions["migration"] not in shown


def test_chains_are_found_by_state_and_title(site):
    assert get(site, "/?state=stopped&q=HELP+centre").count('id="chain-') == 1
    assert "No session matches." in get(site, "/?state=running&q=help+centre")


def test_the_activity_log_pages_through_a_whole_chain_and_filters_it(site):
    pages = pages_from(site, "/activity?session={heir}&topic=everything")
    shown = [int(event) for html in pages for event in re.findall(r'id="event-(\d+)"', html)]
    with Reader(site.home.log_db) as reader:
        assert shown[::-1] == [record.id for record in reader.records(reader.chain(site.sessions["heir"]))]
    assert set(re.findall(r'data-kind="(\w+)', get(site, "/activity?topic=notes"))) == {"note"}
    assert "Chore" not in get(site, "/activity?hours=1").split('id="entries"')[1]


def test_every_event_of_a_session_has_a_page_in_chinese_with_no_english_sentence_of_ours(site):
    with Reader(site.home.log_db) as reader:
        records = list(reader.records(reader.chain(site.sessions["migration"])))
    for record in {type(record.event): record for record in records}.values():
        html = get(site, f"/sessions/{{migration}}?event={record.id}&lang=zh")
        ours = re.sub(r"Migrate[\w ]*|Keep the[\w ]*|Rate limit[^<]*|The service[^<]*|The brief\.", "", html)
        assert re.findall(r"[A-Za-z]+ [a-z]+ [a-z]+", words(ours)) == []
        assert f"#{record.id}</span>" in html


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/sessions/nobody", 404, 'No session has the id or title "nobody"'),
        ("/sessions/{docs}?event=1", 404, "This chain has no event 1."),
        ("/activity?before=x", 400, "before must be a whole number"),
        ("/?before=" + "9" * 30, 400, "before must be a whole number"),
        ("/?state=asleep", 400, "state must be one of: idle, running"),
    ],
)
def test_a_wrong_address_is_explained(site, path, status, message):
    assert message in words(get(site, path, status))


def test_pages_and_the_stream_need_the_login(site):
    for path in ("/", "/rules", "/live", "/report", "/static/page.js"):
        assert httpx2.get(site.base_url.join(path), trust_env=False, verify=False).status_code == 401


def test_an_export_is_a_recording_with_or_without_text(site, tmp_path):
    (tmp_path / "whole").write_text(get(site, "/sessions/{heir}/export"))
    assert read_recording(tmp_path / "whole").sessions == [site.sessions["migration"], site.sessions["heir"]]
    assert "backfill" in (tmp_path / "whole").read_text()
    assert "backfill" not in get(site, "/sessions/{heir}/export?redact=1")


def test_the_stream_coalesces_changes_and_one_that_is_never_read_holds_nothing_up(site):
    with site.stream("GET", "/live"), site.stream("GET", "/live") as stream:
        told = (
            int(line.removeprefix("data: ").split(".")[0]) for line in stream.iter_lines() if line.startswith("data: ")
        )
        heard = [next(told)]
        for command in ("pause", "resume") * 20:
            assert site.post(f"/api/{command}").is_success
        last = site.supervisor.last_id
        while heard[-1] < last:
            heard.append(next(told))
    assert heard == sorted(set(heard))
    assert len(heard) < 40


def test_a_long_session_is_sampled_and_keeps_the_peak_before_a_compaction(tmp_path):
    def long_session(log):
        night = begin(log, "long", "Long", now() - 99 * HOUR).work(2001, 100_000).work(1, 192_000)
        night.give(i.HostCompacted, used_tokens=32_000).used = 32_000
        night.work(2000, 64_000)
        return night

    night = fill(home := Home(tmp_path), long_session)
    with Reader(home.log_db) as reader:
        chart = Chart(reader, night.state, reader.session(night.session).started_at, night.at)
    heights = [float(y) for y in re.findall(r"V([\d.]+)", chart.used)]
    assert MOST_READINGS / 2 < len(heights) < MOST_READINGS + 10
    assert min(heights) == pytest.approx(chart.y(192_000), abs=0.2)
    assert chart.y(32_000) in heights
    assert chart.last_point == 217_600


def test_the_work_for_a_page_does_not_grow_with_the_log(tmp_path, monkeypatch):
    """Counted in SQLite's instructions, which unlike time are the same on any machine."""

    def costs(name, sessions):
        home = Home(tmp_path / name)
        old = now() - 999 * HOUR
        named = fill(home, lambda log: a_crowd(log, sessions, 20, old, stopping=False), a_busy_night)
        with serving(home) as (_, client):
            for path in ("/", "/report", "/activity", "/activity?topic=failures", f"/sessions/{named['migration']}"):
                counted.clear()
                assert client.get(path).is_success
                yield len(counted)

    def connect(*arguments, **options):
        connection = real_connect(*arguments, **options)
        connection.set_progress_handler(lambda: counted.append(1), 10)
        return connection

    counted, real_connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    for small, large in zip(list(costs("small", 110)), list(costs("large", 550)), strict=True):
        assert 0 < large < small * 1.5
