"""A session's history from `opencode export`, for when no opencode that has it is connected."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import msgspec

from machines.vocabulary import Capacity
from watchkeeper.briefs.history import Takeover
from watchkeeper.errors import UserError
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.opencode import program
from watchkeeper.hosts.opencode.credentials import stored_keys
from watchkeeper.hosts.opencode.entries import Entry
from watchkeeper.hosts.opencode.history import Message, Stored, read_history
from watchkeeper.hosts.setup import Past
from watchkeeper.hosts.shapes import Json
from watchkeeper.privacy.host_settings import SHORTEST_KEY
from watchkeeper.privacy.masking import MASK, mask

_EXPORTS_WITHIN_S = 120


class _Export(Wire, frozen=True):
    info: Json
    messages: list[Message]


def pasts_of(sessions: Sequence[str], environ: Mapping[str, str]) -> list[Past]:
    histories = [read_history(sessions[-1], _stored(sessions[-1], environ))]
    for successor, session in pairwise(reversed(sessions)):
        with suppress(UserError):  # the person has deleted it
            until = Takeover(successor, histories[0].briefed_at)
            histories.insert(0, read_history(session, _stored(session, environ), until))
    return [Past(history, None, Capacity(), None) for history in histories]


def _stored(session: str, environ: Mapping[str, str]) -> Stored:
    command = [*program.find(environ), "export", "--pure", session]
    # It would start the servers of a project that it is run in, and it ends before a pipe has taken all its output.
    with tempfile.TemporaryDirectory() as nowhere, tempfile.TemporaryFile() as output:
        try:
            ran = subprocess.run(
                command,
                cwd=nowhere,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                text=True,
                timeout=_EXPORTS_WITHIN_S,
            )
            if ran.returncode:
                raise UserError(f"`opencode export {session}` failed: {mask(ran.stderr.strip()[-500:])}")
            output.seek(0)
            text = output.read().decode(errors="replace")
            directory = msgspec.json.decode(text, type=_Export).info["directory"]
        except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError) as error:
            raise UserError(f"`opencode export {session}` failed: {error}") from error
    keys = (key for key in stored_keys(environ, Path(directory)) if len(key) >= SHORTEST_KEY)
    for key in sorted(keys, key=len, reverse=True):  # as the plugin would
        text = text.replace(json.dumps(key, ensure_ascii=False)[1:-1], MASK)
    messages = msgspec.json.decode(text, type=_Export).messages
    return Stored(directory=directory, messages=messages, entries=_journal(session, environ))


def _journal(session: str, environ: Mapping[str, str]) -> list[Entry]:
    file = program.data_directory(environ) / "watchkeeper" / f"{quote(session, safe='')}.jsonl"
    entries = []
    for line in file.read_bytes().splitlines()[1:] if file.exists() else ():
        with suppress(msgspec.DecodeError):  # a crash tore it
            entries.append(msgspec.json.decode(line, type=Entry))
    return entries
