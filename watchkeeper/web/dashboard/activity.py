"""The activity log, newest first."""

from collections.abc import Collection

from starlette.responses import Response

from machines.events.codec import KINDS
from machines.events.system import SystemEvent
from watchkeeper.explain.activity import ACTIVITY_KINDS
from watchkeeper.locales import N_
from watchkeeper.web.dashboard.page import Page

PAGE_SIZE = 50

_HOURS = ("1", "12", "24", "168")


def _kinds(*starts: str) -> set[str]:
    return {kind for kind in ACTIVITY_KINDS if kind.startswith(starts)}


TOPICS: dict[str, Collection[str] | None] = {
    N_("failures"): _kinds(
        *("turn.failed", "turn.lost", "failure.", "retry.", "resume.requested", "stall."),
        *("effect.failed", "brief.failed", "brief.postponed"),
    ),
    N_("handoffs"): _kinds("pressure.", "handoff.", "brief.", "hold.", "session.inherited", "session.reopened"),
    N_("stops"): _kinds("session.stopped", "person.stopped", "wait."),
    N_("models"): _kinds("model."),
    N_("compactions"): _kinds("compaction.", "host.compacted"),
    N_("notes"): _kinds("note."),
    N_("supervisor"): {name for name, kind in KINDS.items() if issubclass(kind, SystemEvent)},
    "everything": None,
}


def show(page: Page) -> Response:
    reader, topic, hours = page.reader, page.choice("topic", TOPICS), page.choice("hours", _HOURS)
    named = reader.resolve(typed) if (typed := page.query.get("session", "").strip()) else None
    choices = {*reader.sessions(limit=50, live_ends=True), *filter(None, [named and reader.session(named)])}
    records = list(
        reader.records(
            reader.chain(named) if named else None,
            kinds=TOPICS[topic] if topic else ACTIVITY_KINDS,
            since=page.now - int(hours) * 3_600_000 if hours else None,
            before=page.number("before"),
            limit=PAGE_SIZE + 1,
            newest_first=True,
        )
    )
    return page.render(
        "activity.html",
        records=records[:PAGE_SIZE],
        sessions={session: reader.session(session) for session in {record.session for record in records}},
        older=records[PAGE_SIZE - 1].id if records[PAGE_SIZE:] else None,
        choices=sorted(choices, key=lambda row: (-row.started_at, row.session)),  # an order that updates keep
        named=named,
        topics=TOPICS,
        periods=_HOURS,
    )
