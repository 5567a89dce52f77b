"""What a person's edit of a brief added to it and deleted from it. Both hold for the briefs after it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from hashlib import sha256
from itertools import groupby

from msgspec.structs import replace

from watchkeeper.briefs.assembly.chronicle import Chronicle
from watchkeeper.briefs.assembly.steps import COLOURS
from watchkeeper.briefs.assembly.summary import section
from watchkeeper.briefs.history import AnyEntry, PersonSaid
from watchkeeper.privacy.masking import PLACEHOLDER
from watchkeeper.privacy.texts import rewritten

_DELETED = "[deleted by the user]"
_PLACEHOLDERS = re.compile(PLACEHOLDER)
_LEAD_WORDS = 6  # the most that a brief puts before a line, as in "|| (same result as later) $"
_END = 48  # bytes; a brief that cuts a line leaves at least this much of one end
_SAID, _QUOTED = "said", "quoted"  # deleting a tool's "yes" leaves the person's


def written_into(shown: str, edited: str) -> str:
    """The lines that the person added to a brief or changed in it. A marked line is never theirs."""
    ours = set(map(_plain, (section("", 0) + section("-", 1) + shown).splitlines()))
    return "\n".join(line for line in edited.splitlines() if _plain(line) not in ours and not line.startswith("|"))


def deleted_from(chronicle: Chronicle, end: int, shown: str, edited: str) -> tuple[Chronicle, set[str]]:
    """Without the lines that the person deleted or changed, and their digests, since a later brief words them anew."""
    kept = set(map(_plain, chronicle.relative(edited).splitlines()))
    gone = set(map(_plain, chronicle.relative(shown).splitlines())) - kept
    found: set[str] = set()
    ends = {voice: {end for form in forms(gone) for end in _ends(form)} for voice, forms in _FORMS.items()}
    left = {voice: set(forms(kept)) for voice, forms in _FORMS.items() if ends[voice]}

    def find(voice: str, lines: list[str]) -> set[str]:
        deleted = {
            line
            for line in (set(lines) if ends[voice] else ())
            if (bare := _bare(_plain(chronicle.relative(line))))
            and not ends[voice].isdisjoint(_ends(bare))
            and bare not in left[voice]
        }
        found.update(_digest(voice, line) for line in deleted)
        return deleted

    return _without(chronicle, end, find) if gone else chronicle, found


def without(chronicle: Chronicle, end: int, digests: Collection[str]) -> Chronicle:
    def find(voice: str, lines: list[str]) -> set[str]:
        return {line for line in set(lines) if _digest(voice, line) in digests}

    return _without(chronicle, end, find) if digests else chronicle


def _without(chronicle: Chronicle, end: int, deleted_among: Callable[[str, list[str]], set[str]]) -> Chronicle:
    """What is said or done again from entry `end` on is news, and stays."""

    def cleared(text: str, voice: str = _QUOTED) -> str:
        lines = text.split("\n")
        if not (deleted := deleted_among(voice, lines)):
            return text
        runs = groupby(lines, deleted.__contains__)
        return "\n".join(_DELETED if is_deleted else "\n".join(run) for is_deleted, run in runs)

    def entry(old: AnyEntry) -> AnyEntry:
        if isinstance(old, PersonSaid):
            files = tuple(name for name in old.attachments if not deleted_among(_SAID, [name]))
            old = replace(old, text=cleared(old.text, _SAID), attachments=files)
        return rewritten(old, cleared)

    return replace(
        chronicle,
        entries=(*map(entry, chronicle.entries[:end]), *chronicle.entries[end:]),
        summaries=tuple(map(cleared, chronicle.summaries)),
        plans=tuple(map(cleared, chronicle.plans)),
        questions=tuple(map(cleared, chronicle.questions)),
        todos=rewritten(chronicle.todos, cleared),
        carryovers=tuple(
            each for each in chronicle.carryovers if not deleted_among(_QUOTED, [f"{each.name} {each.detail}"])
        ),
    )


def _as_said(lines: Iterable[str]) -> Iterator[str]:
    return (_bare(line.removeprefix("Attached: ")) for line in lines)


def _as_quoted(lines: Iterable[str]) -> Iterator[str]:
    """Each line of the history that these lines of a brief may stand for."""
    for line in lines:
        if line.startswith("|"):
            for text in {line, *line.split("\\n")}:
                yield from (_bare(text.split(" ", count)[-1]) for count in range(_LEAD_WORDS + 1))


_FORMS = {_SAID: _as_said, _QUOTED: _as_quoted}


def _plain(line: str) -> str:
    if "[" in line:  # most lines of a long history are spared both searches
        line = _PLACEHOLDERS.sub("", COLOURS.sub("", line))
    return " ".join(line.split())


def _bare(line: str) -> str:
    """Without the dots that mark a cut."""
    return line.strip(". ")


def _ends(line: str) -> tuple[bytes, bytes]:
    data = line.encode(errors="replace")
    return data[:_END], data[-_END:]


def _digest(voice: str, line: str) -> str:
    return sha256(f"{voice} {_plain(line)}".encode(errors="replace")).hexdigest()[:16]
