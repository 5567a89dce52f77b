"""The hook's way to end a turn of a retired thread while no supervisor answers. Codex lets no hook refuse a step."""

import json
import os
import sys

import anyio

from watchkeeper.hosts.codex.daemon import connected
from watchkeeper.hosts.codex.places import codex_home, socket_in


async def refuse(report: dict[str, str]) -> None:
    if report.get("thread_id") == report["session_id"]:  # a subagent may finish, and a compaction loses nothing
        async with connected(socket_in(codex_home(os.environ))) as daemon:
            await daemon.call("turn/interrupt", threadId=report["thread_id"], turnId=report["turn_id"])


if __name__ == "__main__":
    anyio.run(refuse, json.loads(sys.argv[1]))
