"""What this Codex lacks. Its API is experimental and it updates itself, so each connection is checked."""

from pathlib import Path

from watchkeeper.errors import UserError
from watchkeeper.hosts.codex import record
from watchkeeper.hosts.codex.server import Server
from watchkeeper.hosts.codex.settings import MODES
from watchkeeper.hosts.link import Connection
from watchkeeper.upkeep.health import Finding

SIDE_CALL = "thread/sample"
_NEEDED = (
    *("thread/start", "thread/resume", "thread/read", "thread/list", "thread/loaded/list", "thread/name/set"),
    *("thread/settings/update", "thread/compact/start", "thread/queue/list", "thread/queue/delete"),
    *("turn/start", "turn/steer", "turn/interrupt", "command/exec", "command/exec/terminate", "config/read"),
)
_NO_GATE = "so there is no gate: a handoff waits for the turn's end, and neither the brake nor a budget can stop a turn"


def missing(methods: set[str]) -> tuple[str, ...]:
    """One that no longer names its methods gets the benefit of the doubt."""
    return tuple(each for each in (*_NEEDED, SIDE_CALL) if methods and each not in methods)


def lacking(connection: Connection) -> Finding | None:
    if needed := [each for each in connection.missing if each in _NEEDED]:
        detail = f"Codex {connection.version} lacks {', '.join(needed)}, and is not supervised"
        return Finding("codex", "problem", detail, "Update Codex, or else watchkeeper.")
    return None


async def obstacles(server: Server, connection: Connection) -> list[Finding]:
    found = []
    if SIDE_CALL in connection.missing:
        found.append(Finding("codex", "warning", f"it lacks {SIDE_CALL}, so a brief has no summary", "Update Codex."))
    hooks = await server.hooks_in(str(server.codex_home))
    if hooks == "absent":
        remedy = "Run `watchkeeper plugin install --host codex`."
        found.append(Finding("hooks", "warning", f"Codex does not have our hooks, {_NO_GATE}", remedy))
    elif hooks == "untrusted":
        remedy = "Type /hooks in Codex, read ours, and trust them."
        found.append(Finding("hooks", "warning", f"you have not trusted our hooks in Codex, {_NO_GATE}", remedy))
    elif not server.listens:
        remedy = "Set WATCHKEEPER_HOME to a shorter path."
        found.append(Finding("hooks", "warning", f"there can be no socket at {server.places.gate}, {_NO_GATE}", remedy))
    loaded = await server.daemon.listed("thread/loaded/list")
    locked = (path.stem for path in server.codex_home.glob("thread-writer-locks/[!.]*.lock"))
    if outside := [name for name in locked if name not in loaded and record.has_writer(server.codex_home, name)]:
        detail = f"these threads are open off the daemon, and are not supervised: {', '.join(outside)}"
        found.append(Finding("codex", "warning", detail, "Start Codex without -c, --enable or --no-daemon."))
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
        if root := next((each for each in roots if each and home.is_relative_to(Path(each).resolve())), None):
            raise UserError(
                f"Nothing was started: the agent could write in {root}, and so leave its sandbox through "
                f"watchkeeper's home, {home}. Move the home with WATCHKEEPER_HOME, or choose another --permission."
            )
    return asked
