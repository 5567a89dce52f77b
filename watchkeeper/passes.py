"""Who may act: whoever can write in the home. A sandboxed agent can read all that is there, but write none of it.

A pass is a random word. Its holder makes an empty file that is named by its digest, so reading the home reveals none.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from watchkeeper.errors import UserError
from watchkeeper.home import Home

UNUSED_DAYS = 30


class Passes:
    def __init__(self, home: Home) -> None:
        self._directory = home.passes
        self._paired = home.passes / ".paired"

    def make(self) -> str:
        word = f"wkp_{secrets.token_urlsafe(32)}"
        try:
            self._create(self._file_of(word))
        except OSError as error:
            raise UserError(
                f"Cannot write in {self._directory}: {error.strerror}. Only who can write there may act through "
                "watchkeeper, so a sandboxed agent may not. Nothing was done."
            ) from error
        return word

    @contextmanager
    def temporary(self) -> Iterator[str]:
        word = self.make()
        try:
            yield word
        finally:
            self._file_of(word).unlink(missing_ok=True)

    def admits(self, word: str) -> bool:
        file = self._file_of(word)
        with suppress(OSError):
            os.utime(file)  # its last use
        return file.exists()

    def drop_unused(self) -> None:
        for file in self._directory.glob("[!.]*"):
            with suppress(OSError):
                if file.stat().st_mtime < time.time() - UNUSED_DAYS * 86400:
                    file.unlink()

    @contextmanager
    def vouching_for(self, proof: str) -> Iterator[None]:
        """Shows a plugin that this proof comes from one who can write in the home. It is no pass. Raises `OSError`."""
        self._create(file := self._directory / f"pairing-{proof}")
        try:
            yield
        finally:
            file.unlink(missing_ok=True)

    def admits_plugin(self, word: str, protocol: int) -> bool:
        """The plugin of protocol 1 has no pass. It may outlive an upgrade, but not the first plugin that has one."""
        if not self.admits(word):
            return protocol == 1 and not self._paired.exists()
        self._create(self._paired)
        return True

    def _file_of(self, word: str) -> Path:
        return self._directory / hashlib.sha256(word.encode()).hexdigest()

    def _create(self, file: Path) -> None:
        self._directory.mkdir(mode=0o700, exist_ok=True)
        file.touch(mode=0o600)
