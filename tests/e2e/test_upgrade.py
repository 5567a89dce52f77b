"""The first release itself is killed with work in hand, and today's code takes over its home."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from eventstore.files import replace_file
from tests.e2e.product import Product
from tests.e2e.scenes import begin, being_briefed, heard, last_request, note, notes_reach, statuses
from tests.e2e.test_handoff import OPENING, carried_on, listed
from tests.e2e.test_recovery import ends
from tests.lab import until
from watchkeeper.demo.model import Reply
from watchkeeper.home import Endpoint

pytestmark = pytest.mark.dsh

RELEASE = "c7b0bde6f89d3b851ad34c77e8a97e062ffd095e"
HERE = Path(__file__).parent
SECRET = "ghp_z9Y8x7W6v5U4t3S2r1Q0p9O8"
WAIT_S = 10


class Left(NamedTuple):
    """The sessions that the release left, by what each waits for."""

    retry: str
    brief: str
    successor: str
    resume: str


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    git = ["git", "-C", HERE.parents[1]]
    found = shutil.which("git") and subprocess.run([*git, "cat-file", "-e", RELEASE], check=False).returncode == 0
    if not found and not os.environ.get("CI"):
        pytest.skip(f"this copy lacks the git history that holds {RELEASE[:7]}")
    subprocess.run([*git, "archive", "--output", directory / "release.tar", RELEASE], check=True)
    subprocess.run(["tar", "-xf", "release.tar"], cwd=directory, check=True)
    return directory


@pytest.fixture
def product(release, tmp_path):
    patch = tmp_path / "patch.yml"
    patch.write_text(json.dumps([{"insert": [{"id": "trip", "name": str(HERE / "tripwire.mjs")}]}]))
    with Product(start=False, patches=[patch], environ={"PYTHONPATH": str(release)}) as product:
        product.run()
        del product.lab.environ["PYTHONPATH"]
        assert str(release) in product.home.dsh_patch.read_text()
        product.bearer = Endpoint.read(product.home).token  # the release knows no passes
        yield product
        print(product.output)


def leave_work(product):
    def reaches(session, state):
        until(lambda: product.api("GET", f"/api/sessions/{session}").json().get("state") == state, state)

    stopped = begin(product, Reply("Insufficient Balance", status=402))
    reaches(stopped, "stopped")
    assert note(product, stopped, f"UNREAD! Push with {SECRET}")["status"] == "unread"
    (unwritten, too_late), (asked, write_brief) = being_briefed(product), being_briefed(product)
    limited = begin(product, Reply("Slow down", status=429, headers={"retry-after": str(WAIT_S)}))
    reaches(limited, "backing-off")
    assert note(product, limited, f"PENDING! Push with {SECRET}")["status"] == "pending"

    wire = {"event": "session/title", "old": asked, "inOld": False, "pid": product.process.pid}
    replace_file(product.lab.root / "tripwire.json", json.dumps(wire).encode())
    write_brief.set()
    assert product.process.wait(60) == -signal.SIGKILL
    too_late.set()
    until(lambda: len(listed(product)) == 5, "the successor that was asked for")
    return Left(retry=limited, brief=unwritten, successor=asked, resume=stopped)


def on_disk(home):
    """But for DSH's own files, and the memory that SQLite's readers share."""
    files = (path for path in home.root.rglob("*") if path.is_file() and path.name != "log.db-shm")
    return {path: path.read_bytes() for path in files if not str(path).startswith(str(home.dsh))}


def read_everything(product, left):
    states = {row["session"]: row["state"] for row in product.rows("status")}
    assert [states[session] for session in left] == ["backing-off", "briefing", "briefing", "stopped"]
    (unread,) = product.rows("notes", left.resume)
    assert unread["status"] == "unread" and "UNREAD!" in unread["text"]
    assert "Slow down" in product.cli("why", left.retry).stdout
    assert {row.get("session") for row in product.rows("report")} >= set(left)
    log, export = product.cli("log", "--all", "--json").stdout, product.cli("export", left.resume).stdout
    assert "successor.requested" in log and "handoff.finished" not in log
    assert "UNREAD!" in export and SECRET not in export + log
    assert product.cli("replay", "--all", "--check", check=False).returncode in (0, 3)


@pytest.mark.parametrize("dsh", ["stopped", "outlives the upgrade"])
def test_a_retry_two_handoffs_and_two_notes_carry_on_once(product, dsh):
    left = leave_work(product)
    (made,) = listed(product) - set(left)
    old_dsh = product.lab.launcher.find()
    if dsh == "stopped":
        product.lab.kill(signal.SIGTERM)

    before = on_disk(product.home)
    read_everything(product, left)
    assert on_disk(product.home) == before

    product.run()
    product.bearer = product.cli("pass").stdout.strip()
    until(lambda: "Watching." in product.output, "a DSH with today's plugin")
    assert product.lab.launcher.find() != old_dsh

    successors = [carried_on(product, session) for session in (left.brief, left.successor)]
    assert successors[1] == made and listed(product) == {*left, *successors}
    for session, successor, briefs in zip((left.brief, left.successor), successors, (2, 1), strict=True):
        assert [each.summary for each in product.model.requests(session=session)] == [False] + [True] * briefs
        (request,) = product.model.requests(session=successor)
        assert (request.user_text.count(OPENING), heard(product, successor)) == (1, ["TASK!"])

    assert statuses(product, left.resume) == ["unread"]
    product.cli("resume", left.resume)
    for session, word in ((left.retry, "PENDING!"), (left.resume, "UNREAD!")):
        notes_reach(product, session, "read")
        product.rests(session)
        said = last_request(product, session).user_text
        assert (ends(product, session), heard(product, session)) == (["error", "completed"], ["TASK!", word])
        assert (said.count(f"Push with {SECRET}"), said.count("not an answer from the user")) == (1, 1)
    first, second = product.model.requests(session=left.retry)
    assert second.time - first.time >= WAIT_S

    assert "Traceback" not in product.output
    assert product.cli("replay", "--all", "--check", check=False).returncode in (0, 3)
