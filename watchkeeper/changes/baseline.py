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
from watchkeeper.briefs.repository import GIT_FAILED, Repository
from watchkeeper.briefs.workspace import MOST_FILES, last_touched, readable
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
            if repository := self._repository():
                self.tree = self._as_it_was(repository, home)
                self.save(home)

    def save(self, home: Home) -> None:
        with suppress(OSError):  # only a restart would miss it
            for directory in (home.baselines, self._store(home)):  # `parents` would not get the mode
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._store(home) / _RECORD, msgspec.json.encode(self))

    def difference(self, home: Home, until: int | None = None) -> Difference:
        """From then to now. Of a file that was touched after `until`, nothing tells who changed what."""
        try:
            if not (repository := self._repository()):
                return Difference(in_git=False)
            before, store = self.tree or self._as_it_was(repository, home), self._store(home)
            lines = repository.lines_changed(store, before, repository.snapshot(store, leave_out=home.root))
        except GIT_FAILED:
            return Difference(partial=True)
        kept = [each for each in lines if until is None or last_touched(Path(self.directory, each[0])) <= until]
        files = (FileChange(path=readable(path), added=added, removed=removed) for path, added, removed in kept)
        return Difference(tuple(files)[:MOST_FILES], partial=min(len(kept), MOST_FILES) < len(lines))

    def discard(self, home: Home) -> None:
        shutil.rmtree(self._store(home), ignore_errors=True)

    def _store(self, home: Home) -> Path:
        return home.baselines / quote(self.root, safe="")

    def _repository(self) -> Repository | None:
        directory = Path(os.path.realpath(self.directory))
        if not any(os.path.lexists(each / ".git") for each in (directory, *directory.parents)):
            return None
        repository = Repository(directory, time.monotonic() + _GIT_S)
        return None if repository.ignores_directory() else repository

    def _as_it_was(self, repository: Repository, home: Home) -> str:
        """If we are late, the files that have been touched since are taken as they were committed."""
        undo = (self.since, lambda path: last_touched(path) >= self.since)
        return repository.snapshot(self._store(home), leave_out=home.root, undo=undo)


def left_in(home: Home) -> list[Baseline]:
    found = []
    for store in home.baselines.glob("*"):
        with suppress(OSError, msgspec.DecodeError):
            found.append(msgspec.json.decode((store / _RECORD).read_bytes(), type=Baseline))
    return found
