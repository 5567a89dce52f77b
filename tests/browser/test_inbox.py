"""The plugin's reading of a log that a real DSH writes only in a race. Chromium is the JavaScript engine at hand."""

import re
from urllib.parse import quote

import pytest

from watchkeeper.hosts.dsh.profile import PLUGIN

pytestmark = pytest.mark.browser


def module(name):
    """As a URL, with the plugin's modules that it imports and without Node's."""
    source = re.sub(r"(?m)^import .* from 'node:.*", "", PLUGIN.with_name(name).read_text("utf-8"))
    return "data:text/javascript," + quote(
        re.sub(r"from '\./(.*)'", lambda found: f"from '{module(found[1])}'", source)
    )


EMPTIED = "agent/inbox/spliced", {"start": 0, "removedCount": 1, "inserted": [], "outcome": "canceled"}
INSERTED = "agent/inbox/spliced", {"start": 0, "inserted": [{"id": "claimed", "source": {}}]}
QUIT = "turn/end", {"reason": {"kind": "aborted", "reason": {"kind": "disposed"}}}
STOPPED = "turn/end", {"reason": {"kind": "aborted", "reason": {"kind": "user"}}}
STEP = "step/start", {}


def ask(page, question, *log):
    events = [
        {"seq": seq, "type": kind, "data": {"target": "next-step", **data}} for seq, (kind, data) in enumerate(log)
    ]
    return page.evaluate(f"async ([url, events]) => (await import(url)).{question}", [module("inbox.js"), events])


def test_an_inbox_emptied_by_quitting_is_no_deletion(page):
    def by_quitting(*later):
        return ask(page, "emptiedAtShutdown(events, events[0], true)", EMPTIED, *later)

    assert by_quitting(QUIT)
    assert not by_quitting(INSERTED) and not by_quitting(INSERTED, STOPPED) and not by_quitting(INSERTED, STEP, QUIT)


def test_what_a_step_at_the_gate_had_claimed_is_stranded_by_quitting_ahead_of_what_waited(page):
    claim = "agent/inbox/spliced", {"start": 0, "removedCount": 1, "inserted": []}
    waits = "agent/inbox/spliced", {"start": 0, "inserted": [{"id": "waiting", "source": {}}]}
    log = (INSERTED, claim, waits, EMPTIED, QUIT, ("session/end-seed", {}))
    stranded = ask(page, "trace({ snapshotEvents: () => events }).stranded", *log)
    assert [each["message"]["id"] for each in stranded] == ["claimed", "waiting"]


@pytest.mark.parametrize(
    ("times", "cold", "unseen"),
    [
        ((10, 11, 12, 13, 14), False, 5),  # nothing was lost
        ((10, 11, 20, 21, 22), False, 2),
        ((10, 11, 20, 21, 22), True, 2),
        ((10, 11, 1, 2, 3), False, 3),  # the clock was set back, and the session loaded again
    ],
)
def test_what_took_the_place_of_a_logs_lost_end_is_unseen(page, times, cold, unseen):
    kinds = ("turn/start", "turn/end", "session/end-seed", "command/run", "command/done")
    events = [{"type": kind, "time": time} for kind, time in zip(kinds, times, strict=True)]
    question = "async ([url, events, cold]) => (await import(url)).firstUnseen(events, { seq: 4, time: 14 }, cold)"
    assert page.evaluate(question, [module("runtime.js"), events, cold]) == unseen
