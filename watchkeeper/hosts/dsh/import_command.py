"""`watchkeeper import`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from eventstore.log import Log, LogBusy
from watchkeeper.cli.output import json_option, print_json, safe, supervisor_runs
from watchkeeper.config import load_config
from watchkeeper.explain.phrases import count, excerpt
from watchkeeper.home import Home
from watchkeeper.hosts.dsh.credentials import known_around
from watchkeeper.hosts.dsh.importing import Import, Imported
from watchkeeper.hosts.dsh.logs import LogFile, logs_in
from watchkeeper.hosts.dsh.past_calls import Subagents
from watchkeeper.privacy.known_secrets import known_secrets
from watchkeeper.privacy.masking import Known


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path))
@json_option
def import_(path: Path, as_json: bool) -> None:
    """Read DSH's own logs, and show what watchkeeper would have done under today's policy.

    PATH is a DSH home, a session.v4.jsonl(.zstd) or an export ZIP. Imported sessions are never acted on, and
    importing again adds only what is new.

    \b
    Example:
      watchkeeper import ~/.dsh
    """
    reports = []
    for report in _import(path.expanduser().resolve()):
        reports.append(report)
        if as_json:
            print_json(report)
        else:
            for line in _lines(report):
                click.echo(safe(line))
    if not as_json:
        click.echo(_summary(reports))
    if any(report.damage for report in reports):
        raise click.exceptions.Exit(1)


def _import(path: Path) -> Iterator[Imported]:
    files, home = logs_in(path), Home.locate().create()
    try:
        log = Log(home.log_db)
    except LogBusy:
        if not supervisor_runs():
            raise
        from watchkeeper.cli import api

        yield from msgspec.convert(api.call("POST", "/api/import", {"path": str(path)}, timeout=None), list[Imported])
    else:
        with log:
            yield from _import_into(log, files, home, Known(known_secrets(home)), known_around(path))


def _import_into(log: Log, files: list[LogFile], home: Home, *known: Known) -> Iterator[Imported]:
    policy = load_config(home.config).policy
    subagents = Subagents(files)
    for job in (Import(file, *known, subagents=subagents) for file in files):
        for batch in job.batches(policy, log.reader.state):
            log.append(batch)
        yield job.report


def _lines(report: Imported) -> Iterator[str]:
    if report.result == "imported":
        deeds = ((report.retries, "retry", "retries"), (report.handoffs, "handoff", ""), (report.stops, "stop", ""))
        would = ", ".join(count(*deed) for deed in deeds if deed[0]) or "nothing"
        title = f' "{excerpt(report.title, 50)}"' if report.title else ""
        yield f"{report.session}{title}: {count(report.failures, 'failed turn')}; watchkeeper's answer: {would}."
    if problem := report.cut or report.damage:
        kept = " All before that is imported." if report.result in ("imported", "unchanged") else ""
        yield f"{report.file}: {problem}.{kept}"


def _summary(reports: list[Imported]) -> str:
    results = Counter(report.result for report in reports)
    rest = {
        "unchanged": "already imported",
        "subagent": "of subagents, skipped",
        "empty": "with nothing of their own",
        "unreadable": "unreadable",
    }
    others = "".join(f"; {number:,} {rest[result]}" for result, number in results.items() if result in rest)
    hint = " `watchkeeper why SESSION` explains each." if results["imported"] else ""
    return f"Read {count(len(reports), 'log')}: {results['imported']:,} imported{others}.{hint}"
