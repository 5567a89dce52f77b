"""What the watcher has been told of a thread's open requests, and what it is to be told when they change."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from machines.asking import Request
from machines.events import inputs as i
from machines.vocabulary import Wait
from watchkeeper.hosts.codex.daemon import Said
from watchkeeper.hosts.codex.requests import WAITS


class Open(NamedTuple):
    asked: Said
    request: Request | None
    is_own: bool  # a subagent's outlasts the turn


class Waits:
    def __init__(self) -> None:
        self.open: dict[str, Open] = {}  # by key
        self.relayed: set[str] = set()

    @property
    def on(self) -> Wait | None:
        return next((WAITS[each.asked.method] for each in self.open.values()), None)

    @property
    def requests(self) -> list[Request]:
        return [each.request for each in self.open.values() if each.request]

    def become(
        self, now: dict[str, Open], at: int, how: Literal["answered", "withdrawn"] = "answered"
    ) -> Iterator[i.Observation]:
        before, self.open = self.open, now
        for key, (_, request, _) in before.items():
            if request and key not in now:
                yield i.RequestClosed(at=at, request=request.id, how="relayed" if key in self.relayed else how)
        went_unanswered = how == "withdrawn" and any(each.is_own for each in before.values())
        if before and not now and not went_unanswered:
            yield i.WaitEnded(at=at)
        if self.on and not before:
            yield i.WaitStarted(at=at, on=self.on)
        for key, (_, request, _) in now.items():
            if request and key not in before:
                yield i.RequestOpened(at=at, request=request)
