"""What the running supervisor says of itself at /api/health and /api/obstacles."""

from typing import Literal

from msgspec import Struct

from watchkeeper.hosts import FIRST_HOST


class Finding(Struct, frozen=True):
    check: str
    result: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str | None = None


class HostHealth(Struct, frozen=True):
    version: str
    missing: tuple[str, ...]
    models: dict[str, int | None]  # with their windows


class Health(Struct, frozen=True):
    policy: str
    paused: bool
    storage_error: str | None
    dsh: HostHealth | None  # None until one has connected and we have caught up with it
    hosts: dict[str, HostHealth | None] = {}  # the same for each host that is in use
    usual_host: str = FIRST_HOST  # where `start` goes
