"""The one file by which opencode loads our plugin. None of opencode's own files is changed."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from eventstore.files import replace_file
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.opencode import program
from watchkeeper.hosts.setup import Said
from watchkeeper.upkeep.health import Finding

PLUGIN = Path(__file__).with_name("plugin") / "index.js"
_FIRST_LINE = "// Written by watchkeeper. `watchkeeper plugin remove --host opencode` deletes it."
_INSTALL = "`watchkeeper plugin install --host opencode`"


def loader(home: Home) -> bytes:
    """It does nothing once watchkeeper has been uninstalled."""
    return f"""{_FIRST_LINE}
const home = {json.dumps(str(home.root))}
const plugin = {json.dumps(PLUGIN.as_uri())}
export const Watchkeeper = (input) => import(plugin).then(({{ join }}) => join(input, home), () => ({{}}))
""".encode()


def install(home: Home) -> Iterator[Said]:
    program.usable_version(program.find(os.environ), os.environ)
    file, earlier = _file(), _installed_home()
    if file.exists() and earlier is None:
        raise UserError(f"{file} is not watchkeeper's, so it was left as it is. Move it away first.")
    if earlier and earlier != home.root and Home(earlier).is_supervised():
        raise UserError(
            f"opencode is in use under another home, {earlier}, so nothing was changed. Set WATCHKEEPER_HOME to that, "
            "or run `watchkeeper plugin remove --host opencode` first."
        )
    _write(home)
    if earlier not in (None, home.root):
        yield Said(f"opencode no longer reports to the watchkeeper in {earlier}.", warning=True)
    yield Said(f"Installed {file}. Restart any opencode that is open, and keep `watchkeeper run --attach` running.")


def remove() -> Iterator[Said]:
    if _installed_home() is None:
        yield Said(f"The plugin is not installed in {_file().parent}.")
        return
    try:
        _file().unlink()
    except OSError as error:
        raise UserError(f"Cannot delete {_file()}: {error.strerror}.") from error
    yield Said(f"Removed {_file()}. An opencode that is open keeps the plugin until it restarts.")


def mend(home: Home) -> Iterator[Said]:
    with suppress(UserError, OSError):
        if _installed_home() == home.root and _named("plugin") != PLUGIN.as_uri():
            _write(home)
            yield Said(f"Pointed {_file()} at this copy of watchkeeper. Restart any opencode that is open.")


def check(home: Home) -> Iterator[Finding]:
    if (installed := _installed_home()) is None:
        return
    if installed != home.root:
        yield Finding("plugin", "warning", f"opencode reports to the watchkeeper in {installed}", f"Run {_INSTALL}.")
    elif _named("plugin") != PLUGIN.as_uri():
        yield Finding("plugin", "problem", f"{_file()} names another copy of watchkeeper", f"Run {_INSTALL}.")
    else:
        yield Finding("plugin", "ok", f"installed in {_file()}")


def _file() -> Path:
    return program.config_directory(os.environ) / "plugins" / "watchkeeper.js"


def _installed_home() -> Path | None:
    return Path(home) if (home := _named("home")) else None


def _named(constant: str) -> str | None:
    """In our file, which a formatter or a dotfiles repository may have laid out anew."""
    with suppress(OSError, ValueError):
        text = _file().read_text("utf-8-sig")
        if text.startswith(_FIRST_LINE) and (found := re.search(rf'const {constant} =\s*(".*")', text)):
            return str(json.loads(found[1]))
    return None


def _write(home: Home) -> None:
    try:
        _file().parent.mkdir(parents=True, exist_ok=True)
        replace_file(_file(), loader(home))
    except OSError as error:
        raise UserError(f"Cannot write {_file()}: {error.strerror}.") from error
