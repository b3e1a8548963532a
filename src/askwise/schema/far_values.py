"""Where a column's plausible values end. A value beyond is *far*: most often a wrong unit or a typing error.

A new case passes the largest of n training values once in n + 1 times, so in a small or wide table many
ordinary cases leave the range of training. How far they go depends on the column's tail. The logarithms of
its k outermost values are taken to be exponential (Hill's estimator). If they exceed the next one by S in
all, a new value passes the outermost by more than m with the chance (1 + m / S)^-k / (n + 1).
"""

import math
from collections.abc import Callable

import numpy as np

from askwise._utils.arrays import Floats

FAR_CASES = 0.005
"""The share of ordinary cases that may hold a far value. A table's columns divide it between them."""
_TAIL = 10
_MOST_WIDENING = 30
"""However heavy its tail, a column must still catch a unit that is 1,000 times too small."""


def rounded(ends: tuple[float, float]) -> list[float]:
    """Moved outwards to two or three digits, since people read them on a flowchart."""
    low, high = ends

    def to_digits(end: float, outwards: Callable[[float], int]) -> float:
        decimals = 1 - math.floor(math.log10(min(high - low, abs(end)) or 1))
        return round(outwards(round(end * 10.0**decimals, 6)) / 10.0**decimals, decimals)

    return [to_digits(low, math.floor), to_digits(high, math.ceil)]


def around(least: float, greatest: float, step: float = 0.0) -> tuple[float, float]:
    """The narrowest ends: the range of training, widened on each side by half its width or by one `step`.

    A quantity that was never negative stays so. One that kept well away from zero stays above a quarter
    of its least value, which catches a unit that makes the numbers smaller.
    """
    width = greatest - least
    margin = max(width / 2 or abs(greatest) / 2, step)
    low = least - margin
    if least >= 0:
        clear_of_zero = least > max(width / 10, step)
        low = max(low, least / 4 if clear_of_zero else 0.0)
    return low, greatest + margin


def plausible_ends(values: Floats, share: float, step: float = 0.0) -> tuple[float, float]:
    """The ends beyond which at most about `share` of a column's ordinary values lie."""
    values = np.sort(values[~np.isnan(values)])
    least = float(values[0])
    greatest = float(values[-1])
    middle = float(np.median(values))
    low, high = around(least, greatest, step)
    rarity = max(1.0, 2 / (share * (len(values) + 1)))
    is_skewed = greatest - middle > 2 * (middle - least)
    if is_skewed:  # Ties can hide how heavy its tail is, as they do among counts.
        high = greatest + (high - greatest) * rarity**0.25
    high = max(high, middle + _reach(values - middle, rarity))
    low = min(low, middle - _reach(middle - values[::-1], rarity))
    # The fewer the values, the less their being positive shows. Counts never cross zero.
    may_cross_zero = 0 < least < middle * min(0.4, 4 / np.sqrt(len(values))) and not step
    if least < 0 or (not is_skewed and (low > least / 4 or may_cross_zero)):
        return low, high
    # Zero is a natural floor of such a quantity, so a value is too small by a factor, not by a difference.
    low = min(least / 4, 1 / _reach(1 / values[::-1], rarity, _MOST_WIDENING * 3)) if least else 0.0
    return low if low > max(step, _resolution(values)) else 0.0, high


def _reach(distances: Floats, rarity: float, most: float = _MOST_WIDENING) -> float:
    """The distance that is passed `rarity` times more seldom than the last of these, which are sorted."""
    positive = distances[distances > 0]
    if not len(positive):
        return 0.0
    tail = np.log(positive[-min(_TAIL, len(positive) // 2 + 1) - 1 :])
    count = len(tail) - 1
    # A single value shows nothing of its tail, which may then be as heavy as any.
    margin = (tail - tail[0]).sum() * (rarity ** (1 / count) - 1) if count else np.log(rarity)
    return float(positive[-1] * np.exp(min(margin, np.log(most))))


def _resolution(values: Floats) -> float:
    """The smallest step between the lowest of the sorted `values`. Below it, a value is written as 0."""
    return float(np.diff(np.unique(values[:1000])).min(initial=values[0]))
