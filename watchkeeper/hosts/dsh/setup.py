"""DSH's `Setup`. Each method imports its own part, since most commands need one at most."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh.profile import PLUGIN, PROFILES, users_dsh_home
from watchkeeper.hosts.setup import Launcher, Past, Said, Setup
from watchkeeper.upkeep.health import Finding

if TYPE_CHECKING:
    from machines.failures.classes import Failure
    from watchkeeper.hosts.adapter import Adapter


class DshSetup(Setup):
    profiles = PROFILES
    package = PLUGIN.parent

    @property
    def tested_version(self) -> str:
        from watchkeeper.hosts.dsh import bundled

        return bundled.VERSION

    def adapter(self, home: Home, token: str, workspace: Path | None, environ: Mapping[str, str]) -> "Adapter":
        from watchkeeper.hosts.dsh.host import DshHost
        from watchkeeper.passes import Passes

        return DshHost(token, Passes(home), workspace=workspace)

    def launcher(self, home: Home, workspace: Path, command: str | None, arguments: Sequence[str]) -> Launcher:
        from watchkeeper.hosts.dsh import launcher

        return launcher.Launcher(home, command=command, web_args=arguments, cwd=workspace)

    def demo_launcher(self, home: Home, workspace: Path, model_url: str) -> Launcher:
        from watchkeeper.hosts.dsh import launcher, offline

        environ = offline.offline_environment(model_url, home.root.parent)
        return launcher.Launcher(home, web_args=offline.OFFLINE_WEB_ARGS, cwd=workspace, environ=environ)

    def install(self, home: Home, profile: str | None) -> Iterable[Said]:
        from watchkeeper.hosts.dsh import installing

        return installing.install(home, profile)

    def remove(self, home: Home, profile: str | None) -> Iterable[Said]:
        from watchkeeper.hosts.dsh import installing

        return installing.remove(home, profile)

    def mend(self, home: Home) -> Iterable[Said]:
        from watchkeeper.hosts.dsh import installing

        return installing.mend(home)

    def check_program(self) -> Finding:
        from watchkeeper.hosts.dsh import bundled

        try:
            bundled.executable()
        except UserError as error:
            return Finding("dsh", "problem", str(error), "Reinstall watchkeeper, or use your own DSH.")
        return Finding("dsh", "ok", f"the bundled {bundled.VERSION} is there")

    def check_plugin(self, home: Home) -> Iterable[Finding]:
        from watchkeeper.hosts.dsh import installing

        return installing.check(home)

    def stored_secrets(self, home: Home, environ: Mapping[str, str], directory: Path) -> Iterable[str]:
        from watchkeeper.hosts.dsh import credentials

        return credentials.in_directories([home.dsh, directory / users_dsh_home(environ), directory], environ)

    def read_error(self, code: str | None, status: int | None, message: str | None, at: int, zone: tzinfo) -> "Failure":
        from watchkeeper.hosts.dsh import error_codes

        return error_codes.read_error(code=code, status=status, message=message, now_ms=at, zone=zone)

    def pasts_of(self, home: Home, sessions: Sequence[str]) -> Sequence[Past]:
        from watchkeeper.hosts.dsh import past

        return past.pasts_of(sessions, dict.fromkeys([users_dsh_home(), home.dsh]))

    def pasts_in(self, path: Path) -> Sequence[Past]:
        from watchkeeper.hosts.dsh import past

        return past.pasts_in(path)


SETUP = DshSetup()
