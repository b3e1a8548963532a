"""Dates, times of day and durations as people write them.

dateutil parses dates, and pandas the rest. This module decides only what they would guess: whether a text is
a whole date at all, whether the day or the month comes first, and the century.
"""

import re
import zoneinfo
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from dateutil import parser

from askwise.data.spelling import LONGEST_SPELLING, fold, tidy

LAST_YEAR = 2068
"""The latest year that two digits stand for, unless the column shows another."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SAMPLE = 200
_ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
_SHORT_DATE = re.compile(r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(\d{4}|\d\d)([,: ].*)?")
_YEAR_FIRST = re.compile(r"[1-9]\d{3}([-/.])\d\d?\1\d\d?([ T].*)?")
_MONTH = re.compile(r"JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC")
_RESPELLINGS = [
    (r"^(\d\d?[A-Z]{3}\d{2,4}|\d\d?[-/.]\w+[-/.]\d{2,4}):", r"\1 "),
    (r" (\d\d?)\.(\d\d)\.(?=\d\d(\.\d+)?( [AP]M)?$)", r" \1:\2:"),
    (r"(GMT|UTC) ?(?=[-+]\d)", " "),
    (r" ?[(\[].*", ""),
]
"""For SAS's 15MAR1952:10:30, Oracle's 08.23.31, GMT+2 (two hours behind to dateutil), and remarks."""
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d(:\d\d(\.\d+)?)?( ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)")
_DURATION = re.compile(r"-?\d+:[0-5]\d:[0-5]\d(\.\d+)?|-?p?t?\d[\d.]* ?[wdhmsun].*")


def to_days(value: Any, day_first: bool, last_year: int = LAST_YEAR) -> float | None:
    """Days since 1970 began, or None if `value` is no date. A time with no zone is taken as UTC."""
    try:
        if isinstance(value, str):
            value = _moment(value, day_first, last_year)
        if not isinstance(value, date | np.datetime64):
            return None
        moment = pd.Timestamp(value).to_pydatetime(warn=False)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    except (ValueError, OverflowError):
        return None


def from_days(days: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86400, 3))
    return moment.isoformat().removesuffix("T00:00:00")


def are_dates(values: Sequence[Any]) -> bool:
    """Whether most of them are."""
    sample = values[:_SAMPLE]
    found = sum(any(to_days(value, first) is not None for first in (True, False)) for value in sample)
    return found > len(sample) / 2


def is_short_date(text: str) -> bool:
    """Whether `text` is written like 01/02/2024, with the day and the month in either order."""
    return _SHORT_DATE.fullmatch(fold(text)) is not None


def day_order(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, by the first date such as 31/01/2024 that shows it."""
    for text in texts:
        if is_short_date(text) and "." not in text[:3]:
            fits = [first for first in (True, False) if to_days(text, first) is not None]
            if len(fits) == 1:
                return fits[0]
    return None


def last_year_of(texts: Iterable[str]) -> int:
    """The latest year that two digits stand for in a column.

    They are in the past, unless they run on through the present, as dates of expiry do.
    """
    # Read as years of the 11th century, those of two digits stand out.
    short = {text for text in texts if not re.search(r"\d{4}", text[:12])}
    days = (to_days(text, first, 1099) for text in short for first in (True, False))
    years = {year % 100 for day in days if day is not None and (year := int(from_days(day)[:4])) <= 1099}

    def spread(last_year: int) -> int:
        full = [_full_year(year, last_year) for year in years]
        return max(full, default=0) - min(full, default=0)

    this_year = date.today().year
    return min(this_year, this_year + 30, key=spread)


def to_hours(value: Any) -> float | None:
    """Hours since midnight, or None if `value` is no time of day."""
    if isinstance(value, str) and _TIME_OF_DAY.fullmatch(text := fold(value)):
        try:
            value = pd.Timestamp(f"1970-01-01 {text.upper().replace('.M.', 'M')}").time()
        except ValueError:
            return None
    if not isinstance(value, time):
        return None
    return value.hour + value.minute / 60 + (value.second + value.microsecond / 1e6) / 3600


