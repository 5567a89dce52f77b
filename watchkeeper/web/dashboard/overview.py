"""The first page: what needs the person, the chains, and the night's report."""

from typing import get_args

from starlette.responses import Response

from machines.vocabulary import Phase
from watchkeeper.explain import checks, cost, files
from watchkeeper.explain.report import report_of
from watchkeeper.explain.status import overview, status_of
from watchkeeper.web.dashboard.page import Page

PAGE_SIZE = 20
REPORT_HOURS = ("12", "24", "168")

_NEEDS_SHOWN = 5
_LOOKED_AT = 100  # the latest sessions, for needs other than a stop or a wait
_REPORTED_SHOWN = 10
_FIGURES = ("worked_ms", "waited_to_retry_ms", "steps", "retries", "switches", "compactions", "handoffs")


def chains(page: Page) -> Response:
    reader, phases = page.reader, {str(phase): phase for phase in get_args(Phase)}
    phase, search = phases.get(page.choice("state", phases) or ""), page.query.get("q", "").strip()
    before = page.number("before")
    most_needs = None if page.query.get("needs") else _NEEDS_SHOWN
    current = overview(reader, page.now, _LOOKED_AT, page.say, most_stopped=most_needs)
    needs = [status for status in current if status.needs_person and status.state != "handed-off"]
    # Work under way leads the first page however long ago its state changed, since a step is no change.
    working = {} if phase or search else {status.session: status for status in current if status.working}
    found = reader.sessions(
        limit=PAGE_SIZE + len(working) + 1, before=before, phase=phase, live_ends=not phase, containing=search
    )
    rest = [row for row in found if row.session not in working]
    states = (reader.state(row.session) for row in sorted(rest[:PAGE_SIZE], key=lambda row: -row.updated_at))
    shown = [*([] if before else working.values()), *(status_of(each, page.now, page.say) for each in states if each)]
    return page.render(
        "overview.html",
        needs=needs[:most_needs],
        need_count=len({*(status.session for status in needs), *reader.left_to_person()}),
        chains=[(status, row) for status in shown if (row := reader.session(status.session))],
        older=rest[PAGE_SIZE - 1].place if rest[PAGE_SIZE:] else None,
        with_hosts=page.names_hosts([*current, *shown]),
        empty=not current,
        phases=phases,
        hours=page.choice("hours", REPORT_HOURS) or REPORT_HOURS[0],
        report_hours=REPORT_HOURS,
    )


def report(page: Page) -> Response:
    """It costs as much as the period holds, so the overview fetches it apart and less often."""
    hours = int(page.choice("hours", REPORT_HOURS) or REPORT_HOURS[0])
    summary = report_of(page.reader, page.now - hours * 3_600_000, page.now, say=page.say)
    totals = {name: sum(getattr(chain, name) for chain in summary.chains) for name in _FIGURES}
    summary.chains.sort(key=lambda chain: -chain.worked_ms)  # what needs the person already heads the page
    return page.render(
        "report.html", report=summary, totals=totals, most=_REPORTED_SHOWN, checks=checks, cost=cost, files=files
    )
