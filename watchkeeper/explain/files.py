"""The files that a chain changed, as figures and in words."""

from collections.abc import Iterable

from msgspec import Struct

from machines.events.inputs import FilesMeasured
from machines.vocabulary import Text
from watchkeeper.locales import ENGLISH, Say


class File(Struct, frozen=True):
    path: Text
    added: int | None  # lines; None for a binary or very large file
    removed: int | None
    moved_from: Text = ""


class Changes(Struct, frozen=True, kw_only=True):
    files: tuple[File, ...]  # the most changed first
    added: int
    removed: int
    in_git: bool
    partial: bool
    shared: bool
    so_far: bool


def changes_of(measurements: Iterable[FilesMeasured]) -> Changes | None:
    """The latest measurement of each stretch of work, added up."""
    stretches = {each.since: each for each in measurements}.values()
    if not stretches:
        return None
    by_path: dict[str, File] = {}
    for change in (change for each in stretches for change in each.files):
        known = by_path.get(change.path, File(change.path, 0, 0))
        added, removed = _sum(known.added, change.added), _sum(known.removed, change.removed)
        by_path[change.path] = File(change.path, added, removed, change.moved_from or known.moved_from)
    files = sorted(by_path.values(), key=lambda file: -((file.added or 0) + (file.removed or 0)))
    in_git = any(each.in_git for each in stretches)
    return Changes(
        files=tuple(files),
        added=sum(file.added or 0 for file in files),
        removed=sum(file.removed or 0 for file in files),
        in_git=in_git,
        partial=any(each.partial or each.in_git != in_git for each in stretches),
        shared=any(each.shared for each in stretches),
        so_far=any(each.so_far for each in stretches),
    )


def _sum(lines: int | None, more: int | None) -> int | None:
    return None if lines is None or more is None else lines + more


def changes_text(changes: Changes, say: Say = ENGLISH) -> str:
    if not changes.in_git:
        return say("the directory is not in git, so changes are not tracked")
    caveats = [
        *[say("so far")] * changes.so_far,
        *[say("some changes could not be measured")] * changes.partial,
        *[say("another chain worked in this directory meanwhile")] * (changes.shared and bool(changes.files)),
    ]
    if changes.files:
        counted = say.plural("{number:,} file changed", "{number:,} files changed", len(changes.files))
        text = f"{counted}, +{changes.added:,} -{changes.removed:,}"
    else:
        text = say("unknown") if changes.partial else say("no file changed")
    return f"{text} ({'; '.join(caveats)})" if caveats else text


def file_text(file: File, say: Say = ENGLISH) -> str:
    name = f"{file.moved_from} => {file.path}" if file.moved_from else file.path
    return f"{name} | {say('binary') if file.added is None else f'+{file.added:,} -{file.removed:,}'}"


def measured_sentence(measured: FilesMeasured, say: Say) -> str:
    changes = changes_of([measured])
    assert changes
    return say("In its directory: {changes}.", changes=changes_text(changes, say))
