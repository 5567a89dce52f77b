"""`RunCommand`. The daemon runs it, so it has the agent's environment and ends with our connection."""

import base64
import json
import uuid
from contextlib import suppress
from pathlib import Path

import anyio

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from machines.check import Run
from machines.effects import RunCommand
from watchkeeper.hosts.codex.daemon import Said
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.settings import Settings, mode_of

_KEPT_BYTES = 16_000
# The daemon would wait for all that the command has left running. It gives each command a process group of its own.
_LEAVING_NOTHING = '"$@" 2>&1; status=$?; trap "" TERM; kill -TERM -$$ 2>/dev/null; exit $status'
_MUST_ASK = "This thread's agent must ask before it runs a command, and a check has no more rights."


async def run(server: Server, settings: Settings, effect: RunCommand) -> Run:
    if "permission_profile" not in settings or settings["permission_profile"]["type"] == "external":
        raise HostError("This thread's sandbox is not known, so the check was not run.")
    if settings["approval_policy"] == "untrusted":
        raise HostError(_MUST_ASK)
    daemon, process, output, began = server.daemon, uuid.uuid4().hex, bytearray(), now_ms()

    def hear(said: Said) -> None:
        if said.method == "command/exec/outputDelta" and said.params["processId"] == process:
            output.extend(base64.b64decode(said.params["deltaBase64"]))
            del output[:-_KEPT_BYTES]

    ran = None
    daemon.listeners.append(hear)
    try:
        with anyio.move_on_after(effect.timeout_s):
            ran = await daemon.call(
                "command/exec",
                command=_confined(server, settings, effect.command),
                cwd=settings["cwd"],
                processId=process,
                sandboxPolicy={"type": "dangerFullAccess"},
                streamStdoutStderr=True,
                disableOutputCap=True,
                disableTimeout=True,
            )
    finally:
        daemon.listeners.remove(hear)
        if ran is None:
            with anyio.move_on_after(1, shield=True), suppress(HostError, HostUnavailable):
                await daemon.call("command/exec/terminate", processId=process)
    return Run(
        exit_code=ran["exitCode"] if ran else None,
        timed_out=ran is None,
        took_s=(now_ms() - began) / 1000,
        sandbox=mode_of(settings),
        output=output.decode(errors="replace"),
    )


def _confined(server: Server, settings: Settings, command: str) -> list[str]:
    """A sandbox that `command/exec` is given would be rooted in the daemon's directory, and not in the thread's."""
    shell = [server.environ.get("SHELL") or "/bin/sh", "-c", command]
    shell = ["/bin/sh", "-c", _LEAVING_NOTHING, "sh", *shell]
    profile = settings["permission_profile"]
    if profile["type"] == "disabled":
        return shell
    state = {"permissionProfile": profile, "sandboxCwd": Path(settings["cwd"]).as_uri(), "codexLinuxSandboxExe": None}
    return [server.program, "sandbox", "--sandbox-state-json", json.dumps(state), "--", *shell]
