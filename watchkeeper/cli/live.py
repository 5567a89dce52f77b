"""Prints the activity of the supervisor that runs in this process."""

from contextlib import suppress
from typing import NoReturn

import anyio
import anyio.to_thread
import click

from actors.supervisor import Supervisor
from eventstore.records import Record
from machines.events.codec import KINDS
from machines.events.decisions import Moved, Notified
from machines.events.inputs import TurnStarted
from watchkeeper.cli.output import safe
from watchkeeper.cli.times import local_time
from watchkeeper.explain.activity import ACTIVITY_KINDS
from watchkeeper.explain.narrator import Narrator
from watchkeeper.explain.phrases import short_id

_PRINT_EVERY_S = 0.2
# These only repeat the line beside them. `log` has them.
_NEWS = frozenset(kind for kind in ACTIVITY_KINDS if KINDS[kind] not in (Moved, TurnStarted))
_NOTICES = frozenset(name for name, kind in KINDS.items() if kind is Notified)
_SHOWN_BY_NO_OTHER_LINE = ("outcome", "loop", "silent-tool")


async def show(*lines: str) -> None:
    """A terminal that is held (Ctrl-S) or gone is no reason to stop supervising."""
    with suppress(OSError):
        await anyio.to_thread.run_sync(click.echo, "\n".join(map(safe, lines)), abandon_on_cancel=True)


def _is_news(record: Record) -> bool:
    return not isinstance(record.event, Notified) or record.event.about in _SHOWN_BY_NO_OTHER_LINE


class Activity:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._seen = supervisor.last_id

    async def follow(self) -> NoReturn:
        while True:
            await self._supervisor.until(lambda: self._supervisor.last_id > self._seen)
            await self.catch_up()
            await anyio.sleep(_PRINT_EVERY_S)

    async def catch_up(self) -> None:
        last = self._supervisor.last_id
        reader = self._supervisor.log.reader
        found = filter(_is_news, reader.records(after=self._seen, before=last + 1, kinds=_NEWS | _NOTICES))
        records = (record for record in found if not ((row := reader.session(record.session)) and row.imported))
        entries = map(Narrator(reader).entry, records)
        lines = [f"{local_time(each.at)}  {short_id(each.session):<11}  {each.text}" for each in entries]
        if lines:
            await show(*lines)
        self._seen = last
