"""`watchkeeper why`."""

import shutil
import textwrap
from collections.abc import Iterator

import click

from eventstore.recording import Recording
from machines.events.decisions import FailureJudged, HandoffRequested, Stopped
from watchkeeper.cli.output import json_option, print_json, safe
from watchkeeper.cli.sources import complete_target, open_target
from watchkeeper.cli.times import local_time
from watchkeeper.explain.why import Explanation, Sentence, explain

_WIDEST = 110
_QUOTED_LINES = 24


class _EventId(click.ParamType):  # type: ignore[type-arg]
    name = "event"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (event := event_id(value)) is None:
            self.fail(f"{value!r} is not an event's id, such as 42. `watchkeeper log` shows them.", param, ctx)
        return event


def event_id(typed: str) -> int | None:
    """As `log` prints it, or with the # that `why` puts before it."""
    digits = typed.strip().removeprefix("#")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 19 else None


@click.command()
@click.argument("target", metavar="SESSION|FILE", shell_complete=complete_target)
@click.argument("event", type=_EventId(), required=False)
@click.option("--full", is_flag=True, help="Show long briefs and errors whole.")
@json_option
def why(target: str, event: int | None, full: bool, as_json: bool) -> None:
    """Explain a session's latest handoff, retry, switch or stop, or the one that EVENT is part of.

    Where nothing has fired, it says why not. All of it comes from the log, not from today's config.

    \b
    Examples:
      watchkeeper why 3f2a
      watchkeeper why 3f2a 118 --full
      watchkeeper why incident.jsonl
    """
    source, sessions = open_target(target)
    if isinstance(source, Recording):
        incidents = source.records(kinds=[FailureJudged, HandoffRequested, Stopped], newest_first=True)
        sessions = [record.session for record in incidents] or sessions
    explanation = explain(source, sessions[0], event)
    if as_json:
        print_json(explanation)
    else:
        click.echo("\n".join(render(explanation, full=full)))


def render(explanation: Explanation, *, full: bool = False) -> Iterator[str]:
    """Lines for a terminal."""
    width = max(40, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST))
    headline = explanation.headline
    title = f'  "{explanation.title}"' if explanation.title else ""
    when = f"  {local_time(headline.at)}" if headline.at is not None else ""
    yield click.style(safe(f"{explanation.session}{title}{when}"), dim=True)
    if explanation.imported:
        yield "Imported from DSH's logs: this is what watchkeeper would have decided. Nothing was done."
    yield from (click.style(line, bold=True) for line in _wrapped(headline, width, ""))
    for section in explanation.sections:
        yield ""
        yield click.style(section.title, bold=True)
        for sentence in section.sentences:
            yield from _wrapped(sentence, width, "  ")
            yield from _quoted(sentence.quote, width, full)


def _wrapped(sentence: Sentence, width: int, indent: str) -> list[str]:
    evidence = f" [{' '.join(f'#{event}' for event in sentence.events)}]" if sentence.events else ""
    return _wrap(safe(sentence.text) + evidence, width, indent, indent * 2)


def _quoted(quote: str, width: int, full: bool) -> Iterator[str]:
    paragraphs = safe(quote.replace("\r\n", "\n"), keep_lines=True).splitlines()
    lines = [line for paragraph in paragraphs for line in _wrap(paragraph, width, "    | ", "    | ") or ["    |"]]
    shown = lines if full or len(lines) <= _QUOTED_LINES + 1 else lines[:_QUOTED_LINES]
    yield from shown
    if shown is not lines:
        yield f"    ({len(lines) - len(shown):,} more lines; --full shows them)"


def _wrap(text: str, width: int, first: str, rest: str) -> list[str]:
    # Ids and commands stay whole, so that they can be copied.
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )
