"""What the commands share: `--json`, text that is safe in a terminal, and times as people type and read them."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from typing import Any

import click

from actors.clock import now_ms
from eventstore.errors import StorageError
from eventstore.lines import UNSAFE, json_line
from eventstore.reader import Reader
from watchkeeper.explain.phrases import safe as safe
from watchkeeper.explain.phrases import short_id
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST, HOSTS, known

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")

_NOT_PLAIN = re.compile("[^ -~]+")
_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) *"


def host_option(text: str, default: str | None = FIRST_HOST) -> Callable[[Any], Any]:
    return click.option(
        "--host",
        default=default,
        callback=lambda context, option, name: name if name is None else known(name.lower()),
        metavar=f"[{'|'.join(HOSTS)}]",
        show_default=True,
        help=text,
    )


def open_reader() -> Reader:
    """The log of the person's home. It is closed when the command ends."""
    return click.get_current_context().with_resource(Reader(Home.locate().log_db))


def print_json(value: object) -> None:
    """Always UTF-8. Where the reader expects another encoding it is plain ASCII, which reads the same in both."""
    escaped = UNSAFE if sys.stdout.encoding.lower() == "utf-8" else _NOT_PLAIN
    click.echo(json_line(value, escaped), nl=False)


def print_json_lines(values: Iterable[object]) -> None:
    for value in values:
        print_json(value)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """Safe cells, padded to their columns. Put free text last, where wide characters push nothing out of line."""
    cells = [[safe(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in cells]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    click.echo("\n".join("  ".join(line).rstrip() for line in table_lines(header, rows)))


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


def complete_session(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """For `shell_complete=` on a SESSION argument."""
    with suppress(StorageError), Reader(Home.locate().log_db) as reader:
        names = (name for row in reader.sessions(limit=500) for name in (row.session, short_id(row.session)))
        return [name for name in dict.fromkeys(names) if name.startswith(typed)]
    return []


def supervisor_runs() -> bool:
    return Home.locate().is_supervised()


def print_said(lines: Iterable[tuple[str, bool]]) -> None:
    for text, warning in lines:
        click.echo(safe(text), err=warning)
