"""What reads a whole session takes no more memory for a longer one."""

import tracemalloc

import pytest
from click.testing import CliRunner

from eventstore import records
from tests.eventstore.stories import Story, tamper
from tests.watchkeeper.web.nights import fill, serving
from watchkeeper.cli import main
from watchkeeper.home import Home
from watchkeeper.privacy import export

STEPS = {"short": 100, "long": 1000}
MOST_GROWTH = 100_000  # bytes. The long one's events alone would take five times that.


def stories(log):
    for name, steps in STEPS.items():
        story = Story.begin(log, name).turn()
        for _ in range(steps):
            story.step()
        story.end()
    return {}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    fill(home, stories)
    return home


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(records, "_PAGE", 20)
    monkeypatch.setattr(export, "_LINES_IN_A_PART", 20)


def growth(read):
    def peak(name):
        tracemalloc.start()
        try:
            read(name)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    read("short")  # imports and caches
    return peak("long") - peak("short")


def test_exporting_and_checking_the_file(home, tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(home.log_db.parent))

    def read(name):
        file = str(tmp_path / f"{name}.jsonl")
        for words in (("export", name, "-o", file), ("replay", file, "--check")):
            assert CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0

    assert growth(read) < MOST_GROWTH


def test_the_route_sends_an_export_as_it_reads_it(home):
    with serving(home) as (_, client), client.stream("GET", "/sessions/long/export") as response:
        assert response.headers["transfer-encoding"] == "chunked"
        header, *events = response.iter_lines()
    assert f'"events":{len(events)}' in header and len(events) > 2 * STEPS["long"]


def test_an_export_names_a_damaged_event_and_leaves_no_file(tmp_path, monkeypatch):
    home, file = Home(tmp_path / "home"), tmp_path / "chain.jsonl"
    fill(home, lambda log: {"s": Story.begin(log, "s").turn().step().step().end().session})
    tamper(home.log_db, "UPDATE events SET body = '{' WHERE kind = 'turn.ended'")
    monkeypatch.setenv("WATCHKEEPER_HOME", str(home.log_db.parent))
    result = CliRunner().invoke(main, ["export", "s", "-o", str(file)])
    assert result.exit_code == 1 and "is damaged" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    with serving(home) as (_, client):
        response = client.get("/sessions/s/export")
    assert response.is_error and "is damaged" in response.text
