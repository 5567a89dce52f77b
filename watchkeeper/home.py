"""Where watchkeeper keeps its files. Every command imports this, so it imports little."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from eventstore.files import replace_file
from watchkeeper.errors import UserError


class Home:
    """One supervisor's private directory. Naming it creates nothing; `create` does."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.config = self.root / "config.toml"
        self.log_db = self.root / "log.db"
        self.attachments = self.root / "attachments"
        self.transcripts = self.root / "transcripts"
        self.baselines = self.root / "baselines"
        self.scratch = self.root / "scratch"
        self.spending = self.root / "spending"  # the plugin's
        self.unwatched = self.root / "unwatched"  # the plugin's
        self.journals = self.root / "journals"  # an adapter's, by session
        self.endpoint = self.root / "endpoint.json"
        self.passes = self.root / "passes"
        self.dock_words = self.root / "dock-words.json"
        self.dsh = self.root / "dsh"
        self.dsh_patch = self.root / "dsh.patch.yml"

    @classmethod
    def locate(cls, environ: Mapping[str, str] = os.environ) -> Self:
        """The home that $WATCHKEEPER_HOME names, or else the platform's usual place."""
        if named := environ.get("WATCHKEEPER_HOME", "").strip():
            return cls(Path(named))
        import platformdirs

        return cls(platformdirs.user_data_path("watchkeeper", appauthor=False))

    def create(self) -> Self:
        """Make the directories, for this user alone."""
        try:
            for directory in (self.root, self.attachments, self.transcripts):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.root.chmod(0o700)
        except OSError as error:
            raise UserError(
                f"Cannot use {self.root} as watchkeeper's home: {error.strerror}. "
                "Set WATCHKEEPER_HOME to a directory of your own."
            ) from error
        return self

    def is_supervised(self) -> bool:
        endpoint = Endpoint.read(self)
        if endpoint is None or not endpoint.pid:
            return False
        import psutil

        return psutil.pid_exists(endpoint.pid)


class Endpoint(msgspec.Struct, frozen=True):
    """Where the running supervisor is. A sandboxed agent can read this, so the token is good only for reading."""

    port: int
    pid: int
    token: str

    def __repr__(self) -> str:
        return f"Endpoint(port={self.port}, pid={self.pid})"

    def write(self, home: Home) -> None:
        replace_file(home.endpoint, msgspec.json.encode(self))

    @classmethod
    def read(cls, home: Home) -> Self | None:
        """The last endpoint written, if any. A killed supervisor leaves a stale one behind."""
        try:
            return msgspec.json.decode(home.endpoint.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None
