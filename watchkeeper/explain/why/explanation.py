"""What an audit answers with, and the tool that every part of it is written with."""

from collections.abc import Iterator
from typing import Generic, Literal, NamedTuple, TypeVar, cast

from msgspec import Struct

from eventstore.reader import Record
from eventstore.recording import Source
from machines.events.inputs import PolicyAdopted
from machines.policy.settings import Policy
from machines.vocabulary import Event
from watchkeeper.explain.narrator import name_of
from watchkeeper.explain.phrases import duration
from watchkeeper.locales import Say

Subject = Literal[
    "handoff", "failure", "stop", "stall", "redirect", "check", "model-return", "note", "request", "event", "nothing"
]
Kind = TypeVar("Kind", bound=Event, covariant=True)


class Sentence(Struct, frozen=True):
    text: str  # not escaped for any medium
    events: tuple[int, ...] = ()  # the evidence
    at: int | None = None  # the time of the first of them
    quote: str = ""  # someone else's words, whole: an error, a brief, a note


class Section(Struct, frozen=True):
    title: str
    sentences: list[Sentence]


class Explanation(Struct, frozen=True, kw_only=True):
    session: str
    title: str
    imported: bool
    subject: Subject
    headline: Sentence
    sections: list[Section]


class Found(NamedTuple, Generic[Kind]):
    """A record whose kind is known."""

    id: int
    at: int
    cause: int | None
    event: Kind


class Telling:
    """Looks up one session's events near an incident, and collects the sentences about them."""

    def __init__(self, source: Source, session: str, say: Say, *, imported: bool) -> None:
        self.source, self.session, self.say, self.imported = source, session, say, imported
        self.told: set[int] = set()  # failures that have had their own section
        self._sections: list[Section] = []

    @property
    def sections(self) -> list[Section]:
        return [section for section in self._sections if section.sentences]

    def duration(self, seconds: float) -> str:
        return duration(seconds, self.say)

    def name(self, session: str) -> str:
        return name_of(session, self.source)

    def section(self, title: str) -> None:
        self._sections.append(Section(title, []))

    def line(self, template: str, /, *evidence: "Evidence", quote: str = "", **values: object) -> None:
        self._sections[-1].sentences.append(sentence_from(template, *evidence, quote=quote, **values))

    def earlier(self, *kinds: type[Kind], before: int | None = None, limit: int = 2000) -> Iterator[Found[Kind]]:
        """Newest first."""
        return map(found, self.source.records(self.session, kinds=kinds, before=before, limit=limit, newest_first=True))

    def later(
        self, *kinds: type[Kind], after: int, limit: int = 200, session: str | None = None
    ) -> Iterator[Found[Kind]]:
        return map(found, self.source.records(session or self.session, kinds=kinds, after=after, limit=limit))

    def last(self, *kinds: type[Kind], before: int | None = None) -> Found[Kind] | None:
        return next(self.earlier(*kinds, before=before, limit=1), None)

    def policy(self, before: int) -> Policy | None:
        adopted = self.last(PolicyAdopted, before=before)
        return adopted.event.policy if adopted else None

    def name_policy(self, before: int) -> None:
        if adopted := self.last(PolicyAdopted, before=before):
            self.line(self.say("The policy in force was version {version}."), adopted, version=adopted.event.version)


Evidence = Record | Found[Event] | None


def found(record: Record) -> Found[Kind]:
    return Found(record.id, record.at, record.cause, cast(Kind, record.event))


def sentence_from(template: str, /, *evidence: Evidence, quote: str = "", **values: object) -> Sentence:
    records = [each for each in evidence if each]
    ids = tuple(dict.fromkeys(each.id for each in records))
    return Sentence(template.format(**values), ids, records[0].at if records else None, quote)
