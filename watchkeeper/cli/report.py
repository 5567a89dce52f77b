"""`watchkeeper report`."""

import textwrap
from collections.abc import Iterator

import click
import msgspec

from actors.clock import now_ms
from machines.usage import Prices
from watchkeeper.cli.output import json_option, open_reader, print_json, safe, supervisor_runs
from watchkeeper.cli.status import need_text, request_lines
from watchkeeper.cli.times import TIME, local_time
from watchkeeper.config import ConfigError, load_config
from watchkeeper.explain.checks import report_lines
from watchkeeper.explain.cost import cost_text, part_text
from watchkeeper.explain.files import changes_text, file_text
from watchkeeper.explain.gaps import Gap
from watchkeeper.explain.phrases import count, duration, excerpt, short_id
from watchkeeper.explain.report import ChainReport, Report, report_of
from watchkeeper.home import Home

_WIDTH = 100
_MOST_LINES = 10


@click.command()
@click.option("--since", type=TIME, default="12h", show_default=True, help="12h, 2d, 22:30, or an ISO date or time.")
@click.option("--redact", is_flag=True, help="Leave out titles, answers, to-dos, paths and other conversation text.")
@json_option
def report(since: int, redact: bool, as_json: bool) -> None:
    """Sum up each chain: its outcome, last answer, open to-dos, changed files and cost. First comes what needs you.

    With --json, each line's "type" is chain, problem or gap.

    \b
    Examples:
      watchkeeper report
      watchkeeper report --since 2d --json
    """
    summary = report_of(open_reader(), since, now_ms(), running=supervisor_runs(), prices=_own_prices(), redact=redact)
    if not as_json:
        click.echo("\n".join(_lines(summary)))
        return
    for name, rows in (("chain", summary.chains), ("problem", summary.problems), ("gap", summary.gaps)):
        for row in rows:
            print_json({"type": name, **msgspec.structs.asdict(row)})


def _own_prices() -> Prices | None:
    """From the file, so that a price that is added in the morning counts with no supervisor running."""
    try:
        return load_config(Home.locate().config).policy.prices
    except ConfigError:
        return None


def _lines(summary: Report) -> Iterator[str]:
    yield f"Since {local_time(summary.since)} ({duration((summary.until - summary.since) / 1000)})"
    if summary.cost.parts:
        yield safe(f"Cost: {cost_text(summary.cost)}")
    needs = [line for chain in summary.chains for line in _need(chain)]
    sections = {
        "Needs you": needs or ["Nothing."],
        "Problems": [f"{local_time(entry.at)}  {safe(entry.text)}" for entry in summary.problems],
        "Chains": [line for chain in summary.chains for line in _chain(chain)] or ["No session did any work."],
        "Unwatched": [_gap(gap) for gap in summary.gaps],
    }
    for heading, lines in sections.items():
        if lines:
            yield "\n" + click.style(heading, bold=True)
            yield from (f"  {line}" for line in lines)


def _name(chain: ChainReport) -> str:
    return safe(f"{short_id(chain.session)} {excerpt(chain.title, 60)}".rstrip())


def _need(chain: ChainReport) -> Iterator[str]:
    if need := chain.status.needs_person:
        yield f"{_name(chain)}: {need_text(need)}"
        yield from request_lines(chain.status.requests, chain.status.host, "  ")[1:]


def _chain(chain: ChainReport) -> Iterator[str]:
    action = f", {safe(chain.status.next_action.text)}" if chain.status.next_action else ""
    yield f"{_name(chain)}: {chain.outcome}{action}{' (imported)' * chain.status.imported}"
    times = (
        (chain.worked_ms, "worked {}"),
        (chain.waited_to_retry_ms, "waited {} to retry"),
        (chain.waited_for_person_ms, "waited {} for you"),
    )
    events = (
        (chain.turns, "turn", ""),
        (chain.steps, "step", ""),
        (chain.retries, "retry", "retries"),
        (chain.switches, "model switch", "model switches"),
        (chain.compactions, "compaction", ""),
        (chain.handoffs, "handoff", ""),
    )
    parts = [
        ", ".join(text.format(duration(ms / 1000)) for ms, text in times if ms),
        ", ".join(count(*event) for event in events if event[0]),
        f"{chain.prompt_tokens:,} tokens in, {chain.output_tokens:,} out" if chain.cost.parts else "",
    ]
    if any(parts):
        yield "    " + "; ".join(filter(None, parts))
    for label, lines in _details(chain).items():
        for number, line in enumerate(lines):
            yield f"    {'' if number else label:<8}{safe(line)}".rstrip()


def _details(chain: ChainReport) -> dict[str, list[str]]:
    changes = chain.changes
    answer = [line for whole in (chain.answer or "").splitlines() for line in textwrap.wrap(whole, _WIDTH)]
    return {
        "In": [chain.directory] if chain.directory else [],
        "Check": report_lines(chain.status.check),
        "Answer": _first(answer, "line"),
        "To do": _first([f"[ ] {excerpt(todo, _WIDTH)}" for todo in chain.todos], "to-do"),
        "Files": [changes_text(changes), *_first(list(map(file_text, changes.files)), "file")] if changes else [],
        "Cost": [cost_text(chain.cost), *map(part_text, chain.cost.parts)] if chain.cost.parts else [],
    }


def _first(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"… and {count(more, 'more ' + noun)}, in --json"] if more > 1 else lines


def _gap(gap: Gap) -> str:
    length = "until now" if gap.end is None else f"for {duration((gap.end - gap.start) / 1000)}"
    return f"{local_time(gap.start)}, {length}: {gap.text}"
