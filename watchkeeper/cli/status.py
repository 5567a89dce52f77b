"""`watchkeeper status`."""

import click

from actors.clock import now_ms
from watchkeeper.cli.output import (
    complete_session,
    json_option,
    open_reader,
    print_json_lines,
    safe,
    supervisor_runs,
    table_lines,
)
from watchkeeper.explain.activity import LIMIT_SOURCES
from watchkeeper.explain.phrases import excerpt, fullness, short_id
from watchkeeper.explain.requests import Shown, lines_of
from watchkeeper.explain.status import Need, Status, overview, status_of
from watchkeeper.hosts import written
from watchkeeper.locales import ENGLISH

_RECENT = 30
_COLOURS = {"running": "green", "stopped": "red", "failed": "red", "idle": None, "handed-off": None}


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option(
    "--all", "everything", is_flag=True, help=f"Every session, not only the latest {_RECENT} of those at rest."
)
@json_option
def status(session: str | None, everything: bool, as_json: bool) -> None:
    """Show what each session is doing, or one in full.

    \b
    Examples:
      watchkeeper status
      watchkeeper status "Fix the parser" --json
    """
    reader, now = open_reader(), now_ms()
    if session is None:
        rows = overview(reader, now, None if everything else _RECENT)
    else:
        state = reader.state(reader.resolve(session))
        rows = [status_of(state, now)] if state else []
    if as_json:
        print_json_lines(rows)
    elif not rows:
        click.echo("No sessions yet. `watchkeeper run` starts watching.")
    else:
        click.echo("\n".join(_table(rows) if session is None else _details(rows[0], overview(reader, now, _RECENT))))
    if session is None and len(reader.sessions(limit=len(rows) + 1)) > len(rows):
        click.echo("Older sessions are left out; --all lists them.", err=True)
    if not as_json and any(row.working or row.next_action for row in rows) and not supervisor_runs():
        click.echo("The supervisor is not running: this is how things stood when it ended.", err=True)


def need_text(need: Need) -> str:
    if need.in_terminal:
        return safe(f"{need.in_terminal}.")
    return safe(f"{need.text}. Run: {need.command}" if need.command else need.text)


def request_lines(requests: list[Shown], host: str, indent: str = "") -> list[str]:
    return [line and indent + line for each in requests for line in ("", *lines_of(each, ENGLISH.of(host)))]


def _context(row: Status) -> str:
    if row.used_tokens is None:
        return "unknown"
    return f"{row.used_tokens:,} ({'window unknown' if row.used_share is None else f'{row.used_share:.0%}'})"


def _state(row: Status) -> str:
    return row.state + " (paused)" * row.paused + " (imported)" * row.imported


def _outcome(row: Status) -> str:
    return "" if row.outcome == row.state else row.outcome


def _next(row: Status) -> str:
    if row.next_action:
        return row.next_action.text
    return f"goes on in {short_id(row.successor)}" if row.successor and row.state == "handed-off" else "-"


def _several_hosts(rows: list[Status]) -> bool:
    return len({row.host for row in rows}) > 1


def _table(rows: list[Status]) -> list[str]:
    table, several = [], _several_hosts(rows)
    for row in rows:
        point = f"{row.handoff_tokens:,}{'' if row.auto_handoff else ' (off)'}" if row.handoff_tokens else "unknown"
        title = excerpt(row.title, 60)
        standing = (_state(row), _outcome(row) or "-", *[written(row.host)] * several)
        table.append((short_id(row.session), *standing, _context(row), point, row.model or "-", _next(row), title))
    header = ("SESSION", "STATE", "OUTCOME", *["HOST"] * several, "CONTEXT", "HANDOFF AT", "MODEL", "NEXT", "TITLE")
    padded = table_lines(header, table)
    for line, row in zip(padded[1:], rows, strict=True):
        line[1] = click.style(line[1], fg=_COLOURS.get(row.state, "yellow"))
    lines = ["  ".join(line).rstrip() for line in padded]
    lines += (safe(f"  {short_id(row.session)}: {hint}") for row in rows if row.working for hint in row.hints)
    needs = []
    for row in rows:
        if row.needs_person:
            needs.append(f"  {safe(short_id(row.session))}: {need_text(row.needs_person)}")
            needs += request_lines(row.requests, row.host, "    ")[1:]
    return [*lines, "", click.style("Needs you", bold=True), *needs] if needs else lines


def _details(row: Status, others: list[Status]) -> list[str]:
    point = "unknown"
    if row.handoff_tokens and row.handoff_source:
        point = f"{row.handoff_tokens:,} tokens ({ENGLISH.of(row.host)(LIMIT_SOURCES[row.handoff_source])})"
    facts = {
        "Session": row.session,
        "Title": row.title,
        "State": _state(row),
        "Outcome": _outcome(row),
        "Needs you": row.needs_person and need_text(row.needs_person),
        "Next": row.next_action and row.next_action.text,
        "Host": _several_hosts([row, *others]) and written(row.host),
        "Model": row.model or "unknown",
        "Context": "unknown" if row.used_tokens is None else fullness(row.used_tokens, row.window_tokens),
        "Handoff at": point if row.auto_handoff else f"{point}; automatic handoff is off",
        "Directory": row.directory,
        "Notes": row.waiting_notes and f"{row.waiting_notes} waiting to be read",
        "Predecessor": row.predecessor,
        "Successor": row.successor,
        "Hint": "; ".join(row.hints),
    }
    lines = [f"{name:<12} {safe(str(value))}" for name, value in facts.items() if value]
    return lines + request_lines(row.requests, row.host)
