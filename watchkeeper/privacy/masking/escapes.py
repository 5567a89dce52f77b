"""Undoes one layer of JSON, shell, URL or HTML escapes, and knows where each character came from."""

from bisect import bisect_right
from html import unescape
from urllib.parse import unquote

from watchkeeper.privacy.masking.scan import Scan

_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf"\\(?:u{_HEX}{{4}}|x{_HEX}{{2}}|\r\n|[\nnrt!-/:-@\[-`{{-~])"
    rf"|%(?:[0-7]{_HEX}|[c-fC-F]{_HEX}(?:%[89abAB]{_HEX}){{1,3}})"
    rf"|&(?:amp|quot|apos|lt|gt|#\d{{2,3}}|#x{_HEX}{{2}});"
)
_WHITE_SPACE = {"n": "\n", "r": "\r", "t": "\t", "\n": " ", "\r\n": " "}


class Unescaped:
    """`text` has only the lines with an escape in them: the others would show nothing new."""

    def __init__(self, scan: Scan) -> None:
        escaped = scan.text
        # From each of `_ends` on, the escaped text is ahead by that much.
        self._ends, self._ahead = [0], [0]
        parts: list[str] = []
        position = 0
        for found in scan.matches(_ESCAPE, ("\\", "%", "&")):
            start, end = found.span()
            if line := escaped.rfind("\n", position, start) + 1:
                skipped = escaped.index("\n", position) if parts else 0
                parts += escaped[position:skipped], self._stand_in("\n", skipped, line)
                position = line
            parts += escaped[position:start], self._stand_in(_undone(found[0]), start, end)
            position = end
        if parts:
            parts += escaped[position:].partition("\n")[:2]
        self.text = "".join(parts)

    def place(self, position: int) -> int:
        """The same position in the escaped text."""
        return position + self._ahead[bisect_right(self._ends, position) - 1]

    def _stand_in(self, plain: str, start: int, end: int) -> str:
        ahead = self._ahead[-1] + end - start - len(plain)
        self._ahead.append(ahead)
        self._ends.append(end - ahead)
        return plain


def _undone(escape: str) -> str:
    if escape[0] != "\\":
        return unquote(escape) if escape[0] == "%" else unescape(escape)
    return chr(int(escape[2:], 16)) if escape[1] in "ux" else _WHITE_SPACE.get(escape[1:], escape[1])
