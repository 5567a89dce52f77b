"""Reports, pages, streams, imports and more, at one size and at ten times that. It is part of `growth`."""

import time
from functools import partial
from statistics import median

import psutil

from actors.clock import now_ms
from benchmarks import texts
from benchmarks.attached import attached, client_of, environment
from benchmarks.measuring import figure, forked, process_cost, table
from benchmarks.trees import commit_all
from benchmarks.workload import Chain, store
from tests.e2e import asking
from tests.e2e.product import WATCHKEEPER, Product
from tests.watchkeeper.hosts.dsh.dsh_logs import DshLog
from watchkeeper.demo.model import Reply, bash
from watchkeeper.home import Home

_HOUR_MS = 3_600_000
_REPEATS = 3


class _Meter:
    """Keeps each row's seconds and CPU seconds. The supervisor's CPU time counts too."""

    def __init__(self, supervisor, client, environ):
        self._supervisor, self._client, self._environ = psutil.Process(supervisor.pid), client, environ
        self.rows = {}

    def measure(self, name, work, repeats=1):
        """`work` may return the CPU seconds of a process of its own."""

        def once():
            began, used = time.perf_counter(), sum(self._supervisor.cpu_times()[:4])
            own = work() or 0
            return time.perf_counter() - began, own + sum(self._supervisor.cpu_times()[:4]) - used

        self.rows[name] = [median(column) for column in zip(*(once() for _ in range(repeats)), strict=True)]

    def run(self, *arguments):
        return process_cost([WATCHKEEPER, *arguments], self._environ).cpu_seconds

    def call(self, method, path, **options):
        self._client.request(method, path, **options).raise_for_status()

    def first_event(self, path, start):
        with self._client.stream("GET", path) as stream:
            assert any(line.startswith(start) for line in stream.iter_lines())

    def reading(self, about, session, *lines):
        """Each line is a command, or a path to get."""
        for line in lines:
            words = line.replace("SESSION", session).split()
            if line.startswith("/"):
                self.measure(f"`GET {line}`, {about}", lambda words=words: self.call("GET", *words), _REPEATS)
            else:
                self.measure(f"`{line}`, {about}", lambda words=words: self.run(*words), _REPEATS)


def dsh_log(directory, steps):
    theirs = DshLog()
    for _ in range(steps // 20):
        theirs.turn()
        for _ in range(20):
            theirs.step()
        theirs.end()
    return theirs.save(directory)


def _rule_editor(meter, size):
    rules = [{"when": "status", "codes": str(400 + number), "action": "stop"} for number in range(10 * size)]
    form = {"changes": {"rules": {"was": [], "now": rules}}, "error": {"status": "429"}}
    for action, repeats in (("try", _REPEATS), ("preview", _REPEATS), ("save", 1)):
        post = partial(meter.call, "POST", f"/rules/{action}", json=form)
        meter.measure(f"`POST /rules/{action}`, 10 new rules", post, repeats)


def _night(directory, size):
    home, at = Home(directory / "home").create(), now_ms() - 11 * _HOUR_MS
    long, linked = Chain("long", now_ms() - 96 * _HOUR_MS).work(10_000 * size), Chain("linked", at - 24 * _HOUR_MS)
    for _ in range(5 * size - 1):
        linked.work(100).hand_off()
    store(home.log_db, [long, linked, *(Chain(seed, at).work(1000) for seed in range(20 * size))])
    with attached(home) as (process, client, _):
        meter = _Meter(process, client, environment(home))
        pages = ("/api/report", "/report", "/", "/activity")
        meter.reading("20 chains of 1,000 events", "", "status --all", "report", "report --redact", *pages)
        page = "/sessions/SESSION"
        meter.reading("10,000 events", long.first, page)
        late = f"/sessions/{long.first}?n={9000 * size}"
        meter.measure("The same, scrubbed to near its end", lambda: meter.call("GET", late), _REPEATS)
        meter.reading("a chain of 5", linked.state.session, page)
        live = partial(meter.first_event, "/live", "data:")
        meter.measure("`GET /live`, until its first event", live, _REPEATS)
        dock = partial(meter.first_event, f"/api/sessions/{linked.state.session}/dock", "event: view")
        meter.measure("The dock's stream until its view, a chain of 5", dock, _REPEATS)
        _rule_editor(meter, size)
        body = {"path": str(dsh_log(directory / "dsh", 2000 * size))}
        meter.measure("`POST /api/import`, 2,000 steps", partial(meter.call, "POST", "/api/import", json=body))
    return meter.rows


def _changed_files(product, meter, size):
    tree = product.lab.work / f"tree-{size}"
    tree.mkdir()
    for number in range(200 * size):
        (tree / f"{number}.py").write_text(texts.source_code()[number * 1000 : number * 1000 + 5000])
    commit_all(tree)
    product.model.script(bash("sed -i.old 1d *.py && rm *.old"), Reply("Done."))
    about = "200 changed files"
    meter.measure(f"`start --wait`, {about}", lambda: meter.run("start", "Edit.", "--cwd", tree, "--wait"))
    changes = (chain["changes"] for chain in product.api("GET", "/api/report").json()["chains"])
    assert any(each and len(each["files"]) == 200 * size for each in changes)
    meter.reading(about, "", "report", "/api/report", "/report")


def _long_history(product, meter, size):
    text = texts.source_code()[: 50_000 * size * texts.CHARS_PER_TOKEN]
    product.model.script(Reply(text, input_tokens=1000))
    session = product.start("Write.")
    product.rests(session)
    routes = ("/api/sessions/SESSION/wait", "/api/sessions/SESSION/brief")
    meter.reading("a reply of 50k tokens", session, "wait SESSION", "brief SESSION", *routes)
    log = next(product.lab.launcher.dsh_home.glob(f"sessions/*/{session}"))
    meter.measure("`brief LOG`, a reply of 50k tokens", lambda: meter.run("brief", log))


def _answers(product, meter, size):
    text, about = texts.source_code()[: 10_000 * size], "10,000 characters"
    question = asking.ask({"id": "q", "question": text})
    session = asking.begin(product, question, question, asking.DONE)
    first = asking.asked(product, session)["id"]
    meter.reading(f"a question of {about}", session, "status SESSION", "/sessions/SESSION")
    meter.measure(f"`answer`, {about}", lambda: meter.run("answer", first, text))
    path = f"/api/requests/{asking.asked(product, session, but=first)['id']}/answer"
    meter.measure(
        f"`POST /api/requests/ID/answer`, {about}", lambda: meter.call("POST", path, json={"answers": [text]})
    )
    product.rests(session)


def _on_dsh(size):
    with Product() as product, client_of(product.home) as client:
        product.model.script(bash("true"), Reply("Done."))
        product.rests(product.start("Warm up."))
        meter = _Meter(product.process, client, product.lab.environ)
        for scene in (_changed_files, _long_history, _answers):
            product.model.reset()
            scene(product, meter, size)
    return meter.rows


def features():
    small, large = (forked(_night, size)() | _on_dsh(size) for size in (1, 10))
    table(
        "Beside a supervisor, whose CPU time is counted too",
        ("", "ms", "At ten times the size", "CPU ms", "At ten times the size"),
        [
            (name, *(figure(each * 1e3) for pair in zip(one, large[name], strict=True) for each in pair))
            for name, one in small.items()
        ],
    )