def to_seconds(value: Any) -> float | None:
    """The seconds in "1:30:00", "25:10", "1h 30m" or a timedelta, or None if `value` is no duration."""
    if isinstance(value, str | time):
        text = re.sub(r"\b(hr|min|sec)s\b", r"\1", fold(value))
        if re.fullmatch(r"-?\d+:[0-5]\d", text):
            text += ":00"
        if len(text) > LONGEST_SPELLING or not _DURATION.fullmatch(text):
            return None
        value = text.upper() if text.startswith(("p", "-p")) else re.sub(r"(?<=\d) ?d\b", " days", text)
    elif not isinstance(value, timedelta | np.timedelta64):
        return None
    try:
        return pd.Timedelta(value) / pd.Timedelta(seconds=1)
    except (ValueError, OverflowError):
        return None


def from_seconds(seconds: float) -> str:
    """As H:MM:SS, with a fraction if there is one."""
    minutes, rest = divmod(round(abs(seconds), 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{hours}:{minutes:02}:{rest:06.3f}".removesuffix(".000")


class _Century(parser.parserinfo):
    def __init__(self, last_year: int) -> None:
        super().__init__()
        self._last_year = last_year

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else _full_year(year, self._last_year)


@cache
def _parser(last_year: int) -> parser.parser:
    return parser.parser(_Century(last_year))


def _full_year(two_digits: int, last_year: int) -> int:
    return last_year - (last_year - two_digits) % 100


def _moment(text: str, day_first: bool, last_year: int) -> datetime | None:
    text = tidy(text).upper()
    if len(text) > LONGEST_SPELLING:
        return None
    if _ISO.fullmatch(text):  # The usual form, 50 times faster.
        return datetime.fromisoformat(text)
    short = _SHORT_DATE.fullmatch(text)
    if short and short["mark"] != "/" and len(text) < 8:  # "1.2.30" and "1-2-30" are more often codes.
        return None
    if not (short or _YEAR_FIRST.fullmatch(text) or _MONTH.search(text)):
        return None
    day_first = short is not None and (day_first or short["mark"] == ".")
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    start, _, last = text.rpartition(" ")
    place = _places().get(last) if re.search("[A-Z]/", last) else None
    parse = partial(_parser(last_year).parse, start if place else text, dayfirst=day_first, tzinfos=_zone)
    moment = parse(datetime(2000, 1, 1))
    # A part that the text lacks comes from the default, so a whole date is the same under another default.
    may_lack_a_part = moment.day == 1 or moment.year == 2000
    if may_lack_a_part and moment != parse(datetime(2004, 1, 3)):
        return None
    is_swapped = short and moment.day != int(short["first" if day_first else "second"])
    if is_swapped or moment.year < 1000:
        return None
    return moment.replace(tzinfo=zoneinfo.ZoneInfo(place)) if place else moment


def _zone(name: str | None, seconds: int | None) -> tzinfo | None:
    if seconds is not None:
        return timezone(timedelta(seconds=seconds))
    if name is not None and name not in _offsets():
        raise ValueError(f"No time zone is called {name}.")
    return None if name is None else timezone(_offsets()[name])


@cache
def _places() -> dict[str, str]:
    """Zones such as Europe/Berlin, by their names in upper case."""
    return {name.upper(): name for name in zoneinfo.available_timezones() if "/" in name}


@cache
def _offsets() -> dict[str | None, timedelta]:
    """What each abbreviation in the time zone database means in most places. IST is that of India."""
    meanings: dict[str | None, Counter[Any]] = defaultdict(Counter)
    for place in sorted(_places().values()):
        for month in (1, 7):
            moment = datetime(2020, month, 15, tzinfo=zoneinfo.ZoneInfo(place))
            meanings[moment.tzname()][moment.utcoffset()] += 9 if place == "Asia/Kolkata" else 1
    return {name: offsets.most_common(1)[0][0] for name, offsets in meanings.items()}
