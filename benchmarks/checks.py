"""What a check adds to its command's own time, on a small tree and on a large one, beside real DSH."""

import time

from benchmarks.attached import client_of
from benchmarks.measuring import process_cost, table, typical
from benchmarks.trees import commit_all
from tests.e2e.product import QUICK, WATCHKEEPER, Product
from watchkeeper.demo.model import Reply

_CHANGED = 50


def _tree(directory, files, in_git):
    for number in range(files):
        (directory / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (directory / str(number // 100) / f"{number}.py").write_text(f"number = {number}\n" * 50)
    if in_git:
        commit_all(directory)
    return directory


def _row(product, client, directory):
    product.model.script(Reply("Done."))
    session = product.start("Say done.", directory=str(directory), until="true")
    own = f"/api/sessions/{session}"
    client.get(f"{own}/wait")
    for number in range(_CHANGED):
        (directory / "0" / f"{number}.py").write_text("changed\n")

    def by_api(command, result):
        began = time.perf_counter()
        client.post(f"{own}/until", json={"command": command}).raise_for_status()
        assert client.get(f"{own}/wait").json()["result"] == result
        return time.perf_counter() - began

    def by_cli():
        lines = (("until", session, "true"), ("wait", session))
        return sum(process_cost([WATCHKEEPER, *line], product.lab.environ).seconds for line in lines)

    ways = (lambda: by_api("true", "done"), lambda: by_api("seq 1000000; false", "unfinished"), by_cli)
    return [typical([way() for _ in range(3)], 1e3) for way in ways]


def checks():
    rows = []
    with Product(f"{QUICK}[checks]\nrounds = 0\n") as product, client_of(product.home) as client:
        for files, in_git in ((100, True), (100, False), (30_000, True), (30_000, False)):
            directory = _tree(product.lab.work / f"{files}-{in_git}", files, in_git)
            rows.append((f"{files:,} files, {'in git' if in_git else 'no git'}", *_row(product, client, directory)))
    headings = ("Tree", "API, passes", "API, fails with 7 MB of output", "`until` and `wait`, passes")
    table(f"From setting a check to its outcome, with {_CHANGED} files changed (ms)", headings, rows)
