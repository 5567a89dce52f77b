"""What `forget` does to the plugin's journals."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from urllib.parse import quote

from eventstore.files import replace_file
from watchkeeper.hosts.opencode.program import data_directory

_TEXTS = ("title", "todos", "asked", "answers")


def take_out_texts(environ: Mapping[str, str], sessions: Collection[str]) -> None:
    """The lines stay: opencode still has the session, whose turns are numbered and whose handoff holds by them."""
    for session in sessions:
        file = data_directory(environ) / "watchkeeper" / f"{quote(session, safe='')}.jsonl"
        with suppress(FileNotFoundError):
            replace_file(file, b"\n".join(map(_without_texts, file.read_bytes().split(b"\n"))))


def _without_texts(line: bytes) -> bytes:
    try:
        entry = json.loads(line)
    except ValueError:  # a crash tore it
        return b""
    if entry.get("error"):
        entry["error"] = {"name": entry["error"]["name"]}
    return json.dumps({name: value for name, value in entry.items() if name not in _TEXTS}).encode()
