"""The routes behind `steer`, `notes` and the box in DSH's page."""

import secrets
from contextlib import suppress
from typing import Annotated

import anyio
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from actors.host import HostError, HostUnavailable, SessionFacts
from actors.supervisor import CommandDeclined, Supervisor
from eventstore.errors import Phrase
from machines.events.inputs import NoteCancelAsked, NoteWritten
from machines.notes import find, open_notes
from machines.vocabulary import ON_ITS_WAY, OUR_PREFIX
from watchkeeper.errors import UserError
from watchkeeper.explain.notes import Note, notes_of
from watchkeeper.explain.reasons import reason_text
from watchkeeper.notes.attachments import Attachments, TooLarge
from watchkeeper.notes.checks import MAX_FILES, refusal, too_many_files
from watchkeeper.roster import Roster
from watchkeeper.web.context import (
    HOST_ANSWER_S,
    Body,
    body_of,
    home_of,
    hosts_of,
    json_response,
    say_of,
    session_of,
    session_to_act_on,
    supervisor_of,
)

_being_written: dict[str, anyio.Event] = {}


class _Upload(Struct, frozen=True):
    digest: str
    name: str


class _Resend(Body, frozen=True):
    start: bool = False
    id: Annotated[str, Meta(pattern=rf"^{OUR_PREFIX}[A-Za-z0-9_-]{{4,64}}\Z")] | None = None


class _Note(_Resend, frozen=True):
    text: str = ""
    attachments: tuple[_Upload, ...] = ()


def _store(request: Request) -> Attachments:
    return Attachments(home_of(request).attachments)


def _notes(request: Request, session: str) -> list[Note]:
    return notes_of(supervisor_of(request).log.reader, session, say_of(request))


async def upload(request: Request) -> Response:
    name, size = request.query_params.get("name", ""), int(request.headers.get("content-length", 0))
    try:
        return json_response(await _store(request).store(request.stream(), name, size))
    except TooLarge as error:
        raise HTTPException(413, say_of(request).again(error)) from error


async def download(request: Request) -> Response:
    store, digest = _store(request), request.path_params["digest"]
    path = store.path(digest)
    if path is None:
        raise HTTPException(404, "There is no such attachment.")
    image_type = (await store.inspect(digest, digest)).attachment.image_type
    # Anything but a known kind of image is only ever a download, so an uploaded page cannot run.
    if image_type is None:
        return FileResponse(path, media_type="application/octet-stream", filename=digest)
    return FileResponse(path, media_type=image_type)


async def list_notes(request: Request) -> Response:
    return json_response(_notes(request, session_of(request)))


async def write(request: Request) -> Response:
    note = await body_of(request, _Note)
    return json_response(await _write_once(request, await session_to_act_on(request), note))


async def resend(request: Request) -> Response:
    body, supervisor = await body_of(request, _Resend), supervisor_of(request)
    session, old = _named_note(request)
    if old.status in ON_ITS_WAY:
        raise HTTPException(409, Phrase("Note {note} is still on its way, so it was not sent again.", note=old.id))
    if _is_open(supervisor, session, old.id):  # or it would still need the person, and a resume might deliver both
        with suppress(CommandDeclined):
            await supervisor.tell_chain(session, NoteCancelAsked(at=supervisor.now(), note=old.id))
    files = tuple(_Upload(file.digest, file.name) for file in supervisor.secrets_of(session).reveal(old.attachments))
    again = _Note(start=body.start, id=body.id, text=old.text, attachments=files)
    return json_response(await _write_once(request, session, again))


async def cancel(request: Request) -> Response:
    """A note that is still `delivered` in the answer is withdrawn when the host is back."""
    supervisor = supervisor_of(request)
    session, note = _named_note(request)
    if _is_open(supervisor, session, note.id):
        with suppress(CommandDeclined):  # it was read just now
            await supervisor.tell_chain(session, NoteCancelAsked(at=supervisor.now(), note=note.id))
    elif note.status == "refused":
        raise HTTPException(409, Phrase("Note {note} was refused, so there is nothing to cancel.", note=note.id))
    answered = False
    with anyio.move_on_after(HOST_ANSWER_S if supervisor.reaches(supervisor.live_end(session)) else 0):
        await supervisor.until(lambda: not _is_being_withdrawn(supervisor, session, note.id))
        answered = True
    _, note = _named_note(request)
    if note.status == "read" or (answered and note.status == "delivered"):
        raise HTTPException(409, Phrase("It is too late to cancel note {note}: the model has it.", note=note.id))
    return json_response(note)


