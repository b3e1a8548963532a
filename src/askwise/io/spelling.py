"""Matching what people type to the names, categories, numbers and dates that they mean."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = frozenset({"", "?", "nan", "nat", "<na>", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"})
"""These mean an empty cell in any column."""
GAPS = BLANKS | {"na", "n/a", "n.a.", "none", "null", "missing", "-", "--", "."}
"""These mean an empty cell, except in a column where they are a category."""

_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---", "\ufeff\u200b")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII)
_CODE = r"0\d+"
_CURRENCY = r"(?:us\$|r\$|[$€£¥₹]|usd|eur|gbp|chf)"
_AMOUNT = re.compile(rf"([-+(]?) ?{_CURRENCY}? ?(-?)([\d.,][\d.,' ]*?)(e[-+]?\d+)? ?{_CURRENCY}?([-)]?)")
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}((,\d\d)*[, ']\d{3})+)(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?"),
}
_SHORT_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?:,? (.+))?")
_LONG_DATE = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[ t](.+))?")
_WORDED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def fold(text: object) -> str:
    """`text` without its letter case, stray spaces and typographic variants."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).translate(_PUNCTUATION).casefold().split())


def name_key(name: object) -> str:
    return fold(str(name).replace("_", " "))


class Names:
    """Finds a name as it is spelt, or else by its key where only one name has that key."""

    def __init__(self, names: Iterable[object]) -> None:
        self.exact = {str(name): number for number, name in enumerate(names)}
        self._loose: dict[str, int | None] = {}
        for name, number in self.exact.items():
            key = name_key(name)
            self._loose[key] = None if key in self._loose else number

    def find(self, name: object) -> int | None:
        number = self.exact.get(str(name).strip())
        return self._loose.get(name_key(name)) if number is None else number


def misspelling(name: str, others: Sequence[str]) -> str | None:
    """The one of `others` that looks like a slip for `name`. Other digits make another name."""
    key, digits = name_key(name), re.findall(r"\d+", name)
    keys = {name_key(other): other for other in others if re.findall(r"\d+", other) == digits}
    near = difflib.get_close_matches(key, keys, 1, 0.8) or [k for k in keys if sorted(k) == sorted(key)]
    return keys[near[0]] if near else None


def is_null(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def is_code(value: Any) -> bool:
    """Whether `value` is digits with a leading zero, which a number would lose."""
    return isinstance(value, str) and re.fullmatch(_CODE, value.strip()) is not None


def category_key(value: Any) -> str:
    """One key for all spellings of a category: 1, 1.0 and "1"; "Male" and " male". "007" is not 7."""
    text = "" if is_null(value) else fold(value)
    if text.isdigit() or text in GAPS:
        return text
    if not _PLAIN.fullmatch(text):
        return text.removesuffix(".")
    number = float(text)
    return str(int(number)) if number.is_integer() else repr(number)


def to_number(text: str, decimal: str = ".") -> float | None:
    """The number in "1,234.5", "$12.50" or "(3)", or None. `decimal` is the decimal mark."""
    text = fold(text)
    if decimal == "." and _PLAIN.fullmatch(text) or text.lstrip("+-") in ("inf", "infinity"):
        return float(text)
    match = _AMOUNT.fullmatch(text)
    if not match or not _DIGITS[decimal].fullmatch(match[3]) or match[3] == ".":
        return None
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(match[1] + match[2] + match[5])
    digits = re.sub(rf"[^\d{decimal}]", "", match[3]).replace(",", ".")
    return sign and sign * float(digits + (match[4] or ""))


def readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that fits it."""
    return {mark: number for mark in ".," if (number := to_number(text, mark)) is not None}


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of the first text that only one mark fits."""
    fits = (readings(text) for text in texts if "," in text or "." in text)
    return next((next(iter(marks)) for marks in fits if len(marks) == 1), None)


def plain_numbers(texts: pa.ChunkedArray, codes: bool = True) -> pa.ChunkedArray | None:
    """A whole column as floats, fast, if each cell is a plain number or a gap, and none a code if `codes`."""
    gaps = pa.array([spelt for gap in GAPS - {"none"} for spelt in (gap, gap.upper())], texts.type)
    try:
        pc.cast(_without(texts[:20], gaps), pa.float64())  # A cast that fails is slow on a long column.
        numbers = pc.cast(_without(texts, gaps), pa.float64())
    except pa.ArrowInvalid:
        return None
    if codes:
        zeros = texts.filter(pc.and_(pc.starts_with(texts, "0"), pc.greater_equal(numbers, 1)))
        if pc.any(pc.match_substring_regex(zeros, f"^{_CODE}$")).as_py():
            return None
    return numbers


def _without(texts: pa.ChunkedArray, gaps: pa.Array) -> pa.ChunkedArray:
    found = pc.is_in(texts, gaps)
    return pc.if_else(found, None, texts) if pc.any(found).as_py() else texts


def to_days(value: Any, day_first: bool) -> float | None:
    """Days since 1970 began, or None if `value` is no date. A time with no zone is taken as UTC."""
    try:
        moment = _moment(fold(value), day_first) if isinstance(value, str) else value
        if not isinstance(moment, date | np.datetime64):
            return None
        if type(moment) is not datetime:
            moment = pd.Timestamp(moment).to_pydatetime(warn=False)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
    except (ValueError, OverflowError):
        return None


def from_days(days: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86400, 3))
    return moment.isoformat().removesuffix("T00:00:00")


def day_order(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, by the first date such as 31/01/2024 that shows it."""
    for text in texts:
        if _SHORT_DATE.fullmatch(fold(text)):
            fits = [first for first in (True, False) if to_days(text, first) is not None]
            if len(fits) == 1 and "." not in text[:3]:
                return fits[0]
    return None


def is_short_date(text: str) -> bool:
    return _SHORT_DATE.fullmatch(fold(text)) is not None


def _moment(text: str, day_first: bool) -> datetime | None:
    if match := _LONG_DATE.fullmatch(text):
        year, _, month, day, clock = match.groups()
    elif (match := _SHORT_DATE.fullmatch(text)) and (match[2] == "/" or len(text) >= 8):
        first, mark, second, year, clock = match.groups()
        day, month = (first, second) if day_first or mark == "." else (second, first)
        year = str(datetime.strptime(year, "%y").year) if len(year) == 2 else year
    else:
        return _worded(re.sub(r"[-,. ]+", " ", text))
    if clock and clock.endswith(("am", "pm")):
        clock = pd.Timestamp(clock).time().isoformat()
    clock = re.sub(r"^(\d:)", r"0\1", (clock or "00:00").replace(" ", "").replace("utc", "z"))
    return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock.upper()}")


def _worded(text: str) -> datetime | None:
    for form in _WORDED_DATES if re.fullmatch(r"(\d\d? [a-z]+|[a-z]+ \d\d?) \d+", text) else ():
        try:
            return datetime.strptime(text, form)
        except ValueError:
            continue
    return None


def as_json(value: Any) -> Any:
    """A cell as a JSON type."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
