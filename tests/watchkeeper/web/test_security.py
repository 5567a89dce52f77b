"""Who is let in and what is refused, asked of a real supervisor that has no DSH."""

import json
import os
import pty
import socket
import subprocess

import httpx2
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from eventstore.log import Log
from tests.e2e.product import WATCHKEEPER, Product
from tests.eventstore.stories import Story
from tests.lab import until
from tests.watchkeeper.web import routes
from watchkeeper.home import Endpoint
from watchkeeper.hosts.dsh.host import PROTOCOL
from watchkeeper.hosts.link import proof
from watchkeeper.notes.checks import MAX_FILE_BYTES
from watchkeeper.passes import Passes
from watchkeeper.web.context import MAX_BODY_BYTES
from watchkeeper.web.server import MAX_SOCKET_MESSAGE_BYTES

SESSION = "session-known"
every_route = pytest.mark.parametrize(("method", "path"), list(routes.requests(SESSION)))


@pytest.fixture(scope="module")
def product():
    with Product(start=False) as product:
        with Log(product.home.log_db) as log:
            Story.begin(log, SESSION).turn().step().end()
        product.run("--attach", wait=False)
        until(lambda: "Waiting for DSH" in product.output)
        yield product
        assert "Traceback" not in product.output


@pytest.fixture(scope="module")
def endpoint(product):
    return Endpoint.read(product.home)


@pytest.fixture
def stranger(endpoint):
    with httpx2.Client(base_url=f"http://127.0.0.1:{endpoint.port}", trust_env=False, verify=False, timeout=60) as http:
        yield http


def dial(endpoint, path="/plugin", **options):
    return connect(f"ws://127.0.0.1:{endpoint.port}{path}", proxy=None, open_timeout=60, **options)


def status_before_the_body_ends(product, path, header, start=b""):
    """The body is never finished, so any answer is an early one."""
    with socket.create_connection(("127.0.0.1", Endpoint.read(product.home).port), timeout=60) as connection:
        head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {product.bearer}\r\n{header}\r\n\r\n"
        connection.sendall(head.encode() + start)
        with connection.makefile("rb") as answer:
            return int(answer.readline().split()[1])


def test_it_listens_on_loopback_alone(product, endpoint):
    connections = psutil.Process(product.process.pid).net_connections("inet")
    assert [tuple(each.laddr) for each in connections if not each.raddr] == [("127.0.0.1", endpoint.port)]


@every_route
def test_every_route_wants_a_login_our_name_and_our_origin(product, stranger, endpoint, method, path):
    def status(query="", **headers):
        with stranger.stream(method, path + query, headers=headers) as response:
            return response.status_code

    bearer = f"Bearer {product.bearer}"
    assert status() == 401
    assert status(authorization=bearer[:-1]) == 401
    assert status(authorization=f"Bearer {endpoint.token[:-1]}") == 401
    assert status("?token=") == status("?token=%E4%B8%AD") == status(f"?token={endpoint.token}") == 401
    for host in ("example.test", "127.0.0.1.example.test", f"localhost.example.test:{endpoint.port}"):
        assert status(authorization=bearer, host=host) == 403
    for origin in ("http://example.test", "null", f"http://127.0.0.1:{endpoint.port + 1}"):
        assert status(authorization=bearer, origin=origin) == 403


@every_route
def test_nothing_in_the_home_lets_its_reader_do_more_than_read(product, stranger, endpoint, method, path):
    def status(**options):
        with stranger.stream(method, path, **options) as response:
            return response.status_code

    with_token = status(headers={"authorization": f"Bearer {endpoint.token}"}, params={"timeout_ms": 0})
    assert with_token not in (401, 403) if method == "GET" else with_token == 403
    name = next(product.home.passes.glob("[!.]*")).name
    assert status(headers={"authorization": f"Bearer {name}"}) == status(params={"token": name}) == 401


def test_a_script_that_has_the_token_is_told_how_to_act(product, stranger, endpoint):
    refusal = stranger.post("/api/resume", headers={"authorization": f"Bearer {endpoint.token}"})
    assert "`watchkeeper pass`" in refusal.json()["error"]
    word = product.cli("pass").stdout.strip()
    assert stranger.post("/api/resume", headers={"authorization": f"Bearer {word}"}).status_code == 200
    assert [
        file for file in product.home.root.rglob("*") if file.is_file() and word.encode() in file.read_bytes()
    ] == []


def test_a_command_leaves_no_pass_behind(product):
    before = set(product.home.passes.iterdir())
    product.cli("resume", "--all")
    assert set(product.home.passes.iterdir()) == before


def test_run_prints_a_login_only_to_a_terminal_and_drops_only_unused_passes(product, stranger):
    assert "token=" not in product.output and "`watchkeeper login`" in product.output
    with Product(start=False) as other:
        passes = Passes(other.home)
        unused, used = passes.make(), passes.make()
        for file in other.home.passes.iterdir():
            os.utime(file, (0, 0))
        assert passes.admits(used)
        screen, terminal = pty.openpty()
        command = [WATCHKEEPER, "run", "--attach", "--port", "0"]
        other.process = subprocess.Popen(command, env=other.lab.environ, stdout=terminal)
        os.close(terminal)
        with os.fdopen(screen) as lines:
            assert stranger.get(lines.readline().split()[1]).status_code == 303
        assert (passes.admits(unused), passes.admits(used)) == (False, True)


