"""Tells the person, once, when sessions wait for a host that stays down."""

import anyio

from actors.alerts import OwnAlerts
from actors.committer import Committer
from actors.host import Host
from actors.session import SessionActor
from machines.events.inputs import HostWasDown
from machines.events.system import HostStayedDown
from machines.session.owed import is_settled
from machines.vocabulary import Reason

_LOOK_AGAIN_S = 5


class HostAlarm:
    def __init__(self, host: Host, committer: Committer, alerts: OwnAlerts) -> None:
        self._host = host
        self._committer = committer
        self._alerts = alerts
        self._since: float | None = anyio.current_time()  # on a clock that is never set; none has joined yet
        self._told_of: list[SessionActor] | None = None
        self._given_up: Reason | None = None
        self._changed = anyio.Event()

    def lost(self) -> None:
        self._since = anyio.current_time() if self._since is None else self._since
        self._changed.set()

    def joined(self) -> None:
        now, cut_off = self._committer.now(), self.cut_off()
        for actor in self._told_of or ():
            if actor not in cut_off and not is_settled(actor.state):
                self._committer.post(actor, HostWasDown(at=now, down_s=self._down_s()))
        self._told_of = [actor for actor in self._told_of or () if actor in cut_off] or None
        self._since, self._given_up = self._since if cut_off else None, None

    def give_up(self, reason: Reason) -> None:
        """Nothing will bring the host back, so there is no point in waiting to say so."""
        self._given_up = reason
        self.lost()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                self._changed = anyio.Event()
                if reason := self._reason_to_tell():
                    self._told_of = self.cut_off()
                    tasks.start_soon(self._tell, reason, self._since)
                with anyio.move_on_after(_LOOK_AGAIN_S if self._since is not None and self._told_of is None else None):
                    await self._changed.wait()

    def _down_s(self) -> int:
        return 0 if self._since is None else round(anyio.current_time() - self._since)

    def cut_off(self) -> list[SessionActor]:
        actors = self._committer.actors.values()
        return [actor for actor in actors if actor.host is self._host and actor.state.working and not actor.reachable]

    def _reason_to_tell(self) -> Reason | None:
        if self._since is None or self._told_of is not None:
            return None
        down_s = self._down_s()
        if self._given_up or down_s < self._committer.in_force.policy.alerts.host_down_after_s:
            return self._given_up
        waiting = len(self.cut_off())
        return Reason(code="host-down", values=(down_s, waiting)) if waiting else None

    async def _tell(self, reason: Reason, since: float | None) -> None:
        down = HostStayedDown(at=self._committer.now(), reason=reason, host=self._host.name)
        self._committer.record(down)
        await self._alerts.send(down, still_true=lambda: self._since == since)
