"""What the commands share: options, the log, and output that is safe in a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from eventstore.errors import StorageError
from eventstore.lines import UNSAFE, json_line
from watchkeeper.explain.phrases import safe as safe
from watchkeeper.explain.phrases import short_id
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST, HOSTS, known

if TYPE_CHECKING:
    from eventstore.reader import Reader

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")

_NOT_PLAIN = re.compile("[^ -~]+")


def host_option(text: str, default: str | None = FIRST_HOST) -> Callable[[Any], Any]:
    return click.option(
        "--host",
        default=default,
        callback=lambda context, option, name: name if name is None else known(name.lower()),
        metavar=f"[{'|'.join(HOSTS)}]",
        show_default=True,
        help=text,
    )


def home_log() -> "Reader":
    from eventstore.reader import (
        Reader,  # it loads the machines, which a command that only asks the supervisor can spare
    )

    return Reader(Home.locate().log_db)


def open_reader() -> "Reader":
    """The log of the person's home. It is closed when the command ends."""
    return click.get_current_context().with_resource(home_log())


def print_json(value: object) -> None:
    """Always UTF-8. Where the reader expects another encoding it is plain ASCII, which reads the same in both."""
    escaped = UNSAFE if sys.stdout.encoding.lower() == "utf-8" else _NOT_PLAIN
    click.echo(json_line(value, escaped), nl=False)


def print_result(row: object, as_json: bool, text: str, *, keep_lines: bool = False) -> None:
    if as_json:
        print_json(row)
    else:
        click.echo(safe(text, keep_lines=keep_lines))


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


def complete_session(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    """For `shell_complete=` on a SESSION argument."""
    with suppress(StorageError), home_log() as reader:
        names = (name for row in reader.sessions(limit=500) for name in (row.session, short_id(row.session)))
        return [name for name in dict.fromkeys(names) if name.startswith(typed)]
    return []


def supervisor_runs() -> bool:
    return Home.locate().is_supervised()


def print_said(lines: Iterable[tuple[str, bool]]) -> None:
    for text, warning in lines:
        click.echo(safe(text), err=warning)
