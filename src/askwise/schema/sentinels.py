"""Values such as -99 or UNK that may mean an empty cell. Only the user can say, so they get a warning."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from askwise._utils.arrays import Floats
from askwise.data.spelling import category_key
from askwise.errors import listing, warn

_FEWEST_ROWS = 10
_REPEATED_ONES = (1, 11, 111, 1111, 11111, 111111, 1111111)
_POSITIVE = [
    *(digit * ones for digit in (9, 8, 7) for ones in _REPEATED_ONES),
    *(9 * ones - less for less in (1, 2) for ones in _REPEATED_ONES),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
NUMBERS = frozenset([-1, *_POSITIVE, *(-code for code in _POSITIVE)])
"""9, 99, 999, ..., the codes that surveys put beside them (98, 97, 88, 77), and their negatives."""
_CATEGORIES = frozenset({"na", "null", "unk", "-9", "-99", "-999", "999"})


def among_numbers(values: Floats) -> list[str]:
    """The numbers such as -99 or 999 that stand apart from the rest of `values`."""
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_ROWS or NUMBERS.isdisjoint([values.min(), values.max()]):
        return []
    is_candidate = np.isin(values, list(NUMBERS))
    rest = values[~is_candidate]
    if not len(rest) or rest.min() == rest.max():
        return []
    codes, counts = np.unique(values[is_candidate], return_counts=True)
    found = [code for code, count in zip(codes, counts, strict=True) if _stands_apart(code, count, rest)]
    return [f"{code:.10g}" for code in found]


def among_categories(categories: Iterable[object], bare_na: bool = True) -> list[str]:
    """Without `bare_na`, NA is a word: the file quoted it, or pandas kept it."""
    suspects = _CATEGORIES if bare_na else _CATEGORIES - {"na"}
    return [str(category) for category in categories if category_key(category) in suspects]


def warn_of(codes_by_column: Mapping[str, Sequence[str]]) -> None:
    """One warning for each code, which names its columns."""
    columns_by_code: dict[str, list[str]] = {}
    for name, codes in codes_by_column.items():
        for code in codes:
            columns_by_code.setdefault(code, []).append(name)
    for code, names in columns_by_code.items():
        for_one = f"--missing '{names[0]}={code}'"
        advice = for_one if len(names) == 1 else f"--missing {code}, or for one column {for_one}"
        warn(
            f"{code} in {listing(names)} looks like a code for an empty cell, but is learned as it stands. "
            f"If it is one, give {advice}."
        )


def _stands_apart(code: float, count: int, rest: Floats) -> bool:
    least = rest.min()
    greatest = rest.max()
    if code < 0 <= least:
        return code < -1 or least > 1 or greatest > 10  # Next to 0, 1 and 2, a -1 is a step of the scale.
    if count == 1 and abs(code) < 99:
        return False
    gap = max(code - greatest, least - code)
    # Among small whole numbers a 9 can be a rare count, and below the rest it is no code at all.
    return gap > max((greatest - least) / 2, 3) and (code > greatest or code < 0)
