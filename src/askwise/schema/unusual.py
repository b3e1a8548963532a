"""Values that are far from what training saw, which most often means a wrong unit or a typing error."""

from collections.abc import Sequence

import numpy as np

from askwise._utils.arrays import Floats
from askwise.errors import warn

_FEWEST_ROWS = 10
_REPEATED_ONES = (1, 11, 111, 1111, 11111, 111111, 1111111)
_POSITIVE_SENTINELS = [
    *(digit * ones for digit in (9, 8, 7) for ones in _REPEATED_ONES),
    *(9 * ones - less for less in (1, 2) for ones in _REPEATED_ONES),
    *(99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
_SENTINELS = [-1, *_POSITIVE_SENTINELS, *(-code for code in _POSITIVE_SENTINELS)]
"""9, 99, 999, ..., the codes that surveys put beside them (98, 97, 88, 77), and their negatives."""


def plausible_range(least: float, greatest: float, least_margin: float = 0.0) -> tuple[float, float]:
    """The range of training, widened on each side by half its width, or by `least_margin`.

    A quantity that was never negative stays so. One that kept well away from zero stays above a quarter
    of its least value, which catches a unit that makes the numbers smaller.
    """
    width = greatest - least
    margin = max(width / 2 or abs(greatest) / 2, least_margin)
    low = least - margin
    if least >= 0:
        clear_of_zero = least > max(width / 10, least_margin)
        low = max(low, least / 4 if clear_of_zero else 0.0)
    return low, greatest + margin


def warn_of_sentinels(name: str, values: Floats) -> None:
    """Warn of numbers such as -99 or 999 that stand apart from the rest of a column."""
    if len(values) < _FEWEST_ROWS or not {values.min(), values.max()} & {*_SENTINELS}:
        return
    is_candidate = np.isin(values, _SENTINELS)
    rest = values[~is_candidate]
    if len(np.unique(rest[:1000])) < 2:
        return
    codes, counts = np.unique(values[is_candidate], return_counts=True)
    found = [code for code, count in zip(codes, counts, strict=True) if _stands_apart(code, count, rest)]
    if found:
        _warn(name, [f"{code:.10g}" for code in found], f"{rest.min():g} to {rest.max():g}")


def _stands_apart(code: float, count: int, rest: Floats) -> bool:
    least, greatest = rest.min(), rest.max()
    if code < 0 <= least:
        return code < -1 or least > 1 or greatest > 10  # Next to 0, 1 and 2, a -1 is a step of the scale.
    if count == 1 and abs(code) < 99:
        return False
    gap = max(code - greatest, least - code)
    # Among small whole numbers a 9 can be a rare count, and below the rest it is no code at all.
    return gap > max((greatest - least) / 2, 3) and (code > greatest or code < 0)


def _warn(name: str, codes: Sequence[str], usual: str) -> None:
    flags = " ".join(f"--missing '{name}={code}'" for code in codes)
    warn(
        f"{name!r} holds {' and '.join(codes)}, far from its other values ({usual}), and is learned as it "
        f"stands. If that is a code for an empty cell, give {flags}."
    )
