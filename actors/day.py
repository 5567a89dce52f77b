"""What all chains have cost today. Each question of a gate is logged with it, so that every stream replays alone."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta

from eventstore.ids import IMPORTED
from eventstore.reader import Reader
from eventstore.usage import calls_during
from machines.usage import Day, Prices, Usage, known_usd
from machines.vocabulary import Model


class DayTally:
    """It starts each day, and each run, from the log. Its calls may raise `StorageError`."""

    def __init__(self, reader: Reader, now: Callable[[], int]) -> None:
        self._reader, self._now = reader, now
        self._date, self._span = "", range(0)
        self._usages: dict[tuple[Model, bool], Usage] = {}

    def add(self, at: int, usage: Usage) -> None:
        """Before the call's event is posted, or the log would give it a second time."""
        self._turn_to_today()
        if at in self._span:
            self._count(usage)

    def reading(self, prices: Prices) -> Day:
        self._turn_to_today()
        return Day(date=self._date, usd=known_usd(self._usages.values(), prices))

    def _count(self, usage: Usage) -> None:
        key = usage.model, usage.listed_usd is None
        self._usages[key] = self._usages[key] + usage if key in self._usages else usage

    def _turn_to_today(self) -> None:
        if (now := self._now()) in self._span:
            return
        today = date.fromtimestamp(now / 1000)
        start, end = (int(datetime.combine(today + timedelta(days), time()).timestamp() * 1000) for days in (0, 1))
        logged = calls_during(self._reader, start, end - 1)
        self._date, self._span, self._usages = today.isoformat(), range(start, end), {}
        for calls in logged:
            if not calls.session.endswith(IMPORTED):  # it may be a copy of one that was watched
                self._count(calls.usage)
