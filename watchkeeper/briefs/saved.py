"""The files that a chain's handoffs leave in the directory of transcripts."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

import msgspec

from eventstore.files import replace_file

_SESSION = re.compile(rb"\n## Session (\S+)\n")


class Saved:
    def __init__(self, directory: Path, root: str, *, session: str, brief: str, reopened: bool) -> None:
        """For a handoff of `session`, which began with `brief`."""
        self._directory, self._stem = directory, quote(root, safe="")
        self._session, self._brief, self._reopened = session, brief, reopened
        self._deletions = directory / f"{self._stem}.deleted"

    def deleted(self) -> dict[str, set[str]]:
        """The digests of the lines that the person deleted from the brief of each session."""
        return msgspec.json.decode(_content(self._deletions) or b"{}", type=dict[str, set[str]])

    def keep_deleted(self, digests: set[str]) -> None:
        """They replace those of a handoff that was called off. A reopened session's first successor needs its own."""
        deleted = self.deleted()
        earlier = deleted.get(self._session, set())
        if (now := digests | earlier if self._reopened else digests) != earlier:
            replace_file(self._deletions, msgspec.json.encode(deleted | {self._session: now}))

    def transcript_for(self, sessions: Collection[str], lost: Collection[str]) -> tuple[Path, Sequence[Path]]:
        """Where the transcript of `sessions` goes, and the transcripts that hold the `lost` ones.

        It replaces none that holds a session that the host has lost, and none that another branch of the chain uses.
        """
        kept: list[Path] = []
        for number in count(1):
            path = self._directory / (f"{self._stem}.md" if number == 1 else f"{self._stem}.{number}.md")
            held = {name.decode(errors="replace") for name in _SESSION.findall(_content(path))}
            if not held or (held.issubset(sessions) and self._is_of_this_branch(path, held)):
                break
            if not held.isdisjoint(lost):
                kept.append(path)
        return path, kept

    def _is_of_this_branch(self, path: Path, held: Collection[str]) -> bool:
        """Two branches may hold the same sessions, each as far as its own successor took over."""
        return not self._reopened and (self._session in held or path.name in self._brief)


def _content(path: Path) -> bytes:
    with suppress(OSError):  # whoever writes there reports it
        return path.read_bytes()
    return b""