async def wait(request: Request) -> Response:
    """Answers when the note is no longer on its way, however that ended."""
    supervisor = supervisor_of(request)
    session, note = _named_note(request)
    await supervisor.until(lambda: not _is_on_its_way(supervisor, session, note.id))
    return json_response(_named_note(request)[1])


async def _write_once(request: Request, session: str, note: _Note) -> Note:
    """A sender that got no answer may repeat its request, even while the first is being handled."""
    supervisor, note_id = supervisor_of(request), note.id or OUR_PREFIX + secrets.token_hex(8)
    while earlier := _being_written.get(note_id):
        await earlier.wait()
    _being_written[note_id] = anyio.Event()
    try:
        if not supervisor.log.reader.query("SELECT 1 FROM notes WHERE id = ?", (note_id,)):
            await _write(request, session, note_id, note)
    finally:
        _being_written.pop(note_id).set()
    row = next((row for row in _notes(request, session) if row.id == note_id), None)
    reveal = supervisor.secrets_of(session).reveal
    if row is None or reveal(row.text) != reveal(note.text):
        raise HTTPException(409, f"The id {note_id} belongs to another note.")
    return row


async def _write(request: Request, session: str, note_id: str, note: _Note) -> None:
    supervisor = supervisor_of(request)
    if len(note.attachments) > MAX_FILES:
        raise UserError(reason_text(too_many_files(len(note.attachments)), say_of(request)))
    files = [await _store(request).inspect(file.digest, file.name) for file in note.attachments]
    has_images = any(file.attachment.image_type for file in files)
    facts = await _facts(hosts_of(request), supervisor.live_end(session)) if has_images else None
    written = NoteWritten(
        at=supervisor.now(),
        note=note_id,
        text=note.text,
        attachments=tuple(file.attachment for file in files),
        start=note.start,
        refusal=refusal(note.text, files, facts),
    )
    await supervisor.tell_chain(session, written)


async def _facts(hosts: Roster, session: str) -> SessionFacts | None:
    with anyio.move_on_after(HOST_ANSWER_S), suppress(HostUnavailable, HostError):
        return await hosts.of(session).facts(session)
    return None


def _named_note(request: Request) -> tuple[str, Note]:
    """The path's {note} may be an id or a unique start of one."""
    session, typed = session_of(request), request.path_params["note"]
    rows = _notes(request, session)
    found = [row for row in rows if row.id == typed] or [
        r for r in rows if r.id.startswith((typed, OUR_PREFIX + typed))
    ]
    if len(found) != 1:
        problem = f"{len(found)} notes have an id that starts with" if found else "No note of this chain has the id"
        raise HTTPException(404, f'{problem} "{typed}". `watchkeeper notes` lists them.')
    return session, found[0]


def _is_open(supervisor: Supervisor, session: str, note_id: str) -> bool:
    state = supervisor.live_state(session)
    return state is not None and note_id in open_notes(state)


def _is_on_its_way(supervisor: Supervisor, session: str, note_id: str) -> bool:
    state = supervisor.live_state(session)
    return state is not None and any(n.message.id == note_id and n.status in ON_ITS_WAY for n in state.chain.notes)


def _is_being_withdrawn(supervisor: Supervisor, session: str, note_id: str) -> bool:
    state = supervisor.live_state(session)
    note = find(state, note_id) if state else None
    return state is not None and note is not None and note.cancelling and state.inbox.status != "set"


_NOTES = "/api/sessions/{session}/notes"
routes = [
    Route("/api/attachments", upload, methods=["POST"]),
    Route("/api/attachments/{digest}", download),
    Route(_NOTES, list_notes),
    Route(_NOTES, write, methods=["POST"]),
    Route(f"{_NOTES}/{{note}}/cancel", cancel, methods=["POST"]),
    Route(f"{_NOTES}/{{note}}/resend", resend, methods=["POST"]),
    Route(f"{_NOTES}/{{note}}/wait", wait),
]
