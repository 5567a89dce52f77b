"""`watchkeeper backup` and `watchkeeper forget`."""

import time
from pathlib import Path

import anyio
import click
import msgspec

from eventstore.log import Log, LogBusy
from watchkeeper.cli.output import (
    complete_session,
    json_option,
    open_reader,
    print_json_lines,
    print_result,
    safe,
    supervisor_runs,
)
from watchkeeper.cli.times import DURATION
from watchkeeper.explain.phrases import count, short_id
from watchkeeper.home import Home
from watchkeeper.upkeep import backup as backups
from watchkeeper.upkeep import forget as forgetting


@click.command()
@click.argument("directory", required=False, type=click.Path(path_type=Path))
@json_option
def backup(directory: Path | None, as_json: bool) -> None:
    """Copy the log, attachments and transcripts.

    It is safe while the supervisor runs. DIRECTORY must be new or empty; by default it is a dated one under backups/
    in watchkeeper's home. The copy is a home of its own.

    \b
    Examples:
      watchkeeper backup ~/backups/monday
      WATCHKEEPER_HOME=~/backups/monday watchkeeper report
    """
    home = Home.locate()
    copy = backups.backup(home, directory or home.root / "backups" / time.strftime("%Y%m%d-%H%M%S"))
    print_result({"backup": str(copy.root)}, as_json, f"Backed up to {copy.root}")


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--older-than", type=DURATION, help="Every finished chain with no event for this long, such as 30d.")
@json_option
def forget(session: str | None, older_than: int | None, as_json: bool) -> None:
    """Delete finished chains for good.

    The whole chain of SESSION goes, with its notes, attachments and transcripts. The host's copy and backups stay.
    --older-than keeps a chain that still needs you, such as a stopped one or one with an unread note.

    \b
    Examples:
      watchkeeper forget 3f2a
      watchkeeper forget --older-than 30d
    """
    if (session is None) == (older_than is None):
        raise click.UsageError("Give either SESSION or --older-than.")
    named = []
    if session is not None:
        with open_reader() as reader:
            named = [reader.resolve(session)]
    outcome = _forget(Home.locate(), named, older_than)
    gone = outcome.forgotten
    if as_json:
        print_json_lines({"forgotten": each} for each in gone)
    elif gone:
        click.echo("\n".join([f"Forgot {count(len(gone), 'session')}:", *(f"  {safe(each)}" for each in gone)]))
    else:
        click.echo("No finished chain is that old.")
    for kept, need in outcome.kept.items():
        click.echo(safe(f"Kept {short_id(kept)}, which needs you: {need}. Name it to forget it anyway."), err=True)


def _forget(home: Home, named: list[str], older_than_ms: int | None) -> forgetting.Forgotten:
    if not home.log_db.exists():
        return forgetting.Forgotten([], {})
    try:
        with Log(home.log_db) as log:
            return anyio.run(forgetting.forget, log, home, named, older_than_ms)
    except LogBusy:
        if not supervisor_runs():
            raise
    from watchkeeper.cli.api import call

    request = {"session": named[0]} if named else {"older_than_ms": older_than_ms}
    return msgspec.convert(call("POST", "/api/forget", request, timeout=None), forgetting.Forgotten)
