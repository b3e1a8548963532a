"""What a protocol may read: a shortlist of columns, in bins for the splits and as features for the scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from askwise._utils.arrays import Floats, Ints
from askwise.catalog.conditions import Clause
from askwise.catalog.items import Catalog
from askwise.export.distillation.sample import Sample

_MOST_DIGITS = 17
BINS = 32
_MOST_COLUMNS = 160
_FEW_VALUES = 7
"""A number with more distinct values than this also gets features for passing each of its quartiles."""
_MOST_CATEGORIES = 12
_NOT_AMOUNTS = ("date", "time", "duration")
"""Points for each day since 1970 would be no use to a reader, so these are only compared."""


class Feature(NamedTuple):
    column: int
    test: Clause | None
    """None stands for the column's own value."""


class Bins:
    """Each column in at most `BINS` bins: quantiles of a number, or the commonest categories."""

    def __init__(self, values: Floats, levels: Ints) -> None:
        self.is_category = levels > 0
        bins = np.stack(
            [_bins_of(cells, count) for cells, count in zip(values.T, levels, strict=True)], axis=1
        )
        row, column = np.nonzero(~np.isnan(values))
        cells = (row, column * BINS + bins[row, column])
        self._indicators = sparse.csr_array((np.ones(len(row)), cells), (len(values), len(levels) * BINS))

    def gains(self, rows: Ints, weights: Floats, labels: list[Floats]) -> list[Floats]:
        """For each of `labels`, (rows, any), the most squared error that one split of each column removes.

        A number is split between two bins, and a category from all the others.
        """
        weighted = weights[:, None] * np.hstack([np.ones((len(rows), 1)), *labels])
        sums = (self._indicators[rows].T @ weighted).reshape(len(self.is_category), BINS, -1)
        inside = np.where(self.is_category[:, None, None], sums, sums.cumsum(axis=1))
        gain = split_gain(inside, sums.sum(axis=1, keepdims=True))
        ends = np.cumsum([label.shape[1] for label in labels])
        return [part.sum(axis=2).max(axis=1) for part in np.split(gain, ends[:-1], axis=2)]


def split_gain(inside: Floats, total: Floats) -> Floats:
    """The drop in each label's squared error, from sums over one side and over both.

    The last axis holds the weight, then each label times the weight. The drop is
    (inside - weight inside * mean)^2 * weight / (weight inside * weight outside).
    """
    weight_inside = inside[..., :1]
    weight = np.maximum(total[..., :1], 1e-12)
    excess = inside[..., 1:] - weight_inside * total[..., 1:] / weight
    return excess**2 * weight / np.maximum(weight_inside * (weight - weight_inside), 1e-12)


@dataclass(frozen=True)
class Features:
    columns: Ints
    """The shortlist. Elsewhere, a position is a place in it."""
    types: list[str]
    """The type of each column of the table."""
    bins: Bins
    features: list[Feature]
    position: Ints
    """(features,): that of each feature's column."""
    table: Floats
    """(rows, features): less `centre` and over `scale`, and 0 where the value is not known."""
    known: Floats | None
    """(rows, features) of 1 and 0, or None if all are known."""
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, sample: Sample, catalog: Catalog, levels: Ints, types: list[str]) -> "Features":
        columns = _shortlist(sample, catalog, levels)
        features = [
            feature
            for column in columns.tolist()
            for feature in _features_of(sample.values[:, column], column, levels[column], types[column])
        ]
        raw = np.empty((len(sample.values), len(features)))
        for number, (column, test) in enumerate(features):
            raw[:, number] = sample.values[:, column] if test is None else test.holds(sample.values)
        source = np.array([feature.column for feature in features], int)
        known = ~np.isnan(sample.values[:, source])
        centre = raw.mean(axis=0, where=known)
        scale = raw.std(axis=0, where=known)
        return cls(
            columns=columns,
            types=types,
            bins=Bins(sample.values[:, columns], levels[columns]),
            features=features,
            position=np.searchsorted(columns, source),
            table=np.where(known, (raw - centre) / scale, 0.0).astype(np.float32),
            known=None if known.all() else known.astype(np.float32),
            centre=centre,
            scale=scale,
        )

    def centred(self, rows: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """`table` for these rows, less their own means and still 0 where unknown. Then those means."""
        table = self.table[rows]
        weights = weights.astype(np.float32)
        if self.known is None:
            mean = weights @ table
            return table - mean, mean
        known = self.known[rows]
        mean = weights @ table / np.maximum(weights @ known, 1e-12)
        return table - mean * known, mean


def _shortlist(sample: Sample, catalog: Catalog, levels: Ints) -> Ints:
    """Every column, or of a wide table those that the model buys most and those that tell most alone."""
    if len(levels) <= _MOST_COLUMNS:
        return np.arange(len(levels))
    rows = np.arange(len(sample.choices))
    [alone] = Bins(sample.values[rows], levels).gains(rows, sample.weights[rows], [sample.outputs[rows]])
    use = catalog.columns_of(sample.choices).mean(axis=0)
    merit = use + 0.05 * alone / (alone.max() or 1.0)
    return np.sort(np.argsort(-merit, kind="stable")[:_MOST_COLUMNS])


def _bins_of(cells: Floats, levels: int) -> Ints:
    seen = cells[~np.isnan(cells)]
    if levels:
        rank = np.argsort(-np.bincount(seen.astype(int), minlength=levels), kind="stable").argsort()
        return rank[np.nan_to_num(cells).astype(int)].clip(max=BINS - 1)
    edges = np.unique(seen)[:-1]
    if len(edges) >= BINS:
        edges = np.unique(np.quantile(seen, np.arange(1, BINS) / BINS, method="lower"))
    return np.searchsorted(edges, cells)


def _features_of(cells: Floats, column: int, levels: int, column_type: str) -> list[Feature]:
    """None of them is constant."""
    seen = np.sort(cells[~np.isnan(cells)])
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) < 2:
        return []
    if levels:
        common = distinct[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
        tested = distinct[1:] if len(distinct) == 2 else common
        return [Feature(column, Clause(column, "in", (float(category),))) for category in tested]
    is_amount = column_type not in _NOT_AMOUNTS
    features = [Feature(column, None)] if is_amount else []
    if (len(distinct) > _FEW_VALUES and column_type != "category") or not is_amount:
        thresholds = {_threshold_near(seen, share, column_type) for share in (0.25, 0.5, 0.75)}
        features += [Feature(column, Clause(column, ">=", (threshold,))) for threshold in sorted(thresholds)]
    return features


def _threshold_near(seen: Floats, share: float, column_type: str) -> float:
    """A round number that about `share` of the sorted values lie below, and never none of them."""
    low = seen[int((share - 0.05) * len(seen))]
    high = seen[int((share + 0.05) * len(seen))]
    if low < high:
        return roundest(low, high, column_type)
    return float(high) if seen[0] < high else roundest(low, seen[seen > low][0], column_type)


# Round numbers, for thresholds and points that a person reads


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
