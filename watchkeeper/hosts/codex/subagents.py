"""A subagent is a thread with a record of its own. Only its calls to the model count."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchkeeper.hosts.codex import record, settings
from watchkeeper.hosts.codex.catalog import usage_of
from watchkeeper.hosts.codex.daemon import Json
from watchkeeper.hosts.codex.journal import Mark


class Subagent:
    def __init__(self, about: Json) -> None:
        self.id, self.provider, self._path = about["id"], about["modelProvider"], about["path"]
        self._offset = 0
        self._settings: settings.Settings = {}

    def spent(self) -> Iterator[Mark]:
        """Since the last look. Its record may begin with a copy of its parent's."""
        with suppress(OSError, *record.UNKNOWN_SHAPE):
            for line in record.lines_in(Path(self._path), self._offset):
                self._offset, self._settings = line.end, settings.after(self._settings, line)
                if line.kind == "token_usage_record" and line.body["thread_id"] == self.id:
                    usage = usage_of(settings.model_in(self._settings), line.body["usage"], line.at)
                    yield Mark(type="spent", at=line.at, key=f"{self.id}/{line.end}", purpose="subagent", usage=usage)
