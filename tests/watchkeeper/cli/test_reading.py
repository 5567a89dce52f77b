"""status, log and report, as a person runs them."""

import json
import os
import subprocess
import sys
from datetime import datetime

import pytest
from click.testing import CliRunner

from actors.clock import now_ms
from eventstore.log import Log
from tests.eventstore.stories import Story, a_night
from watchkeeper.cli import COMMANDS, main
from watchkeeper.cli.times import parse_duration, parse_time


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def log(home):
    with Log(home / "log.db") as log:
        a_night(log, now_ms() - 3_600_000)
        yield log


def run(*words, **options):
    return CliRunner().invoke(main, words, catch_exceptions=False, **options)


def rows(*words):
    return [json.loads(line) for line in run(*words, "--json").stdout.splitlines()]


def spawn(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "watchkeeper", *words], text=True, **pipes)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    assert f"watchkeeper {name}" in run(name, "--help").stdout.partition("\n")[2]


@pytest.mark.parametrize("command", ["status", "log", "report"])
def test_an_empty_home_is_no_error_and_stays_empty(home, command):
    assert run(command).exit_code == 0
    assert rows(command) == []
    assert not home.exists()


def test_status(log):
    (row,) = rows("status", "fix the parser")
    assert (row["state"], row["used_tokens"], row["window_tokens"]) == ("handed-off", 90_000, 100_000)
    assert rows("status", row["successor"])[0]["predecessor"] == row["session"]
    result = run("status")
    assert "then run `watchkeeper resume bbbb3333`.\n" in result.stdout and "Resume" not in result.stdout
    assert "supervisor is not running" in result.stderr
    assert "85,000 tokens (the threshold)" in run("status", "aaaa1").stdout


def test_mistakes_get_one_line(log):
    result = run("status", "aaaa")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "fits 2 sessions" in result.stderr
    assert "Did you mean turn.failed?" in run("log", "-k", "turn.faild").stderr
    assert "is not a time such as 12h" in run("report", "--since", "soon").stderr
    assert "'status'" in run("statsu").stderr


def test_log_filters(log):
    assert "step.asked" not in run("log").stdout
    assert "step.asked" in run("log", "--all").stdout
    assert [row["kind"] for row in rows("log", "-k", "Handoff")] == ["handoff.requested", "handoff.finished"]
    assert [row["event"]["failure"]["status"] for row in rows("log", "-k", "turn.failed", "-n", "2")] == [503, 401]
    assert len({row["session"] for row in rows("log", "aaaa1", "--chain")}) == 2
    assert rows("log", "--since", "10m") == rows("log", "--until", "2h") == []
    assert rows("log", "--since", "2h", "--until", "10m") == rows("log")


def test_follow_goes_on_into_a_successor(log):
    story = Story.begin(log, "followed").turn().step()
    with spawn("log", "followed", "--chain", "-f", "-k", "turn.started", "--json") as process:
        try:
            assert json.loads(process.stdout.readline())["session"] == "followed"
            successor = story.hand_off()
            assert json.loads(process.stdout.readline())["session"] == successor.session
        finally:
            process.kill()


def test_a_closed_pipe_is_quiet(log):
    with spawn("log", "--all") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_report_puts_what_needs_the_person_first(log):
    text = run("report").stdout
    assert text.index("Deploy: stopped, because") < text.index("Fix the parser: finished")
    assert "1 retry, 1 handoff; 3,000 tokens in, 300 out" in text
    assert [row["outcome"] for row in rows("report")] == ["stopped", "switched-model", "finished"]


@pytest.mark.parametrize("words", ["status", "status odd", "status evil", "log --all", "report", "status --json"])
def test_escapes_in_session_text_are_shown_as_text(log, words):
    Story.begin(log, "odd", "evil\x1b]0;x\x07\x9b2J\u202e", now_ms() - 60_000).turn().step()
    output = run(*words.split(), color=True).output
    assert "evil\\" in output
    assert not {"\x07", "\x9b", "\u202e"} & set(output)


OUR_PACKAGES = ("actors", "eventstore", "machines", "watchkeeper")


def imported_by(*lines):
    """The modules of a fresh process that has run these commands."""
    script = """
import sys
before = set(sys.modules)
from watchkeeper.cli import main
for line in sys.argv[1:]:
    main(line.split(), standalone_mode=False)
print(*set(sys.modules) - before, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True, check=True)
    return set(done.stderr.splitlines()[-1].split())


def packages(modules):
    names = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    return {name for name in names if not name.startswith("_")}


def test_the_list_of_commands_loads_none_of_them():
    loaded = imported_by("--help")
    assert packages(loaded) == {"click", "watchkeeper", "eventstore"}
    assert not [name for name in loaded if name.startswith("watchkeeper.cli.")]


def test_commands_load_little_more_than_status(log):
    """Most of a command's time goes in imports. A new one is held to this unless it is named here."""
    heavy = {"run", "demo", "doctor", "import", "replay", "rules", "backup", "forget"}
    status = imported_by("status")
    assert packages(status) - {"psutil", "typing_extensions"} == {"click", "msgspec", *OUR_PACKAGES}
    assert not {"asyncio", "http.client", "zoneinfo", "machines.session.table"} & status
    others = imported_by("report", "log", *(f"{name} --help" for name in COMMANDS.keys() - heavy)) - status
    assert packages(others) <= {"click", "psutil", *OUR_PACKAGES}
    assert not {"asyncio", "importlib.metadata", "urllib.request", "watchkeeper.briefs.draft"} & others


def test_commands_that_only_ask_the_supervisor_do_not_load_the_machines():
    loaded = imported_by(*(f"{name} --help" for name in ("start", "handoff", "steer", "approve", "until", "plugin")))
    assert "machines" not in packages(loaded)


def test_the_collector_is_on_while_a_command_runs(home):
    script = "import atexit, gc; atexit.register(lambda: print(gc.isenabled())); import watchkeeper.__main__"
    assert subprocess.check_output([sys.executable, "-c", script, "status", "--json"], text=True) == "True\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("status bbbb", "plain,bbbb3333"),
        ("why bbbb", "plain,bbbb3333"),
        ("why incid", "file,incid"),
        ("log -k turn.f", "plain,turn.failed"),
    ],
)
def test_completion(log, typed, offered):
    words = {"COMP_WORDS": f"watchkeeper {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert run(env={**os.environ, "_WATCHKEEPER_COMPLETE": "bash_complete", **words}).stdout.split() == [offered]


@pytest.mark.parametrize(("typed", "seconds"), [("90s", 90), ("1h30m", 5400), (" 2 Days ", 172_800), ("1.5H", 5400)])
def test_durations(typed, seconds):
    assert parse_duration(typed) == seconds * 1000


@pytest.mark.parametrize("typed", ["30", "", "-1h", "3 months"])
def test_an_unclear_duration_is_refused(typed):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(typed)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2h ago", "2026-01-10T06:00"),
        ("7:30", "2026-01-10T07:30"),
        ("22:30", "2026-01-09T22:30"),
        ("2026-01-02", "2026-01-02T00:00"),
        ("2026-01-02 03:04z", "2026-01-02T03:04+00:00"),
    ],
)
def test_times(typed, meant):
    now = round(datetime(2026, 1, 10, 8).timestamp() * 1000)
    assert parse_time(typed, now) == datetime.fromisoformat(meant).timestamp() * 1000
