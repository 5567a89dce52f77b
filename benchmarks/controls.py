"""The commands and routes whose work does not depend on the log's size, beside real DSH."""

import re
import signal
import subprocess
import threading
import time
from collections import defaultdict

from benchmarks.attached import client_of, environment
from benchmarks.measuring import forked, process_cost, ratio, table, typical
from tests.e2e import asking
from tests.e2e.product import WATCHKEEPER, Product
from tests.lab import until
from watchkeeper.demo.model import Reply
from watchkeeper.home import Home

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
    for path in ("/api/health", "/api/models", "/api/obstacles", own, f"{own}/notes", f"/api/attachments/{digest}"):
        call("GET", path)
    call("POST", f"{own}/until", json={"keep_going": True})
    for path in (f"{own}/pause", f"{own}/resume", "/api/pause", "/api/resume", "/api/resume/stopped", "/api/login"):
        call("POST", path)
    call("POST", f"{own}/handoff/auto", json={"enabled": True})
    call("POST", f"{own}/handoff", json={})
    call("POST", f"{own}/handoff/cancel")
    hold.set()
    product.rests(session)
    for path in (f"{own}/wait", f"{own}/brief", "/api/report"):
        call("GET", path)
    call("POST", f"{own}/handoff/preview", json={})
    call("POST", "/api/forget", json={"session": session})
    session, hold = _held_session(product, lambda: product.start("Say ok."))
    call("POST", f"/api/sessions/{session}/stop")
    hold.set()
    for verb, request in _requests(product):
        call("POST", f"/api/requests/{request}/{verb}", json={"answers": ["1"]} if verb == "answer" else {})


def _commands(product, costs):
    def run(line, *arguments, environ=product.lab.environ):
        costs[f"`{line}`"].append(process_cost([WATCHKEEPER, *line.split(), *arguments], environ))

    session, hold = _held_session(product, lambda: run("start", "Say ok.", "--cwd", product.lab.work))
    run("steer", session, "Be brief.")
    for line in ("notes", "pause", "resume", "until --keep-going"):
        run(line, session)
    hold.set()
    product.rests(session)
    for line in ("wait", "brief"):
        run(line, session)
    for line in ("status", "report", "resume --stopped", "login", "pass"):
        run(line)
    run("handoff", session)
    product.rests(product.successor(session))
    session, hold = _held_session(product, lambda: product.start("Say ok."))
    run("stop", session)
    hold.set()
    for verb, request in _requests(product):
        run(verb, request, *["1"] * (verb == "answer"))
    for line in ("--help", "rules", "rules test --status 429", "doctor"):
        run(line)
    apart = Home(product.lab.work / "apart")  # the running DSH would load the plugin a second time
    (apart.root / ".dsh/profiles/web").mkdir(parents=True, exist_ok=True)
    for verb in ("install", "remove", "path", "home"):
        run(f"plugin {verb}", environ=environment(apart))


def _demo_seconds(directory):
    """Until its first line, and until its DSH is up. The rest is its script's own waits."""
    began = time.perf_counter()
    with subprocess.Popen([WATCHKEEPER, "demo"], env=environment(Home(directory)), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        first = time.perf_counter() - began
        assert any(line.startswith(b"Dashboard") for line in process.stdout)
        up = time.perf_counter() - began
        process.send_signal(signal.SIGINT)
        process.communicate()
    return first, up


def controls():
    routes, commands = defaultdict(list), defaultdict(list)
    with Product() as product, client_of(product.home) as client:
        for _ in range(5):
            _routes(product, client, routes)
        for _ in range(5):
            _commands(product, commands)
    wall, cpu = (
        {name: [getattr(each, kind) for each in commands[name]] for name in commands}
        for kind in ("seconds", "cpu_seconds")
    )
    table(
        "Commands, as whole processes",
        ("", "ms", "Against `status`", "CPU ms", "Against `status`"),
        [
            (name, *(cell for of in (wall, cpu) for cell in (typical(of[name], 1e3), ratio(of[name], of["`status`"]))))
            for name in commands
        ],
    )
    table("API routes", ("", "ms"), [(name, typical(each, 1e3)) for name, each in routes.items()])
    demos = zip(*(forked(_demo_seconds)() for _ in range(3)), strict=True)
    table("`demo` (ms)", ("Its first line", "Its DSH is up"), [[typical(each, 1e3) for each in demos]])
