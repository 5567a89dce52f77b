"""The note machine: each steering note's way to the model. The first row that fits moves it, until none does."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from machines.chain import Note
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain
from machines.inbox import is_answer
from machines.session.step import Step
from machines.state import State
from machines.turn import Holding, Resting
from machines.vocabulary import ON_ITS_WAY, Message, NoteStatus, Reason

FOLDS = Folds()

# False if the row does not apply. A reason goes into the log.
Guard = Callable[[Step, Note], bool | Reason | None]


def _in_history(step: Step, note: Note) -> bool:
    match step.cause:
        case i.MessageRead(message=read):
            return read == note.message.id
        case i.InboxSet(read=several):
            return note.message.id in several
    return False


def _refused(step: Step, note: Note) -> Reason | None:
    match step.cause:
        case i.NoteWritten(note=written, refusal=refusal) if written == note.message.id:
            successor = step.state.successor if step.state.phase == "handed-off" else None
            return refusal or (Reason(code="handed-off", values=(successor,)) if successor else None)
        case i.InboxSet(refused=refused):
            return refused.get(note.message.id)
        case i.EffectFailed(reason=error) if is_answer(step):
            offered = note.message.id in step.before.inbox.declared.messages and not step.before.inbox.declared.wake
            return Reason(code="host-refused", text=error) if offered and note.status == "pending" else None
    return None


def _deleted_by_person(step: Step, note: Note) -> Reason | None:
    deleted = isinstance(step.cause, i.MessageRemoved) and step.cause.message == note.message.id
    return Reason(code="deleted") if deleted else None


def _cancel_asked(_: Step, note: Note) -> bool:
    return note.cancelling


def _out_of_inbox(step: Step, note: Note) -> bool:
    inbox = step.state.inbox
    return is_answer(step) and inbox.status == "set" and note.message.id not in inbox.declared.messages


def _withdrawn_as_asked(step: Step, note: Note) -> bool:
    return note.cancelling and is_answer(step) and note.message.id not in step.state.inbox.declared.messages


def _placed(step: Step, note: Note) -> bool:
    cause = step.cause
    placed = isinstance(cause, i.InboxSet) and note.message.id in cause.waiting + cause.claimed
    return placed and note.message.id in step.state.inbox.declared.messages


def _nobody_will_read(step: Step, note: Note) -> Reason | None:
    state = step.state
    # It was for the turn that has completed, and not for one that something relayed here begins.
    outrun = isinstance(step.cause, i.TurnEnded) and state.turn.ending == "completed" and state.chain.arrivals
    if note.cancelling or (state.working and not (outrun and not state.handoff)):
        return None
    just_written = isinstance(step.cause, i.NoteWritten)
    if state.standing_stop:
        return Reason(code="session-is-stopped" if just_written else "session-stopped")
    return Reason(code="session-is-idle" if just_written else "person-stopped" if state.halted else "turn-ended")


def _resumed(step: Step, note: Note) -> bool:
    return note.awaits_resume and step.state.working


class Row(NamedTuple):
    sources: tuple[NoteStatus, ...]
    guard: Guard
    target: NoteStatus


TABLE = (
    Row(("pending", "delivered", "unread", "cancelled"), _in_history, "read"),  # it outranks whatever we believed
    Row(("pending", "delivered"), _refused, "refused"),
    Row(("pending", "delivered", "unread"), _deleted_by_person, "cancelled"),
    Row(("pending", "unread", "refused"), _cancel_asked, "cancelled"),
    Row(("delivered",), _withdrawn_as_asked, "cancelled"),
    Row(ON_ITS_WAY, _nobody_will_read, "unread"),  # it leaves the inbox, so that it cannot turn up in a later task
    Row(("unread",), _resumed, "pending"),
    Row(("delivered",), _out_of_inbox, "pending"),
    Row(("pending",), _placed, "delivered"),
)


def advance(step: Step) -> None:
    for note_id in [note.message.id for note in step.state.chain.notes]:
        moves = 0
        while (note := find(step.state, note_id)) and _move(step, note):
            if (moves := moves + 1) > len(TABLE):  # a bug must stop one session, and not hang them all
                raise RuntimeError(f"Note rows go round in {note.status!r}")
        if not moves and isinstance(step.cause, i.NoteWritten) and step.cause.note == note_id:
            step.emit(d.NoteMoved(note=note_id, status="pending"))


def _move(step: Step, note: Note) -> bool:
    for row in TABLE:
        if note.status in row.sources and (why := row.guard(step, note)):
            awaits = row.target == "unread" and step.state.standing_stop is not None
            reason = why if isinstance(why, Reason) else None
            late = row.target == "refused" and not isinstance(step.cause, i.NoteWritten)
            moved = d.NoteMoved(note=note.message.id, status=row.target, reason=reason, awaits_resume=awaits, late=late)
            step.emit(moved)
            step.rows.append(row)
            return True
    return False


def find(state: State, note_id: str) -> Note | None:
    return next((note for note in state.chain.notes if note.message.id == note_id), None)


def open_notes(state: State) -> set[str]:
    """Those that can be cancelled: on their way, unread, or refused after they were accepted."""
    return {note.message.id for note in state.chain.notes if note.status != "cancelled"}


def _changed(state: State, ids: tuple[str, ...], **changes: Any) -> State:
    notes = (replace(each, **changes) if each.message.id in ids else each for each in state.chain.notes)
    return in_chain(state, notes=tuple(notes))


@FOLDS.on(i.NoteWritten)
def _written(state: State, written: i.NoteWritten) -> State:
    message = Message(id=written.note, kind="note", text=written.text, attachments=written.attachments)
    return in_chain(state, notes=(*state.chain.notes, Note(message=message)))


@FOLDS.on(i.NoteCancelAsked)
def _cancel_wanted(state: State, asked: i.NoteCancelAsked) -> State:
    return _changed(state, (asked.note,), cancelling=True)


@FOLDS.on(d.NoteMoved)
def _moved(state: State, moved: d.NoteMoved) -> State:
    if moved.status == "read" or (moved.status == "refused" and not moved.late):
        return in_chain(state, notes=tuple(each for each in state.chain.notes if each.message.id != moved.note))
    return _changed(state, (moved.note,), status=moved.status, awaits_resume=moved.awaits_resume)


@FOLDS.on(i.InboxSet)
def _inbox_set(state: State, outcome: i.InboxSet) -> State:
    """A cancelled note is kept only until it is surely out."""
    if not isinstance(state.turn, Holding | Resting):  # or else the step does not run, and puts back what it took
        state = _changed(state, outcome.claimed, cancelling=False)
    if state.inbox.status != "set":
        return state
    notes = (note for note in state.chain.notes if note.status != "cancelled" or note.message.id in outcome.read)
    return in_chain(state, notes=tuple(notes))
