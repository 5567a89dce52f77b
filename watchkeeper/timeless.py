"""How long something took to fail, and when, does not make it another failure."""

import re

_TIMES = re.compile(r"(?<![\d.])(?:\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds)\b|\d?\d:\d\d:\d\d(?:[.,]\d+)?)")


def without_times(output: str) -> str:
    return _TIMES.sub("", output)
