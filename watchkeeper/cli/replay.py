"""`watchkeeper replay`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from actors.clock import now_ms
from eventstore.recording import Source
from eventstore.replay.check import check
from eventstore.replay.steps import timeline
from eventstore.replay.what_if import compare
from machines.policy.settings import Policy
from machines.state import State
from watchkeeper.cli import differences
from watchkeeper.cli.output import json_option, open_reader, print_json, safe
from watchkeeper.cli.sources import complete_target, open_target
from watchkeeper.cli.times import local_time, parse_time
from watchkeeper.cli.why import event_id
from watchkeeper.errors import UserError
from watchkeeper.explain.narrator import Narrator
from watchkeeper.explain.phrases import count

DIVERGED, BEHAVIOUR_CHANGED = 1, 3  # exit statuses; 2 is click's, for a mistyped command


@click.command()
@click.argument("target", metavar="[SESSION|FILE]", required=False, shell_complete=complete_target)
@click.option("--chain", is_flag=True, help="Include the sessions before and after SESSION.")
@click.option("--until", metavar="EVENT|TIME", help="Stop there, and show the full state at that moment.")
@click.option("--check", "checking", is_flag=True, help="Decide again, and show the first difference from the record.")
@click.option(
    "--policy",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Show the first thing that this config would have done otherwise.",
)
@click.option("--all", "everything", is_flag=True, help="Every session in the log, for --check or --policy.")
@json_option
def replay(
    target: str | None,
    chain: bool,
    until: str | None,
    checking: bool,
    policy: Path | None,
    everything: bool,
    as_json: bool,
) -> None:
    """Go through a session or a recording again: its inputs, decisions and states. Nothing is changed.

    --check exits with 1 for a divergence, and with 3 if only the behaviour has changed since the recording version.

    \b
    Examples:
      watchkeeper replay 3f2a --chain
      watchkeeper replay 3f2a --until 118
      watchkeeper replay incident.jsonl --check
      watchkeeper replay --all --policy other.toml
    """
    if sum((until is not None, checking, policy is not None)) > 1:
        raise click.UsageError("Give only one of --until, --check and --policy.")
    if everything == (target is not None):
        raise click.UsageError("Name a SESSION or a FILE, or else give --all.")
    if everything and not (checking or policy):
        raise click.UsageError("--all goes with --check or --policy. `watchkeeper log --all` lists every event.")
    source: Source
    if target is None:
        source = reader = open_reader()
        sessions = [row.session for row in reversed(reader.sessions())]
    else:
        source, sessions = open_target(target)
        sessions = source.chain(sessions[0]) if chain else sessions
    if checking:
        _check(source, sessions, as_json)
    elif policy:
        _compare(source, sessions, _read_policy(policy), as_json)
    else:
        _show(source, sessions, until, as_json)


def _read_policy(path: Path) -> Policy:
    from watchkeeper.config import load_config

    return load_config(path, environ={}).policy  # the file is the question, so HANDOFF_THRESHOLD has no say


def _show(source: Source, sessions: list[str], until: str | None, as_json: bool) -> None:
    last_event = None if until is None else event_id(until)
    last_time = _time(until) if until is not None and last_event is None else None
    if last_event is not None and getattr(source.record(last_event), "session", None) not in sessions:
        raise UserError(f"Event {last_event} is not in {' or '.join(sessions)}. --chain takes in the rest of a chain.")
    reached: tuple[int, State] | None = None
    narrator = Narrator(source)
    for record, state in timeline(source, sessions, until_event=last_event, until_time=last_time):
        entry = narrator.entry(record)
        if as_json:
            print_json(msgspec.structs.asdict(entry) | {"state": state.phase})
        else:
            if reached is None or reached[1].session != state.session:
                click.secho(safe(state.session), bold=True)
            mark = "->" if record.cause else ""
            line = (
                f"{record.id:>7}  {local_time(record.at)}  {state.phase:<14} {mark:<2} {entry.kind:<22}  {entry.text}"
            )
            click.secho(safe(line), fg="cyan" if record.cause else None)
        reached = record.id, state
    if until is None:
        return
    if reached is None:
        raise UserError(f"{sessions[0]} has no event that early.")
    if as_json:
        print_json({"as_of": reached[0], "full_state": _in_full(reached[1])})
    else:
        click.secho(safe(f"\nThe state of {reached[1].session} after event {reached[0]}"), bold=True)
        for name, value in _in_full(reached[1]).items():
            click.echo(safe(f"  {name:<20} {msgspec.json.encode(value).decode()}"))


def _time(typed: str) -> int:
    try:
        return parse_time(typed, now_ms())
    except ValueError as error:
        raise click.BadParameter(f"{error}, nor an event's id", param_hint="--until") from error


def _in_full(state: State) -> dict[str, object]:
    """With the fields that are at their defaults too, and the long policy last."""
    fields = {
        name: msgspec.structs.asdict(part) if isinstance(part, msgspec.Struct) else part
        for name, part in msgspec.structs.asdict(state).items()
    }
    fields["turn"] = {"turn": state.turn.__struct_config__.tag, **fields["turn"]}
    policy = fields["in_force"].pop("policy")
    return {"phase": state.phase, **fields, "policy": policy}


def _check(source: Source, sessions: list[str], as_json: bool) -> None:
    verdicts = [check(source, session) for session in _with_progress(sessions, "Checking")]
    results = Counter(verdict.result for verdict in verdicts)
    for verdict in verdicts:
        if as_json:
            print_json(verdict)
        elif verdict.difference:
            differences.show_verdict(source, verdict)
    if not as_json:
        inputs, decisions = sum(each.inputs for each in verdicts), sum(each.decisions for each in verdicts)
        amount = f"{count(len(verdicts), 'session')}, {count(inputs, 'input')}, {count(decisions, 'decision')}"
        found = f"{results['diverged']:,} diverged, {results['changed']:,} changed since they were recorded"
        click.echo(f"Checked {amount}: {'no difference' if results['same'] == len(verdicts) else found}.")
    if results["diverged"] or results["changed"]:
        raise click.exceptions.Exit(DIVERGED if results["diverged"] else BEHAVIOUR_CHANGED)


def _compare(source: Source, sessions: list[str], policy: Policy, as_json: bool) -> None:
    comparisons = [compare(source, session, policy) for session in _with_progress(sessions, "Replaying")]
    for comparison in comparisons:
        if as_json:
            print_json(comparison)
        elif comparison.result != "same":
            differences.show_comparison(source, comparison)
    if not as_json:
        results = Counter(comparison.result for comparison in comparisons)
        click.echo(
            f"Under policy {policy.version}, of {count(len(comparisons), 'session')}: {results['different']:,} "
            f"different, {results['same']:,} the same, {results['cannot-tell']:,} cannot be told."
        )


def _with_progress(sessions: list[str], label: str) -> Iterator[str]:
    hidden = len(sessions) < 2 or not sys.stderr.isatty()
    with click.progressbar(sessions, label=label, show_pos=True, file=sys.stderr, hidden=hidden) as progress:
        yield from progress
