"""The actors' `Briefs`: each session's is written through its own host."""

from collections.abc import Mapping

from actors.host import HostUnavailable
from machines.effects import WriteBrief
from machines.events.inputs import BriefFailed, BriefWritten
from machines.state import State
from watchkeeper.briefs.source import Source
from watchkeeper.briefs.writer import Writer
from watchkeeper.hosts import FIRST_HOST
from watchkeeper.privacy.secrets import SecretStore


class Writers:
    def __init__(self, hosts: Mapping[str, Source], store: SecretStore) -> None:
        self._writers = {name: Writer(host, store) for name, host in hosts.items()}

    def of(self, state: State) -> Writer:
        if writer := self._writers.get(state.host or FIRST_HOST):
            return writer
        raise HostUnavailable

    async def write(self, state: State, effect: WriteBrief) -> BriefWritten | BriefFailed:
        return await self.of(state).write(state, effect)
