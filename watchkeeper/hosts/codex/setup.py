"""Codex's `Setup`. Each method imports its own part, since most commands need one at most."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.codex import installing, program
from watchkeeper.hosts.codex.places import codex_home
from watchkeeper.hosts.setup import Launcher, Said, Setup
from watchkeeper.upkeep.health import Finding

if TYPE_CHECKING:
    from machines.failures.classes import Failure
    from watchkeeper.hosts.adapter import Adapter


class CodexSetup(Setup):
    @property
    def tested_version(self) -> str:
        return program.VERSION

    def adapter(self, home: Home, token: str, workspace: Path | None, environ: Mapping[str, str]) -> "Adapter":
        from watchkeeper.hosts.codex.host import CodexHost

        return CodexHost(home, codex_home(environ) if workspace else None)

    def launcher(self, home: Home, workspace: Path, command: str | None, arguments: Sequence[str]) -> Launcher:
        from watchkeeper.hosts.codex import launcher

        return launcher.Launcher(home, workspace, command=command, arguments=arguments)

    def demo_launcher(self, home: Home, workspace: Path, model_url: str) -> Launcher:
        from watchkeeper.hosts.codex import offline

        return offline.DemoLauncher(home, workspace, model_url)

    def install(self, home: Home, profile: str | None) -> Iterable[Said]:
        return installing.install(home)

    def remove(self, home: Home, profile: str | None) -> Iterable[Said]:
        return installing.remove(home)

    def mend(self, home: Home) -> Iterable[Said]:
        return installing.mend(home)

    def check_program(self) -> Finding:
        try:
            return Finding("codex", "ok", f"{program.find(os.environ)[0]} is there")
        except UserError as error:
            return Finding("codex", "problem", str(error))

    def check_plugin(self, home: Home) -> Iterable[Finding]:
        return installing.check(home)

    def stored_secrets(self, home: Home, environ: Mapping[str, str], directory: Path) -> Iterable[str]:
        from watchkeeper.hosts.codex import credentials

        return credentials.stored_keys(environ, directory)

    def read_error(self, code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo) -> "Failure":
        from watchkeeper.hosts.codex import failures

        return failures.read_error(code, status, message, at, zone)


SETUP = CodexSetup()
