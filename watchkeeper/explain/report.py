"""The morning summary: what each chain did in a period, and first of all what needs the person."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from eventstore.ids import IMPORTED
from eventstore.reader import Reader, Record, SessionRow
from eventstore.usage import Calls, calls_during
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events import system as s
from machines.events.system import SYSTEM
from machines.usage import Prices
from machines.vocabulary import Event
from watchkeeper.explain.cost import Cost, cost_of
from watchkeeper.explain.files import Changes, changes_of
from watchkeeper.explain.gaps import Gap, gaps_since
from watchkeeper.explain.narrator import Entry, Narrator
from watchkeeper.explain.results import last_answer, open_todos
from watchkeeper.explain.status import Status, status_of
from watchkeeper.locales import ENGLISH, Say

_PROBLEMS: list[type[Event]] = [
    s.ActorRestarted,
    s.AlertFailed,
    s.HostRestarted,
    s.HostStayedDown,
    s.PolicyRejected,
    s.StorageFailed,
]
_COUNTED: dict[type[Event], str] = {
    i.TurnStarted: "turns",
    d.ResumeRequested: "retries",
    d.ModelSwitchRequested: "switches",
    i.HostCompacted: "compactions",
    d.HandedOff: "handoffs",
}
_WORK = "worked_ms"
# Where the time in each state goes. Time in any other is not counted.
_CLOCKS_IN_A_TURN = {"running": _WORK, "pressured": _WORK, "waiting": "waited_for_person_ms"}
_CLOCKS = {
    **dict.fromkeys(("briefing", "compacting", "checking", "switched-model"), _WORK),
    **dict.fromkeys(("failed", "backing-off"), "waited_to_retry_ms"),
}
_ENDS_OF_A_TURN = (i.TurnEnded, i.TurnFailed, d.TurnLost, i.PersonStopped)
_TALLIED: list[type[Event]] = [*_COUNTED, *_ENDS_OF_A_TURN, d.Moved, i.Rejoined, i.ClockJumped]


class ChainReport(Struct, frozen=True, kw_only=True):
    """The figures are for the period alone."""

    session: str  # the live end
    title: str
    sessions: tuple[str, ...]
    outcome: str
    status: Status
    directory: str
    answer: str | None
    todos: tuple[str, ...]
    changes: Changes | None  # None if it ran no tool, or nothing was recorded
    cost: Cost
    worked_ms: int = 0
    waited_to_retry_ms: int = 0
    waited_for_person_ms: int = 0
    turns: int = 0
    steps: int = 0
    retries: int = 0
    switches: int = 0
    compactions: int = 0
    handoffs: int = 0
    prompt_tokens: int = 0  # of all that `cost` counts
    output_tokens: int = 0


class Report(Struct, frozen=True, kw_only=True):
    since: int
    until: int
    chains: list[ChainReport]  # those that need the person first
    problems: list[Entry]  # the supervisor's own
    gaps: list[Gap]
    cost: Cost  # of all chains


def report_of(
    reader: Reader,
    since: int,
    now: int,
    *,
    running: bool = True,
    say: Say = ENGLISH,
    prices: Prices | None = None,
    redact: bool = False,
) -> Report:
    """Chains that did something since then, are under way, or need the person.

    `running`: the supervisor is up. `prices` are the person's own; by default those that it last loaded.
    """
    if prices is None:
        prices = loaded.policy.prices if (loaded := reader.last_system(s.PolicyLoaded)) else {}
    shown = _redactor() if redact else _as_it_is
    figures: dict[str, Counter[str]] = {}
    live_ends: dict[str, str] = {}
    sessions = [*_stirred(reader, since, now), *reader.unsettled(), *reader.left_to_person()]
    for session, tally in _tallies(reader, sessions, since, now).items():
        live_ends[session] = reader.live_end(session)
        figures.setdefault(live_ends[session], Counter()).update(tally)
    calls: defaultdict[str, list[Calls]] = defaultdict(list)
    for some in calls_during(reader, since, now):
        if live_end := live_ends.get(some.session):  # or else it began a moment ago
            calls[live_end].append(some)
            figures[live_end].update(prompt_tokens=some.usage.prompt, output_tokens=some.usage.output)
            figures[live_end].update(steps=some.number if some.purpose == "step" else 0)
    measured: defaultdict[str | None, list[i.FilesMeasured]] = defaultdict(list)
    for record in reader.records(kinds=[i.FilesMeasured], since=since, until=now):
        assert isinstance(record.event, i.FilesMeasured)
        measured[live_ends.get(record.session)].append(record.event)
    chains = []
    for session, tally in figures.items():
        if (state := shown(reader.state(session))) is None:
            continue
        status = status_of(state, now, say)
        if redact:  # nobody should be offered to approve what they cannot read
            status = replace(status, requests=[])
        if any(tally.values()) or status.working or status.needs_person:
            chain = ChainReport(
                session=session,
                title=state.first_title,
                sessions=state.sessions,
                outcome=status.outcome,
                status=status,
                directory=state.directory,
                answer=shown(last_answer(reader, state)),
                todos=shown(open_todos(reader, state)),
                changes=shown(changes_of(measured[session])),
                cost=cost_of(calls[session], prices),
                **tally,
            )
            chains.append(chain)
    chains.sort(key=lambda chain: (chain.status.needs_person is None, not chain.status.working, -chain.worked_ms))
    narrator, troubles = Narrator(reader, say), reader.records(SYSTEM, kinds=_PROBLEMS, since=since)
    problems = [narrator.entry(record._replace(event=shown(record.event))) for record in troubles]
    gaps = gaps_since(reader, since, running=running, say=say)
    # A session that was both watched and imported is in two chains.
    once = (some for each in calls.values() for some in each if not _is_copy(some.session, live_ends))
    return Report(since=since, until=now, chains=chains, problems=problems, gaps=gaps, cost=cost_of(once, prices))


def _as_it_is(value: Any) -> Any:
    return value


def _redactor() -> Callable[[Any], Any]:
    from watchkeeper.privacy.scrubbing import Scrubber  # its patterns take long to compile

    return partial(Scrubber(redact=True), is_text=True)


def _is_copy(session: str, sessions: Container[str]) -> bool:
    return session.endswith(IMPORTED) and session.removesuffix(IMPORTED) in sessions


def _stirred(reader: Reader, since: int, now: int) -> list[str]:
    rows = reader.query(
        "SELECT DISTINCT session FROM events NOT INDEXED WHERE id BETWEEN ? AND ? AND at BETWEEN ? AND ?",
        (*reader.ids_during(since, now), since, now),
    )
    return sorted(session for (session,) in rows if session != SYSTEM)


def _tallies(reader: Reader, sessions: list[str], since: int, now: int) -> dict[str, Counter[str]]:
    """The period's events are read in one pass, which is three times as quick as a pass for each session."""
    first, last = reader.ids_during(since, now)
    first = first if last else reader.last_id() + 1
    tallies = {session: _Tally(since, now) for session in sessions}
    earlier = (record for session in tallies for record in reader.records(session, kinds=_TALLIED, before=first))
    for records in (earlier, reader.records(kinds=_TALLIED, after=first - 1)):
        for record in records:
            if record.session in tallies:
                tallies[record.session].add(record)
    return {session: tally.closed(reader.session(session)) for session, tally in tallies.items()}


