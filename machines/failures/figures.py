"""Reads the sizes that an error names, and tells an overflow from an output cap by arithmetic."""

import re
from collections import defaultdict
from typing import Literal, NamedTuple

_LEAST_ROOM_TOKENS = 16_384  # what an agent's instructions, its tools and a summary take
_LEAST_LIMIT = 1000  # a smaller number is a status, or a limit on a name

# Like the signals, these see lower-case words without underscores.
_NUMBER = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,2}|\d{1,8}k?)(?!\w|\.\d| ?(?:ms|s|seconds?)\b)"
_REPLY = r"max(?:imum)? (?:new |output |completion |generated )?tokens|\b(?:output|completion)(?![\w'\"])|输出|生成"
_INPUT = (
    r"\b(?:inputs?(?! should| validation|['\"]:)|prompt|messages|functions|history|conversation|sequence)\b"
    r"|输入|提示词|对话"
)
_LIMIT = (
    r"(?:\bmax(?:imum)?(?! (?:new |output |completion |generated )?tokens)|\blimit(?:ed)?|\ballow(?:ed|s)|\bsupports?"
    r"|\bcontext|\bn ctx|\bcapacity|\bexceed\w*)(?: [a-z']+){0,5}?"
    r"|\b(?:at most|up to|only|within|below|under|(?:less|fewer|more|greater|larger|longer) than|less than or equal to)"
    r"|<=?|>|≤|\[\d,|between \d and|(?:最大|最多|上限|限制|超过|超出|大于|小于)[^\d，。,]{0,12}"
)
_OVER_TIME = r"\bper (?:min|hour|day|week|month)|\btp[md]\b|rate limit|quota|\bused\b|每[分天日月]"
_IS = (
    r"(?: ?(?:tokens?|length|count|size|is|of|has|contains|at least|too large|[的长度数量为是])){0,4}"
    r"[ :=('\"`：（]{0,4}"
)
_OF = r"[ `]{0,2}(?:(?:tokens?|in|for|from|of|the|your|text|tool) ){0,4}"
# Whichever starts first takes the number, and uses up its label: "5 input tokens, 7 output tokens".
_LABELLED = (
    rf"(?P<other>\b(?:code|status|error|id|index|position|line|column|port)\W{{1,5}}{_NUMBER}|^[45]\d\d\b(?![,.]\d))"
    rf"|(?P<limit>(?:{_LIMIT}){_IS}{_NUMBER}|{_NUMBER} (?:tokens? )?(?:limit|maximum|context)\b(?!{_IS}\d))"
    rf"|(?P<reply>(?:(?:{_REPLY})['\"`]?|(?<=\d) ?\+){_IS}{_NUMBER}|{_NUMBER}{_OF}(?:{_REPLY}))"
    rf"|(?P<input>(?:{_INPUT}){_IS}{_NUMBER}|{_NUMBER}{_OF}(?:{_INPUT})(?: tokens)?)"
    rf"|(?P<size>(?:(?:{_INPUT})(?: tokens)? (?:and|plus|\+) (?:{_REPLY}){_IS}|(?<!^)){_NUMBER})"
)


class Figures(NamedTuple):
    too_large: Literal["input", "output-cap"] | None = None
    limit_tokens: int | None = None
    """The most that one request may hold."""


def read_figures(words: str) -> Figures:
    names_input = _has(rf"{_INPUT}|\btotal\b|总", words)
    names_tokens = _has(r"token|context (?:length|window|size|limit)|\bn ctx|上下文", words)
    if not (names_input or names_tokens) or _has(_OVER_TIME, words):
        return Figures()
    found = _numbers(words)
    limit = next((number for number in found["limit"] if number >= _LEAST_LIMIT), None)
    if limit is None:
        return Figures()
    reply = max(found["reply"], default=0)
    sent = sum(found["input"]) or min(found["size"], default=0)
    if _has(_REPLY, words) and not names_input:
        # "max tokens" alone may also mean the window, so a limit with nothing over it says nothing.
        return Figures("output-cap" if max([reply, *found["size"]]) > limit else None)
    if not leaves_room(limit, output_cap=reply, sent=sent):
        return Figures("output-cap")
    is_over = max([sent, *found["size"]]) + reply > limit
    in_tokens = names_tokens and not _has(r"\b(?:bytes|characters|[km]b)\b", words)
    return Figures("input" if is_over else None, limit if in_tokens else None)


def leaves_room(window: int, *, output_cap: int, sent: int) -> bool:
    """Whether a shorter history could fit beside the room that is kept for the reply."""
    return output_cap < window and (output_cap <= sent or window - output_cap >= _LEAST_ROOM_TOKENS)


def _has(pattern: str, words: str) -> bool:
    return re.search(pattern, words, re.ASCII) is not None


def _numbers(words: str) -> dict[str | None, list[int]]:
    """Every number, under what its label says that it is."""
    found = defaultdict(list)
    for labelled in re.finditer(_LABELLED, words, re.ASCII):
        number = re.findall(_NUMBER, labelled[0], re.ASCII)[-1]
        found[labelled.lastgroup].append(int(number.replace(",", "").replace("k", "000")))
    return found
