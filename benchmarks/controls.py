"""The commands and routes whose work does not depend on the log's size, beside real DSH."""

import re
import threading
import time
from collections import defaultdict

from benchmarks.attached import client_of
from benchmarks.measuring import process_cost, table, typical
from tests.e2e import asking
from tests.e2e.product import WATCHKEEPER, Product
from tests.lab import until
from watchkeeper.demo.model import Reply

_IDS = re.compile(r"(?:session-|wk-)[\w-]+|[0-9a-f]{64}|(?<=/requests/)\w+")


def _held_session(product, open_session):
    """A session in mid-turn, and the event that lets its model answer."""
    hold = threading.Event()
    product.model.reset()
    product.model.script(Reply("ok", hold=hold))
    open_session()
    return until(product.model.requests)[0].session, hold


def _requests(product):
    """An open request for each way to answer one."""
    product.model.reset()
    session = asking.begin(product, asking.escalate("true", "true"), asking.ask(asking.DATABASE), asking.DONE)
    request = None
    for verb in ("approve", "deny", "answer"):
        request = asking.asked(product, session, but=request)["id"]
        yield verb, request
    product.rests(session)


def _routes(product, client, times):
    def call(method, path, **options):
        began = time.perf_counter()
        response = client.request(method, path, **options).raise_for_status()
        times[f"`{method} {_IDS.sub('ID', path)}`"].append(time.perf_counter() - began)
        return response

    task = {"task": "Say ok.", "directory": str(product.lab.work)}
    session, hold = _held_session(product, lambda: call("POST", "/api/sessions", json=task))
    own = f"/api/sessions/{session}"
    digest = call("POST", "/api/attachments", params={"name": "a.txt"}, content=b"a" * 1000).json()["digest"]
    note = call("POST", f"{own}/notes", json={"text": "Be brief."}).json()["id"]
    call("POST", f"{own}/notes/{note}/cancel")
    call("GET", f"{own}/notes/{note}/wait")
    call("POST", f"{own}/notes/{note}/resend", json={})
    for path in ("/api/health", own, f"{own}/notes", f"/api/attachments/{digest}"):
        call("GET", path)
    for path in (f"{own}/pause", f"{own}/resume", "/api/pause", "/api/resume"):
        call("POST", path)
    call("POST", f"{own}/handoff/auto", json={"enabled": True})
    call("POST", f"{own}/handoff", json={})
    call("POST", f"{own}/handoff/cancel")
    hold.set()
    product.rests(session)
    call("POST", f"{own}/handoff/preview", json={})
    call("POST", "/api/forget", json={"session": session})
    for verb, request in _requests(product):
        call("POST", f"/api/requests/{request}/{verb}", json={"answers": ["1"]} if verb == "answer" else {})


def _commands(product, times):
    def run(line, *arguments):
        times[f"`{line}`"].append(process_cost([WATCHKEEPER, *line.split(), *arguments], product.lab.environ).seconds)

    session, hold = _held_session(product, lambda: run("start", "Say ok.", "--cwd", product.lab.work))
    run("steer", session, "Be brief.")
    for line in ("notes", "pause", "resume"):
        run(line, session)
    hold.set()
    product.rests(session)
    run("handoff", session)
    product.rests(product.successor(session))
    for verb, request in _requests(product):
        run(verb, request, *["1"] * (verb == "answer"))
    for line in ("--help", "rules", "rules test --status 429", "doctor"):
        run(line)


def controls():
    routes, commands = defaultdict(list), defaultdict(list)
    with Product() as product, client_of(product.home) as client:
        for _ in range(5):
            _routes(product, client, routes)
        for _ in range(3):
            _commands(product, commands)
    for title, times in (("Commands, as whole processes", commands), ("API routes", routes)):
        table(title, ("", "ms"), [(name, typical(each, 1e3)) for name, each in times.items()])
