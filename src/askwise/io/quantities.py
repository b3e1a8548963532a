"""Results as laboratories write them: a number, perhaps with a limit before it and a unit after it."""

import re
from typing import NamedTuple

from askwise.io.spelling import LONGEST_SPELLING, fold, readings, tidy

_BEYOND = 0.001
"""How far a censored value lies beyond its limit, as a share of the limit."""
_LIMIT = re.compile(r"(<=?|>=?|=[<>]|[≤≥⩽⩾≦≧]|(less|greater|more) than) ?", re.IGNORECASE)
_WITH_UNIT = re.compile(
    r"(?P<amount>[-+]?[\d.,]+(?:[ ']\d{3}[\d.,]*)*(?:e[-+]?\d+)?)"
    r"(?P<unit> ?(?:[^\W\d_]|[%‰°]|/ ?[^\W\d_]|[×*] ?10).{0,24}| 10[\^*]?\d+/.{1,8})",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    limit: str
    """ "<", ">", or "" for a result that is not censored."""
    amount: str
    unit: str

    def beyond(self, number: float) -> float:
        """The value that stands for this result, where `number` is what its amount means."""
        step = _BEYOND * (abs(number) or 1)
        return {"<": number - step, ">": number + step, "": number}[self.limit]


def to_quantity(cell: object) -> Quantity | None:
    """The parts of "12,5", "80mg/dL" or "< 0.01 ng/mL", or None if `cell` is no such thing."""
    text = tidy(cell)
    limit = ""
    if match := _LIMIT.match(text):
        limit = "<" if re.search("[<≤⩽≦]|less", match[0].lower()) else ">"
        text = text[match.end() :]
    if readings(text):
        return Quantity(limit, text, "")
    match = _WITH_UNIT.fullmatch(text) if len(text) <= LONGEST_SPELLING else None
    if match and readings(match["amount"]):
        return Quantity(limit, match["amount"], match["unit"].strip())
    return None


def unit_key(unit: str) -> str:
    """One key for the spellings of a unit: "mm Hg" and "mmhg", "µg" and "ug", "day" and "days"."""
    key = fold(unit).replace(" ", "").replace("μ", "u").removesuffix(".")
    return key.removesuffix("s") if len(key) > 2 else key
