"""What must hold when nobody looks: secrets, file modes, a full disk, a stuck browser, an absent supervisor."""

import json
import re
import signal
import socket
import sys
from contextlib import ExitStack, contextmanager

import httpx2
import psutil
import pytest

from machines.events.system import GateMissed, StorageFailed
from tests.alert_server import AlertServer
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import FULL, begin, busy, heard, note, notes_reach, statuses
from tests.lab import until
from tests.watchkeeper.web import routes
from watchkeeper.demo.model import Reply, bash
from watchkeeper.home import Endpoint

pytestmark = pytest.mark.dsh

KEY = "sk-" + "k3Y9" * 8
TYPED_KEY = "ghp_" + "t7Yp" * 9
HOOK = "hook-path-that-is-secret"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")


@pytest.fixture(scope="module")
def shared_product():
    with Product(environ={"DEEPSEEK_API_KEY": KEY}) as running:
        yield running


@pytest.fixture
def alerts(product):
    with AlertServer() as server:
        product.configure(f'{QUICK}[alerts]\nattempts = 2\nurls = ["{server.url}/{HOOK}"]')
        yield server


def our_files(home):
    """DSH's own home, and the config that the person wrote, are not ours."""
    return [path for path in home.root.rglob("*") if home.dsh not in path.parents and path != home.config]


def ends(product, session):
    return [end["kind"] for end in product.lab.turn_ends(session)]


def gaps(product):
    return [row for row in product.rows("report") if row["type"] == "gap"]


@contextmanager
def full_disk(product):
    supervisor = psutil.Process(product.process.pid)
    before = supervisor.rlimit(psutil.RLIMIT_FSIZE)
    supervisor.rlimit(psutil.RLIMIT_FSIZE, (len(product.output.encode()) + 4096, before[1]))  # it may still print
    try:
        yield
    finally:
        supervisor.rlimit(psutil.RLIMIT_FSIZE, before)


def test_no_secret_is_kept_or_shown_and_all_files_are_private(product, alerts, tmp_path):
    endpoint, login = Endpoint.read(product.home), product.lab.login_url()
    echo = f"Bad key {KEY}, see {login}"
    session, release = busy(product, None, Reply(echo, status=503), bash("echo $0; echo " + KEY, input_tokens=FULL))
    product.model.script(Reply(f"The key is {KEY}"), summary=True)
    product.model.script(Reply(echo, status=401))
    (tmp_path / "file").write_text("attached")
    product.cli("steer", session, "See the file", "--file", tmp_path / "file")
    release.set()
    product.reaches(product.successor(session), "stopped")
    until(lambda: alerts.received, "the alert")
    product.cli("backup")

    files = our_files(product.home)
    shown = {
        "files": b"".join(p.read_bytes() for p in files if p.is_file() and p != product.home.endpoint).decode(
            "latin-1"
        ),
        "run": product.output,
        "alert": json.dumps([(each["title"], each["message"]) for each in alerts.received]),
        **{words: product.cli(*words).stdout for words in (("export", session), ("log", "--all"), ("doctor",))},
        **{path: product.api("GET", path).text for path in ("/", f"/sessions/{session}", "/activity", "/api/health")},
    }
    assert "Bad key [masked]" in shown["files"] and "Bad key [masked]" in shown["export", session]
    for secret in (KEY, HOOK, endpoint.token, product.bearer, httpx2.URL(login).params["token"]):
        assert [place for place, text in shown.items() if secret in text] == [], secret
    if sys.platform != "win32":
        assert {path.parent.name for path in files} >= {"attachments", "transcripts", "backups"}
        assert [path for path in (product.home.root, *files) if path.stat().st_mode & 0o077] == []


def test_a_secret_that_the_person_types_reaches_the_model_but_no_export(product, alerts):
    secrets = TYPED_KEY, Endpoint.read(product.home).token, product.bearer, f"{alerts.url}/{HOOK}"
    typed = "Use " + " and ".join(secrets)
    session = product.start(typed)
    product.rests(session)
    note(product, session, typed, start=True)
    notes_reach(product, session, "read")
    product.rests(session)
    assert product.model.requests(session=session)[-1].user_text.count(typed) == 2
    for export in (product.cli("export", session).stdout, product.api("GET", f"/sessions/{session}/export").text):
        assert re.search(r"Use \[masked:\w+\]( and \[masked:\w+\]){3}", export)
        assert [secret for secret in secrets if secret in export] == []


