"""Dates and times of day, which look like arithmetic and are not."""

import re
from dataclasses import dataclass

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>\d{4}))?"
_DATES = [
    rf"(?P<month>{MONTH})\.? (?:the )?{_DAY}{_YEAR}",
    rf"(?:the )?{_DAY} (?:of )?(?P<month>{MONTH}){_YEAR}",
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
    r"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{4})",
]
_QUARTER = r"Q(?P<quarter>[1-4])"
_PERIODS = [
    rf"(?P<month>{MONTH})\.?,? (?:of )?(?P<year>\d{{4}})(?!\d)",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>0[1-9]|1[0-2])(?![\d-])",
    rf"{_QUARTER}(?: of |,? |[-/])?(?P<year>\d{{4}})(?!\d)",
    rf"(?P<year>\d{{4}})[ -]?{_QUARTER}(?!\d)",
]
_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?!\d)|(?= ?[ap]\.? ?m\b| o'clock))"
    r"(?: ?(?P<half>[ap])\.? ?m\b| o'clock)?"
)
# For finding either in a sentence, where a group's name cannot be repeated.
DATE_OR_TIME = "(?i:" + re.sub(r"\?P<\w+>", "?:", "|".join([*_PERIODS, *_DATES, _CLOCK])) + ")"

_DATE_PATTERNS = [re.compile(rf"(?:[a-z]+day,? )?{pattern}", re.IGNORECASE | re.ASCII) for pattern in _DATES]
_PERIOD_PATTERNS = [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in _PERIODS]
_CLOCK_PATTERN = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Date:
    year: int | None
    month: int
    day: int
    months: int = 0  # how long a period is that starts on that day: 1 for a month, 3 for a quarter


@dataclass(frozen=True)
class Clock:
    """A time, with each hour of the day that it may mean: 3:45 may be 15:45, but 3:45 am may not."""

    hours: frozenset[int]
    minute: int


def _month(text: str) -> int:
    return int(text) if text.isdecimal() else _MONTHS.index(text[:3].lower()) + 1


def read_date(text: str) -> Date | None:
    for pattern in _DATE_PATTERNS:
        if date := pattern.fullmatch(text):
            return Date(int(date["year"]) if date["year"] else None, _month(date["month"]), int(date["day"]))
    for pattern in _PERIOD_PATTERNS:
        if period := pattern.fullmatch(text):
            quarter = int(period.groupdict().get("quarter", 0))
            month, months = (3 * quarter - 2, 3) if quarter else (_month(period["month"]), 1)
            return Date(int(period["year"]), month, 1, months)
    return None


def read_clock(text: str) -> Clock | None:
    if not (clock := _CLOCK_PATTERN.fullmatch(re.sub(" ?: ?", ":", text))):
        return None
    hour = int(clock["hour"])
    if clock["half"]:
        hours = {hour % 12 + (12 if clock["half"] in "pP" else 0)}
    else:
        hours = {hour % 12, hour % 12 + 12} if 0 < hour <= 12 else {hour}
    return Clock(frozenset(hours), int(clock["minute"] or 0))
