"""A session's context over time, as shapes for the template. Every x and y is a percentage of the plot."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil, floor, log10
from time import localtime
from typing import NamedTuple

from eventstore.reader import Reader, Record
from eventstore.schema import NOT_A_STEP
from machines.chain import Chain
from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy.handoff_point import limit_for
from machines.policy.settings import Handoff
from machines.state import State
from machines.vocabulary import Event, Phase
from watchkeeper.locales import N_

MOST_READINGS = 400

LANES: dict[type[Event], str] = {
    i.TurnFailed: N_("failures"),
    d.TurnLost: N_("failures"),
    i.BriefFailed: N_("failures"),
    d.ModelSwitchRequested: N_("switches"),
    d.ModelReturnRequested: N_("switches"),
    i.Compacted: N_("compactions"),
    i.HostCompacted: N_("compactions"),
    i.NoteWritten: N_("notes"),
    d.HandoffRequested: N_("handoffs"),
    d.Stopped: N_("stops"),
}

_MARK_WIDTH = 1.6
_BAND_WIDTH = 0.15
_WITH_LAST_STATE = 1.02  # room after the last event for the state that it led to
_MOST_TICKS = 7
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_NEAREST_STEP = f"SELECT id FROM events WHERE session = ? AND id <= ? AND NOT ({NOT_A_STEP}) ORDER BY id DESC LIMIT 1"


class Mark(NamedTuple):
    x: float
    records: list[Record]  # too close together to be told apart


class Band(NamedTuple):
    x: float
    width: float
    phase: Phase


class _Reading(NamedTuple):
    at: int
    used: int
    point: int | None


class Chart:
    def __init__(self, reader: Reader, state: State, start: int, end: int) -> None:
        self._start, self._span = start, round(max(end - start, 1000) * _WITH_LAST_STATE)
        landmarks = list(
            reader.records(state.session, kinds=[*LANES, d.Moved, i.PolicyAdopted, i.AutoHandoffSet, i.Inherited])
        )
        self.lanes = self._lanes(landmarks)
        self.bands = self._bands(landmarks)
        marked = [mark.records[0].id for lane in self.lanes.values() for mark in lane]
        records = sorted(landmarks + _steps(reader, state.session, marked), key=lambda each: each.id)
        readings = list(_readings(records, state.chain))
        highest = max((max(each.used, each.point or 0) for each in readings), default=0)
        window = state.meter.capacity.window or 0
        self._top = max(highest * 1.05 if highest > window else window, 1)
        self.used = self._line([(each.at, each.used) for each in readings])
        self.used_from = self.x(readings[0].at) if readings else 0
        self.point = self._line([(start if n == 0 else each.at, each.point) for n, each in enumerate(readings)])
        self.last_point = readings[-1].point if readings else None

    def x(self, at: int) -> float:
        return round(min(max((at - self._start) / self._span, 0), 1) * 100, 2)

    def y(self, tokens: float) -> float:
        return round(100 - min(tokens / self._top, 1) * 100, 2)

    @property
    def levels(self) -> list[int]:
        rough = max(self._top / 6, 1)
        size = 10 ** floor(log10(rough))
        step = next(int(size * times) for times in (1, 2, 2.5, 5, 10) if size * times >= rough)
        return list(range(0, int(self._top) + 1, step)) if self.used else [0]

    @property
    def tick_s(self) -> int:
        rough = self._span / 1000 / _MOST_TICKS
        return next((step for step in _TICKS_S if step >= rough), ceil(rough / 86_400) * 86_400)

    @property
    def ticks(self) -> range:
        """Round times on the local clock."""
        step, offset = self.tick_s * 1000, localtime(self._start / 1000).tm_gmtoff * 1000
        return range(ceil((self._start + offset) / step) * step - offset, self._start + self._span + 1, step)

    def _line(self, points: list[tuple[int, int | None]]) -> str:
        """A value holds until the next, and None is a gap. Times can step back: late observations carry their own."""
        path, x, drawing = "", 0.0, False
        for at, tokens in points:
            x = max(x, self.x(at))
            path += f"H{x:g}" * drawing
            if tokens is not None:
                path += f"V{self.y(tokens):g}" if drawing else f"M{x:g} {self.y(tokens):g}"
            drawing = tokens is not None
        return path + "H100" * drawing

    def _lanes(self, landmarks: list[Record]) -> dict[str, list[Mark]]:
        lanes: dict[str, list[Mark]] = {name: [] for name in LANES.values()}
        for record in landmarks:
            if type(record.event) in LANES:
                lane, x = lanes[LANES[type(record.event)]], self.x(record.at)
                if lane and x - lane[-1].x < _MARK_WIDTH:
                    lane[-1].records.append(record)
                else:
                    lane.append(Mark(x, [record]))
        return {name: lane for name, lane in lanes.items() if lane}

    def _bands(self, landmarks: list[Record]) -> list[Band]:
        starts: list[tuple[float, Phase]] = [(0, "idle")]
        for record in landmarks:
            if isinstance(record.event, d.Moved):
                x = self.x(record.at)
                if x - starts[-1][0] < _BAND_WIDTH:  # the one before would be too thin to see
                    x, _ = starts.pop()
                if not starts or starts[-1][1] != record.event.to:
                    starts.append((x, record.event.to))
        ends = pairwise([*starts, (100, "idle")])
        return [Band(x, round(end - x, 2), phase) for (x, phase), (end, _) in ends if end > x]


def _steps(reader: Reader, session: str, marked: list[int]) -> list[Record]:
    """All of a short session's steps. Of a long one's, an even sample and the last before each mark."""
    steps = list(reader.records(session, kinds=[i.StepAsked, i.StepFinished], limit=MOST_READINGS + 1))
    if len(steps) <= MOST_READINGS:
        return steps
    first, last = steps[0].id, next(reader.records(session, limit=1, newest_first=True)).id
    probes = [*(first + (last - first) * n // MOST_READINGS for n in range(MOST_READINGS + 1)), *marked]
    ids = {found for probe in probes for (found,) in reader.query(_NEAREST_STEP, (session, probe))}
    # Only a question names the window and the model, and the sample may hold nothing but answers.
    asked = (reader.records(session, kinds=[i.StepAsked], before=each + 1, limit=1, newest_first=True) for each in ids)
    return [*(record for found in asked for record in found), *filter(None, [reader.record(max(ids))])]


def _readings(records: list[Record], chain: Chain) -> Iterator[_Reading]:
    """Each with the point that held for it: a later setting changes nothing until the next."""
    handoff, auto, used = Handoff(), True, None
    asked: i.StepAsked | None = None
    for record in records:
        match record.event:
            case i.PolicyAdopted(policy=policy):
                handoff = policy.handoff
                continue
            case i.AutoHandoffSet(enabled=auto) | i.Inherited(chain=Chain(auto_handoff=auto)):
                continue
            case i.StepAsked() as question:
                asked, used = question, question.used_tokens or used
            case i.StepFinished(prompt_tokens=int(prompt), output_tokens=output):
                used = prompt + output
            case i.Compacted(after_tokens=after) | i.HostCompacted(used_tokens=int(after)):
                used = after
            case _:
                continue
        if used is not None:
            limit = None
            if asked and auto and handoff.auto:
                capacity = chain.corrected(asked.model, asked.capacity)
                limit = limit_for(handoff, asked.model, capacity, asked.fixed_tokens)
            yield _Reading(record.at, used, limit.tokens if limit else None)
