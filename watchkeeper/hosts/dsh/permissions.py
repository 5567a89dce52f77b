"""DSH's permission modes, and whether one lets an agent write in our home, where it could make itself a pass."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from watchkeeper.errors import UserError
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.sandboxes import root_over
from watchkeeper.upkeep.health import Finding

_MOVE_HOME = "Set WATCHKEEPER_HOME to a directory outside it."


class Permissions(Wire, frozen=True, kw_only=True):
    default: str
    sandboxes: dict[str, str]  # by the mode's name
    temporary: tuple[str, ...]
    workspaces: tuple[str, ...]

    def choose(self, asked: str | None, directory: str, home: Path) -> str:
        """The mode for a new session in that directory. Raises `UserError` if there is none, or it would not hold."""
        mode = self.default if asked is None else asked
        if mode not in self.sandboxes:
            raise UserError(f'DSH has no permission mode "{mode}". It has: {", ".join(self.sandboxes)}.')
        if root := self._over(home, mode, self.temporary):
            remedy = _MOVE_HOME
        elif root := self._over(home, mode, [directory]):
            remedy = "Start it in a project's own directory."
        else:
            return mode
        raise UserError(f"Nothing was started: {_leak(mode, root, home)}. {remedy} Or choose another --permission.")

    def leaks(self, home: Path) -> Iterator[Finding]:
        """For the sessions that a person opens in DSH's page."""
        if root := self._over(home, self.default, self.temporary):
            yield Finding("home", "problem", _leak(self.default, root, home), _MOVE_HOME)
        elif root := self._over(home, self.default, self.workspaces):
            remedy = "Work in a project's own directory, and remove that workspace in DSH."
            yield Finding("home", "warning", _leak(self.default, root, home), remedy)

    def _over(self, home: Path, mode: str, roots: Iterable[str]) -> str | None:
        return root_over(home, roots) if self.sandboxes[mode] == "workspace-write" else None


def _leak(mode: str, root: str, home: Path) -> str:
    return f"an agent in {mode} may write in {root}, and could leave its sandbox through watchkeeper's home, {home}"
