"""Tries a pattern only where a match could begin. `re` is slow to find those places if there are several kinds."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

# The words that hold one of these share one search.
_STEMS = ("pass", "pwd", "auth", "credential")


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


class Scan:
    def __init__(self, text: str) -> None:
        self.text = text
        self._lower = text.replace("İ", "I").lower()  # no other letter would change its length
        self._places: dict[str, list[int]] = {}

    def matches(self, pattern: str, beginnings: tuple[str, ...]) -> Iterable[re.Match[str]]:
        """As `finditer`, for a pattern whose every match begins with one of these lower-case words, in any case."""
        starts: list[int] = []
        for stem, lead in _stems(beginnings):
            if stem in self._lower:
                if stem not in self._places:
                    self._places[stem] = list(places_of(stem, self._lower))
                starts += [at - lead for at in self._places[stem]]
        return self._from(sorted(starts), compiled(pattern)) if starts else ()

    def _from(self, starts: list[int], pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        end = 0
        for start in starts:
            if start >= end and (found := pattern.match(self.text, start)):
                end = found.end()
                yield found


def places_of(word: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        yield at


@cache
def _stems(words: tuple[str, ...]) -> set[tuple[str, int]]:
    """What to search for, and how far into its word that is."""
    return {next(((stem, word.index(stem)) for stem in _STEMS if stem in word), (word, 0)) for word in words}
