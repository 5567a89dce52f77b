"""One session: its chart, its state at any event, the why, the brief and the notes."""

import re
from typing import NamedTuple

from starlette.responses import Response, StreamingResponse

from eventstore.errors import UnknownSession
from eventstore.reader import Record
from eventstore.replay.steps import state_at
from machines.events.inputs import BriefWritten, Inherited
from machines.notes import open_notes
from machines.state import State
from watchkeeper.explain.activity import ACTIVITY_KINDS
from watchkeeper.explain.notes import notes_of
from watchkeeper.explain.status import Status, status_of
from watchkeeper.explain.why import explain
from watchkeeper.privacy.export import Export
from watchkeeper.privacy.known_secrets import known_in
from watchkeeper.web.dashboard.chart import Chart
from watchkeeper.web.dashboard.page import Page
from watchkeeper.web.dock import actions_of

_RECENT = 12
_NOTES_SHOWN = 20


class Moment(NamedTuple):
    """Where the scrubber stands."""

    record: Record
    number: int  # among the session's events, from 1
    of: int
    status: Status
    chosen: bool  # otherwise it follows the latest event


def show(page: Page) -> Response:
    reader, session = page.reader, page.reader.resolve(page.named["session"])
    chosen = _chosen(page, session)
    # Evidence may lie elsewhere in the chain, and then that session is the one to show.
    session = chosen.session if chosen else session
    state, row = reader.state(session), reader.session(session)
    if state is None or row is None:
        raise UnknownSession(page.say("That session has just been forgotten."))
    page.say = page.say.of(state.host)
    status, live_end = status_of(state, page.now, page.say), reader.state(reader.live_end(session)) or state
    return page.render(
        "session.html",
        state=state,
        status=status,
        with_hosts=page.names_hosts([status]),
        actions=() if state.imported else actions_of(state, page.now),
        live_end=live_end,
        open_notes=open_notes(live_end),
        chain=[link for each in reader.chain(session) if (link := reader.session(each))],
        chart=Chart(reader, state, row.started_at, page.now if status.working else row.updated_at),
        moment=_moment(page, state, status, chosen),
        why=explain(reader, session, chosen.id if chosen else None, say=page.say),
        written=next(reader.records(session, kinds=[BriefWritten], limit=1, newest_first=True), None)
        if state.successor or state.handoff
        else None,
        inherited=next(reader.records(session, kinds=[Inherited], limit=1), None) if state.predecessor else None,
        notes=notes_of(reader, session, page.say)[: -_NOTES_SHOWN - 1 : -1],
        recent=list(reader.records(session, kinds=ACTIVITY_KINDS, limit=_RECENT, newest_first=True)),
    )


def export(page: Page) -> Response:
    session, redact = page.reader.resolve(page.named["session"]), bool(page.number("redact"))
    name = re.sub(r"[^A-Za-z0-9-]", "_", session) + ("-redacted" if redact else "")
    known = known_in(page.home, page.reader.chain(session)[0])
    exported = Export(page.reader, session, redact=redact, known=known)
    for _ in page.reader.records(exported.sessions):  # once a download has begun, it cannot say that one is damaged
        pass
    return StreamingResponse(
        page.streamed(exported.parts()),
        media_type="application/x-ndjson",
        headers={"content-disposition": f'attachment; filename="{name}.jsonl"'},
    )


def _chosen(page: Page, session: str) -> Record | None:
    """`event` is an id in the log, and `n` a place among the session's events."""
    reader, event = page.reader, page.number("event")
    if number := page.number("n"):
        rows = reader.query(
            "SELECT id FROM events WHERE session = ? ORDER BY id LIMIT 1 OFFSET ?", (session, number - 1)
        )
        return reader.record(rows[0][0]) if rows else None
    if event is None:
        return None
    record = reader.record(event)
    if record is None or record.session not in reader.chain(session):
        raise UnknownSession(page.say("This chain has no event {event}.", event=event))
    return record


def _moment(page: Page, state: State, status: Status, chosen: Record | None) -> Moment:
    reader = page.reader
    record = chosen or next(reader.records(state.session, limit=1, newest_first=True))
    ((number, total),) = reader.query(
        "SELECT count(*) FILTER (WHERE id <= ?), count(*) FROM events WHERE session = ?", (record.id, state.session)
    )
    if chosen:
        status = status_of(state_at(reader, state.session, record.id), record.at, page.say)
    return Moment(record, number, total, status, chosen is not None)
