"""A model server on loopback that answers from scripts. Only `watchkeeper demo` and the tests use it."""

import json
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from watchkeeper.demo import wire
from watchkeeper.demo.script import Reply, Request, Script, Selector, Step, ToolCall, bash, todos

__all__ = ["Reply", "Request", "ScriptedModel", "ToolCall", "bash", "todos"]

_POLL_S = 0.02
_NO_THINKING = "The `content[].thinking` in the thinking mode must be passed back to the API."
_STREAM_HEADERS = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
# Only the DeepSeek provider marks summary calls with a header. On the other wire the instruction gives them away.
_SUMMARY_PHRASES = (
    "acting as a compaction engine",
    "Write its handoff brief now",
    "Here is the conversation so far:",
    "CONTEXT CHECKPOINT COMPACTION",
)
_TITLE = Reply('{"title": "Scripted work"}')
_SESSION_HEADERS = ("x-deepseek-harness-session-id", "x-opencode-session-id", "thread-id")


class ScriptedModel:
    """Serves from a background thread while it is used as a context manager.

    A request takes the next step of the script with the most conditions that matches it and has steps left; of equal
    scripts the oldest goes first. With no such script, a turn gets "ok" and a summary call gets a short summary.
    """

    def __init__(self) -> None:
        self.limits: dict[str, int] = {}
        """Tokens by model. A larger prompt is refused as a context overflow and uses up no step."""
        self._scripts: list[Script] = []
        self._requests: list[Request] = []
        self._lock = threading.Lock()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(_POLL_S,), name="model", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def script(
        self,
        *steps: Step,
        session: str | None = None,
        model: str | None = None,
        marker: str | None = None,
        summary: bool = False,
        repeat: bool = False,
    ) -> None:
        """Answer the requests that meet all the conditions with these steps, in order.

        `marker` is any text in a user message, so it can name a session that has no id yet. It follows the work into
        successors, because the unscripted summary quotes it. `summary` scripts brief and compaction calls in place of
        turns. With `repeat` the last step answers for ever.
        """
        with self._lock:
            self._scripts.append(Script(Selector(session, model, marker, summary), deque(steps), repeat))

    def requests(
        self,
        *,
        session: str | None = None,
        model: str | None = None,
        marker: str | None = None,
        summary: bool | None = None,
    ) -> list[Request]:
        """The requests so far that meet all the conditions, oldest first."""
        with self._lock:
            return list(filter(Selector(session, model, marker, summary).matches, self._requests))

    def reset(self) -> None:
        """Forget all scripts, limits and requests."""
        with self._lock:
            self._scripts.clear()
            self._requests.clear()
            self.limits.clear()

    def answer(self, request: Request) -> Reply:
        with self._lock:
            self._requests.append(request)
            step = self._refusal(request) or self._scripted(request) or self._unscripted(request)
        return wire.within_limit(step if isinstance(step, Reply) else step(request), request.output_limit)

    def _refusal(self, request: Request) -> Reply | None:
        if wire.lacks_thinking(request.body):
            return Reply(_NO_THINKING, status=400, error_type="invalid_request_error")
        limit = self.limits.get(request.model)
        if limit is None or request.tokens <= limit:
            return None
        text = f"This model's maximum context length is {limit} tokens. However, you requested {request.tokens} tokens."
        return Reply(text, status=400, error_type="invalid_request_error")

    def _scripted(self, request: Request) -> Step | None:
        matching = [script for script in self._scripts if script.steps and script.selector.matches(request)]
        return max(matching, key=lambda script: script.selector.conditions).take() if matching else None

    def _unscripted(self, request: Request) -> Reply:
        if not request.summary:
            return Reply("ok")
        markers = dict.fromkeys(script.selector.marker for script in self._scripts)
        goal = " ".join(["The work so far:", *(text for text in markers if text and text in request.user_text)])
        return Reply(f"{goal}\nDone: the steps up to here.\nNext steps: go on.")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.model = model
        self.closing = threading.Event()


class _Exchange(BaseHTTPRequestHandler):
    server: _Server
    # Chunked bodies let the client tell a broken connection from a stream that ends early.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # DSH hangs up whenever a turn is cancelled or it is killed.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are recorded, not printed."""

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        encode = wire.encoder_for(self.path)
        if encode is None or len(raw) < length:
            # Refused a file upload, DSH sends its images inline.
            self._send_error(404, Reply("No such route", error_type="not_found_error"))
            return
        request = self._request(json.loads(raw))
        reply = _TITLE if wire.wants_title(request.body) else self.server.model.answer(request)
        if reply.fault == "queued":
            self._keep_alive(reply)
            return
        self._wait(reply.hold)
        self.server.closing.wait(reply.delay_s)
        if reply.status is not None:
            self._send_error(reply.status, reply)
        else:
            tokens = request.tokens if reply.input_tokens is None else reply.input_tokens
            self._send_stream(encode(reply, request.model, tokens), reply)

    def _request(self, body: dict[str, Any]) -> Request:
        messages = wire.user_messages(body)
        instructed = any(phrase in last for last in messages[-1:] for phrase in _SUMMARY_PHRASES)
        # Codex makes a side call under a new id, and names the thread that it is for only here.
        about = json.loads(self.headers.get("x-codex-turn-metadata", "{}"))
        sampled = about.get("forked_from_thread_id") if about.get("thread_source") == "thread_sample" else None
        return Request(
            time=time.time(),
            model=body["model"],
            session=sampled or next(filter(None, map(self.headers.get, _SESSION_HEADERS)), None),
            summary="x-deepseek-harness-compact" in self.headers or instructed,
            tokens=wire.estimate_tokens([body.get("system"), body.get("tools"), wire.conversation(body)]),
            user_messages=messages,
            body=body,
        )

    def _wait(self, hold: threading.Event | None) -> None:
        while hold and not hold.wait(_POLL_S):
            if self.server.closing.is_set():
                raise ConnectionAbortedError

    def _keep_alive(self, reply: Reply) -> None:
        self._send_head(200, _STREAM_HEADERS)
        end = time.monotonic() + reply.delay_s
        while not self.server.closing.wait(_POLL_S) and time.monotonic() < end:
            self._send_chunk(": keep-alive\n\n")
        self._send_chunk("")

    def _send_head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_error(self, status: int, reply: Reply) -> None:
        body = wire.error_body(reply).encode()
        self._send_head(status, {"content-type": "application/json", "content-length": str(len(body)), **reply.headers})
        self.wfile.write(body)

    def _send_stream(self, stream: wire.Stream, reply: Reply) -> None:
        self._send_head(200, {**_STREAM_HEADERS, **reply.headers})
        for part in stream.content.split("\n\n")[:-1]:
            self._send_chunk(f"{part}\n\n")
            self.server.closing.wait(reply.pace_s)
        self._wait(reply.hold_end)
        match reply.fault:
            case None:
                self._send_chunk(stream.ending)
            case "error-event":
                self._send_chunk(stream.error_event)
            case "stall":
                self.server.closing.wait()
            case "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.rfile.close()
                self.connection.close()
                raise ConnectionResetError
        self._send_chunk("")

    def _send_chunk(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(f"{len(data):x}\r\n".encode() + data + b"\r\n")
