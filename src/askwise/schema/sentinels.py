"""Values that are no measurement: codes for an empty cell, such as -9999 or UNK, and slips of the hand.

A plain code is read as empty. A number that could as well be real is refused, since only the user can say.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from askwise._utils.arrays import Bools, Floats
from askwise.data.spelling import category_key
from askwise.errors import AskwiseError, listing, warn

_REPEATED_ONES = [int("1" * digits) for digits in range(1, 10)]
_POSITIVE = [
    *(digit * ones for digit in (9, 8, 7) for ones in _REPEATED_ONES),
    *(9 * ones - less for less in (1, 2) for ones in _REPEATED_ONES),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
NUMBERS = np.unique([*_POSITIVE, *(-code for code in [*_POSITIVE, *range(1, 7), 100, 1000, 10000])])
"""9, 99, 999, ..., the codes that surveys put beside them (98, 97, 88, 77), and negative ones."""
_WORDS = frozenset({".", "null", "unk", "n.a."})
_FEWEST_ROWS = 10
_MANY_VALUES = 12
_PLAIN = 3
"""A code is plain when it is this many times further from the median than any other value."""
_SLIP = 8
_SLIP_IN_A_LONG_TAIL = 30
"""The same for a single value that is no usual code."""


def among_numbers(name: str, values: Floats, refuses: bool = True) -> list[str]:
    """The codes among `values`. A number in doubt is an error if it `refuses`, and is otherwise real."""
    values = values[np.isfinite(values)]
    if not len(values) or not np.isin([values.min(), values.max()], NUMBERS).any():
        return []
    is_candidate = np.isin(values, NUMBERS)
    rest = values[~is_candidate]
    if not len(rest) or rest.min() == rest.max():
        return []
    counts = dict(zip(*np.unique(values[is_candidate], return_counts=True), strict=True))
    found = _codes_below({code: count for code, count in counts.items() if code < min(rest.min(), 0)}, rest)
    above = {code: count for code, count in counts.items() if code > max(rest.max(), 0)}
    if len(values) >= _FEWEST_ROWS:
        found += _codes_above(name, above, rest, refuses)
    return [f"{code:.10g}" for code in found]


def lone_value(values: Floats) -> list[str]:
    """A value that recurs far above all others, as an age of 300 does where the oldest were masked."""
    values = values[np.isfinite(values)]
    rest = values[values < values.max(initial=0)]
    if not 2 <= len(values) - len(rest) <= len(values) / 3 or _distance(values.max(), rest) <= _PLAIN + 1:
        return []
    return [] if _has_long_tail(rest) or len(np.unique(rest)) <= _MANY_VALUES else [f"{values.max():.10g}"]


def slips(values: Floats) -> Bools:
    """The few values that dwarf all others, as 7720 does among weights that kept their decimal point."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(np.unique(ordered)) > _MANY_VALUES:
        for sign, run in ((1, ordered), (-1, -ordered[::-1])):
            few = max(3, len(run) // 100)
            middle = np.median(run)
            reach = run[-few - 1 :] - middle
            least = _SLIP_IN_A_LONG_TAIL if _has_long_tail(run[:-few]) else _SLIP
            if len(jumps := np.flatnonzero((reach[:-1] > 0) & (reach[1:] > least * reach[:-1]))):
                return sign * values >= run[-few + jumps[0]]
    return np.zeros(len(values), bool)


def among_categories(categories: Iterable[object], bare_na: bool) -> list[str]:
    """The codes among the categories of a column. Without `bare_na`, NA is a word.

    So it is beside other abbreviations, such as EU. And 999 is a category beside others of three digits.
    """
    texts = list(map(str, categories))

    def is_code(text: str) -> bool:
        others = [other for other in texts if other != text]
        if category_key(text) == "na":
            abbreviations = [other for other in others if re.fullmatch(r"[A-Z]{2,5}", other)]
            return bare_na and (len(abbreviations) < len(others) or "NO" in others or "NEG" in others)
        if re.fullmatch(r"-9+|99+", key := category_key(text)):
            return not any(re.fullmatch(re.sub("9", r"\\d", key), category_key(other)) for other in others)
        return key in _WORDS

    return list(filter(is_code, texts))


def warn_of(codes_by_column: Mapping[str, Sequence[str]]) -> None:
    """One warning for each code, which names its columns."""
    columns_by_code: dict[str, list[str]] = {}
    for name, codes in codes_by_column.items():
        for code in codes:
            columns_by_code.setdefault(code, []).append(name)
    for code, names in columns_by_code.items():
        warn(
            f"{code} in {listing(names)} looks like a code for an empty cell, and is read as one. "
            "If it is a real value, give the column's range or choices in a codebook."
        )


def _codes_below(counts: Mapping[float, int], rest: Floats) -> list[float]:
    """Of the negative candidates below the `rest`, those that do not just continue it."""
    least = rest.min()
    far = [code for code in counts if code <= -77 and (least >= 0 or _distance(-code, -rest) > _PLAIN)]
    near = [code for code in counts if code > -77]
    if least < 0 or len(rest) < _FEWEST_ROWS - len(counts):
        return far
    are_amounts = len(np.unique(rest)) > _MANY_VALUES
    if are_amounts and least > (np.median(rest) - least) / 4:
        return far + near
    # Just below 0, 1 and 2, a -1 is one more step. It is a code only where it is far more common than they.
    is_spike = are_amounts and counts.get(-1, 0) > 5 + 2 * np.count_nonzero(rest < 1)
    if not counts.keys().isdisjoint(range(-6, -1)):
        return far
    return far + [code for code in near if code < -1 or is_spike]


def _codes_above(name: str, counts: Mapping[float, int], rest: Floats, refuses: bool) -> list[float]:
    """Of the candidates above the `rest`, the plain codes."""
    greatest = rest.max()
    steps, step_counts = np.unique(rest, return_counts=True)
    gap = max((greatest - rest.min()) / 2, 3)
    apart = {code: count for code, count in counts.items() if code - greatest > gap}
    # A scale ends at a common step, where a count would thin out.
    is_scale = (
        len(steps) <= _MANY_VALUES
        and (np.diff(steps) == 1).all()
        and step_counts[-1] >= step_counts.max() / 20
    )
    if is_scale and step_counts[-1] > 2 and (apart.get(9, 0) > 1 or max(apart, default=0) > 9):
        return [code for code in counts if code > greatest + 1]
    plain = []
    for code, count in apart.items():
        if code < 77 or (code >= 9999 and code < 10 * greatest and _has_long_tail(rest)):
            continue  # A rare count; or amounts that are capped at the most that their field could hold.
        if _distance(code, rest) >= _PLAIN and (count > 1 or code > 99 or not _has_long_tail(rest)):
            plain.append(code)
        elif count > 2 and refuses:
            raise AskwiseError(
                f"{name!r} holds {code:.10g} in {count:,} rows, and nothing else above {greatest:.10g}. If "
                f"that is a code for an empty cell, give --missing '{name}={code:.10g}', or list it under "
                "'missing' in a codebook. If it is a real value, give the column a 'range' in a codebook, "
                f"such as ..{code:.10g}"
            )
    return plain


def _distance(value: float, rest: Floats) -> float:
    """How many times further above the median of the `rest` it is than their greatest."""
    middle = np.median(rest)
    return float((value - middle) / (rest.max() - middle or np.ptp(rest) or np.inf))


def _has_long_tail(values: Floats) -> bool:
    middle = np.median(values)
    return bool(values.max() - middle > 3 * (middle - values.min()))