def test_browsers_that_read_nothing_hold_up_no_session(product):
    endpoint = Endpoint.read(product.home)
    idle = begin(product, Reply("done"))
    product.rests(idle)
    with ExitStack() as stack:
        for method, path in routes.requests(idle):
            if method == "GET":
                browser = stack.enter_context(socket.socket())
                browser.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
                browser.connect(("127.0.0.1", endpoint.port))
                head = f"GET {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {endpoint.token}\r\n\r\n"
                browser.sendall(head.encode())
        # The dock's stream repeats all of them at each change: more than the sockets' buffers hold.
        for _ in range(10):
            note(product, idle, "界" * 200_000)
        session = begin(product, Reply("busy", status=503), bash("true", input_tokens=FULL))
        product.rests(product.successor(session))
    assert product.read(lambda log: log.last_system(GateMissed)) is None


@linux_only
def test_on_a_full_disk_nothing_is_acknowledged_and_work_goes_on_until_space_returns(product, alerts, tmp_path):
    session, release = busy(product, None, bash("true"), Reply("busy", status=503), Reply("done"))
    (tmp_path / "big").write_bytes(bytes(2**20))
    with full_disk(product):
        refused = product.cli("steer", session, "LOST!", check=False)
        assert refused.returncode == 1
        assert "disk may be full" in refused.stderr and "LOST!" in refused.stderr
        assert "File too large" in product.cli("steer", session, "--file", tmp_path / "big", check=False).stderr
        assert product.api("POST", "/api/pause").status_code == 507
        assert "disk may be full" in product.cli("doctor", check=False).stdout
        until(lambda: any("disk may be full" in alert["message"] for alert in alerts.received), "the alert")
        release.set()
        until(lambda: ends(product, session) == ["error"], "the steps to pass the gate")

    until(lambda: ends(product, session) == ["error", "completed"], "the failure to be resumed")
    product.rests(session)
    assert (heard(product, session), statuses(product, session)) == (["TASK!"], [])
    assert "sessions run unsupervised" in product.output and "can be written again" in product.output
    assert (gaps(product)[-1]["kind"], gaps(product)[-1]["steps"]) == ("gate-missed", 2)
    assert len(alerts.received) == 1
    product.cli("replay", session, "--check")


@linux_only
def test_space_is_noticed_with_every_session_at_rest(product):
    session = begin(product, Reply("done"))
    product.rests(session)
    before = product.read(lambda log: log.last_system(StorageFailed))
    with full_disk(product):
        assert product.api("POST", f"/api/sessions/{session}/pause").status_code == 507
    until(lambda: product.api("GET", "/api/health").json()["storage_error"] is None, "the error to clear")
    assert product.read(lambda log: log.last_system(StorageFailed)) != before
    assert not product.state(session).paused


@pytest.mark.parametrize("sig", [signal.SIGSTOP, signal.SIGKILL])
def test_dsh_works_with_the_supervisor_frozen_or_dead_and_report_shows_the_gap(product, sig):
    before = len(gaps(product))
    session, release = busy(product, None, bash("true"), bash("true"), Reply("done"))
    product.kill(sig)
    release.set()
    until(lambda: ends(product, session) == ["completed"], "the turn to finish unsupervised")
    product.kill(signal.SIGCONT) if sig == signal.SIGSTOP else product.run()

    assert product.rests(session).phase == "idle"
    missed = until(lambda: [gap for gap in gaps(product)[before:] if gap["kind"] == "gate-missed"], "the gap")
    assert [gap["steps"] for gap in missed] == [3]
    assert any(gap["kind"] == "supervisor-died" for gap in gaps(product)) == (sig == signal.SIGKILL)
    assert len(product.model.requests(session=session)) == 4
