"""A rule's code that stands for several HTTP statuses: "5xx", "52x" or "500-504"."""

import re

_WILD = re.compile(r"[1-5][0-9x]x", re.IGNORECASE)
_FROM_TO = re.compile(r"([1-5][0-9]{2}) *- *([1-5][0-9]{2})")
# Only digits and what people write ranges with, unless it is a provider's number such as 1113, 400.1 or 429-001.
_AN_ATTEMPT = re.compile(r"(?!-?[0-9]+([.-][0-9]+)*$)[0-9x*?<>=+~.,;/\s\-\u2013\u2014]+", re.IGNORECASE)


def statuses_in(code: int | str) -> range:
    """Empty for any other code."""
    text = str(code).strip().lower()
    if _WILD.fullmatch(text):
        return range(int(text.replace("x", "0")), int(text.replace("x", "9")) + 1)
    ends = _FROM_TO.fullmatch(text)
    return range(int(ends[1]), int(ends[2]) + 1) if ends else range(0)


def is_miswritten(code: int | str) -> bool:
    """It is meant for several statuses, and would match none."""
    text = str(code).strip()
    return not statuses_in(text) and bool(_FROM_TO.fullmatch(text) or _AN_ATTEMPT.fullmatch(text))
