"""`watchkeeper log`."""

import time
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches

import click

from machines.events.codec import KINDS
from machines.events.system import SYSTEM
from watchkeeper.cli.output import complete_session, json_option, open_reader, print_json, safe
from watchkeeper.cli.times import TIME, local_time
from watchkeeper.explain.activity import ACTIVITY_KINDS
from watchkeeper.explain.narrator import Entry, Narrator
from watchkeeper.explain.phrases import short_id

_LATEST = 200
_POLL_S = 0.2
_FAMILIES = sorted({kind.partition(".")[0] for kind in KINDS})


def _kinds(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> frozenset[str]:
    kinds: set[str] = set()
    for word in (word.strip().lower() for each in typed for word in each.split(",") if word.strip()):
        found = {kind for kind in KINDS if word in (kind, kind.partition(".")[0])}
        if not found:
            near = get_close_matches(word, [*KINDS, *_FAMILIES], 1)
            hint = f"Did you mean {near[0]}?" if near else f"The families are: {', '.join(_FAMILIES)}."
            raise click.BadParameter(f"No event is of the kind {word!r}. {hint}")
        kinds |= found
    return frozenset(kinds)


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("-f", "--follow", is_flag=True, help="Go on printing events as they happen, until Ctrl-C.")
@click.option("--chain", is_flag=True, help="Include the sessions before and after SESSION.")
@click.option("--all", "everything", is_flag=True, help="Include routine events, such as each step.")
@click.option(
    "-k",
    "--kind",
    "kinds",
    multiple=True,
    callback=_kinds,
    shell_complete=lambda ctx, param, typed: [word for word in (*_FAMILIES, *KINDS) if word.startswith(typed)],
    help="Only this kind (turn.failed) or family (handoff).",
)
@click.option("--since", type=TIME, help="From this time: 12h, 2d, 22:30, or an ISO date or time.")
@click.option("--until", type=TIME, help="Up to this time.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0, 10**9),
    help=f"Only the latest N events.  [default: {_LATEST}, or all with SESSION or --since]",
)
@json_option
def log(
    session: str | None,
    follow: bool,
    chain: bool,
    everything: bool,
    kinds: frozenset[str],
    since: int | None,
    until: int | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Show what happened, oldest first.

    The SESSION "watchkeeper" is the supervisor itself.

    \b
    Examples:
      watchkeeper log -f
      watchkeeper log 3f2a --chain --all
      watchkeeper log --kind handoff,turn.failed --since 12h
    """
    if chain and session is None:
        raise click.UsageError("--chain needs a SESSION.")
    if since is not None and until is not None and since > until:
        raise click.UsageError("--since is later than --until.")
    reader = open_reader()
    stream = session if session in (None, SYSTEM) else reader.resolve(session or "")
    wanted = kinds or (None if everything else ACTIVITY_KINDS)

    def between(after: int, last: int, latest: int | None = None) -> Iterable[Entry]:
        streams = reader.chain(stream) if stream and chain else stream
        backwards = latest is not None
        records = reader.records(
            streams,
            after=after,
            before=last + 1,
            kinds=wanted,
            since=since,
            until=until,
            limit=latest,
            newest_first=backwards,
        )
        return map(Narrator(reader).entry, reversed(list(records)) if backwards else records)

    seen = reader.last_id()
    capped = limit is None and session is None and since is None
    shown = _print(between(0, seen, _LATEST if capped else limit), as_json)
    if capped and shown == _LATEST and not follow:
        click.echo(f"These are the latest {_LATEST} events; -n or --since shows more.", err=True)
    if not (shown or follow or as_json):
        click.echo("No events.", err=True)
    with suppress(KeyboardInterrupt):
        while follow:
            time.sleep(_POLL_S)
            if (last := reader.last_id()) > seen:
                _print(between(seen, last), as_json)
                seen = last


def _print(entries: Iterable[Entry], as_json: bool) -> int:
    shown = 0
    for entry in entries:
        shown += 1
        if as_json:
            print_json(entry)
        else:
            who = short_id(entry.session)
            click.echo(safe(f"{entry.id:>7}  {local_time(entry.at)}  {who:<11}  {entry.kind:<22}  {entry.text}"))
    return shown
