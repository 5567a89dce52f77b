"""The list of hosts. Each is a package here, which holds no policy and is imported only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from watchkeeper.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.hosts.setup import Setup


class Listed(NamedTuple):
    written: str  # its name as people write it
    module: str  # which has its `SETUP`
    follow: str = ""  # what a person types there to see a session, if we cannot move their view to it


# By the name in `--host` and in the log.
HOSTS = {
    "dsh": Listed("DSH", "watchkeeper.hosts.dsh.setup"),
    "opencode": Listed("opencode", "watchkeeper.hosts.opencode.setup"),
    "codex": Listed("Codex", "watchkeeper.hosts.codex.setup", "/resume {session}"),
}
# Those that only one host has.
HOSTS_COMMANDS = {
    "import": ("watchkeeper.hosts.dsh.import_command:import_", "Show what watchkeeper would have done in DSH's logs.")
}
FIRST_HOST = next(iter(HOSTS))  # meant when none is named, as in sessions from before there were several


def known(name: str) -> str:
    if name not in HOSTS:
        raise UserError(f'There is no host "{name}". There are: {", ".join(HOSTS)}.')
    return name


def written(name: str) -> str:
    """A log may name a host that this version does not have."""
    return HOSTS[name].written if name in HOSTS else name


def setup_of(name: str) -> "Setup":
    setup: Setup = import_module(HOSTS[known(name)].module).SETUP
    return setup
