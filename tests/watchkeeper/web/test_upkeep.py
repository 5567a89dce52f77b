"""`forget` and `import` beside a supervisor's actors."""

from collections import Counter

import anyio.to_thread
import httpx2
import pytest

from eventstore import forgetting
from eventstore.replay.check import check
from machines.events import inputs as i
from tests.watchkeeper.hosts.dsh.dsh_logs import DshLog
from watchkeeper.cli.live import Activity
from watchkeeper.cli.run import stopped_lines
from watchkeeper.home import Endpoint, Home
from watchkeeper.passes import Passes
from watchkeeper.service import open_service

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
async def supervisor(home):
    async with open_service(home, port=0, environ={}) as service:
        await service.supervisor.until(lambda: service.supervisor.last_id)
        yield service.supervisor


async def post(home, route, **body):
    endpoint = Endpoint.read(home)
    url, headers = f"http://127.0.0.1:{endpoint.port}{route}", {"authorization": f"Bearer {Passes(home).make()}"}
    return await anyio.to_thread.run_sync(
        lambda: httpx2.post(url, json=body, headers=headers, trust_env=False, verify=False, timeout=60)
    )


async def test_a_session_that_stirs_after_a_forget_starts_afresh(home, supervisor):
    await supervisor.command("private", i.SessionSeen(at=1, title="xyzzy"))
    assert (await post(home, "/api/forget", session="private")).json()["forgotten"] == ["private"]
    await supervisor.command("private", i.TurnStarted(at=2, turn=1))
    assert supervisor.log.reader.state("private").title == ""
    assert check(supervisor.log.reader, "private").result == "same"


@pytest.mark.parametrize("stirred", ["live", "private"])
async def test_sessions_are_supervised_while_the_file_is_rewritten(home, supervisor, monkeypatch, stirred):
    monkeypatch.setattr(forgetting, "ROWS_PER_STEP", 2)
    for name in ("private", "live") * 50:
        await supervisor.command(name, i.SessionSeen(at=1, title="xyzzy" if name == "private" else ""))
    reader, answers, steps = supervisor.log.reader, [], Counter()

    async def ask():
        answers.append(await post(home, "/api/forget", session="private"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask)
        while not reader.query("SELECT 1 FROM sqlite_master WHERE name = 'spare'"):
            await anyio.lowlevel.checkpoint()
        await supervisor.command(stirred, i.TurnStarted(at=2, turn=1))
        while reader.query("SELECT 1 FROM sqlite_master WHERE name = 'spare'"):
            await supervisor.watchers["dsh"].gate(stirred, i.StepAsked(at=3, turn=1, step=steps.total() + 1))
            await supervisor.caught_up(stirred)
            steps["before" if reader.session("private") else "after"] += 1
    assert len(list(reader.records(stirred, kinds=[i.StepAsked]))) == steps.total()
    assert check(reader, stirred).result == "same"
    reader.verify()
    if stirred == "private":
        assert "is not finished" in answers[0].text and "Nothing was deleted" in answers[0].text
    else:
        assert answers[0].json()["forgotten"] == ["private"] and steps["before"] and steps["after"]
        assert not any(b"xyzzy" in path.read_bytes() for path in home.root.glob("log.db*"))


async def test_an_import_reaches_open_pages_and_is_not_printed_as_news(home, supervisor, tmp_path, capsys):
    activity, past = Activity(supervisor), DshLog().turn().step().fail()
    (await post(home, "/api/import", path=str(past.save(tmp_path)))).raise_for_status()
    assert supervisor.last_id == supervisor.log.reader.last_id()

    assert (await post(home, "/api/sessions/aaaa/pause")).status_code == 409
    await post(home, "/api/import", path=str(past.turn().step().end().save(tmp_path)))
    assert supervisor.state("session-aaaa@imported").turn.number == 2

    supervisor.pause_all(True)
    await activity.catch_up()
    printed = capsys.readouterr().out
    assert "paused" in printed.lower() and "aaaa" not in printed


async def test_imported_stops_do_not_crowd_a_real_one_out_of_the_list_at_start(home, supervisor, tmp_path):
    await supervisor.command("real", i.ActorBroke(at=1, error="planted"))
    for number in range(12):
        DshLog(f"session-{number}").turn().fail(401, "Invalid API key").save(tmp_path)
    await post(home, "/api/import", path=str(tmp_path / "sessions"))
    assert len(supervisor.log.reader.sessions(phase="stopped")) == 13
    assert [line.strip() for line in stopped_lines(supervisor.log.reader)][1:] == ["real"]
