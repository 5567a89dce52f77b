"""Notices that config.toml has changed."""

from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

import anyio

from watchkeeper.config import Config, parse_config, read_config_text
from watchkeeper.config.check import ConfigError

_SETTLED_AFTER_POLLS = 4


async def watch_config(
    path: Path,
    environ: Mapping[str, str],
    on_change: Callable[[Config | ConfigError], Awaitable[None]],
    *,
    current: Config | None = None,
    poll_s: float = 0.25,
) -> NoReturn:
    """Report each change from `current`, the config in force, until cancelled.

    A reading counts once it has stayed the same for a few polls, because editors save in steps: they empty the file or
    move it away first. A file that is mended is reported even if it is back to what it was.
    """
    reported: Config | str | None = current
    previous, polls = None, 0

    @lru_cache(maxsize=1)
    def parse(text: str) -> Config | ConfigError:
        """Returns the error, since one that is raised would not be remembered."""
        try:
            return parse_config(text, environ, source=path.name)
        except ConfigError as error:
            return error

    while True:
        try:
            reading = parse(read_config_text(path))
        except ConfigError as error:
            reading = error
        comparable = reading if isinstance(reading, Config) else str(reading)
        previous, polls = comparable, polls + 1 if comparable == previous else 1
        if polls >= _SETTLED_AFTER_POLLS and comparable != reported:
            reported = comparable
            await on_change(reading)
        await anyio.sleep(poll_s)
