"""When nobody was watching: the supervisor or a host was down, or steps ran past the gate."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from eventstore.reader import Reader, Record
from machines.events.system import SYSTEM, GateMissed, HostJoined, HostLost, SupervisorStarted, SupervisorStopped
from machines.vocabulary import Event
from watchkeeper.hosts import FIRST_HOST
from watchkeeper.locales import ENGLISH, N_, Say

_LIFE: list[type[Event]] = [SupervisorStarted, SupervisorStopped]
_CONNECTION: list[type[Event]] = [HostJoined, HostLost, *_LIFE]
_NOT_CONNECTED = N_("{host} was not connected")


class Gap(Struct, frozen=True):
    kind: Literal["supervisor-stopped", "supervisor-died", "host-down", "gate-missed"]
    start: int  # for a death, the last sign of life
    end: int | None  # None while it lasts
    text: str
    steps: int | None = None


def gaps_since(reader: Reader, since: int, *, running: bool, say: Say = ENGLISH) -> list[Gap]:
    """Those that reach into the period, oldest first. The log cannot tell if the supervisor is `running` now."""
    gaps = []
    for _, _, at, _, event in reader.records(SYSTEM, kinds=[GateMissed], since=since):
        assert isinstance(event, GateMissed)
        text = say.plural("{number:,} step ran unsupervised", "{number:,} steps ran unsupervised", event.steps)
        gaps.append(Gap("gate-missed", event.since, at, text, event.steps))
    for record, following in _pairs(reader, _LIFE, since):
        end = following.at if following else None
        if isinstance(record.event, SupervisorStopped):
            gaps.append(Gap("supervisor-stopped", record.at, end, say("the supervisor was not running")))
        elif isinstance(following.event, SupervisorStarted) if following else not running:
            # A late observation carries an old time, so the last event need not be the latest.
            tail = reader.records(before=following.id if following else None, limit=50, newest_first=True)
            last = max(each.at for each in tail)
            start = max(record.at, last if end is None else min(last, end))
            gaps.append(
                Gap("supervisor-died", start, end, say("the supervisor was down, having ended without warning"))
            )
    for host, start, end in _outages(reader, since):
        if end or running:
            gaps.append(Gap("host-down", start, end, say.of(host)(_NOT_CONNECTED)))
    return sorted(gaps, key=lambda gap: gap.start)


def _outages(reader: Reader, since: int) -> Iterator[tuple[str, int, int | None]]:
    """A host is down from the loss of its last connection until its next, or until the supervisor ends."""
    first = next((record for record, _ in _pairs(reader, _LIFE, since) if record.at < since), None)
    connections: defaultdict[str, set[str]] = defaultdict(set)
    down: dict[str, int] = {}
    for _, _, at, _, event in reader.records(SYSTEM, kinds=_CONNECTION, after=first.id if first else 0):
        if isinstance(event, HostLost):
            connections[host := event.host or FIRST_HOST].discard(event.connection)
            if not connections[host]:
                down.setdefault(host, at)
            continue
        if isinstance(event, HostJoined):
            connections[host := event.host or FIRST_HOST].add(event.connection)
            ended = down.keys() & {host}
        else:
            connections.clear()
            ended = set(down)
        yield from (each for each in [(host, down.pop(host), at) for host in ended] if at >= since)
    yield from ((host, start, None) for host, start in down.items())


def _pairs(reader: Reader, kinds: list[type[Event]], since: int) -> Iterator[tuple[Record, Record | None]]:
    """Each such event with the one that follows it, starting from the last one before the period."""
    within = list(reader.records(SYSTEM, kinds=kinds, since=since))
    earlier = reader.records(SYSTEM, kinds=kinds, before=within[0].id if within else None, limit=1, newest_first=True)
    records = [*earlier, *within]
    return zip_longest(records, records[1:])
