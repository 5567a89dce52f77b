import os
import socket
import subprocess
import sys
import threading
from itertools import repeat

import pytest

from watchkeeper.cli import api
from watchkeeper.errors import UserError
from watchkeeper.home import Endpoint, Home


def test_the_token_is_not_sent_to_a_port_that_the_recorded_process_does_not_hold(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        Endpoint(port=stranger.getsockname()[1], pid=bystander.pid, token="secret").write(Home(tmp_path))
        with pytest.raises(api.SupervisorDown):
            api.call("GET", "/api/health", timeout=1)
        bystander.communicate(b"\n")


@pytest.fixture
def listener(tmp_path, monkeypatch):
    """This process passes for the supervisor."""
    monkeypatch.setenv("WATCHKEEPER_HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as server:
        Endpoint(port=server.getsockname()[1], pid=os.getpid(), token="secret").write(Home(tmp_path))
        yield server


def answer_and_hang_up(listener, answer):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(answer)

    threading.Thread(target=serve, daemon=True).start()


def test_a_refusal_is_read_although_the_upload_was_cut_off(listener):
    head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\ncontent-length: 17\r\n\r\n"
    answer_and_hang_up(listener, head + b'{"error": "Full"}')
    with pytest.raises(UserError, match=r"^Full$"):
        api.call("POST", "/api/attachments", content=repeat(bytes(2**16)))


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 200 OK\r\ncontent-length: 17\r\n\r\n{"])
def test_a_supervisor_that_ends_midway_did_not_answer(listener, answer):
    answer_and_hang_up(listener, answer)
    with pytest.raises(api.NoAnswer):
        api.call("GET", "/api/health")


def test_a_silent_supervisor_did_not_answer(listener):
    with pytest.raises(api.NoAnswer):
        api.call("GET", "/api/health", timeout=0.01)
