"""Round numbers, for thresholds and points that a person reads."""

import math
from collections.abc import Iterator

import numpy as np

_MOST_DIGITS = 17


def round_neighbours(value: float, column_type: str = "number") -> Iterator[float]:
    """Values close to `value`, from the roundest on. A round date is the start of a year, month or day.

    >>> list(round_neighbours(137.0))[:7]
    [0.0, 500.0, 100.0, 200.0, 150.0, 100.0, 140.0]
    """
    match column_type:
        case "date":
            day = np.datetime64(math.floor(value), "D")
            for unit in "YMD":
                start = day.astype(f"datetime64[{unit}]")
                days = np.array([start, start + 1]).astype("datetime64[D]").astype(float)
                yield from _nearest_first(days.tolist(), value)
        case "time":
            for step in (60, 15, 1):
                minutes = [minute for minute in _multiples_around(60 * value, step) if minute < 24 * 60]
                yield from (minute // 60 + minute % 60 / 60 for minute in minutes)
        case "duration":
            for step in (3600, 900, 60, 1):
                yield from _multiples_around(value, step)
        case _:
            leading = math.floor(math.log10(abs(value))) if value else 0
            for exponent in range(leading, leading - _MOST_DIGITS, -1):
                for size in (5 * 10.0**exponent, 10.0**exponent):
                    yield from (round(number, -exponent) + 0.0 for number in _multiples_around(value, size))


def roundest(low: float, high: float, column_type: str = "number") -> float:
    """The roundest value that is above `low` and at most `high`."""
    neighbours = round_neighbours((low + high) / 2, column_type)
    return next((number for number in neighbours if low < number <= high), float(high))


def rounded(value: float, tolerance: float) -> float:
    """`value` with as few digits as keep it within `tolerance`."""
    decimals = -math.floor(math.log10(2 * tolerance))
    return round(float(value), decimals) + 0.0


def _multiples_around(value: float, step: float) -> list[float]:
    return _nearest_first([math.floor(value / step) * step, math.ceil(value / step) * step], value)


def _nearest_first(numbers: list[float], value: float) -> list[float]:
    return sorted(map(float, numbers), key=lambda number: abs(number - value))
