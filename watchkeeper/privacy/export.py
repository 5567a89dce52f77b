"""A chain as it may leave this machine. It is read and written a few events at a time, however long it is."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from eventstore.errors import StorageError
from eventstore.reader import Record
from eventstore.recording import Recording, Source, recording_lines
from machines.chain import Loop
from machines.events.inputs import SessionSeen, StepAsked, SubagentAsked, TurnEnded, TurnFailed
from machines.work import Work
from watchkeeper.privacy.masking import Known
from watchkeeper.privacy.scrubbing import LEFT_OUT, Scrubber

_LINES_IN_A_PART = 500


class Export:
    """The session's whole chain as it stands now, with its secrets masked. `redact` removes all conversation text."""

    def __init__(self, source: Source, session: str, *, redact: bool = False, known: Sequence[Known] = ()) -> None:
        self._source, self._known = source, known
        self._end = source.last_id() + 1
        self.redacted = redact or (isinstance(source, Recording) and source.redacted)
        self.sessions = source.chain(session)
        self.events = source.count(self.sessions, self._end)

    def records(self) -> Iterator[Record]:
        scrub, left = _ExportScrubber(redact=self.redacted, known=self._known), self.events
        for event_id, session, at, cause, event in self._source.records(self.sessions, before=self._end):
            left -= 1
            yield Record(event_id, session, at, cause, scrub(event))
        if left:
            raise StorageError("The chain was forgotten while it was being exported.")

    def parts(self) -> Iterator[bytes]:
        """Of the file, in whole lines."""
        lines = recording_lines(self.records(), self.events, redacted=self.redacted)
        while part := b"".join(islice(lines, _LINES_IN_A_PART)):
            yield part


class _ExportScrubber(Scrubber):
    def __init__(self, *, redact: bool, known: Sequence[Known]) -> None:
        super().__init__(redact=redact, known=known)
        self._numbers: dict[int, int] = {}

    def _beyond_types(self, value: Struct) -> dict[str, Any]:
        match value:
            case StepAsked(digest=int(digest)) | SubagentAsked(digest=int(digest)):
                return {"digest": self._number(digest)}
            case Loop(recent=recent):
                return {"recent": tuple(map(self._number, recent))}
            case Work(stuck_on=stuck_on):
                return {"stuck_on": tuple(map(self._number, stuck_on))}
            case SessionSeen() | TurnEnded() | TurnFailed() if value.answer:  # like an excerpt, it is the conversation
                return {"answer": self._text(LEFT_OUT)}
        return super()._beyond_types(value)

    def _number(self, digest: int) -> int:
        """A digest would confirm a guess at a call or its result. `decide` asks only which of them are equal."""
        return self._numbers.setdefault(digest, len(self._numbers))
