"""Shows two courses of events side by side."""

import json
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import click

from eventstore.recording import Source
from eventstore.replay.check import Verdict
from eventstore.replay.what_if import Comparison
from machines.events.decisions import RetryPlanned
from machines.session.decide import DECIDER_VERSION
from machines.vocabulary import Event
from watchkeeper.cli.output import safe
from watchkeeper.cli.times import local_time
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.narrator import Narrator
from watchkeeper.explain.trials import MISSING_TEXTS
from watchkeeper.locales import Say

_CONTEXT_LINES = 4
_LONGEST_VALUE = 400


def show_verdict(source: Source, verdict: Verdict) -> None:
    found = verdict.difference
    assert found
    if found.about in ("state", "notes"):
        _heading(f"{verdict.session}: the stored {found.about} and the events disagree, as of event {found.event}.")
        titles = "stored", "rebuilt from the events"
    else:
        if verdict.result == "changed":
            _heading(f"{verdict.session}: behaviour changed since the version that recorded this.")
            click.echo(f"It was recorded by decider {found.decider}, and this is decider {DECIDER_VERSION}.")
        else:
            _heading(f"{verdict.session}: diverged. The same decider answers the same input otherwise.")
        _show_input(source, found.event, "Input")
        titles = ("recorded", "decided now") if found.about == "decision" else ("inherited", "passed on now")
    _side_by_side(titles, _json_lines(found.recorded), _json_lines(found.replayed))


def show_comparison(source: Source, comparison: Comparison) -> None:
    assert comparison.event is not None and comparison.at is not None
    outcome = "cannot tell" if comparison.missing else "different"
    _heading(f"{comparison.session}: {outcome} from {local_time(comparison.at)}.")
    _show_input(source, comparison.event, "At a timer, before input" if comparison.by_timer else "Input")
    if comparison.decider != DECIDER_VERSION:
        click.echo(f"It was recorded by decider {comparison.decider}, so the cause may be the code; try --check.")
    say = Narrator(source).say_of(comparison.session)
    if comparison.missing:
        click.echo(f"{say(MISSING_TEXTS[comparison.missing])}\n")
    else:
        titles = "what was decided", "what this policy would decide"
        _side_by_side(titles, _sentences(comparison.did, say), _sentences(comparison.would, say))


def _heading(text: str) -> None:
    click.secho(safe(text), bold=True)


def _show_input(source: Source, event_id: int, label: str) -> None:
    if record := source.record(event_id):
        click.echo(safe(f"{label} #{record.id} ({local_time(record.at)}): {Narrator(source).sentence(record)}"))


def _sentences(decisions: Sequence[Event], say: Say) -> list[str]:
    # The sentence rounds a wait, and two waits may differ by less.
    exact = (f" ({each.delay.total_s:g} s exactly)" if isinstance(each, RetryPlanned) else "" for each in decisions)
    return [sentence(each, say) + more for each, more in zip(decisions, exact, strict=True)] or ["Nothing."]


def _json_lines(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    lines = [line for item in items for line in json.dumps(item, indent=1, ensure_ascii=False).split("\n")]
    return [line[:_LONGEST_VALUE].removesuffix(",") for line in lines] or ["(nothing)"]


def _side_by_side(titles: tuple[str, str], left: list[str], right: list[str]) -> None:
    width = max(20, (min(shutil.get_terminal_size((120, 0)).columns, 160) - 5) // 2)
    click.secho(f"  {titles[0]:<{width}}   {titles[1]}", underline=True)
    for was, now, differs in _rows(left, right):
        for one, other in zip_longest(_wrapped(was, width), _wrapped(now, width), fillvalue=""):
            line = f"  {one:<{width}} {'≠' if differs else '|'} {other}".rstrip()
            click.secho(line, fg="yellow" if differs else None)
    click.echo()


def _rows(left: list[str], right: list[str]) -> Iterator[tuple[str, str, bool]]:
    for change, start, end, other_start, other_end in SequenceMatcher(None, left, right, False).get_opcodes():
        ours, theirs = left[start:end], right[other_start:other_end]
        if change == "equal" and len(ours) > 4 * _CONTEXT_LINES:
            ours = theirs = [*ours[:_CONTEXT_LINES], "...", *ours[-_CONTEXT_LINES:]]
        yield from ((was, now, change != "equal") for was, now in zip_longest(ours, theirs, fillvalue=""))


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(safe(text), width, subsequent_indent="  ")
