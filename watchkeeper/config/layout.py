"""Which comments of a TOML text belong to which table or list entry. tomlkit gives them all to what comes before."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from watchkeeper.config import STRING_OR_COMMENT
from watchkeeper.config.check import fold

# Over one letter a line: blank, comment, header, or (part of a) key and its value.
_ROOT = re.compile(r"()((?:[bc]*+k)*+)(c++(?!h))?")
_TABLE = re.compile(r"((?:c*+b)*+)(c*+h(?:[bc]*+k)*+)(c++(?!h))?")


@dataclass
class Block:
    """One table of the file."""

    gap: str = ""  # blank lines and free-standing comments before it, such as a banner
    text: str = ""  # from the comments directly above its header to its last key
    tail: str = ""  # comments directly below that
    path: tuple[str, ...] = ()  # in the header, folded

    def __str__(self) -> str:
        return self.gap + self.text + self.tail


def blocks_of(text: str) -> list[Block]:
    """The keys before any header come first, and the last block holds only what follows the last table."""
    lines = re.findall(r".*\n", text)
    kinds = "".join(_kinds(text))
    blocks: list[Block] = []
    found, end = _ROOT.match(kinds), 0
    while found:
        gap, body, tail = ("".join(lines[slice(*found.span(group))]) for group in (1, 2, 3))
        header = lines[kinds.index("h", end)] if blocks else ""
        blocks.append(Block(gap, body, tail, _path(tomllib.loads(header))))
        found = _TABLE.match(kinds, end := found.end())
    return [*blocks, Block(gap="".join(lines[end:]))]


def _path(table: object) -> tuple[str, ...]:
    return next(((fold(key), *_path(inner)) for key, inner in table.items()), ()) if isinstance(table, dict) else ()


def _masked(text: str) -> str:
    """Of the same length, with every character of a string as " and every one of a comment as #."""
    return STRING_OR_COMMENT.sub(lambda found: ("#" if found[0][0] == "#" else '"') * len(found[0]), text)


def _kinds(text: str) -> Iterator[str]:
    masked, depth = _masked(text), 0
    for line in re.finditer(r".*\n", text):
        bare = masked[line.start() : line.end()]
        yield "k" if depth else {"": "b", "#": "c", "[": "h"}.get(bare.strip()[:1], "k")
        depth += sum(map(bare.count, "[{")) - sum(map(bare.count, "]}"))


def list_text(entries: Sequence[tuple[str, int | None]], old: str) -> str:
    """A list in the place of `old`. An entry is its text, and its place in `old`, whose comments it takes along."""
    if "\n" not in old and not any(text.startswith("{") for text, _ in entries):
        return f"[{', '.join(text for text, _ in entries)}]"
    indent = next(iter(re.findall(r"\n([ \t]+)\S", old)), "    ")
    above: dict[int | None, str] = {}
    beside: dict[int | None, str] = {}
    depth, place, is_open, line_is_empty = 0, -1, False, False
    for token in re.finditer(r"(?<![ \t])[ \t]*+#+|\n|\S", _masked(old)):
        if token[0].endswith("#"):
            comment = old[token.start() : token.end()]
            if depth == 1 and line_is_empty:
                above[place + 1] = f"{above.get(place + 1, '')}{comment}\n"
            elif depth == 1:
                beside[place] = comment
        elif token[0] == "\n":
            line_is_empty = True
        else:
            if depth == 1 and token[0] != "]":
                place += not is_open and token[0] != ","
                is_open = token[0] != ","
            depth += (token[0] in "[{") - (token[0] in "]}")
            line_is_empty = False
    lines = "".join(f"{above.get(at, '')}{indent}{text},{beside.get(at, '')}\n" for text, at in entries)
    return f"[{beside.get(-1, '')}\n{lines}{above.get(place + 1, '')}]"
