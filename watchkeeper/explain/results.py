"""What a chain has to show, from the log alone: its last answer and the to-dos that are left."""

from eventstore.reader import Reader
from machines.events.inputs import TodosWritten
from machines.state import State

_LAST_ANSWER = """SELECT json_extract(body, '$.answer') AS answer FROM events
WHERE session = ? AND +kind IN ('turn.ended', 'turn.failed', 'session.seen') AND json_valid(body) AND answer != ''
ORDER BY id DESC LIMIT 1"""


def last_answer(reader: Reader, live_end: State) -> str | None:
    """The last that the model said in a turn that is over, masked as it was logged."""
    for session in reversed(live_end.sessions):
        for (answer,) in reader.query(_LAST_ANSWER, (session,)):
            return str(answer)
    return None


def open_todos(reader: Reader, live_end: State) -> tuple[str, ...]:
    if not live_end.chain.work.open_todos:
        return ()
    records = reader.records(live_end.sessions, kinds=[TodosWritten], limit=1, newest_first=True)
    lists = (record.event for record in records if isinstance(record.event, TodosWritten))
    return tuple(todo for written in lists for todo in (written.next, *written.later))
