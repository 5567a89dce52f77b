"""`steer` and `notes`."""

import stat
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from eventstore.errors import StorageError, UnknownSession
from watchkeeper.cli import api
from watchkeeper.cli.output import (
    complete_session,
    home_log,
    json_option,
    open_reader,
    print_json,
    print_json_lines,
    print_result,
    safe,
)
from watchkeeper.cli.times import local_time
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import short_id

if TYPE_CHECKING:
    from watchkeeper.explain.notes import Note

_CHUNK_BYTES = 2**20
_PROGRESS_FROM_BYTES = 5 * 2**20

_start_option = click.option("--start", is_flag=True, help="If the session is idle or stopped, start a turn with it.")
_wait_option = click.option("--wait", is_flag=True, help="Return when the model has read it; fail if it never will.")


def _complete_note(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    # Until the option has its value, click leaves SESSION among the unparsed words.
    session = ctx.params.get("session") or "".join(ctx.args[:1])
    with suppress(StorageError, UnknownSession), home_log() as reader:
        return [note.id for note in reader.notes(reader.resolve(session)) if note.id.startswith(typed)]
    return []


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("text", default="")
@click.option("--file", "files", multiple=True, type=click.Path(readable=False, path_type=Path), metavar="F",
              help="Attach an image or any other file. May be repeated.")  # fmt: skip
@_start_option
@_wait_option
@json_option
def steer(session: str, text: str, files: tuple[Path, ...], start: bool, wait: bool, as_json: bool) -> None:
    """Send SESSION a note that corrects its running task (- reads standard input), and print the note's id.

    \b
    Examples:
      watchkeeper steer 3f2a "Keep the old API as it is"
      watchkeeper steer 3f2a "The button should look like this" --file mockup.png --wait
      git diff | watchkeeper steer 3f2a -
    """
    text = api.text_argument(text)
    try:
        session = api.named(session)
        sizes = [_size_of(path) for path in files]
        attachments = [_upload(path, size) for path, size in zip(files, sizes, strict=True)]
        row = api.call("POST", _notes_path(session), {"text": text, "attachments": attachments, "start": start})
    except (UserError, UnknownSession, StorageError) as error:
        raise UserError(_with_text(str(error), text)) from error
    _follow(row, wait, as_json)


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.option("--cancel", metavar="ID", shell_complete=_complete_note, help="Withdraw a note that is not yet read.")
@click.option("--resend", metavar="ID", shell_complete=_complete_note, help="Send a note again, with its attachments.")
@_start_option
@_wait_option
@json_option
def notes(session: str, cancel: str | None, resend: str | None, start: bool, wait: bool, as_json: bool) -> None:
    """List the steering notes of SESSION's chain, oldest first.

    \b
    Examples:
      watchkeeper notes 3f2a
      watchkeeper notes 3f2a --cancel wk-91c4
      watchkeeper notes 3f2a --resend wk-91c4 --start
    """
    from watchkeeper.explain.notes import notes_of  # `steer` has no need to load the log's reader

    if cancel is not None and resend is not None:
        raise UserError("Give only one of --cancel and --resend.")
    if (start or wait) and resend is None:
        raise UserError("--start and --wait go with --resend.")
    reader = open_reader()
    session = reader.resolve(session)
    if cancel is not None:
        row = api.call("POST", f"{_notes_path(session, cancel)}/cancel")
        later = "It is in the session's inbox, and is withdrawn when its host answers, unless the model reads it first."
        print_result(row, as_json, "Cancelled." if row["status"] == "cancelled" else later)
    elif resend is not None:
        _follow(api.call("POST", f"{_notes_path(session, resend)}/resend", {"start": start}), wait, as_json)
    elif as_json:
        print_json_lines(notes_of(reader, session))
    else:
        click.echo("\n".join(map(_described, notes_of(reader, session))) or "This chain has no notes.")


def _notes_path(session: str, note: str | None = None) -> str:
    path = f"{api.session_path(session)}/notes"
    return path if note is None else f"{path}/{quote(note.strip(), safe='')}"


def _size_of(path: Path) -> int:
    from watchkeeper.notes.checks import MAX_FILE_BYTES, file_too_large

    try:
        found = path.stat()
    except OSError as error:
        raise UserError(f"Cannot attach {path}: {error.strerror}.") from error
    if not stat.S_ISREG(found.st_mode):
        raise UserError(f"Cannot attach {path}: it is not a regular file.")
    if found.st_size > MAX_FILE_BYTES:
        raise UserError(file_too_large(path.name))
    return found.st_size


def _upload(path: Path, size: int) -> Any:
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if size >= _PROGRESS_FROM_BYTES:
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import wrap_file

                bar = wrap_file(file, size, description=escape(safe(path.name)), console=Console(stderr=True))
                file = stack.enter_context(bar)  # type: ignore[arg-type]
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            return api.call("POST", "/api/attachments", content=chunks, params={"name": path.name})
    except OSError as error:
        raise UserError(f"Cannot attach {path}: {error.strerror}.") from error


def _follow(note: Any, wait: bool, as_json: bool) -> None:
    session, note_id = note["session"], note["id"]
    if not as_json:
        click.echo(note_id)
    if wait:
        try:
            note = api.call("GET", f"{_notes_path(session, note_id)}/wait", timeout=None)
        except UserError as error:
            raise UserError(f"Note {note_id} is kept, but the wait ended. {error}") from error
    if as_json:
        print_json(note)
    if note["status"] == "refused":
        raise UserError(_with_text(f"The note was refused: {note['reason'].removesuffix('.')}.", note["text"]))
    if note["status"] == "cancelled":
        raise UserError("The note was cancelled before it was read.")
    if note["status"] == "unread":
        way = f"watchkeeper notes {short_id(session)} --resend {note_id} --start"
        sentence = f"The note is kept as unread, because {note['reason']}. To start a turn with it, run: {way}"
        if wait:
            raise UserError(sentence)
        click.echo(safe(sentence), err=True)


def _with_text(problem: str, text: str) -> str:
    return f"{problem}\n\nYour note was:\n{text}" if text.strip() else problem


def _described(note: "Note") -> str:
    lines = [f"{note.id}  {local_time(note.written_at)}  {note.status}" + (f" ({note.reason})" if note.reason else "")]
    lines += [f"    {line}" for line in note.text.splitlines()]
    lines += [f"    attached: {file.name}" for file in note.attachments]
    return "\n".join(safe(line.expandtabs()) for line in lines)
