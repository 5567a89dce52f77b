"""Amounts and ids, as a person reads them."""

import math
from fnmatch import fnmatchcase

from eventstore.ids import IMPORTED, SHORT_ID, TIMED_IDS
from eventstore.lines import UNSAFE
from watchkeeper.locales import ENGLISH, N_, Say

_UNITS = ((N_("d"), 86_400), (N_("h"), 3600), (N_("min"), 60), (N_("s"), 1))


def duration(seconds: float, say: Say = ENGLISH) -> str:
    """Its two largest units, as in "1.5 s", "12 s" or "2 h 5 min"."""
    if seconds < 10:
        return f"{round(max(seconds, 0), 1):g} {say(_UNITS[-1][0])}"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount} {say(unit)}" if amount else "")
    return " ".join(filter(None, parts[:2]))


def dollars(usd: float) -> str:
    """A small amount keeps two digits, so that only nothing shows as $0.00."""
    return f"${usd:,.{max(2, 1 - math.floor(math.log10(usd))) if usd > 0 else 2}f}"


def count(number: int, noun: str, plural: str = "") -> str:
    """For the terminal, which is in English. Elsewhere, `Say.plural`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def fullness(used: int | None, window: int | None, say: Say = ENGLISH) -> str:
    """An unknown window has no percentage."""
    if used is None:
        return say("an unknown number of tokens")
    if not window:
        return say("{used:,} tokens of an unknown window").format(used=used)
    return say("{used:,} of {window:,} tokens ({share:.0%})").format(used=used, window=window, share=used / window)


def excerpt(text: str, length: int = 120) -> str:
    line = " ".join(text[: length * 20].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def safe(text: str, *, keep_lines: bool = False) -> str:
    """Text that a terminal or a page shows and does not obey. It is not escaped as HTML."""
    kept = "\n\t" if keep_lines else ""
    return UNSAFE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def short_id(session: str) -> str:
    """Enough of an id to type as SESSION."""
    if any(fnmatchcase(session, pattern) for pattern in TIMED_IDS):
        return session[-SHORT_ID:]
    if not session.startswith("session-"):
        return session
    return session.removeprefix("session-").removesuffix(IMPORTED)[:SHORT_ID] + IMPORTED * session.endswith(IMPORTED)
