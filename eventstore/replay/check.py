"""Proves a session's record: its inputs give the same decisions again, and its events give the stored projections."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from eventstore.reader import Reader
from eventstore.recording import Source
from eventstore.replay.steps import RecordedStep, steps_in
from machines.events.decisions import NoteMoved
from machines.events.inputs import Inherited, NoteWritten, PolicyAdopted
from machines.session.decide import DECIDER_VERSION, take_step
from machines.state import State
from machines.vocabulary import Event

_ROW_FIELDS = ("title", "phase", "root", "predecessor", "successor", "imported")


class Difference(Struct, frozen=True, kw_only=True):
    """`recorded` and `replayed` are plain JSON values, for showing side by side."""

    about: Literal["decision", "inheritance", "state", "notes"]
    event: int  # the input that was answered otherwise; for a projection, the session's last event
    recorded: Any
    replayed: Any
    decider: int = DECIDER_VERSION  # the version that made the record


class Verdict(Struct, frozen=True, kw_only=True):
    session: str
    # "changed": another version of the decider made the record, so the difference may well be meant.
    result: Literal["same", "changed", "diverged"]
    inputs: int
    decisions: int
    difference: Difference | None = None


def check(source: Source, session: str) -> Verdict:
    """The first real divergence; failing that, the first change of behaviour since an earlier decider."""
    checker = _Checker(source, session)
    checker.catch_up()
    found = checker.diverged
    if found is None and isinstance(source, Reader):
        found = _stored_state_differs(source, checker) or _notes_differ(source, checker)
    return Verdict(
        session=session,
        result="diverged" if found else "changed" if checker.changed else "same",
        inputs=checker.inputs,
        decisions=checker.decisions,
        difference=found or checker.changed,
    )


class _Checker:
    def __init__(self, source: Source, session: str) -> None:
        self.state = State(session=session)
        self.last_id = self.inputs = self.decisions = 0
        self.diverged: Difference | None = None
        self.changed: Difference | None = None
        self._source = source

    def catch_up(self) -> bool:
        """Check the steps that are new since the last call, and say if there were any."""
        start = self.last_id
        for step in steps_in(self._source.records(self.state.session, after=start)):
            self._check(step)
            self.last_id = step.records[-1].id
            self.inputs += 1
            self.decisions += len(step.decisions)
            if self.diverged:
                break
        return self.last_id > start

    def _check(self, step: RecordedStep) -> None:
        try:
            again = take_step(self.state, step.cause)
        except Exception as error:  # a fault of `decide` is a finding, to be shown beside the record
            self.state = step.applied_to(self.state)
            self._note("decision", step, step.decisions, {"error": f"{type(error).__name__}: {error}"})
            return
        if again.decisions == step.decisions:
            self.state = again.state
        else:
            self.state = step.applied_to(self.state)
            self._note("decision", step, step.decisions, again.decisions)
            return
        if again.inheritance and self.state.successor:
            first = next(self._source.records(self.state.successor, kinds=[Inherited], after=step.id, limit=1), None)
            inherited: list[Event] = [first.event] if first else []
            if inherited != [again.inheritance]:
                self._note("inheritance", step, inherited, [again.inheritance])

    def _note(self, about: Literal["decision", "inheritance"], step: RecordedStep, was: object, now: object) -> None:
        decider = self.state.in_force.decider or self._first_decider()
        found = Difference(about=about, event=step.id, recorded=plain(was), replayed=plain(now), decider=decider)
        if decider == DECIDER_VERSION:
            self.diverged = found
        else:
            self.changed = self.changed or found

    def _first_decider(self) -> int:
        """A stream may have events before its first policy, or only its predecessor's policy."""
        streams = filter(None, (self.state.session, self.state.predecessor))
        for record in (each for name in streams for each in self._source.records(name, kinds=[PolicyAdopted], limit=1)):
            if isinstance(record.event, PolicyAdopted):
                return record.event.decider
        return DECIDER_VERSION


def _stored_state_differs(reader: Reader, checker: _Checker) -> Difference | None:
    while True:
        stored, row = reader.state(checker.state.session), reader.session(checker.state.session)
        if not checker.catch_up() or checker.diverged:  # a running supervisor may have written meanwhile
            break
    rebuilt = checker.state
    pairs = [(name, getattr(stored, name, None), getattr(rebuilt, name)) for name in State.__struct_fields__]
    pairs += [(name, getattr(row, name, None), getattr(rebuilt, name)) for name in _ROW_FIELDS]
    unequal = [pair for pair in pairs if pair[1] != pair[2]]
    if checker.diverged or not unequal:
        return checker.diverged
    return Difference(
        about="state",
        event=checker.last_id,
        recorded=plain({name: was for name, was, _ in unequal}),
        replayed=plain({name: now for name, _, now in unequal}),
    )


def _notes_differ(reader: Reader, checker: _Checker) -> Difference | None:
    """Notes belong to the chain, so they are checked with its last session."""
    session = checker.state.session
    if checker.state.successor:
        return None
    rows = reader.notes(session)
    rebuilt: dict[str, dict[str, object]] = {}
    # A session that is reopened can be handed off again, so the chain may have branches.
    family = reader.query("SELECT id FROM sessions WHERE root = ?", (checker.state.root,))
    for record in reader.records([name for (name,) in family], kinds=[NoteWritten, NoteMoved]):
        match record.event:
            case NoteWritten(note=note, text=text) if note not in rebuilt:
                rebuilt[note] = {"text": text, "status": "pending", "reason": None}
            case NoteMoved(note=note, status=status, reason=reason) if note in rebuilt:
                rebuilt[note] |= {"status": status, "reason": reason}
    stored = {row.id: {"text": row.text, "status": row.status, "reason": row.reason} for row in rows}
    if stored == rebuilt or rows != reader.notes(session):
        return None
    return Difference(about="notes", event=checker.last_id, recorded=stored, replayed=rebuilt)


def plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
