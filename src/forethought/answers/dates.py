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
_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?!\d)|(?= ?[ap]\.? ?m\b| o'clock))"
    r"(?: ?(?P<half>[ap])\.? ?m\b| o'clock)?"
)
# For finding either in a sentence, where a group's name cannot be repeated.
DATE_OR_TIME = "(?i:" + re.sub(r"\?P<\w+>", "?:", "|".join([*_DATES, _CLOCK])) + ")"

_DATE_PATTERNS = [re.compile(rf"(?:[a-z]+day,? )?{pattern}", re.IGNORECASE | re.ASCII) for pattern in _DATES]
_CLOCK_PATTERN = re.compile(_CLOCK, re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Date:
    year: int | None
    month: int
    day: int


@dataclass(frozen=True)
class Clock:
    """A time, with each hour of the day that it may mean: 3:45 may be 15:45, but 3:45 am may not."""

    hours: frozenset[int]
    minute: int


def read_date(text: str) -> Date | None:
    for pattern in _DATE_PATTERNS:
        if date := pattern.fullmatch(text):
            month = date["month"].lower()
            number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
            return Date(int(date["year"]) if date["year"] else None, number, int(date["day"]))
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
