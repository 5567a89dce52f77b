"""What the dock in DSH's page shows of one session, as a stream of server-sent events."""

from collections.abc import AsyncIterator
from typing import Literal

import anyio
import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from actors.supervisor import Supervisor
from machines.events.decisions import Declined
from machines.events.inputs import HandoffAsked
from machines.meter import on_model
from machines.notes import open_notes
from machines.outcome import RESUMABLE, shortfall
from machines.policy.handoff_point import hands_off_at_point, limit_of
from machines.session.decide import decide
from machines.state import State
from machines.vocabulary import Attachment, Model, NoteStatus
from watchkeeper.explain import notes as explained
from watchkeeper.explain.checks import set_sentence
from watchkeeper.explain.line import Line, line_of
from watchkeeper.explain.messages import predecessor_title
from watchkeeper.explain.reasons import reason_text
from watchkeeper.locales import Say
from watchkeeper.notes.checks import MAX_FILE_BYTES, MAX_FILES, file_too_large, too_many_files
from watchkeeper.web.context import say_of, supervisor_of

Action = Literal["handoff", "retry-handoff", "cancel-handoff", "retry-now", "resume"]

HISTORY_LENGTH = 20
_COALESCE_S = 0.1
_BEAT_S = 1  # the page takes a silent stream for a frozen supervisor
_YELLOW_FROM, _RED_FROM = 0.7, 0.9  # of the handoff point


class Band(Struct, frozen=True):
    colour: Literal["green", "yellow", "red"]
    from_tokens: int


class Meter(Struct, frozen=True):
    used_tokens: int | None = None
    window_tokens: int | None = None
    handoff_tokens: int | None = None
    bands: tuple[Band, ...] = ()
    auto_handoff: bool = False


class Earlier(Struct, frozen=True):
    session: str
    title: str


class Wanted(Struct, frozen=True):
    """The chain's check."""

    command: str
    keep_going: bool
    text: str


class View(Struct, frozen=True, kw_only=True):
    line: Line
    watched: bool = False
    working: bool = False
    meter: Meter = Meter()
    actions: tuple[Action, ...] = ()
    check: Wanted | None = None
    predecessor: Earlier | None = None
    successor: str | None = None  # the chain's live end, if that is another session
    chain: tuple[str, ...]  # the sessions that share this one's draft: all that lead to the live end, and that


class Note(Struct, frozen=True):
    id: str
    text: str
    attachments: tuple[Attachment, ...]
    status: NoteStatus
    reason: str
    cancellable: bool


def bands_of(point: int) -> tuple[Band, ...]:
    return Band("green", 0), Band("yellow", round(point * _YELLOW_FROM)), Band("red", round(point * _RED_FROM))


def meter_of(state: State) -> Meter:
    """The colours lead up to whatever ends this context: the handoff, or else the host's compaction or the window."""
    limit, capacity, auto = limit_of(state), state.meter.capacity, hands_off_at_point(state)
    point = limit.tokens if limit else None
    end = point if point and auto else capacity.compaction_point or capacity.window
    return Meter(state.meter.used_tokens or None, capacity.window, point, bands_of(end) if end else (), auto)


def actions_of(state: State, now: int) -> tuple[Action, ...]:
    if state.handoff:
        return ("cancel-handoff",)
    if state.stop and state.stop.reason == "handoff-failed":
        return ("retry-handoff",)
    actions: list[Action] = []
    if state.stop or shortfall(state) in RESUMABLE or (state.chain.paused and state.phase != "handed-off"):
        actions.append("resume")
    elif state.retry and not state.paused:
        actions.append("retry-now")
    # Deciding is pure, so the machine can be asked what it would say.
    if not any(isinstance(decision, Declined) for decision in decide(state, HandoffAsked(at=now))):
        actions.append("handoff")
    return tuple(actions)


def view_of(supervisor: Supervisor, session: str, model: Model, say: Say) -> View:
    state, now = supervisor.state(session), supervisor.now()
    if state is None or state.imported:
        return View(line=Line("unwatched", say("not watched yet")), actions=("handoff",), chain=(session,))
    live_end, broken = supervisor.live_end(session), supervisor.storage_error
    chain, say = (supervisor.state(live_end) or state).chain, say.of(state.host)
    check = chain.check
    return View(
        line=Line("storage", say("cannot write the log"), "error", detail=str(broken))
        if broken
        else line_of(state, say),
        watched=True,
        working=state.working,
        meter=meter_of(on_model(state, model, supervisor.host(state.host).capacity_of(model))),
        actions=actions_of(state, now),
        check=Wanted(check.command, check.keep_going, set_sentence(check, say)) if check.is_set else None,
        predecessor=Earlier(state.predecessor, predecessor_title(state)) if state.predecessor else None,
        successor=live_end if live_end != session else None,
        chain=(*(old for old in chain.earlier if supervisor.live_end(old) == live_end), live_end),
    )


def history_of(rows: list[explained.Note], live_end: State | None) -> list[Note]:
    """The latest notes, and all that are on their way or wait for the person. Oldest first."""
    still_open = open_notes(live_end) if live_end else ()
    return [
        Note(row.id, row.text, row.attachments, row.status, row.reason, row.id in still_open)
        for place, row in enumerate(rows)
        if place >= len(rows) - HISTORY_LENGTH or row.id in still_open
    ]


def _event(name: str, value: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), msgspec.json.encode(value))


def _version(supervisor: Supervisor) -> tuple[int, bool]:
    return supervisor.last_id, bool(supervisor.storage_error)


async def _changes_by(deadline: float, supervisor: Supervisor, version: tuple[int, bool]) -> bool:
    with anyio.CancelScope(deadline=deadline):
        await supervisor.until(lambda: _version(supervisor) != version)
    return anyio.current_time() < deadline


async def _events(supervisor: Supervisor, session: str, model: Model, say: Say) -> AsyncIterator[bytes]:
    # The page refuses such files with these words, since a browser reads no answer until it has sent the whole upload.
    limits = {
        "file_bytes": MAX_FILE_BYTES,
        "file_too_large": say.again(file_too_large("{name}")),
        "files": MAX_FILES,
        "too_many_files": reason_text(too_many_files(MAX_FILES + 1), say),
    }
    yield _event("hello", {"now": supervisor.now(), "limits": limits})
    sent: dict[str, object] = {}
    seen: object = None
    beat_at = anyio.current_time() + _BEAT_S
    while True:
        version = _version(supervisor)
        states = supervisor.state(session), supervisor.live_state(session), version[1]
        if states != seen:
            seen = states
            notes = history_of(explained.notes_of(supervisor.log.reader, session, say), states[1])
            parts = {"notes": notes, "view": view_of(supervisor, session, model, say)}
            for name, part in parts.items():
                if sent.get(name) != part:
                    yield _event(name, part)
            sent = parts
        await anyio.sleep(_COALESCE_S)
        while not await _changes_by(beat_at, supervisor, version):
            yield _event("beat", None)
            beat_at = anyio.current_time() + _BEAT_S


async def stream(request: Request) -> Response:
    """The path has DSH's exact id, which the log may not know yet."""
    model = request.query_params.get("model", "")
    events = _events(supervisor_of(request), request.path_params["session"], model, say_of(request))
    return StreamingResponse(events, media_type="text/event-stream")


routes = [Route("/api/sessions/{session}/dock", stream)]
