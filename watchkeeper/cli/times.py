"""Times and durations, as people type and read them."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta
from datetime import time as time_of_day

import click

from actors.clock import now_ms

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) *"


def local_time(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at // 1000))


def parse_duration(text: str) -> int:
    """Milliseconds in "90s", "12h", "1h30m" or "2 days"."""
    typed = text.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", typed):
        raise ValueError(f"{text!r} is not a duration such as 90s, 30m, 12h, 2d or 1w")
    return round(sum(float(amount) * _UNIT_MS[unit[0]] for amount, unit in re.findall(_AMOUNT, typed)))


def parse_time(text: str, now: int) -> int:
    """A moment, from a duration ago, an ISO date or time, or the latest such time of day. Local unless it says."""
    typed = text.strip().upper()
    with suppress(ValueError):
        return max(0, now - parse_duration(typed.removesuffix("AGO")))
    with suppress(ValueError, OverflowError, OSError):
        if not re.match(r"\d\d?:", typed):
            return round(datetime.fromisoformat(typed).timestamp() * 1000)
        clock = time_of_day.fromisoformat(typed if typed[2] == ":" else f"0{typed}")
        today = date.fromtimestamp(now / 1000)
        moments = (datetime.combine(today - timedelta(days), clock).timestamp() * 1000 for days in (-1, 0, 1, 2))
        return round(next(moment for moment in moments if moment <= now))
    raise ValueError(f"{text!r} is not a time such as 12h, 2d, 22:30, 2026-03-01 or 2026-03-01T22:30")


class _Milliseconds(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str) -> None:
        self.name = name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return parse_time(value, now_ms()) if self.name == "time" else parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


TIME = _Milliseconds("time")
DURATION = _Milliseconds("duration")
