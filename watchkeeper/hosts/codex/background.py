"""What outlasts a turn: a goal, terminals and subagents. The record lacks them, so the daemon is asked."""

from collections.abc import Iterable
from contextlib import suppress

from actors.host import HostError
from machines.work import GoalPhase, Running
from watchkeeper.hosts.codex.daemon import Daemon
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.servers import is_server
from watchkeeper.hosts.shapes import Json

_PHASES: dict[str, GoalPhase] = {
    "active": "active",
    "usageLimited": "blocked",
    "paused": "paused",
    "blocked": "blocked",
    "budgetLimited": "spent",
}


async def goal_of(daemon: Daemon, thread: str) -> Json:
    """Empty if it has none."""
    with suppress(HostError):  # goals may be turned off
        return (await daemon.call("thread/goal/get", threadId=thread))["goal"] or {}
    return {}


def phase_of(goal: Json) -> GoalPhase:
    return _PHASES.get(goal.get("status", ""), "over")


async def terminals_of(daemon: Daemon, threads: Iterable[str]) -> list[Json]:
    found = []
    for thread in threads:
        with suppress(HostError):  # one that is not loaded has none
            found += await daemon.listed("thread/backgroundTerminals/list", threadId=thread)
    return found


async def running_in(server: Server, threads: Iterable[str], goal: Json, subagents: Iterable[str]) -> Running:
    commands = {each["processId"]: each["command"] for each in await terminals_of(server.daemon, threads)}
    at_work = []
    for name in sorted(subagents):
        with suppress(HostError):  # it has been deleted
            if (await server.daemon.about(name))["status"]["type"] == "active":
                at_work.append(name)
    return Running(
        jobs=tuple(sorted(commands)),
        servers=tuple(job for job in sorted(commands) if is_server(commands[job])),
        subagents=tuple(at_work),
        goal_armed=goal.get("status") == "active",
        process=server.process,
    )


def may_end(running: Running) -> bool:
    return bool(running.goal_armed or running.subagents or running.jobs != running.servers)
