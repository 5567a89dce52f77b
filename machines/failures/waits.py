"""Reads how long a provider asks us to wait out of the text of its error."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

JUST_PAST_S = 3600
"""A reset this recent means "try now". An older date says nothing, and an older time of day means tomorrow."""
LONGEST_WAIT_S = 366 * 86400

_UNIT_SECONDS = {
    r"milliseconds?|msecs?|ms|毫秒": 0.001,
    r"seconds?|secs?|s|秒钟?": 1,
    r"minutes?|mins?|m|分钟?": 60,
    r"hours?|hrs?|h|个?小时|时": 3600,
    r"days?|d|天": 86400,
    r"weeks?|周": 7 * 86400,
}
_SMALL_NUMBERS = {"a": 1, "an": 1, "one": 1, "半": 0.5, "一": 1, "两": 2, "三": 3, "五": 5, "十": 10}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
# CST and IST each name several zones, so they count as naming none.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cdt": -5, "est": -5, "edt": -4}
_ZONE_HOURS |= {"bst": 1, "cet": 1, "cest": 2, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "北京时间": 8}

_NUMBER = r"(?<![\d.])\d{1,12}(?:\.\d{1,12})?"
_AMOUNT = rf"(?:{_NUMBER}|\b(?:an?|one)(?= )|(?<![一二三四五六七八九十几])[半一两三五十])"
_PART = rf"{_AMOUNT} ?(?:{'|'.join(_UNIT_SECONDS)})(?![a-z])"
_DURATION = rf"(?P<duration>{_PART}(?:(?:,? and |,? )?{_PART}){{0,4}})"
_AGAIN = r"(?:retry|\btry|again|resets?|resetting|\bavailable|refresh(?:e[sd])?|renew(?:s|ed)?|resumes?|recovers?)"
_FILLER = r"(?:(?:about|approximately|around|at least|another|for|up to) |~ ?){0,3}"
_FIELD_VALUE = r"[\\\"']{0,8} ?[:=]? ?[\\\"']{0,8}"
_DURATIONS = (
    rf"{_AGAIN}(?: (?:it|the|this|your|request|later|automatically)){{0,3}},? (?:in|after):? {_FILLER}{_DURATION}",
    rf"(?:\bwait(?: time)?|cool(?:ing)?[ -]?down|back ?off):? {_FILLER}{_DURATION}",
    rf"(?:retry|reset)[_-]?(?:delay|after|in|requests|tokens){_FIELD_VALUE}{_DURATION}",
    rf"{_DURATION} ?[之以]?后[^,，。.]{{0,6}}?(?:试|重置|恢复|刷新|再|解除)",
    rf"(?:等待|稍等|稍候|冷却(?:时间|中)?)[:：约 ]{{0,3}}{_DURATION}",
)
_NUMBER_FIELD = (
    r"(?:retry[ _-]?after|retry_?delay|resets?_(?:in|after)|reset(?=_seconds))(?:[_-]?(?P<ms>ms)|_?seconds|_s)?"
    rf"{_FIELD_VALUE}(?:\{{ ?seconds: )?(?P<number>(?>{_NUMBER}))"
    rf"(?![\d:/-]| ?(?:[ap]m\b|{'|'.join(_UNIT_SECONDS)})(?![a-z]))"
)
_EPOCH = rf"(?:reached\||resets?(?:[ _-]?(?:at|time))?{_FIELD_VALUE})(?P<seconds>\d{{10}})(?P<ms>\d{{3}})?(?!\d)"

_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DATE = (
    r"(?:(?P<year>\d{4})[-/年](?P<month>\d\d?)[-/月](?P<day>\d\d?)日?"
    rf"|(?:(?P<day_before>\d\d?) (?:de )?)?(?P<month_name>{_MONTH})\.?"
    r"(?(day_before)| (?P<day_after>\d\d?)(?:st|nd|rd|th)?(?![\d:]))(?:,? (?:de )?(?P<year_after>\d{4}))?)"
)
_TIME = (
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d{1,9})?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
)
_ZONE = (
    r" ?[(（]?(?:(?P<place>[a-z]{2,12}(?:/[a-z_+\d-]{2,30}){1,2})"
    r"|(?:utc|gmt)?(?P<sign>[+-])(?P<offset_h>\d\d?):?(?P<offset_m>\d\d)?"
    rf"|(?P<short>{'|'.join(_ZONE_HOURS)})(?![a-z]))[)）]?"
)
_MOMENT = (
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)}|today|tomorrow)[a-z]{{0,6}},? (?:at )?)?"
    rf"(?=[\da-z])(?:{_DATE}(?:t|,? at |,? )?)?(?:{_TIME}(?:{_ZONE})?)?"
)
_MOMENT_CUE = (
    rf"(?:{_AGAIN}|regain access|until)(?:[ _-]?(?:at|on|after|time(?:stamp)?))?(?: is)?{_FIELD_VALUE}"
    r"|(?:将[在于]|请[在于]|(?:重置|恢复)时间[为是:：]?) ?"
)

# A server cannot know the reader's zone. Those that write Chinese use Beijing's, and so does Z.ai in English, known by
# its codes and by the form of its sentence.
_FROM_CHINA = (
    r"[一-鿿]|\b13[01]\d\b(?!\.| tokens)|\d{4}-\d\d-\d\d [\d:]{8} cst"
    r"|(?:limit will reset|limit reached for .{0,120}resets) at \d{4}-\d\d-\d\d \d"
)
_BEIJING = timezone(timedelta(hours=8))


def stated_wait(text: str, *, now_ms: int, zone: tzinfo = UTC) -> float | None:
    """The longest wait that the text states, in seconds from now. `zone` is for times that show none."""
    text = " ".join(text.split())
    now = datetime.fromtimestamp(now_ms / 1000, UTC)
    zone = _BEIJING if _compiled(_FROM_CHINA).search(text) else zone
    # A duration does not depend on anyone's clock or zone, so it outranks a reset time given beside it.
    for waits in (_durations(text), _resets(text, now, zone)):
        usable = [max(0.0, wait) for wait in waits if -JUST_PAST_S <= wait <= LONGEST_WAIT_S]
        if usable:
            return max(usable)
    return None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _durations(text: str) -> Iterator[float]:
    for pattern in _DURATIONS:
        for found in _compiled(pattern).finditer(text):
            yield _seconds(found["duration"])
    for found in _compiled(_NUMBER_FIELD).finditer(text):
        yield float(found["number"]) / (1000 if found["ms"] else 1)


def _seconds(duration: str) -> float:
    total = 0.0
    for units, seconds in _UNIT_SECONDS.items():
        for amount in _compiled(rf"({_AMOUNT}) ?(?:{units})(?![a-z])").findall(duration):
            total += (_SMALL_NUMBERS.get(amount.lower()) or float(amount)) * seconds
    return round(total, 9)


def _resets(text: str, now: datetime, zone: tzinfo) -> Iterator[float]:
    for found in _compiled(_EPOCH).finditer(text):
        yield float(f"{found['seconds']}.{found['ms'] or 0}") - now.timestamp()
    for cue in _compiled(_MOMENT_CUE).finditer(text):
        moment = _compiled(_MOMENT).match(text, cue.end())
        if moment and (moment["hour"] or moment["day"] or moment["month_name"]):
            with suppress(ValueError, OverflowError):  # 25:00, February 30
                yield _until(moment, now.astimezone(_named_zone(moment) or zone))


def _until(moment: re.Match[str], now: datetime) -> float:
    """Seconds to the nearest such date, or else to the first such time of day that is not long past."""
    hour = int(moment["hour"] or 0)
    if moment["half"]:
        hour = hour % 12 + (12 if moment["half"].lower() == "p" else 0)
    minute, second = int(moment["minute"] or 0), int(moment["second"] or 0)
    # Timestamps, because subtracting two times in one zone ignores a change of the clocks between them.
    waits = [
        datetime(*day, hour, minute, second, tzinfo=now.tzinfo).timestamp() - now.timestamp()
        for day in _possible_days(moment, now)
    ]
    if moment["month_name"]:
        return min(waits, key=abs)
    return next((wait for wait in waits if wait >= -JUST_PAST_S), waits[-1])


def _possible_days(moment: re.Match[str], now: datetime) -> list[tuple[int, int, int]]:
    if moment["day"]:
        return [(int(moment["year"]), int(moment["month"]), int(moment["day"]))]
    if moment["month_name"]:
        month = _MONTHS.index(moment["month_name"][:3].lower()) + 1
        years = [int(moment["year_after"])] if moment["year_after"] else [now.year - 1, now.year, now.year + 1]
        return [(year, month, int(moment["day_before"] or moment["day_after"])) for year in years]
    weekday = (moment["weekday"] or "").lower()
    days = [now + timedelta(days=ahead) for ahead in range(1 if weekday == "tomorrow" else -1, 8)]
    return [
        (day.year, day.month, day.day)
        for day in days
        if weekday not in _WEEKDAYS or weekday == _WEEKDAYS[day.weekday()]
    ]


def _named_zone(moment: re.Match[str]) -> tzinfo | None:
    if moment["place"]:
        from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # rare, and every command loads this module

        with suppress(ZoneInfoNotFoundError, OSError):  # OSError: the name of a region, such as America/Indiana
            return ZoneInfo(moment["place"])
    if moment["sign"]:
        offset = timedelta(hours=int(moment["offset_h"]), minutes=int(moment["offset_m"] or 0))
        return timezone(offset if moment["sign"] == "+" else -offset)
    if moment["short"]:
        return timezone(timedelta(hours=_ZONE_HOURS[moment["short"].lower()]))
    return None
