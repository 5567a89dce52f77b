"""Our entries in Codex's hooks.json. Only the person can trust them, in Codex, and a changed one needs that again."""

import json
import shlex
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from eventstore.files import replace_file
from watchkeeper.errors import UserError
from watchkeeper.hosts.codex.places import Places

Standing = Literal["trusted", "untrusted", "absent"]

STEP_ENDS = ("PostToolUse", "Stop")
# With their limits in seconds. Codex allows an `Interrupt` no more.
_EVENTS = {**dict.fromkeys(("PreModelRequest", "PreCompact", *STEP_ENDS), 15), "Interrupt": 3}
_SCRIPT = Path(__file__).resolve().with_name("hook.py")
_OURS = "codex/watchkeeper-hook.py"


def command(places: Places, event: str) -> str:
    """It ends well even once watchkeeper has been uninstalled. With status 2, Codex would never let a turn end."""
    unless = [["test", "-e", str(places.quiet)]] if event in STEP_ENDS else []
    script = [sys.executable, "-IS", str(places.hook), str(places.root)]
    return " || ".join(map(shlex.join, [*unless, script, ["true"]]))


def copy_script(places: Places) -> None:
    try:
        places.root.mkdir(mode=0o700, exist_ok=True)
        replace_file(places.hook, _SCRIPT.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot write in {places.root}: {error.strerror}.") from error


def standing(listed: Iterable[dict[str, Any]], places: Places) -> Standing:
    """`listed` is the daemon's account. It also lists hooks whose Python or script is gone, which fail in silence."""
    ours = [hook for hook in listed if _folder_in(hook) == places.root and _can_run(hook["command"])]
    if len({hook["eventName"] for hook in ours}) < len(_EVENTS):
        return "absent"
    runs = all(hook["enabled"] and hook["trustStatus"] in ("trusted", "managed") for hook in ours)
    return "trusted" if runs else "untrusted"


class File:
    """Other people's hooks keep their places in it, since their trust is by place."""

    def __init__(self, codex_home: Path) -> None:
        self.path = (codex_home / "hooks.json").resolve()
        try:
            self._content = json.loads((self.path.exists() and self.path.read_bytes().strip()) or b"{}")
            events = self._content.setdefault("hooks", {})
            self._ours = {
                event: hook
                for event, groups in events.items()
                for group in groups
                for hook in group.get("hooks", ())
                if _folder_in(hook)
            }
        except (OSError, ValueError, AttributeError, TypeError) as error:
            raise UserError(f"Cannot read the hooks in {self.path}, so it was left as it is: {error}.") from error

    @property
    def folder(self) -> Path | None:
        """That of the watchkeeper which our entries ask."""
        return next(map(_folder_in, self._ours.values()), None)

    def is_current(self, places: Places) -> bool:
        return all(self._ours.get(event, {}).get("command") == command(places, event) for event in _EVENTS)

    def ignored(self, listed: Iterable[dict[str, Any]]) -> list[str]:
        """The events for which we have an entry that the daemon does not list."""
        known = {hook["eventName"].casefold() for hook in listed if _folder_in(hook)}
        return [event for event in self._ours if event.casefold() not in known]

    def add(self, places: Places) -> None:
        copy_script(places)
        for event, timeout_s in _EVENTS.items():
            if event not in self._ours:
                self._ours[event] = {"type": "command", "timeout": timeout_s}
                self._content["hooks"].setdefault(event, []).append({"hooks": [self._ours[event]]})
            self._ours[event]["command"] = command(places, event)
        self._write()

    def remove(self) -> None:
        events = self._content["hooks"]
        for event in self._ours:
            for group in events[event]:
                group["hooks"] = [hook for hook in group.get("hooks", ()) if not _folder_in(hook)]
            while events[event] and not events[event][-1]["hooks"]:
                events[event].pop()
            if not events[event]:
                del events[event]
        self._write()

    def _write(self) -> None:
        try:
            if self._content == {"hooks": {}}:
                self.path.unlink(missing_ok=True)
                return
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mode = self.path.stat().st_mode & 0o777 if self.path.exists() else 0o600
            replace_file(self.path, json.dumps(self._content, indent=2, ensure_ascii=False).encode() + b"\n", mode)
        except OSError as error:
            raise UserError(f"Cannot write {self.path}: {error.strerror}.") from error


@cache
def _words(line: str) -> list[str]:
    """The same few lines are looked at as each turn starts, and `shlex` is slow."""
    return shlex.split(line)


def _folder_in(hook: dict[str, Any]) -> Path | None:
    line = hook.get("command") or ""
    return Path(_words(line)[-3]) if _OURS in line and line.endswith(" || true") else None


def _can_run(line: str) -> bool:
    python, _, script = _words(line)[-6:-3]
    return Path(python).exists() and Path(script).exists()
