"""What this Codex lacks. Its API is experimental and it updates itself, so each connection is checked."""

from pathlib import Path

from watchkeeper.errors import UserError
from watchkeeper.hosts.codex import record
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.settings import MODES, writable
from watchkeeper.hosts.codex.watching import Watching
from watchkeeper.hosts.link import Connection
from watchkeeper.hosts.sandboxes import root_over
from watchkeeper.upkeep.health import Finding

SIDE_CALL = "thread/sample"
_NEEDED = (
    *("thread/start", "thread/resume", "thread/read", "thread/list", "thread/loaded/list", "thread/name/set"),
    *(
        "thread/settings/update",
        "thread/compact/start",
        "thread/queue/list",
        "thread/queue/delete",
        "thread/unsubscribe",
    ),
    *("turn/start", "turn/steer", "turn/interrupt", "command/exec", "command/exec/terminate", "config/read"),
    "thread/inject_items",
)
# What is lost without each.
_WANTED = {
    SIDE_CALL: "a brief has no summary",
    "hooks/list": "there is no gate",
    "thread/goal/get": "a thread counts as done between the rounds of its goal",
    "thread/goal/set": "a goal cannot be given, stopped or handed off",
    "thread/backgroundTerminals/list": "no terminal is waited for",
    "thread/shellCommand": "the TUI is not told of a handoff",
}
_LEAK = "could write in {root}, and so leave its sandbox through watchkeeper's home, {home}"
_NO_GATE = "so there is no gate: a handoff waits for the turn's end, and neither the brake nor a budget can stop a turn"


def missing(methods: set[str]) -> tuple[str, ...]:
    """One that no longer names its methods gets the benefit of the doubt."""
    return tuple(each for each in (*_NEEDED, *_WANTED) if methods and each not in methods)


def lacking(connection: Connection) -> Finding | None:
    if needed := [each for each in connection.missing if each in _NEEDED]:
        detail = f"Codex {connection.version} lacks {', '.join(needed)}, and is not supervised"
        return Finding("codex", "problem", detail, "Update Codex, or else watchkeeper.")
    return None


async def obstacles(watching: Watching, connection: Connection, home: Path) -> list[Finding]:
    server = watching.server
    found = [
        Finding("codex", "warning", f"it lacks {each}, so {_WANTED[each]}", "Update Codex, or else watchkeeper.")
        for each in connection.missing
    ]
    hooks = await server.hooks_in(str(server.codex_home))
    if hooks == "absent" and (ignored := await server.ignored_hooks()):
        remedy = "Leave `features.hooks` on in its config.toml. If it is, update Codex, or else watchkeeper."
        found.append(
            Finding("hooks", "warning", f"Codex ignores our hooks for {', '.join(ignored)}, {_NO_GATE}", remedy)
        )
    elif hooks == "absent":
        remedy = "Run `watchkeeper plugin install --host codex`."
        found.append(Finding("hooks", "warning", f"Codex does not have our hooks, {_NO_GATE}", remedy))
    elif hooks == "untrusted":
        remedy = "Type /hooks in Codex, read ours, and trust them."
        found.append(Finding("hooks", "warning", f"you have not trusted our hooks in Codex, {_NO_GATE}", remedy))
    elif not server.listens:
        remedy = "Set WATCHKEEPER_HOME to a shorter path."
        found.append(Finding("hooks", "warning", f"there can be no socket at {server.places.gate}, {_NO_GATE}", remedy))
    loaded = await server.daemon.listed("thread/loaded/list")
    if outside := [name for name in record.open_threads(server.codex_home) if name not in loaded]:
        detail = f"these threads are open off the daemon, and are not supervised: {', '.join(outside)}"
        found.append(Finding("codex", "warning", detail, "Start Codex without -c, --enable or --no-daemon."))
    for name in loaded:
        thread = await watching.thread(name)
        if thread and thread.id == name and (root := root_over(home, writable(thread.state.settings, server.environ))):
            detail = f"the agent of thread {name} {_LEAK.format(root=root, home=home)}"
            found.append(Finding("home", "warning", detail, "Work in a project's own directory."))
    return found


async def permission_for(server: Server, asked: str | None, directory: str, home: Path) -> str | None:
    if asked is not None and asked not in MODES:
        raise UserError(f'Codex has no sandbox mode "{asked}". It has: {", ".join(MODES)}.')
    # Only a thread can tell what the configuration, the project's trust and the mode come to. This one is not stored.
    trial = await server.daemon.call("thread/start", cwd=directory, sandbox=asked, ephemeral=True)
    await server.daemon.call("thread/unsubscribe", threadId=trial["thread"]["id"])
    sandbox = trial["sandbox"]
    if sandbox["type"] == "workspaceWrite":
        roots = [directory, *sandbox["writableRoots"]]
        roots += [] if sandbox["excludeSlashTmp"] else ["/tmp"]
        roots += [] if sandbox["excludeTmpdirEnvVar"] else [server.environ.get("TMPDIR")]
        if root := root_over(home, roots):
            raise UserError(
                f"Nothing was started: the agent {_LEAK.format(root=root, home=home)}. "
                "Move the home with WATCHKEEPER_HOME, or choose another --permission."
            )
    return asked
