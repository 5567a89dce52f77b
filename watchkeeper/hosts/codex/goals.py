"""What we do to a goal. An active one starts a turn whenever Codex can, so it is made active only within one."""

from actors.host import HostError, HostUnavailable
from watchkeeper.hosts.codex.background import goal_of, phase_of
from watchkeeper.hosts.codex.journal import Mark
from watchkeeper.hosts.codex.thread import Thread


async def give(thread: Thread, objective: str) -> None:
    await thread.mark(Mark(type="aimed", wake=True))
    try:
        await _set(thread, objective=objective, status="paused", origin="user")
    except HostUnavailable:
        raise
    except HostError as error:
        raise HostError(f"Codex refused the goal, so the task was not given: {error}.") from error


async def arm(thread: Thread) -> None:
    """Only one that we have left paused, so the person's pause stands."""
    if thread.state.goal_waits:
        if await _phase(thread) == "paused":
            await _set(thread, status="active")
        await thread.mark(Mark(type="aimed"))


async def pause(thread: Thread) -> None:
    """As Esc does in the TUI."""
    if thread.state.goal_waits:
        await thread.mark(Mark(type="aimed"))
    if await _phase(thread) == "active":
        await _set(thread, status="paused", origin="user")


async def take_up(thread: Thread) -> None:
    """After a failure has blocked it."""
    if await _phase(thread) == "blocked":
        await _set(thread, status="active")


async def move(old: Thread, new: Thread) -> None:
    """With what is left of its budget. It stays paused in `old`, where any turn's end would start a round."""
    goal = await goal_of(old.server.daemon, old.id)
    phase = phase_of(goal)
    goes_on = phase == "active" or (phase == "blocked" and old.state.goal == "active")
    if (goes_on or phase == "paused") and not await goal_of(new.server.daemon, new.id):
        left = goal["tokenBudget"] and max(goal["tokenBudget"] - goal["tokensUsed"], 1)
        await new.mark(Mark(type="aimed", wake=goes_on))
        await _set(new, objective=goal["objective"], tokenBudget=left, status="paused")
    if goes_on:
        await _set(old, status="paused")


async def _phase(thread: Thread) -> str:
    return phase_of(await goal_of(thread.server.daemon, thread.id))


async def _set(thread: Thread, **given: object) -> None:
    await thread.server.daemon.call("thread/goal/set", threadId=thread.id, **given)
