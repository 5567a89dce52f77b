"""A subagent is a thread with a record of its own. Only what it spends and whether it repeats itself count."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchkeeper.hosts.codex import record, settings
from watchkeeper.hosts.codex.catalog import usage_of
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.translate import returned_by
from watchkeeper.hosts.repetition import Returned
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json


class Subagent:
    def __init__(self, about: Json) -> None:
        self.id, self.provider, self._path = about["id"], about["modelProvider"], about["path"]
        self._offset = 0
        self._settings: settings.Settings = {}
        self._calls: dict[str, record.Line] = {}
        self.returned: list[Returned] = []  # since it last asked for a step in this turn

    def spent(self) -> Iterator[Mark]:
        """Since the last look. Its record may begin with a copy of its parent's."""
        with suppress(OSError, *UNKNOWN_SHAPE):
            for line in record.lines_in(Path(self._path), self._offset):
                self._offset, self._settings = line.end, settings.after(self._settings, line)
                self._note_call(line)
                if line.kind == "token_usage_record" and line.body["thread_id"] == self.id:
                    usage = usage_of(settings.model_in(self._settings), line.body["usage"], line.at)
                    yield Mark(type="spent", at=line.at, key=f"{self.id}/{line.end}", purpose="subagent", usage=usage)

    def _note_call(self, line: record.Line) -> None:
        match line.kind:
            case "task_started":
                self._calls, self.returned = {}, []
            case "function_call" | "custom_tool_call":
                self._calls[line.body["call_id"]] = line
            case "function_call_output" | "custom_tool_call_output" if line.body.get("call_id") in self._calls:
                call = self._calls.pop(line.body["call_id"])
                self.returned.append(returned_by(call, line.body["output"], line.at))
