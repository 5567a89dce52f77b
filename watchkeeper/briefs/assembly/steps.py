"""The work in hand: the newest steps nearly whole, then a line for each step, with what stands out in it."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from watchkeeper.briefs.assembly.chronicle import Chronicle
from watchkeeper.briefs.assembly.highlights import add_highlights
from watchkeeper.briefs.assembly.step import Step
from watchkeeper.briefs.assembly.text import shortened
from watchkeeper.briefs.history import AnyEntry, ModelSaid, Noticed, PersonSaid, ToolRan

_HEADING = """## The latest steps, oldest first
"..." marks a cut, and what repeats is shown once. Files may have changed since, so read one before you edit it.
"""
_SCATTERED = "Single steps from further back:\n"
_MARKER = "(The user's message"
_UNBROKEN = "From here on, every step:\n"

# Shares of the room. What they leave goes to highlights.
_WHOLE, _LISTED = 0.33, 0.22
# Characters. They keep the time that this takes the same for any history and any window.
_LOOKED_AT, _OF_ONE_TEXT = 400_000, 60_000
_LEAST_ROOM = 200
_TRIVIAL = 12  # characters of a line that says nothing alone
_OF_A_REPORT = 5  # lines
_REPEATED_RUN = 3  # lines; fewer would only leave holes in code
_CONTEXT = 2  # unchanged lines around a change
COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_LINE_NUMBER = re.compile(r"\d+[:-] ?")


def steps_section(chronicle: Chronicle, start: int, room: int, told: str, skipped: Collection[int]) -> str:
    """`told` is the rest of the brief, and `skipped` are the entries that it has whole."""
    room -= len(_HEADING + _SCATTERED + _UNBROKEN) + 1
    steps = list(_newest_first(chronicle, start, skipped))
    if room < _LEAST_ROOM or all(step.head.startswith(_MARKER) for step in steps):
        return ""
    seen: dict[str, Step] = {}
    spent = _show_whole(steps, int(room * _WHOLE), seen)
    limit = spent + int(room * _LISTED)
    for step in steps:
        lines = {} if step.shown else step.in_short()
        if spent + sum(step.cost(*each) for each in lines.items()) > limit:
            break
        spent += sum(step.show(*each) for each in lines.items())
    spent += add_highlights(steps, room - spent, told)
    _show_whole(steps, room - spent, seen)

    unbroken = next((count for count, step in enumerate(steps) if not step.shown), len(steps))
    scattered = "".join(step.text for step in reversed(steps[unbroken:]))
    listed = "".join(step.text for step in reversed(steps[:unbroken]))
    return _HEADING + (_SCATTERED + scattered + _UNBROKEN if scattered else "") + listed + "\n"


def _show_whole(steps: list[Step], room: int, seen: dict[str, Step]) -> int:
    """Newest first. A long step keeps its two ends, so that it cannot crowd out those before it."""
    spent = 0
    for step in steps:
        if (free := room - spent) < _LEAST_ROOM // 2:
            break
        allowance = min(free, max(free // 2, _LEAST_ROOM))
        if not step.shown:
            if step.cost(0, step.head) > free:
                break
            free -= step.show(0, step.head)
        floor = max(0, room - spent - allowance)
        for index in _from_both_ends(_unseen(step, seen)):
            if (line := step.whole(index)) == step.shown.get(index):
                continue
            if step.cost(index, line) > free - floor:
                if index == 0:
                    continue
                break
            free -= step.show(index, line)
            seen.setdefault(_content(step.lines[index]), step)
        spent = room - free
    return spent


def _content(line: str) -> str:
    number = _LINE_NUMBER.match(line)
    return (line[number.end() :] if number else line).strip()


def _unseen(step: Step, seen: dict[str, Step]) -> list[int]:
    """Without the runs of output that another step shows, and without a line that only repeats the one above it."""
    fresh = list(range(step.own))
    run: list[int] = []
    repeated = 0
    for index, line in enumerate(step.lines[step.own :], step.own):
        content = _content(line)
        if len(content) > _TRIVIAL and seen.get(content, step) is step:
            fresh += run if repeated < _REPEATED_RUN else []
            run, repeated = [], 0
        elif len(content) > _TRIVIAL:
            repeated += 1
        if line != step.lines[index - 1]:
            (run if repeated else fresh).append(index)
    return fresh + (run if repeated < _REPEATED_RUN else [])


def _from_both_ends(indexes: list[int]) -> Iterator[int]:
    for count in range(len(indexes)):
        yield indexes[-1 - count // 2] if count % 2 else indexes[count // 2]


def _newest_first(chronicle: Chronicle, start: int, skipped: Collection[int]) -> Iterator[Step]:
    left = _LOOKED_AT
    later: dict[tuple[str, str], ToolRan] = {}
    for index in range(len(chronicle.entries) - 1, start - 1, -1):
        entry = chronicle.entries[index]
        if index in skipped:
            continue
        again = later.setdefault((entry.name, entry.arguments), entry) if isinstance(entry, ToolRan) else entry
        own, given = (_lines(chronicle.relative(text)) for text in _texts(chronicle, entry, again))
        if isinstance(entry, PersonSaid) and index - 1 in skipped:
            own = [own[0].replace(".)", ", after the reply that is quoted with it.)")]
        lines = own + given
        if own:
            yield Step(lines, own=len(own), is_prose=isinstance(entry, ModelSaid), upshot=_upshot(entry, len(lines)))
        if (left := left - sum(map(len, lines)) - 20) < 0:
            return


def _lines(text: str) -> list[str]:
    """Without colours and blank lines, be they numbered or not."""
    lines = map(str.rstrip, COLOURS.sub("", text).splitlines())
    return [line for line in lines if line and not (line[-1] == ":" and line[:-1].isdigit())]


def _upshot(entry: AnyEntry, lines: int) -> range:
    """A report begins with it, and a command ends with it."""
    if isinstance(entry, Noticed) or (isinstance(entry, ModelSaid) and entry.final):
        return range(min(lines, _OF_A_REPORT))
    if isinstance(entry, ToolRan) and (entry.shell or entry.failed):
        return range(max(0, lines - 1 - (entry.shell and entry.failed)), lines)
    return range(0)


def _texts(chronicle: Chronicle, entry: AnyEntry, again: AnyEntry) -> tuple[str, str]:
    """What the model wrote, and what it was given. `again` is the newest run of the same call."""
    match entry:
        case PersonSaid():
            return f"{_MARKER} {chronicle.numbers[entry.id]} came here.)", ""
        case ModelSaid():
            return f"Model: {_bounded(entry.text.lstrip())}", ""
        case Noticed():
            return "Notice:", _bounded(entry.text)
    assert isinstance(again, ToolRan)
    first, _, rest = _bounded(entry.arguments.strip()).partition("\n")
    call = f"$ {first}" if entry.shell else f"{entry.name} {first}"
    if entry.failed and not again.failed and (entry.shell or entry.read):
        return f"(failed, but passed later) {call}", ""
    edits = bool(entry.written or entry.replaced)
    if entry.output and again is not entry and again.output == entry.output and not edits:
        return f"(same result as later) {call}", ""
    lines = [f"(failed) {call}" if entry.failed else call, *(f"> {line}" for line in rest.splitlines())]
    if entry.failed or not edits:
        return "\n".join(lines), _bounded(entry.output)
    return "\n".join(lines + _changes(_bounded(entry.replaced), _bounded(entry.written))), ""


def _changes(replaced: str, written: str) -> list[str]:
    """As a diff, in linear time: between the unchanged ends, the lines that went and then those that stand now."""
    old, new = ([line for line in text.splitlines() if line.strip()] for text in (replaced, written))
    if not old:
        return new
    start = _alike(old, new)
    end = len(new) - _alike(old[start:][::-1], new[start:][::-1])
    went, came = old[start : len(old) - len(new) + end], new[start:end]
    stayed = set(went) & set(came)
    return [
        *(f"  {line}" for line in new[max(0, start - _CONTEXT) : start]),
        *(f"- {line}" for line in went if line not in stayed),
        *(f"  {line}" if line in stayed else f"+ {line}" for line in came),
        *(f"  {line}" for line in new[end : end + _CONTEXT]),
    ]


def _alike(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))


def _bounded(text: str) -> str:
    return shortened(text, _OF_ONE_TEXT)
