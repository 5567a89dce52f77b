"""A session's history from DSH's log on disk, for when DSH cannot be asked."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from machines.vocabulary import Capacity, Model
from watchkeeper.briefs.assembly.brief import predecessor_in
from watchkeeper.briefs.history import Takeover
from watchkeeper.errors import UserError
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.gauge import AS_SHIPPED, after_logged
from watchkeeper.hosts.dsh.history import read_history
from watchkeeper.hosts.dsh.logs import Header, LogCut, LogDamaged, LogFile, logs_in
from watchkeeper.hosts.setup import Past
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE


def pasts_of(sessions: Sequence[str], dsh_homes: Collection[Path]) -> list[Past]:
    projects = [project for each in dsh_homes for project in each.glob("sessions/*")]
    if (last := log_of(sessions[-1], projects)) is None:
        raise UserError(
            f"DSH is not connected, and has no log of {sessions[-1]} in {' or '.join(map(str, dsh_homes))}. "
            "Set DSH_HOME to its home, or name the log."
        )
    pasts = [read_past(last)]
    for successor, session in pairwise(reversed(sessions)):
        if log := log_of(session, projects):
            pasts.insert(0, read_past(log, Takeover(successor, pasts[0].history.briefed_at)))
    return pasts


def pasts_in(path: Path) -> list[Past]:
    logs = logs_in(path)
    if len(logs) > 1:  # an export can hold the subagents' logs too
        logs = [log for log in logs if not log.is_subagents()]
    if len(logs) != 1:
        raise UserError(f"{path} holds the logs of {len(logs)} sessions. Name one of them.")
    pasts = [read_past(logs[0])]
    project = (path if path.is_dir() else path.parent).resolve().parent
    while earlier := predecessor_in(pasts[0].history.brief):
        log = log_of(earlier, [project])
        if log is None or any(past.history.session == earlier for past in pasts):
            break
        pasts.insert(0, read_past(log, Takeover(pasts[0].history.session, pasts[0].history.briefed_at)))
    return pasts


def read_past(file: LogFile, until: Takeover | None = None) -> Past:
    header, events, cut = None, [], None
    try:
        for item in file.read():
            if isinstance(item, Header):
                header = item
            else:
                events.append(item)
    except LogCut as error:
        cut = str(error)
    except LogDamaged as error:
        raise UserError(f"Cannot read {file.name}: {error}.") from error
    if header is None:
        raise UserError(f"Cannot read {file.name}: {cut}.")
    return Past(read_history(header.id, header.cwd, events, until=until), *last_model(events), cut)


def log_of(session: str, projects: Iterable[Path]) -> LogFile | None:
    """DSH has a directory for each project, and one in that for each session."""
    for project in projects:
        with suppress(UserError):
            if Path(session).name == session != ".." and (project / session).is_dir():
                return logs_in(project / session)[0]
    return None


def last_model(events: Iterable[SessionEvent]) -> tuple[Model | None, Capacity]:
    gauge = AS_SHIPPED
    for event in events:
        with suppress(*UNKNOWN_SHAPE):
            gauge = after_logged(gauge, event)
    return gauge.model, replace(gauge, deferrable=True).capacity