class _Tally:
    """One session's counts and times in the period."""

    def __init__(self, since: int, now: int) -> None:
        self._since, self._now = since, now
        self._figures: Counter[str] = Counter()
        self._phase, self._in_turn, self._started = "idle", False, 0
        self._clock: str | None = None

    def add(self, record: Record) -> None:
        at, event = record.at, record.event
        no_retry = isinstance(event, d.ResumeRequested) and (event.by_person or event.after == "check")
        if type(event) in _COUNTED and self._since <= at <= self._now and not no_retry:
            self._figures[_COUNTED[type(event)]] += 1
        match event:
            case i.Rejoined(turn_open=False):  # if a turn was open, the `TurnLost` that follows says until when
                return
            case i.ClockJumped(by_ms=by_ms):  # a wait goes on while the machine sleeps
                self._book(at - by_ms if by_ms < 0 or self._clock == _WORK else at)
                self._started = at
            case d.TurnLost(at=last_moved) if self._clock == _WORK:
                self._book(last_moved)
            case _:
                self._book(at)
        self._started = max(self._started, at)
        if isinstance(event, d.Moved):
            self._phase = event.to
        elif isinstance(event, (i.TurnStarted, i.Rejoined, *_ENDS_OF_A_TURN)):
            self._in_turn = not isinstance(event, _ENDS_OF_A_TURN)
        self._clock = _CLOCKS.get(self._phase) or (_CLOCKS_IN_A_TURN.get(self._phase) if self._in_turn else None)

    def closed(self, row: SessionRow | None) -> Counter[str]:
        # A wait goes on by itself, but work is known only up to the last event.
        self._book(row.updated_at if row and (self._clock == _WORK or row.imported) else self._now)
        return self._figures

    def _book(self, end: int) -> None:
        if self._clock:
            self._figures[self._clock] += max(0, min(end, self._now) - max(self._started, self._since))
