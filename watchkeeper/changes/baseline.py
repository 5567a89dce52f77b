"""A directory as it was before a stretch of work, kept in the home so that it outlasts a restart. All of it blocks."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from eventstore.files import replace_file
from machines.work import FileChange
from watchkeeper.briefs.repository import GIT_FAILED, Repository, Row
from watchkeeper.briefs.workspace import MOST_FILES, has_entries, last_touched, readable
from watchkeeper.home import Home

_GIT_S = 15
_RECORD = "baseline.json"


class Difference(Struct, frozen=True):
    files: tuple[FileChange, ...] = ()
    in_git: bool = True
    partial: bool = False


class Baseline(Struct):
    root: str  # of the chain
    directory: str
    since: int
    tree: str | None = None  # None if git could not tell yet
    shared: bool = False

    def take(self, home: Home) -> None:
        self.save(home)  # first, so that no copy of a file is ever there without its owner's name
        with suppress(*GIT_FAILED):
            if repository := self._repository(home):
                self.tree = repository.snapshot([self._store(home)], self._is_touched, undo_to=self.since)
                self.save(home)

    def save(self, home: Home) -> None:
        with suppress(OSError):  # only a restart would miss it
            for directory in (home.baselines, self._store(home)):  # `parents` would not get the mode
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._store(home) / _RECORD, msgspec.json.encode(self))

    def difference(self, home: Home, until: int | None = None) -> Difference:
        """From then to now. Of a file that was touched after `until`, nothing tells who changed what."""
        stores = [self._store(home) / "now", self._store(home)]
        try:
            if not (repository := self._repository(home)):
                return Difference(in_git=False)
            before = self.tree or repository.snapshot(stores, self._is_touched, undo_to=self.since)
            rows = repository.lines_changed(stores, before, repository.snapshot(stores, self._is_touched))
            changed = list(filter(self._is_change, rows))
        except GIT_FAILED:
            return Difference(partial=True)
        finally:
            shutil.rmtree(stores[0], ignore_errors=True)  # or a night's measurements would pile up
        kept = [row for row in changed if until is None or last_touched(Path(self.directory, row.path)) <= until]
        files = tuple(
            FileChange(path=readable(path), moved_from=readable(moved_from), added=added, removed=removed)
            for _, path, moved_from, added, removed in kept[:MOST_FILES]
        )
        return Difference(files, partial=len(files) < len(changed))

    def discard(self, home: Home) -> None:
        shutil.rmtree(self._store(home), ignore_errors=True)

    def _store(self, home: Home) -> Path:
        return home.baselines / quote(self.root, safe="")

    def _repository(self, home: Home) -> Repository | None:
        directory = Path(os.path.realpath(self.directory))
        signs = (each / ".git" for each in (directory, *directory.parents))
        if not any(os.path.isfile(sign) or has_entries(sign) for sign in signs):  # noqa: PTH113 - this never raises
            return None
        repository = Repository(directory, home, time.monotonic() + _GIT_S)
        return None if repository.ignores_directory() else repository

    def _is_touched(self, path: Path) -> bool:
        return last_touched(path) >= self.since

    def _is_change(self, row: Row) -> bool:
        """Snapshots also differ in a file that is ignored by now, and in each that one of them did not copy."""
        path = Path(self.directory, row.path)
        if row.letter == "D":
            return not os.path.isfile(path)  # noqa: PTH113 - this never raises
        return row.letter in "AR" or row.added is not None or self._is_touched(path)


def left_in(home: Home) -> list[Baseline]:
    found = []
    for store in home.baselines.glob("*"):
        with suppress(OSError, msgspec.DecodeError):
            found.append(msgspec.json.decode((store / _RECORD).read_bytes(), type=Baseline))
    return found
