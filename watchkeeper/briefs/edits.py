"""What a person's edit of a brief added to it and deleted from it. Both hold for the briefs after it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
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
_LEAD_WORDS = 6  # the most that a brief puts before a line, as in "|| (same result as later) $"
_END = 48  # bytes; a brief that cuts a line leaves at least this much of one end
_SAID, _QUOTED = "said", "quoted"  # deleting a tool's "yes" leaves the person's


def written_into(shown: str, edited: str) -> str:
    """The lines that the person added to a brief or changed in it. A marked line is never theirs."""
    ours = set(map(_plain, (section("", 0) + section("-", 1) + shown).splitlines()))
    return "\n".join(line for line in edited.splitlines() if _plain(line) not in ours and not line.startswith("|"))


def deleted_from(chronicle: Chronicle, end: int, shown: str, edited: str) -> set[str]:
    """The digests of the history's lines that the person deleted or changed, since a later brief words them anew."""
    kept = {_plain(line) for line in chronicle.relative(edited).splitlines()}
    gone = {_plain(line) for line in chronicle.relative(shown).splitlines()} - kept
    found: set[str] = set()
    marks = {
        voice: (set(map(_bare, forms(kept))), {end for form in forms(gone) for end in _ends(_bare(form))})
        for voice, forms in ((_SAID, _as_said), (_QUOTED, _as_quoted))
    }

    def find(voice: str, line: str) -> bool:
        (left, ends), bare = marks[voice], _bare(_plain(chronicle.relative(line)))
        if bare and bare not in left and not ends.isdisjoint(_ends(bare)):
            found.add(_digest(voice, line))
        return False

    _without(chronicle, end, find)
    return found


def without(chronicle: Chronicle, end: int, deleted: Collection[str]) -> Chronicle:
    """What is said or done again from entry `end` on is news, and stays."""
    return _without(chronicle, end, lambda voice, line: _digest(voice, line) in deleted) if deleted else chronicle


def _without(chronicle: Chronicle, end: int, is_deleted: Callable[[str, str], bool]) -> Chronicle:
    def cleared(text: str, voice: str = _QUOTED) -> str:
        runs = groupby(text.split("\n"), partial(is_deleted, voice))
        return "\n".join(_DELETED if deleted else "\n".join(lines) for deleted, lines in runs)

    def entry(old: AnyEntry) -> AnyEntry:
        if isinstance(old, PersonSaid):
            files = tuple(name for name in old.attachments if not is_deleted(_SAID, name))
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
            each for each in chronicle.carryovers if not is_deleted(_QUOTED, f"{each.name} {each.detail}")
        ),
    )


def _as_said(lines: Iterable[str]) -> Iterator[str]:
    return (line.removeprefix("Attached: ") for line in lines)


def _as_quoted(lines: Iterable[str]) -> Iterator[str]:
    """Each line of the history that these lines of a brief may stand for."""
    for line in lines:
        if line.startswith("|"):
            for text in {line, *line.split("\\n")}:
                yield from (text.split(" ", count)[-1] for count in range(_LEAD_WORDS + 1))


def _plain(line: str) -> str:
    return " ".join(re.sub(PLACEHOLDER, "", COLOURS.sub("", line)).split())


def _bare(line: str) -> str:
    """Without the dots that mark a cut."""
    return line.strip(". ")


def _ends(line: str) -> tuple[bytes, bytes]:
    data = line.encode(errors="replace")
    return data[:_END], data[-_END:]


def _digest(voice: str, line: str) -> str:
    return sha256(f"{voice} {_plain(line)}".encode(errors="replace")).hexdigest()[:16]
