"""The sentences of stored events, with what only the log knows: each session's host and title."""

from msgspec import Struct
from msgspec.structs import replace

from eventstore.recording import Source
from eventstore.records import Record
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.codec import kind_of
from machines.vocabulary import Event
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.phrases import excerpt, short_id
from watchkeeper.locales import ENGLISH, Say


class Entry(Struct, frozen=True):
    """A line of the activity log."""

    id: int
    session: str
    at: int
    cause: int | None
    kind: str
    text: str
    event: Event


class Narrator:
    """Tells of records from any streams, each with the name of its own host. Take a new one for later events."""

    def __init__(self, source: Source, say: Say = ENGLISH) -> None:
        self._source = source
        self._say = say
        self._hosts: dict[str, str] = {}

    def say_of(self, session: str) -> Say:
        if session not in self._hosts and (state := self._source.state(session)):
            self._hosts[session] = state.host
        return self._say.of(self._hosts.get(session, ""))

    def sentence(self, record: Record) -> str:
        return sentence(_with_titles(record.event, self._source), self.say_of(record.session))

    def entry(self, record: Record) -> Entry:
        event = record.event
        return Entry(record.id, record.session, record.at, record.cause, kind_of(event), self.sentence(record), event)


def name_of(session: str, source: Source) -> str:
    state = source.state(session)
    return f'"{excerpt(state.title, 60)}" ({short_id(session)})' if state and state.title else short_id(session)


def _with_titles(event: Event, source: Source) -> Event:
    """To be put into words: it has a name where it had another session's id."""
    match event:
        case d.HandedOff() | i.SuccessorMade():
            return replace(event, successor=name_of(event.successor, source))
        case d.TaskHeld():
            return replace(event, after=name_of(event.after, source))
        case i.Inherited(chain=chain) if chain.earlier:
            return replace(event, chain=replace(chain, earlier=(name_of(chain.earlier[-1], source),)))
    return event
