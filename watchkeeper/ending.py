"""When a chain has come to an end, or to where only the person can help."""

from typing import Literal

import anyio

from actors.host import HostError, HostUnavailable
from machines.outcome import shortfall
from machines.state import State
from watchkeeper.explain.outcomes import awaits_background, outcome_of
from watchkeeper.explain.status import need_of
from watchkeeper.roster import Roster

Result = Literal["done", "unfinished", "needs-you", "cancelled"]

_RESULTS: dict[str, Result] = {
    "verified": "done",
    "finished": "done",
    "unfinished": "unfinished",
    "not started": "unfinished",
    "cancelled": "cancelled",
}
# The host can drop a goal's next round without an event that we hear of.
_ASK_AGAIN_S = 2
# A wait begins a moment before its request is known, and ends a moment after the answer.
_REQUEST_LAG_S = 2


def stopped_by_person(state: State) -> bool:
    return state.halted or (state.stop is not None and state.stop.reason == "handoff-called-off")


def result_of(state: State) -> Result | None:
    """By the log alone. None while the work goes on."""
    if stopped_by_person(state) and not state.working and not state.turn_open:
        return "cancelled"
    if state.held and not state.stop:
        return None
    if state.working and not state.imported:
        need = need_of(state)
        return "needs-you" if need and not need.kind.endswith("-notes") else None
    if shortfall(state) == "check-owed":
        return "needs-you" if state.paused else None
    return None if awaits_background(state) else _RESULTS.get(outcome_of(state), "needs-you")


def _waits_for_unknown(state: State) -> bool:
    return state.phase == "waiting" and all(each.request.expired for each in state.chain.requests)


def _needs_its_host(state: State) -> bool:
    """To say how it ends. A session at rest stays as it is for as long as its host is away."""
    return state.working or state.chain.work.goal == "active"


class Follower:
    """Of one chain, from any of its sessions."""

    def __init__(self, hosts: Roster, session: str) -> None:
        self._supervisor, self._hosts, self._session = hosts.supervisor, hosts, session
        self._host_left = False  # it had the time to come back, as when a person has closed their terminal

    @property
    def state(self) -> State:
        """Of the live end."""
        session = self._supervisor.live_end(self._session)
        return self._supervisor.state(session) or State(session=session)

    async def result(self) -> Result | None:
        """As of now. Between two turns the log shows a session at rest, so the host is asked if another is coming."""
        if _waits_for_unknown(self.state):
            with anyio.move_on_after(_REQUEST_LAG_S):
                await self._supervisor.until(lambda: not _waits_for_unknown(self.state))
        state = self.state
        result = result_of(state)
        if state.imported or result is None:
            return result
        if not self._supervisor.reaches(state.session):
            return result if self._host_left and not _needs_its_host(state) else None
        self._host_left = False
        if state.phase not in ("idle", "pressured") or not state.turn.number or result == "cancelled":
            return result
        try:
            goes_on = await self._hosts.of(state.session).goes_on(state.session)
        except HostUnavailable:
            return None
        except HostError:  # it has lost the session, so nothing is coming
            return result
        await self._supervisor.caught_up(state.session)
        return None if goes_on or self.state.turn != state.turn else result_of(self.state)

    async def end(self, within_s: float | None = None) -> Result | None:
        """None if the time runs out first."""
        deadline = anyio.current_time() + (float("inf") if within_s is None else within_s)
        while (result := await self.result()) is None and anyio.current_time() < deadline:
            with anyio.CancelScope(deadline=deadline):
                await self._change()
        return result

    async def stirs(self) -> bool:
        """Wait until the log shows another result. True if the work goes on."""
        result = result_of(self.state)
        await self._supervisor.until(lambda: result is None or result_of(self.state) != result)
        return result_of(self.state) is None

    async def _change(self) -> None:
        supervisor, turn = self._supervisor, self.state.turn

        def seems_over() -> object:
            return result_of(state := self.state) and (reached() or not _needs_its_host(state))

        def reached() -> bool:
            return supervisor.reaches(self.state.session)

        if seems_over() and not reached():
            self._host_left = not await self._hosts.within_reason(self._hosts.name_of(self.state.session), reached)
        elif seems_over():
            with anyio.move_on_after(_ASK_AGAIN_S):
                await supervisor.until(lambda: self.state.turn != turn)
        await supervisor.until(seems_over)
