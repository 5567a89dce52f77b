"""Starts `dsh web` with our plugin, or adopts the one that an earlier supervisor left running."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from eventstore.files import replace_file
from watchkeeper.home import Home
from watchkeeper.hosts.dsh import bundled, instances, profile
from watchkeeper.hosts.launching import Detached, split_options
from watchkeeper.hosts.setup import LaunchError

_USUAL_PORT = 3080


class Launcher(Detached):
    """The one DSH that belongs to a home."""

    def __init__(
        self,
        home: Home,
        *,
        command: str | None = None,
        web_args: Sequence[str] = (),
        cwd: Path | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`command` is a command line that runs `dsh`, in place of the bundled one. `web_args` go to `dsh web`."""
        self.dsh_home = Path(environ.get("DSH_HOME", "").strip() or home.dsh).expanduser().resolve()
        self._command = command
        self._asked_port, self._web_args = _split_web_args(web_args)
        super().__init__("dsh", home, cwd, {**environ, "DSH_HOME": str(self.dsh_home)})

    def owns(self, connection: object) -> bool:
        """One DSH is served at a time."""
        return True

    def _marked(self) -> list[psutil.Process]:
        return instances.started_with(self.home.dsh_patch)

    def _prepare(self, port: int) -> list[str]:
        program = self._bundled_program() if self._command is None else self._named_program(self._command, "--dsh")
        self._write_patch()
        self.dsh_home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return [*program, "web", "--patch", str(self.home.dsh_patch), *self._web_args, "--no-open", "--port", str(port)]

    def _bundled_program(self) -> list[str]:
        if others := instances.using_home(self.dsh_home):
            raise LaunchError(
                f"Another DSH (process {others[0].pid}) is using {self.dsh_home}. Stop it, set DSH_HOME to another "
                "directory, or supervise it with `watchkeeper plugin install` and `watchkeeper run --attach`."
            )
        bundled.refuse_foreign_logs(self.dsh_home)
        return [str(bundled.executable())]

    def _choose_port(self) -> int:
        return self._asked_port or self._free_port(_USUAL_PORT if self._asked_port is None else 0)

    def _write_patch(self) -> None:
        rows = [
            *(bundled.repair_rows() if self._command is None else ()),
            # An installed row may name another home or an older copy, and would load the plugin a second time.
            f"- {{id: {profile.INSTALLED_ROW_ID}, disabled: true}}",
            f"- {profile.plugin_entry('watchkeeper-launched', self.home)}",
        ]
        replace_file(self.home.dsh_patch, "\n".join(["# Written by watchkeeper at each launch.", *rows, ""]).encode())


def _split_web_args(web_args: Sequence[str]) -> tuple[int | None, list[str]]:
    """The port asked for, and the other arguments with the patches first, where DSH requires them."""
    known, rest = split_options("DSH", web_args, "--patch")
    return known.port, [*(word for patch in known.patch for word in ("--patch", patch)), *rest]
