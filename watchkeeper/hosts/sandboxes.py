"""Whether a sandboxed agent may write in our home, where it could make itself a pass."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def root_over(home: Path, writable: Iterable[str | None]) -> str | None:
    """The first of these directories that has the home in it, under whatever name."""
    for root in filter(None, writable):
        with suppress(OSError, ValueError):
            if any(place.samefile(root) for place in (home, *home.parents)):
                return root
    return None
