"""What the watcher has missed of one session, from the part of its log that the plugin reads for us."""

from msgspec.structs import replace

from actors.clock import local_zone
from machines.events.inputs import (
    Observation,
    Rejoined,
    RequestOpened,
    SessionSeen,
    TurnFailed,
)
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.requests import Asked
from watchkeeper.hosts.dsh.translate import Cursor, Translator
from watchkeeper.hosts.dsh.usage import Call
from watchkeeper.hosts.dsh.work import left_running
from watchkeeper.hosts.first_contact import introduction
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.requests import id_for
from watchkeeper.hosts.shapes import Json


class _Tip(Wire, frozen=True):
    seq: int
    time: int


class Past(Wire, frozen=True):
    events: list[SessionEvent]
    unseen: int
    tip: _Tip | None = None  # None: DSH has no such session
    directory: str = ""
    subagent: bool = False
    predecessor: str | None = None
    unwatched: bool = False  # its last turn is news, whatever the clock said
    successor: str | None = None
    model: str | None = None  # of a turn that runs
    running: Json = {}  # noqa: RUF012
    calls: tuple[Call, ...] = ()
    requests: tuple[Asked, ...] = ()


def catch_up(past: Past, cursor: Cursor | None, since: int | None, now: int) -> tuple[Translator, list[Observation]]:
    """A translator that is ready for the next event, and what to report. `since` is the watcher's `watched_until`."""
    translator = Translator(past.directory, zone=local_zone(), last_call=cursor.call if cursor else 0)
    if past.subagent:
        return translator, []
    missed: list[Observation] = []
    for index, event in enumerate(past.events, 1):
        waited = translator.waiting_on
        found = translator.feed(event, late=True)
        if waited and _ends_crashed_turn(found):  # DSH dates that at the question, and the wait would vanish
            found = [replace(found[0], at=past.events[index].time if index < len(past.events) else now)]
        if event.type == "session/end-seed":  # all so far was the session's that this one was forked from
            missed.clear()
        elif cursor is None or _is_news(event, found, past.unseen, cursor):
            missed += found
    if cursor is None and past.tip:
        seen = SessionSeen(at=now, title=translator.title, directory=past.directory, answer=translator.answer)
        missed = introduction(seen, missed, since, left_undone=past.unwatched)
    translator.place = (past.tip.seq, past.tip.time) if past.tip else None
    for call in past.calls:
        missed += translator.count(call, late=True)
    rejoined = replace(_rejoined(translator, past, now), person_waits=cursor is not None and translator.person_waits)
    return translator, [*missed, *_open_requests(past, now), rejoined]


def introduce_again(translator: Translator, past: Past, now: int) -> list[Observation]:
    """A session that the watcher has forgotten during this connection. Its past stays forgotten."""
    if not past.tip:
        return []
    seen = SessionSeen(at=now, title=translator.title, directory=past.directory)
    return [seen, *_open_requests(past, now), _rejoined(translator, past, now)]


def _open_requests(past: Past, now: int) -> list[RequestOpened]:
    return [RequestOpened(at=now, request=each.request(), late=True) for each in past.requests]


def _rejoined(translator: Translator, past: Past, now: int) -> Rejoined:
    return Rejoined(
        at=now,
        cursor=translator.cursor_at(*translator.place) if translator.place else None,
        turn=translator.turn,
        turn_open=translator.turn_open,
        waiting_on=translator.waiting_on,
        requests=tuple(id_for(each.key) for each in past.requests),
        ending=translator.ending,
        model=past.model,
        successor=past.successor,
        running=left_running(past.running),
    )


def _ends_crashed_turn(found: list[Observation]) -> bool:
    return any(isinstance(each, TurnFailed) and each.failure.code == "INTERRUPTED" for each in found)


def _is_news(event: SessionEvent, found: list[Observation], unseen: int, cursor: Cursor) -> bool:
    """DSH writes a crashed turn's end afterwards, with an old time and perhaps a seq that we have seen."""
    return event.data["turn"] > cursor.ended_turn if _ends_crashed_turn(found) else event.seq >= unseen
