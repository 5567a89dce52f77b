"""Reads a DSH patch file, and adds, changes or removes one item without touching any other character.

The files are YAML lists that both people and DSH edit, so items are found by parsing and never by their spelling.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml  # type: ignore[import-untyped]

from watchkeeper.errors import UserError
from watchkeeper.hosts.dsh.yaml_dialect import Loader

_LINE_ENDS = ("\n", "\r")  # YAML takes a lone CR for one too

Node = Any
"""A PyYAML node. Unlike loaded values, nodes know their place in the text and need no meaning for `!!js`."""


class Insertion(NamedTuple):
    """A row that a patch inserts, and the list item whose removal takes out that row alone."""

    row: Node
    item: Node
    within: Node


class PatchFile:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        try:
            self._root = yaml.compose(text, Loader)
        except yaml.YAMLError as error:
            # PyYAML's own message quotes the line, which may hold a key.
            mark = getattr(error, "problem_mark", None)
            place = f" (line {mark.line + 1})" if mark else ""
            hint = " Write its tabs and no-break spaces as plain spaces." if re.search("[\t\xa0]", text) else ""
            raise UserError(f"{path} is not valid YAML{place}.{hint}") from None
        if not isinstance(self._root, yaml.SequenceNode):
            raise UserError(f"{path} must hold a YAML list of patch entries; the empty list is [].")

    @classmethod
    def read(cls, path: Path, if_missing: str = "[]") -> "PatchFile":
        try:
            return cls(path, path.read_bytes().decode())
        except FileNotFoundError:
            return cls(path, if_missing)
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text.") from None
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error

    @property
    def entries(self) -> list[Node]:
        return list(self._root.value)

    def insertions(self) -> Iterator[Insertion]:
        for entry in self.entries:
            rows = _child(entry, "insert")
            for row in rows.value if isinstance(rows, yaml.SequenceNode) else ():
                yield Insertion(row, entry, self._root) if len(rows.value) == 1 else Insertion(row, row, rows)

    def with_entry(self, entry: str) -> "PatchFile":
        """Add an entry, given on one line."""
        root = self._root
        if root.flow_style:
            at = root.start_mark.index + 1
            return self._splice(at, at, f"{entry}, " if root.value else entry)
        at = root.end_mark.index
        line = f"{' ' * root.start_mark.column}- {entry}"
        newline = "\r\n" if "\r\n" in self.text else "\n"
        return self._splice(at, at, line + newline if self.text[:at].endswith(_LINE_ENDS) else newline + line)

    def with_text(self, row: Node, key: str, text: str) -> "PatchFile":
        """Replace the value that the row has for this key."""
        node = _child(row, key)
        end = len(self.text[: node.end_mark.index].rstrip())  # a folded value takes its line break with it
        return self._splice(node.start_mark.index, end, json.dumps(text, ensure_ascii=False))

    def without(self, insertion: Insertion) -> "PatchFile":
        """The inverse of `with_entry`, also after the file has been edited or laid out again."""
        start, end = insertion.item.start_mark.index, _last_token(insertion.item).end_mark.index
        if insertion.within.flow_style:
            return self._splice(start, self._skip(r"(\s*, ?)?", end), "")
        dash = self.text.rindex("-", 0, start)
        if len(insertion.within.value) == 1:
            return self._splice(dash, end, "[]")
        start, end = len(self.text[:dash].rstrip(" ")), self._skip(r"[^\r\n]*\r?\n?", end)
        if not self.text[:end].endswith(_LINE_ENDS):
            start = len(self.text[:start].removesuffix("\n").removesuffix("\r"))
        return self._splice(start, end, "")

    def _skip(self, pattern: str, position: int) -> int:
        found = re.compile(pattern).match(self.text, position)
        return found.end() if found else position

    def _splice(self, start: int, end: int, replacement: str) -> "PatchFile":
        return PatchFile(self.path, self.text[:start] + replacement + self.text[end:])


def scalar(node: Node, *keys: str) -> str:
    """The text at this path of keys, or "" if there is none."""
    for key in keys:
        node = _child(node, key)
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


def _child(node: Node, key: str) -> Node:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _last_token(node: Node) -> Node:
    # A block's own end lies past the comments that follow it, which belong to the next item.
    while isinstance(node, yaml.CollectionNode) and not (node.flow_style or hasattr(node, "is_alias")):
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node
