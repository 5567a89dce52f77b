"""Finds secrets whose values are known, even where they look like any other text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from watchkeeper.privacy.masking.scan import compiled, places_of
from watchkeeper.privacy.masking.shapes import Span

_SHORTEST = 6
_NEVER_A_WORD = 12
_WORD = r"[A-Z]?[a-z_. -]+|[A-Z_]+|[\d.]+"
# A longer value is looked for piece by piece, which bounds the work at each place in a text.
_PIECE = 64
# With more beginnings than this, one walk through the text is quicker than a search for each.
_SEARCHES = 200


class Known:
    """A value that could be an ordinary word or number, such as "postgres", is not looked for."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._pieces: defaultdict[str, set[str]] = defaultdict(set)  # by how they begin
        forms = {form for value in values for form in _forms(value)}
        for value in filter(_stands_out, forms):
            for start in range(0, len(value), _PIECE):
                piece = value[start : start + _PIECE] if start + _PIECE <= len(value) else value[-_PIECE:]
                self._pieces[piece[:_SHORTEST]].add(piece)
        self._lengths = {head: set(map(len, pieces)) for head, pieces in self._pieces.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and self._pieces == other._pieces

    def spans(self, text: str) -> Iterator[Span]:
        """Each value, and the beginning of one at the end of a text that was cut."""
        end = len(text.rstrip(".… \n"))
        for start in self._starts(text):
            head = text[start : start + _SHORTEST]
            pieces = self._pieces[head]
            for length in self._lengths[head]:
                if (found := text[start : start + length]) in pieces:
                    yield start, start + len(found)
            if end - start < _PIECE and _is_cut_from(text[start:end], pieces):
                yield start, end

    def _starts(self, text: str) -> Iterator[int]:
        heads = self._lengths
        if len(heads) > _SEARCHES:
            yield from (start for start in range(len(text)) if text[start : start + _SHORTEST] in heads)
            return
        for head in heads:
            yield from places_of(head, text)


def _forms(value: str) -> tuple[str, ...]:
    """Of "user:password", the password turns up alone too; and what a URL holds turns up decoded."""
    login = compiled(r"[\w.@%-]*:(?!//)(.+)").fullmatch(value)
    forms = (value, login[1]) if login else (value,)
    return (*forms, *map(unquote, forms), value.replace(" ", "+"))


def _stands_out(value: str) -> bool:
    return len(value) >= _NEVER_A_WORD or (len(value) >= _SHORTEST and not compiled(_WORD).fullmatch(value))


def _is_cut_from(rest: str, pieces: set[str]) -> bool:
    # A secret URL begins as any other does.
    return _stands_out(rest) and ":/" not in rest and any(piece.startswith(rest) for piece in pieces)
