"""Finds and reads the session logs that DSH keeps on disk or exports."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any, Literal, NamedTuple

import msgspec
import zstandard
from msgspec import Meta, Struct

from eventstore.lines import TooLarge, numbered_lines
from watchkeeper.errors import UserError
from watchkeeper.hosts.dsh.events import SessionEvent

LONGEST_LINE = 64_000_000
LONGEST_LOG = 2_000_000_000  # characters, once decompressed

_LOG_NAME = re.compile(r"(?:^|/)session\.v(\d+)\.jsonl(?:\.zstd)?$")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BITE = 512  # so few compressed bytes cannot unpack to more than 16 MB
_LAST_TIME = 4_102_444_800_000  # the year 2100
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, zstandard.ZstdError)


class Header(Struct, frozen=True, rename="camel"):
    type: Literal["session"]
    id: Annotated[str, Meta(pattern=r"^[\w.:-]{1,200}\Z")]
    cwd: str = ""
    is_seeded: bool = False  # a fork, which starts with a copy of its parent's events
    delegation_depth: int = 0
    origin: Any = None
    parent_session: str | None = None

    @property
    def is_subagent(self) -> bool:
        return self.delegation_depth > 0 or self.origin == "subagent"


class LogCut(Exception):
    """The log ends in the middle of a write, as after a crash. All before that is sound."""


class LogDamaged(Exception):
    """The rest of the log cannot be read. The message gives the place."""


class LogFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]

    def read(self) -> Iterator[Header | SessionEvent]:
        """The header, then the events. Raises `LogCut` or `LogDamaged` where the readable part ends."""
        number = 0
        try:
            with self.open() as file, _text_of(file) as text:
                for count, (number, line) in enumerate(numbered_lines(text, longest=LONGEST_LINE, most=LONGEST_LOG)):
                    yield _event(number, line) if count else _header(line)
        except TooLarge as error:
            raise LogDamaged(str(error)) from error
        except _CutFrame:
            raise LogCut(f"it is cut off after line {number}") from None
        except _UNREADABLE as error:
            raise LogDamaged(f"it cannot be read past line {number} ({error})") from error
        if not number:
            raise LogCut("it is empty")

    def header(self) -> Header | None:
        with suppress(LogCut, LogDamaged):
            first = next(self.read())
            return first if isinstance(first, Header) else None
        return None

    def is_subagents(self) -> bool:
        return (header := self.header()) is not None and header.is_subagent


def logs_in(path: Path) -> list[LogFile]:
    """The logs in a DSH home or any directory below it, in an export ZIP, or the one that the path names."""
    try:
        if path.is_dir():
            logs = _in_directory(path)
        elif not path.is_file():
            raise UserError(f"There is no file or directory {path}.")
        else:
            logs = _in_archive(path) if path.suffix.lower() == ".zip" else [_on_disk(path)]
    except _UNREADABLE as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    if not logs:
        raise UserError(f"{path} holds no DSH session log. They have names such as session.v4.jsonl.zstd.")
    return logs


def _in_archive(path: Path) -> list[LogFile]:
    def open_member(name: str) -> IO[bytes]:
        with zipfile.ZipFile(path) as archive:  # the file stays open until the member is closed
            return archive.open(name)

    with zipfile.ZipFile(path) as archive:
        names = filter(_LOG_NAME.search, archive.namelist())
    return [LogFile(f"{path}:{name}", partial(open_member, name)) for name in names]


def _in_directory(directory: Path) -> list[LogFile]:
    top = directory / "sessions" if (directory / "sessions").is_dir() else directory
    found = [(int(named[1]), path) for path in top.rglob("session.v*") if (named := _LOG_NAME.search(path.name))]
    newest = {path.parent: path for _, path in sorted(found)}  # an upgrade can leave the older format beside it
    return [_on_disk(path) for path in sorted(newest.values())]


def _on_disk(path: Path) -> LogFile:
    return LogFile(str(path), lambda: path.open("rb"))


def _text_of(file: IO[bytes]) -> io.TextIOWrapper:
    packed = file.read(len(_ZSTD_MAGIC)) == _ZSTD_MAGIC
    file.seek(0)
    # A crash can cut a character in two.
    return io.TextIOWrapper(io.BufferedReader(_Frames(file)) if packed else file, "utf-8-sig", errors="replace")


def _header(line: str) -> Header:
    try:
        return msgspec.convert(json.loads(line), Header)
    except (ValueError, RecursionError):
        raise LogDamaged(
            "its first line is not the header of a DSH session log in UTF-8. "
            "A recording from `watchkeeper export` is read by `watchkeeper replay`"
        ) from None


def _event(number: int, line: str) -> SessionEvent:
    try:
        # JavaScript writes half of a surrogate pair when it cuts a string, and only `json` reads that.
        event = msgspec.convert(json.loads(line), SessionEvent)
    except (ValueError, RecursionError) as error:
        if not line.endswith("\n"):
            raise LogCut(f"it is cut off in line {number}") from None
        raise LogDamaged(f"line {number} is damaged ({error})") from error
    if not 0 <= event.time <= _LAST_TIME:
        raise LogDamaged(f"line {number} has an impossible time")
    return event


class _CutFrame(Exception):
    pass


class _Frames(io.RawIOBase):
    """DSH writes one zstd frame per flush. zstandard's own reader would not tell us that the last one is unfinished."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decompressor = zstandard.ZstdDecompressor()
        self._frame: Any = None
        self._unused = b""
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            bite, self._unused = self._unused or self._file.read(_BITE), b""
            if not bite:
                if self._frame:
                    raise _CutFrame
                return 0
            self._frame = self._frame or self._decompressor.decompressobj()
            self._ready = memoryview(self._frame.decompress(bite))
            if self._frame.eof:
                self._unused, self._frame = self._frame.unused_data, None
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size
