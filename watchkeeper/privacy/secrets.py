"""Masks all text on its way into the log, a brief, a transcript or an alert.

A secret in what a host or a model wrote becomes "[masked]". One in the person's own words must still reach the model,
so it becomes "[masked:1a2b3c4d5e6f]" and is kept in a private file beside the chain's transcript.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import msgspec

from actors.host import HostError
from actors.privacy import AnyInput, Anything
from eventstore.errors import StorageError
from eventstore.files import replace_file
from machines.events.inputs import BriefWritten, Command
from watchkeeper.privacy.masking import PLACEHOLDER, Known, mask, replace_secrets
from watchkeeper.privacy.scrubbing import is_excerpt
from watchkeeper.privacy.texts import has_text, rewritten

_known = lru_cache(maxsize=1)(Known)


class SecretStore:
    """`directory` is that of the transcripts. `known` gives the values that are secret in every chain."""

    def __init__(self, directory: Path, known: Callable[[], Iterable[str]] = tuple) -> None:
        self.lock = threading.Lock()  # a long brief is put together in a thread
        self.directory = directory
        self._values = known

    @property
    def known(self) -> Known:
        return _known(tuple(self._values()))

    def of(self, root: str) -> "Secrets":
        stem = quote(root, safe="")
        return Secrets(self, self.directory / f"{stem}.secrets", self._single_files.get(stem, []))

    def mask(self, text: str) -> str:
        return mask(text, self.known)

    def for_log(self, root: str, message: AnyInput) -> AnyInput:
        if not has_text(type(message)):
            return message
        secrets = self.of(root)
        return rewritten(message, secrets.withhold if isinstance(message, Command | BriefWritten) else secrets.mask)

    @cached_property
    def _single_files(self) -> dict[str, list[Path]]:
        """Version 0.1.0 wrote a file for each secret."""
        files = defaultdict(list)
        for path in self.directory.glob("*.secret-*"):
            files[path.name.rpartition(".")[0]].append(path)
        return files


class Secrets:
    """Those of one chain. Take a new one for each piece of work: it does not see what others keep meanwhile."""

    def __init__(self, store: SecretStore, path: Path, single_files: list[Path]) -> None:
        self._store = store
        self._path = path
        self._single_files = single_files

    @cached_property
    def known(self) -> tuple[Known, ...]:
        with suppress(StorageError):  # what a host reports is logged all the same
            if kept := self._read():
                return self._store.known, Known(kept.values())
        return (self._store.known,)

    def mask(self, text: str) -> str:
        return mask(text, *self.known)

    def withhold(self, text: str) -> str:
        """The text as it may be logged. Its secrets are on disk when this returns."""
        with self._store.lock:
            kept = self._read()
            names = {secret: name for name, secret in kept.items()}
            count = len(names)

            def placeholder(secret: str) -> str:
                return f"[masked:{names.setdefault(secret, _new_name())}]"

            def withheld_run(run: str) -> str:
                revealed = _revealed(run, kept)
                result = replace_secrets(revealed, placeholder, *self.known)
                return placeholder(revealed) if is_excerpt(run) and not is_excerpt(result) else result

            # An export knows an excerpt by the start of its line, which a secret that spans lines would take with it.
            runs = ("\n".join(lines) for _, lines in groupby(text.split("\n"), is_excerpt))
            withheld = "\n".join(map(withheld_run, runs))
            if len(names) > count:
                self._write(kept | {name: secret for secret, name in names.items()})
        return withheld

    def reveal(self, value: Anything) -> Anything:
        def revealed(text: str) -> str:
            try:
                return _revealed(text, self._read()) if "[masked:" in text else text
            except StorageError as error:
                raise HostError(str(error)) from error

        return rewritten(value, revealed, is_text=True)

    def keep(self, named: dict[str, str]) -> None:
        """From now on they are known in this chain, and placeholders of these names stand for them."""
        with self._store.lock:
            kept = self._read()
            if not named.items() <= kept.items():
                self._write(kept | named)

    def _read(self) -> dict[str, str]:
        """Each secret by its name."""
        try:
            with suppress(FileNotFoundError):  # once there is this file, it has those of the single files too
                return msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
            return {file.name[-12:]: file.read_bytes().decode() for file in self._single_files if file.exists()}
        except (OSError, ValueError) as error:
            raise StorageError(f"Cannot read the secrets in {self._path}: {error}.") from error

    def _write(self, kept: dict[str, str]) -> None:
        try:
            replace_file(self._path, msgspec.json.encode(kept))
        except OSError as error:
            raise StorageError(f"Cannot write to {self._path.parent}: {error.strerror}.") from error


def _new_name() -> str:
    return os.urandom(6).hex()


def _revealed(text: str, kept: dict[str, str]) -> str:
    """A placeholder that is not one of this chain's is just text."""
    return re.sub(PLACEHOLDER, lambda placeholder: kept.get(placeholder[1], placeholder[0]), text)
