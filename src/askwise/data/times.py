"""Dates, times of day and durations as people write them.

pandas parses them. The patterns here decide only what pandas would guess: whether a text is a whole date at
all, whether the day or the month comes first, and the century.
"""

import re
import zoneinfo
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from askwise.data.spelling import LONGEST_SPELLING, fold

LAST_YEAR = 2068
"""The latest year that two digits stand for, unless the column shows another."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_YEAR_AND_CLOCK = r"(?P<year>\d{4}|\d\d)(?:(?:,? | at |:)(?P<clock>\d.*))?"
_SHORT_DATE = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR_AND_CLOCK}")
_CLEAR_DATES = [
    re.compile(r"(?P<year>[1-9]\d{3})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?:[ t](?P<clock>\d.*))?"),
    re.compile(rf"{_WEEKDAY}{_DAY}[-/,. ]{{0,2}}{_MONTH}[-/,. ]{{0,2}}{_YEAR_AND_CLOCK}"),
    re.compile(rf"{_WEEKDAY}{_MONTH} {_DAY} (?P<clock>\d\d:.*) (?P<year>\d{{4}})"),  # As Unix and Java write.
    re.compile(rf"{_WEEKDAY}{_MONTH}[-/,. ]{{1,2}}{_DAY}[-/,. ]{{1,2}}{_YEAR_AND_CLOCK}"),
]
_ZONE_NAMES = {
    **{"-10:00": "hst", "-09:00": "akst", "-08:00": "pst akdt", "-07:00": "mst pdt", "-06:00": "cst mdt"},
    **{"-05:00": "est cdt", "-04:00": "ast edt", "-03:00": "adt brt", "+00:00": "wet"},
    **{"+01:00": "bst cet west wat", "+02:00": "cest eet sast", "+03:00": "eest msk eat", "+05:30": "ist"},
    **{"+08:00": "awst hkt sgt", "+09:00": "jst kst", "+09:30": "acst", "+10:00": "aest", "+10:30": "acdt"},
    **{"+11:00": "aedt", "+12:00": "nzst", "+13:00": "nzdt"},
}
_OFFSETS = {name: offset for offset, names in _ZONE_NAMES.items() for name in names.split()}
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d(:\d\d(\.\d+)?)?( ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)")
_DURATION = re.compile(r"-?\d+:[0-5]\d:[0-5]\d(\.\d+)?|-?p?t?\d[\d.]* ?[wdhmsun].*")


def to_days(value: Any, day_first: bool, last_year: int = LAST_YEAR) -> float | None:
    """Days since 1970 began, or None if `value` is no date. A time with no zone is taken as UTC."""
    try:
        if isinstance(value, str):
            value = _moment(fold(value), day_first, last_year)
        if not isinstance(value, date | np.datetime64):
            return None
        moment = pd.Timestamp(value).to_pydatetime(warn=False)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    except (ValueError, OverflowError):
        return None


def from_days(days: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86400, 3))
    return moment.isoformat().removesuffix("T00:00:00")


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
    matches = filter(None, (_date_parts(fold(text)) for text in texts))
    years = {int(match["year"]) for match in matches if len(match["year"]) == 2}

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


def _date_parts(text: str) -> re.Match[str] | None:
    if len(text) > LONGEST_SPELLING:
        return None
    for pattern in _CLEAR_DATES:
        if match := pattern.fullmatch(text):
            return match
    match = _SHORT_DATE.fullmatch(text)
    # "1.2.30" and "1-2-30" are more often codes than dates.
    return match if match and (match["mark"] == "/" or len(text) >= 8) else None


def _moment(text: str, day_first: bool, last_year: int) -> pd.Timestamp | None:
    parts = _date_parts(text)
    if parts is None:
        return None
    if parts.re is not _SHORT_DATE:
        day, month = parts["day"], parts["month"]
    elif day_first or parts["mark"] == ".":
        day, month = parts["first"], parts["second"]
    else:
        day, month = parts["second"], parts["first"]
    year = parts["year"] if len(parts["year"]) == 4 else _full_year(int(parts["year"]), last_year)
    day_text = f"{year}-{month:0>2}-{day:0>2}"
    if not parts["clock"]:
        return pd.Timestamp(day_text)
    clock = re.sub(r"^(\d\d?)\.(\d\d)\.", r"\1:\2:", parts["clock"])  # Oracle writes 08.23.31.
    start, _, place = clock.rpartition(" ")
    if "/" in place and place in _places():
        moment = pd.Timestamp(f"{day_text} {start}".upper())
        return moment.tz_localize(_places()[place], ambiguous=True, nonexistent="shift_forward")
    return pd.Timestamp(f"{day_text} {_with_numeric_zone(clock)}".upper())


@cache
def _places() -> dict[str, str]:
    """Zones such as Europe/Berlin, by their names in lower case."""
    return {name.casefold(): name for name in zoneinfo.available_timezones() if "/" in name}


def _full_year(two_digits: int, last_year: int) -> int:
    return last_year - (last_year - two_digits) % 100


def _with_numeric_zone(clock: str) -> str:
    """pandas knows no zone by its abbreviation, and reads "GMT+2" as two hours behind."""
    clock = clock.partition("[")[0].partition(" (")[0]
    start, _, zone = clock.rpartition(" ")
    if zone in _OFFSETS:
        return f"{start} {_OFFSETS[zone]}"
    if offset := re.search(r"(?:gmt|utc) ?([-+])(\d\d?):?(\d\d)?$", clock):
        sign, hours, minutes = offset.groups("00")
        return f"{clock[: offset.start()]} {sign}{hours:0>2}:{minutes}"
    return clock
