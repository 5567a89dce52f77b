"""Turns one session's journal into observations. No I/O."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo

from msgspec.structs import replace

from actors.titles import title_of
from machines.events import inputs as i
from machines.vocabulary import Abilities, Ending, Wait
from machines.work import Running
from watchkeeper.hosts.first_contact import introduction
from watchkeeper.hosts.opencode.bills import with_tokens
from watchkeeper.hosts.opencode.catalog import usage_in
from watchkeeper.hosts.opencode.entries import Asked, Entry, Tokens
from watchkeeper.hosts.opencode.failures import ABORTED, failure_of
from watchkeeper.hosts.opencode.requests import closing, request_of
from watchkeeper.hosts.requests import id_for
from watchkeeper.hosts.todos import todos_left
from watchkeeper.hosts.turns import CUT_AT_LIMIT, ending_of, in_mid_reply, interrupted, with_cursor
from watchkeeper.privacy.masking import Known, mask, secrets_in

_INTERRUPTED = interrupted("opencode")
_UNNAMED = re.compile(r"(New session - \d{4}-\d\d-\d\dT[\d:.]+Z)?")  # a title that was since replaced is empty
_GOES_ON = ("", "tool-calls", "unknown")  # opencode takes another step after a reply that finished so


def end_of(entry: Entry, zone: tzinfo = UTC) -> i.TurnEnded | i.TurnFailed:
    at, turn, error = entry.time, entry.turn, entry.error
    if entry.by == "death":
        return i.TurnFailed(at=at, turn=turn, failure=_INTERRUPTED, open_tools=entry.open_tools)
    if entry.by in ("hold", "cancel"):
        return i.TurnEnded(at=at, turn=turn, outcome="blocked" if entry.by == "hold" else "cancelled")
    if entry.by == "nothing-left":
        return i.TurnEnded(at=at, turn=turn, outcome="completed")
    if error and error.name != ABORTED:
        failure = failure_of(error, at, zone)
        if failure.guess == "transport" and not entry.silent:
            failure = in_mid_reply(failure)
        return i.TurnFailed(at=at, turn=turn, failure=failure, silent=entry.silent)
    # Only the person ends a turn that has more to do: with Esc, or by dismissing a request.
    if error or entry.called_tools or entry.finish in _GOES_ON:
        return i.TurnEnded(at=at, turn=turn, outcome="cancelled", by_person=True)
    if entry.finish == "length":
        return i.TurnFailed(at=at, turn=turn, failure=CUT_AT_LIMIT)
    return i.TurnEnded(at=at, turn=turn, outcome="completed")


class Translator:
    """Feed it a session's entries in order, from the first. A cursor is the number of one."""

    def __init__(self, directory: str, process: str, zone: tzinfo = UTC, *, lasts: bool = True) -> None:
        self.seq = 0
        self.turn_open = False
        self.predecessor: str | None = None
        self.successor: str | None = None
        self._directory, self._running, self._zone = directory, Running(process=process), zone
        self._abilities = Abilities(lasts=lasts)
        self._title = self._prompt = self._answer = ""
        self._turn = 0
        self._unwatched = False
        self._ending: Ending | None = None
        self._open: dict[str, Asked] = {}
        self._unsettled: dict[str, Entry] = {}  # the bills of replies whose tokens opencode has yet to tell
        self._counted: set[str] = set()
        self._typed: set[str] = set()  # the secrets in the prompt that the session is named after

    def feed(self, entry: Entry, *, late: bool = False) -> list[i.Observation]:
        self.seq = entry.seq
        found = [replace(each, late=late) for each in self._read(entry)]
        return with_cursor(found, str(entry.seq))

    def catch_up(
        self,
        entries: Sequence[Entry],
        title: str,
        cursor: str | None,
        since: int | None,
        now: int,
        model: str | None = None,
    ) -> list[i.Observation]:
        """What the watcher has missed, up to `Rejoined`. `since` is its `watched_until`."""
        missed: list[i.Observation] = []
        for entry in entries:
            found = self.feed(entry, late=True)
            if entry.seq > int(cursor or 0):
                missed += found
        if cursor is None:
            self._title = self._title or self._named(title, "")
            seen = i.SessionSeen(at=now, title=self._title, directory=self._directory, answer=self._answer)
            missed = introduction(seen, missed, since, left_undone=self._unwatched and self._ending != "completed")
        opened = [i.RequestOpened(at=now, request=request_of(asked), late=True) for asked in self._open.values()]
        rejoined = i.Rejoined(
            at=now,
            cursor=str(self.seq),
            turn=self._turn,
            turn_open=self.turn_open,
            waiting_on=next(map(_wait_for, self._open.values()), None),
            requests=tuple(map(id_for, self._open)),
            ending=self._ending,
            running=self._running,
            model=model,
            successor=self.successor,
            abilities=self._abilities,
        )
        return [*missed, *opened, rejoined]

    def _read(self, entry: Entry) -> Iterator[i.Observation]:
        at = entry.time
        match entry.type:
            case "title" if (title := self._named(entry.title, entry.prompt)) != self._title:
                self._title = title
                yield i.SessionSeen(at=at, title=title, directory=self._directory)
            case "spoke":
                yield i.PersonSpoke(at=at)
            case "stop":
                self._ending = None if self.turn_open else "stopped"
                yield i.PersonStopped(at=at)
            case "start":
                self._turn, self.turn_open, self._unwatched = entry.turn, True, entry.unwatched
                self._ending, self._answer = None, ""
                yield i.TurnStarted(at=at, turn=entry.turn, by_person=entry.by_person)
            case "pass":
                yield from (i.MessageRead(at=at, message=message) for message in entry.read)
            case "removed":
                yield i.MessageRemoved(at=at, message=entry.id)
            case "step":
                self._count(entry)
                yield _finished(entry)
            case "billed" if entry.id and self.turn_open:
                self._unsettled[entry.id] = with_tokens(entry)
            case "billed":
                yield from self._spent(with_tokens(entry))
            case "retrying":
                failure = failure_of(entry.error, at, self._zone) if entry.error else None
                yield i.HostRetrying(at=at, due=entry.due, failure=failure)
            case "end":
                for bill in list(self._unsettled.values()):
                    yield from self._spent(bill)
                yield from (i.RequestClosed(at=at, request=id_for(key), how="withdrawn") for key in self._open)
                yield self._ended(entry)
            case "spent":
                yield from self._spent(entry)
            case "switched":  # by us: a person's pick reaches opencode's server only with their next message
                yield i.ModelChosen(at=at, model=entry.model)
            case "compacted":
                yield i.HostCompacted(at=at, used_tokens=entry.used)
            case "todos":
                left = [todo.content for todo in entry.todos if todo.status not in ("completed", "cancelled")]
                yield todos_left(left, at)
            case "asked" if entry.asked:
                if not self._open:
                    yield i.WaitStarted(at=at, on=_wait_for(entry.asked))
                self._open[entry.asked.id] = entry.asked
                yield i.RequestOpened(at=at, request=request_of(entry.asked))
            case "settled" if asked := self._open.pop(entry.id, None):
                yield closing(asked, entry)
                if not self._open:
                    yield i.WaitEnded(at=at)
            case "retired" | "reopened":
                self.successor = entry.successor
            case "succeeds":
                self.predecessor = entry.predecessor

    def _count(self, entry: Entry) -> bool:
        """Whether this is the first word of that reply's tokens."""
        is_new = not entry.id or entry.id not in self._counted
        self._unsettled.pop(entry.id, None)
        self._counted.add(entry.id)
        return is_new

    def _spent(self, entry: Entry) -> Iterator[i.Spent]:
        if entry.tokens != Tokens() and self._count(entry):
            yield i.Spent(at=entry.time, purpose=entry.purpose, usage=usage_in(entry))

    def _named(self, title: str, prompt: str) -> str:
        """A model names the session after its prompt, and may repeat a secret. Until then the prompt does."""
        self._typed.update(secrets_in(prompt))
        self._prompt = self._prompt or prompt
        return title_of(mask(self._prompt)) if _UNNAMED.fullmatch(title) else mask(title, Known(self._typed))

    def stopped(self, at: int) -> i.TurnEnded:
        """The end of a turn whose one-off process has gone. The journal will say the same when it is next read."""
        return i.TurnEnded(at=at, turn=self._turn, outcome="cancelled", by_person=True)

    def _ended(self, entry: Entry) -> i.TurnEnded | i.TurnFailed:
        self.turn_open, self._answer = False, mask(entry.answer, Known(self._typed))
        self._open.clear()
        end = replace(end_of(entry, self._zone), answer=self._answer)
        self._ending = ending_of(end)
        return replace(end, running=self._running) if isinstance(end, i.TurnEnded) else end


def _wait_for(asked: Asked) -> Wait:
    return "question" if asked.questions else "approval"


def _finished(entry: Entry) -> i.StepFinished:
    usage = usage_in(entry)
    return i.StepFinished(
        at=entry.time,
        turn=entry.turn,
        step=entry.step,
        prompt_tokens=usage.prompt or None,
        output_tokens=usage.output,
        tools=entry.tools,
        cut=entry.finish == "length",
        usage=usage,
    )
