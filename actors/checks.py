"""What the supervisor needs from whoever runs the person's checks."""

from typing import Protocol

from actors.host import Host
from machines.effects import RunCheck
from machines.events.inputs import Checked
from machines.state import State


class Checks(Protocol):
    async def run(self, state: State, effect: RunCheck, host: Host) -> Checked:
        """May raise `HostUnavailable` or `HostError`. Cancelling kills the command."""