def test_a_login_address_becomes_a_cookie_that_acts(product, stranger, endpoint):
    login = stranger.get(product.cli("login").stdout.split()[1])
    assert login.status_code == 303 and "token" not in login.headers["location"]
    cookie = login.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and endpoint.token not in cookie

    page = stranger.get("/")
    assert page.status_code == 200 and "default-src 'none'" in page.headers["content-security-policy"]
    assert stranger.post("/api/pause", headers={"origin": "http://example.test"}).status_code == 403
    assert stranger.get("/api/health").json()["paused"] is False
    assert stranger.post("/api/resume").status_code == 200
    name = cookie.partition("=")[0]
    stranger.cookies.clear()
    assert stranger.get("/", headers={"cookie": f"{name}={endpoint.token}"}).status_code == 401


@pytest.mark.parametrize("path", routes.sockets())
def test_no_socket_opens_for_another_site(endpoint, path):
    with pytest.raises(InvalidStatus, match="403"):
        dial(endpoint, path, origin="http://example.test")


@pytest.mark.parametrize("path", routes.sockets())
def test_no_socket_serves_a_caller_without_the_token(product, endpoint, path):
    hello = {"pid": 1, "version": "1", "loginUrl": "http://127.0.0.1/", "missing": []}
    with pytest.raises((ConnectionClosed, InvalidStatus)), dial(endpoint, path) as caller:
        caller.send(json.dumps({"nonce": "1"}))
        challenge = caller.recv(60)
        assert endpoint.token not in challenge
        caller.send(json.dumps({"proof": json.loads(challenge)["proof"], "hello": hello}))
        caller.recv(60)
    assert product.api("GET", "/api/health").json()["dsh"] is None


def test_the_token_alone_pairs_only_the_released_plugin_and_only_until_a_newer_one_has_paired(product, endpoint):
    def pairs(protocol, word=""):
        hello = {"pid": 1, "version": "1", "loginUrl": "http://127.0.0.1/", "missing": [], "protocol": protocol}
        with dial(endpoint) as caller:
            caller.send(json.dumps({"nonce": "1"}))
            challenge = json.loads(caller.recv(60))
            ours = proof(endpoint.token, "plugin", endpoint.port, "1", challenge["nonce"])
            caller.send(json.dumps({"proof": ours, "pass": word or challenge["proof"], "hello": hello}))
            until(lambda: connected() or caller.close_code, "a verdict")
            paired = connected()
        until(lambda: not connected())
        return paired

    def connected():
        return product.api("POST", "/api/login").json()["dsh"] is not None

    assert [pairs(PROTOCOL), pairs(1), pairs(1, product.bearer), pairs(1)] == [False, True, True, False]


def test_a_socket_message_past_the_limit_is_refused(endpoint):
    with pytest.raises(ConnectionClosed) as closed, dial(endpoint) as caller:
        caller.send(json.dumps({"nonce": "1" * MAX_SOCKET_MESSAGE_BYTES}))
        caller.recv(60)
    assert closed.value.rcvd is None or closed.value.rcvd.code == 1009


@pytest.mark.parametrize("path", [path for method, path in routes.requests(SESSION) if method == "POST"])
def test_no_route_waits_for_a_body_past_its_limit(product, path):
    size = (MAX_FILE_BYTES if path == "/api/attachments" else MAX_BODY_BYTES) + 1
    assert status_before_the_body_ends(product, f"{path}?name=big", f"content-length: {size}") < 500
    product.api("POST", "/api/resume")  # the routes that read no body have acted


def test_a_body_is_refused_at_the_limit_whether_or_not_its_size_was_announced(product):
    size = MAX_BODY_BYTES + 1
    assert status_before_the_body_ends(product, "/api/sessions", f"content-length: {size}") == 413
    chunk = b"%x\r\n%b" % (size, b" " * size)
    assert status_before_the_body_ends(product, "/api/sessions", "transfer-encoding: chunked", chunk) == 413
    upload = f"content-length: {MAX_FILE_BYTES + 1}"
    assert status_before_the_body_ends(product, "/api/attachments?name=big", upload) == 413


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"task": "\\ud800"}'], ids=lambda b: b[:12])
def test_a_malformed_body_is_no_server_error(product, body):
    for method, path in routes.requests(SESSION):
        if method == "POST":
            assert product.api(method, path, content=body).status_code != 500, path
    product.api("POST", "/api/resume")


def test_a_body_may_begin_with_a_byte_order_mark(product):
    response = product.api("POST", f"/api/sessions/{SESSION}/notes", content='{"备注": 1}\r\n'.encode("utf-8-sig"))
    assert "unknown field `备注`" in response.json()["error"]


@pytest.mark.parametrize(
    "path", ["/api/attachments/..%2Fendpoint.json", "/static/..%2Fpage.py", "/static/%2e%2e/page.py"]
)
def test_no_path_leads_out_of_its_directory(product, path):
    assert product.api("GET", path).status_code == 404
