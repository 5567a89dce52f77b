"""What keeps a connected DSH from doing any work."""

import re
from collections.abc import Iterator
from pathlib import Path

from actors.host import HostError
from watchkeeper.hosts.dsh.permissions import Permissions
from watchkeeper.hosts.link import Connection, Link, Wire
from watchkeeper.privacy.masking import mask
from watchkeeper.upkeep.health import Finding

_USE_BUNDLED = "Use the bundled DSH: `watchkeeper run` without --dsh or --attach."
OUTDATED = Finding(
    "dsh",
    "problem",
    "DSH still runs the plugin of another version of watchkeeper, and is not supervised until it restarts",
    "One that `watchkeeper run` started is restarted once no turn is open in it. Restart any other yourself.",
)


class _Facts(Wire, frozen=True, kw_only=True):
    model: str
    offered: int
    model_error: str = ""
    permissions: Permissions
    sandbox_error: str = ""


def too_old(dsh: Connection) -> Finding | None:
    # 0.1 does not tell a plugin its version.
    if re.match(r"0\.[01]\.", dsh.version) or (dsh.version == "unknown" and dsh.missing):
        return Finding("dsh", "problem", "this DSH is older than 0.2, and cannot be supervised", _USE_BUNDLED)
    return None


async def obstacles(link: Link, home: Path) -> list[Finding]:
    """As things stand now. Raises `HostUnavailable`."""
    dsh = link.connection
    if old := too_old(dsh):
        return [old]
    if dsh.outdated:
        return [OUTDATED]
    if dsh.missing:
        return [Finding("dsh", "problem", f"DSH {dsh.version} lacks {', '.join(dsh.missing)}", _USE_BUNDLED)]
    try:
        facts = await link.call("readiness", _Facts)
        return [*_judged(facts), *facts.permissions.leaks(home)]
    except HostError as error:
        remedy = "Restart DSH, so that it loads the plugin as it is now."
        return [Finding("dsh", "problem", f"DSH cannot say whether it has a key and a sandbox: {error}", remedy)]


def _judged(facts: _Facts) -> Iterator[Finding]:
    if facts.model_error:
        detail = f"the default model, {facts.model}, cannot be used: {mask(facts.model_error)}"
        yield Finding("key", "problem", detail, "Mend that under Models in DSH's settings, or choose another model.")
    elif not facts.offered:
        detail = f"DSH has no API key for its default model, {facts.model}"
        yield Finding("key", "problem", detail, "Enter one in DSH's page, or choose another model there.")
    if facts.sandbox_error:
        mode = facts.permissions.default
        detail = f"permission mode {mode} runs no command without a sandbox: {mask(facts.sandbox_error)}"
        remedy = "Install one (on Linux, bubblewrap) and restart DSH, or change the permission in DSH's settings."
        yield Finding("sandbox", "problem", detail, remedy)
