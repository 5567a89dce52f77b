"""The calls that the plugin would have recorded for a past session, as far as DSH's logs show them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from machines.events.inputs import Spent
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.logs import LogCut, LogDamaged, LogFile
from watchkeeper.hosts.dsh.usage import usage_of
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE


class PastCalls:
    """Feed it one log's events in order. A session's own steps are not among the `calls`."""

    def __init__(self, *, subagent: bool = False) -> None:
        self.calls: list[Spent] = []
        self._subagent = subagent

    def feed(self, event: SessionEvent) -> None:
        with suppress(*UNKNOWN_SHAPE):
            if event.type == "session/end-seed" and event.data.get("inherited"):  # all so far was the parent's
                self.calls.clear()
            elif event.type == "compaction/summary":
                self._add(event, event.data)
            elif event.type == "assistant/message" and self._subagent and not event.rewrites:
                self._add(event, event.data["message"]["source"])

    def _add(self, event: SessionEvent, route: dict[str, str]) -> None:
        usage = usage_of(f"{route['provider']}/{route['model']}", event.data.get("usage") or {}, event.time)
        self.calls.append(Spent(at=event.time, purpose="subagent" if self._subagent else "compaction", usage=usage))


class Subagents:
    """The subagents' logs among some files. Making it reads the first line of each."""

    def __init__(self, files: Iterable[LogFile] = ()) -> None:
        self._children: defaultdict[str, dict[str, LogFile]] = defaultdict(dict)
        for file in files:
            if (header := file.header()) and header.is_subagent and header.parent_session:
                self._children[header.parent_session][header.id] = file

    def calls_under(self, session: str) -> Iterator[Spent]:
        family = [session]
        for parent in family:
            for child, file in self._children[parent].items():
                if child not in family:
                    family.append(child)
                    yield from _calls_in(file)


def _calls_in(file: LogFile) -> list[Spent]:
    past = PastCalls(subagent=True)
    with suppress(LogCut, LogDamaged):
        for item in file.read():
            if isinstance(item, SessionEvent):
                past.feed(item)
    return past.calls
