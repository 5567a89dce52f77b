"""Tells each session whose task is held how the chain before it stands. The session decides what follows."""

import logging

import anyio

from actors.session import ActorCrashed
from eventstore.errors import StorageError
from machines.events.inputs import EarlierChanged
from machines.state import HeldTask
from machines.vocabulary import Standing
from watchkeeper.ending import Follower
from watchkeeper.roster import Roster

logger = logging.getLogger(__name__)

_TRY_AGAIN_S = 5


async def follow_earlier(hosts: Roster, session: str) -> None:
    """Returns once the session holds no task, or the person has stopped it."""
    supervisor = hosts.supervisor

    def held() -> HeldTask | None:
        state = supervisor.state(session)
        return state.held if state and not state.halted else None

    while task := held():
        try:
            standing = await _next_standing(Follower(hosts, task.after), task.earlier)
            if held():
                await supervisor.command(session, EarlierChanged(at=supervisor.now(), standing=standing))
        except (StorageError, ActorCrashed) as error:
            logger.warning("The task of %s stays held for now: %s", session, error)
            await anyio.sleep(_TRY_AGAIN_S)


async def _next_standing(earlier: Follower, known: Standing) -> Standing:
    while True:
        standing: Standing = "done" if await earlier.end() == "done" else "not-done"
        if standing != known:
            return standing
        if await earlier.stirs():
            return "working"
