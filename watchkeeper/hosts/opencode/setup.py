"""opencode's `Setup`. Each method imports its own part, since most commands need one at most."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.opencode import credentials, installing, program
from watchkeeper.hosts.setup import Launcher, Past, Said, Setup
from watchkeeper.upkeep.health import Finding

if TYPE_CHECKING:
    from machines.failures.classes import Failure
    from watchkeeper.hosts.adapter import Adapter


class OpencodeSetup(Setup):
    @property
    def tested_version(self) -> str:
        return program.VERSION

    def adapter(self, home: Home, token: str, workspace: Path | None, environ: Mapping[str, str]) -> "Adapter":
        from watchkeeper.hosts.opencode.host import OpencodeHost
        from watchkeeper.passes import Passes

        return OpencodeHost(token, Passes(home))

    def launcher(self, home: Home, workspace: Path, command: str | None, arguments: Sequence[str]) -> Launcher:
        from watchkeeper.hosts.opencode import launcher

        return launcher.Launcher(home, workspace, command=command, arguments=arguments)

    def demo_launcher(self, home: Home, workspace: Path, model_url: str) -> Launcher:
        from watchkeeper.hosts.opencode import launcher, offline

        return launcher.Launcher(home, workspace, environ=offline.offline_environment(model_url, home.root.parent))

    def install(self, home: Home, profile: str | None) -> Iterable[Said]:
        return installing.install(home)

    def remove(self, home: Home, profile: str | None) -> Iterable[Said]:
        return installing.remove()

    def mend(self, home: Home) -> Iterable[Said]:
        return installing.mend(home)

    def check_program(self) -> Finding:
        try:
            version = program.usable_version(program.find(os.environ), os.environ)
        except UserError as error:
            return Finding("opencode", "problem", str(error))
        return Finding("opencode", "ok", f"{version} is there")

    def check_plugin(self, home: Home) -> Iterable[Finding]:
        return installing.check(home)

    def stored_secrets(self, home: Home, environ: Mapping[str, str], directory: Path) -> Iterable[str]:
        return credentials.stored_keys(environ, directory)

    def pasts_of(self, home: Home, sessions: Sequence[str]) -> Sequence[Past]:
        from watchkeeper.hosts.opencode import past

        return past.pasts_of(sessions, os.environ)

    def read_error(self, code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo) -> "Failure":
        from watchkeeper.hosts.opencode import failures

        return failures.read_error(code, status, message, at, zone)


SETUP = OpencodeSetup()
