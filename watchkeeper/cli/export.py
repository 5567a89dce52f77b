"""`watchkeeper export`."""

from pathlib import Path

import click

from eventstore.files import replace_file
from watchkeeper.cli.output import safe
from watchkeeper.cli.sources import complete_target, open_target
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import count
from watchkeeper.home import Home
from watchkeeper.privacy.export import Export
from watchkeeper.privacy.known_secrets import known_in


@click.command()
@click.argument("target", metavar="SESSION|FILE", shell_complete=complete_target)
@click.option("-o", "--output", type=click.Path(dir_okay=False, allow_dash=True), default="-", help="Write here.")
@click.option("--redact", is_flag=True, help="Also remove all conversation text, for a public bug report.")
def export(target: str, output: str, redact: bool) -> None:
    """Write a session's whole chain as one recording, with secrets masked.

    \b
    Examples:
      watchkeeper export 3f2a -o incident.jsonl
      watchkeeper export incident.jsonl --redact -o for-the-bug-report.jsonl
    """
    source, sessions = open_target(target)
    exported = Export(source, sessions[0], redact=redact, known=known_in(Home.locate(), source.chain(sessions[0])[0]))
    if output == "-":
        for part in exported.parts():
            click.echo(part, nl=False)
        return
    path, home = Path(output).resolve(), Home.locate()
    if path in (home.log_db, home.config):
        raise UserError(f"{output} is watchkeeper's own file. Name another.")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with Path(output).open("wb") as file:
                file.writelines(exported.parts())
        else:
            replace_file(path, exported.parts())
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}.") from error
    what = f"{count(exported.events, 'event')} of {count(len(exported.sessions), 'session')}"
    holds = "no conversation text" if exported.redacted else "titles, notes, briefs and errors; --redact removes them"
    click.echo(safe(f"Wrote {what} to {output}. It holds {holds}."), err=True)
