"""Our plugin in the profile of a DSH that the user starts, and the plugins there that would fight it.

`plugin install` adds a row. `dsh plugin add` links the plugin's directory as a bundle, whose row has the same id. DSH
loads only the last row of an id, and that is ours.
"""

import json
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

import msgspec

from eventstore.files import replace_file
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts.dsh.patch_file import Insertion, PatchFile, scalar

PLUGIN = Path(__file__).with_name("plugin") / "index.js"
PACKAGE_NAME = INSTALLED_ROW_ID = "watchkeeper"  # as in the plugin's package.json and cordis.patch.yml
PROFILES = ("web", "desktop")

_PATCH_NAME = "cordis.patch.yml"
_NEW_FILE = "# Made by `watchkeeper plugin install`.\n[]\n"
_RIVALS = {
    "dsh-context-handoff": "it would make a second successor at each handoff",
    "dsh-continue": "it would resume each failed turn a second time",
    "dsh-steer-note": "its notes would bypass watchkeeper's log and not follow a handoff",
}


def plugin_entry(row_id: str, home: Home) -> str:
    """The patch entry that loads the plugin, on one line. JSON is YAML, and quotes any path safely."""
    row = {"id": row_id, "name": str(PLUGIN), "config": {"home": str(home.root)}}
    return json.dumps({"insert": [row]}, ensure_ascii=False)


def users_dsh_home(environ: Mapping[str, str] = os.environ) -> Path:
    """Where a DSH that is started in this environment keeps its files."""
    named = environ.get("DSH_HOME", "").strip()
    return Path(named).expanduser() if named else Path(environ.get("HOME") or Path.home(), ".dsh")


class Installed(msgspec.Struct, frozen=True):
    """What the installed row names."""

    plugin: Path
    home: Path

    def serves(self, home: Home) -> bool:
        """False if the row is for another home, or for a copy of watchkeeper other than this one."""
        return (self.plugin, self.home) == (PLUGIN, home.root)


class Rival(msgspec.Struct, frozen=True):
    name: str
    harm: str
    remedy: str


class Profile:
    def __init__(self, dsh_home: Path, name: str = "web") -> None:
        self.dsh_home, self.name = dsh_home, name
        self.directory = dsh_home / "profiles" / name
        self.patch = self.directory / _PATCH_NAME
        self._home_patch = dsh_home / _PATCH_NAME
        self._link = self.directory / "node_modules" / PACKAGE_NAME

    def installed(self) -> Installed | None:
        ours = _our_row(PatchFile.read(self.patch))
        return Installed(Path(scalar(ours.row, "name")), Path(scalar(ours.row, "config", "home"))) if ours else None

    def added(self) -> Path | None:
        """The directory that `dsh plugin add` has DSH load the plugin from. It may be gone."""
        return self._link.resolve() if PACKAGE_NAME in self._bundles() else None

    def install(self, home: Home) -> bool:
        """Add our row, or bring it up to date. Returns whether the file changed."""
        if (installed := self.installed()) and installed.serves(home):
            return False
        if not self.directory.is_dir():
            raise UserError(
                f"There is no DSH profile at {self.directory}. "
                "Start that DSH once, or set DSH_HOME to the home that it uses."
            )
        patch = _without_our_row(PatchFile.read(self.patch, _NEW_FILE))
        self._save(patch.with_entry(plugin_entry(INSTALLED_ROW_ID, home)))
        return True

    def mend(self, home: Home) -> bool:
        """Have this home's row name this copy of the plugin. Returns whether the file changed."""
        patch, installed = PatchFile.read(self.patch), self.installed()
        if not (ours := _our_row(patch)) or not installed or installed.home != home.root or installed.serves(home):
            return False
        self._save(patch.with_text(ours.row, "name", str(PLUGIN)))
        return True

    def relink(self) -> bool:
        """Have a link of `dsh plugin add` that leads nowhere lead to this copy. Returns whether it changed."""
        if not self._link.is_symlink() or self._link.exists() or not self.added():
            return False
        try:
            self._link.unlink()
            self._link.symlink_to(PLUGIN.parent, target_is_directory=True)
        except OSError as error:
            raise UserError(f"Cannot link {self._link}: {error.strerror}.") from error
        return True

    def remove(self) -> bool:
        """Undo `install`. Returns whether the file changed."""
        patch = PatchFile.read(self.patch)
        if not _our_row(patch):
            return False
        self._save(_without_our_row(patch))
        return True

    def rivals(self) -> list[Rival]:
        """The enabled plugins that do one of watchkeeper's jobs."""
        patches = [PatchFile.read(self.patch), PatchFile.read(self._home_patch)]
        switches = {
            scalar(entry, "id"): scalar(entry, "disabled")
            for patch in patches
            for entry in patch.entries
            if scalar(entry, "disabled")
        }

        def enabled(insertion: Insertion) -> bool:
            return switches.get(scalar(insertion.row, "id"), scalar(insertion.row, "disabled")).lower() != "true"

        rivals = []
        for bundle in self._bundles():
            if name := _rival_in(bundle):
                rows = list(PatchFile.read(self.directory / "node_modules" / bundle / _PATCH_NAME).insertions())
                if not rows or any(map(enabled, rows)):
                    rivals.append(Rival(name, _RIVALS[name], f"run `dsh plugin --profile {self.name} remove {bundle}`"))
        for patch in patches:
            for insertion in filter(enabled, patch.insertions()):
                if name := _rival_in(scalar(insertion.row, "name")):
                    rivals.append(Rival(name, _RIVALS[name], f"delete its row from {patch.path}"))
        return rivals

    def _bundles(self) -> list[str]:
        manifest = self.directory / "package.json"
        try:
            package = json.loads(manifest.read_text(encoding="utf-8-sig"))
            return msgspec.convert(package.get("dsh", {}).get("profile", {}).get("bundles", []), list[str])
        except FileNotFoundError:
            return []
        except (OSError, ValueError, AttributeError) as error:
            raise UserError(f"Cannot read {manifest}: {error}") from error

    def _save(self, patch: PatchFile) -> None:
        path = self.patch.resolve()  # A link into the user's dotfiles stays a link.
        try:
            if patch.text == _NEW_FILE:
                path.unlink()
            else:
                replace_file(path, patch.text.encode(), stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600)
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def profiles_around(home: Home) -> list[Profile]:
    """Those of the user's own DSH and of the one that we start."""
    return [Profile(root, name) for root in dict.fromkeys((users_dsh_home(), home.dsh)) for name in PROFILES]


def _our_row(patch: PatchFile) -> Insertion | None:
    return next((found for found in patch.insertions() if scalar(found.row, "id") == INSTALLED_ROW_ID), None)


def _without_our_row(patch: PatchFile) -> PatchFile:
    while ours := _our_row(patch):
        patch = patch.without(ours)
    return patch


def _rival_in(package_or_path: str) -> str | None:
    return next((part for part in re.split(r"[/\\]", package_or_path) if part in _RIVALS), None)
