"""Whether opencode's rules let an agent run a command without asking.

A check runs what the agent has written, such as its tests. opencode has no sandbox, so its rules for the shell are all
that stands between the agent and the person's own rights, and a check may not go past them.
"""

import re
from collections.abc import Sequence

from watchkeeper.hosts.link import Wire

_BETWEEN_COMMANDS = re.compile(r"&&|\|\||[;|\n]|(?<![<>])&")
_NESTED = re.compile(r"[`(){}]")  # opencode judges what is inside these as commands of their own


class Rule(Wire, frozen=True):
    permission: str
    pattern: str
    action: str


def allows(rules: Sequence[Rule], command: str) -> bool:
    """The last rule that matches decides, for each command of a list. In doubt, no."""
    shell = [rule for rule in rules if _matches(rule.permission, "bash")]

    def allowed(text: str) -> bool:
        return next((rule.action for rule in reversed(shell) if _matches(rule.pattern, text)), "ask") == "allow"

    general = max((at for at, rule in enumerate(shell) if rule.pattern == "*"), default=None)
    if general is not None and all(rule.action == "allow" for rule in shell[general:]):
        return True
    pieces = filter(None, map(str.strip, _BETWEEN_COMMANDS.split(command)))
    return not _NESTED.search(command) and all(map(allowed, pieces))


def _matches(pattern: str, text: str) -> bool:
    """A closing " *" also matches a command with no arguments."""
    expression = re.escape(pattern.removesuffix(" *")).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression + "( .*)?" * pattern.endswith(" *"), text, re.DOTALL) is not None
