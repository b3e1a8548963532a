"""What a generative model knows about the table, in the user's own units and spellings."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats
from askwise.data.spelling import Names
from askwise.data.tables import find_column
from askwise.errors import AskwiseError, listing, suggestion
from askwise.models._generative.interface import Generative
from askwise.schema.columns import Date
from askwise.schema.table import TableSchema, as_frame, warn_of_unseen
from askwise.tasks import recorded_rows

_DRAWS = 256
_CELLS = 2**18
"""Drawn or scored at once, which bounds memory."""
_MOST_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Imputation:
    table: pd.DataFrame
    """The input, with its empty cells filled."""
    cells: pd.DataFrame
    """One row for each filled cell: `row`, `column` and `value`; then `std`, `low` and `high` for a number,
    or the `probability` of a category."""


def generative(fitted: Fitted) -> tuple[Generative, TableSchema]:
    model = fitted.advisor.model
    schema = fitted.schema
    if not isinstance(schema, TableSchema):
        raise AskwiseError("This needs a model of a table, and this one was fitted on images.")
    if not isinstance(model, Generative):
        raise AskwiseError(
            f"This needs a model of the whole table, which the method {fitted.settings['method']!r} "
            "does not learn. Fit with the method 'acflow'."
        )
    return model, schema


class Density:
    """Log-densities, samples and imputations, as `density()` of an "acflow" model returns them.

    The target counts as one more column, under its own name.

    Examples
    --------
    >>> import askwise, numpy as np, pandas as pd
    >>> height = np.random.default_rng(0).normal(170, 10, 300)
    >>> cases = pd.DataFrame({"height": height, "sex": np.where(height > 170, "male", "female")})
    >>> model = askwise.Classifier(method="acflow", effort=0.01, baseline=False)
    >>> density = model.fit(cases[["height"]], cases["sex"]).density()
    >>> density.sample(3, given={"sex": "male"}).shape
    (3, 2)
    >>> usual, unusual = density.log_prob(pd.DataFrame({"height": [170, 230]}))
    >>> usual > unusual
    True
    >>> density.impute(pd.DataFrame({"height": [None], "sex": "male"})).cells["column"].tolist()
    ['height']
    """

    def __init__(self, fitted: Fitted) -> None:
        self._model, self._schema = generative(fitted)
        self._task = fitted.task
        self._names = [*self._schema.names, self._task.name]
        self._find = Names(self._names).find
        kinds = [column["type"] for column in self._schema.describe()]
        self._kinds = [*kinds, "number" if self._task.is_numeric else "category"]

    def log_prob(self, X: Any, columns: Any = None, given: Any = ()) -> pd.Series:
        """For each row of `X`, log p(`columns` | `given`) in nats. Empty cells are left out.

        A category, or a number that many training rows share, counts by its probability. Any other
        number counts by its density.

        Parameters
        ----------
        X : DataFrame
            The cases.
        columns : list of str, optional
            The columns to score. By default, all those of `X` that the model knows and that are not given.
        given : list of str
            The columns to condition on.
        """
        frame = as_frame(X)
        known = self._marked(given)
        if columns is None:
            columns = [
                name for name in frame.columns if (at := self._find(name)) is not None and not known[at]
            ]
        scored = self._marked(columns)
        if not scored.any():
            raise AskwiseError(f"There is no column to score. The model has {listing(self._names)}.")
        if (both := np.flatnonzero(scored & known)).size:
            raise AskwiseError(f"{self._names[both[0]]!r} is both scored and given. Leave it out of one.")
        positions = [
            list(frame).index(find_column(frame, name)) if is_used else None
            for name, is_used in zip(self._names, scored | known, strict=True)
        ]
        table = self._encoded(frame, positions)
        found = np.zeros(len(table))
        for rows in self._chunks(len(table), 64):
            scored_cells = np.where(scored, table[rows], np.nan)
            given_cells = np.where(known, table[rows], np.nan)
            found[rows] = self._model.log_density(scored_cells, given_cells, self._task.scale)
        return pd.Series(found, frame.index, name="log_prob")

    def sample(
        self, count: int = 100, given: Mapping[Any, Any] | None = None, columns: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Joint draws for one case, one in each row.

        Parameters
        ----------
        count : int
            The number of draws.
        given : dict, optional
            The known values of the case.
        columns : list of str, optional
            The columns to draw. By default, all.
        seed : int
            The same seed gives the same draws.
        """
        if not isinstance(count, Integral) or not 1 <= count <= _MOST_SAMPLES:
            raise AskwiseError(f"count must be a whole number from 1 to {_MOST_SAMPLES:,}, not {count!r}.")
        if not isinstance(seed, Integral) or seed < 0:
            raise AskwiseError(f"The seed must be a whole number of 0 or more, not {seed!r}.")
        case = self._case(given)
        wanted = self._marked(self._names if columns is None else columns)
        seeds = np.random.default_rng(seed)
        parts = [
            self._model.sample(case, wanted[None], len(range(count)[rows]), int(seeds.integers(2**31)))[0]
            for rows in self._chunks(count, 4)
        ]
        table = np.concatenate(parts)
        return pd.DataFrame({self._names[j]: self._spelt(j, table[:, j]) for j in np.flatnonzero(wanted)})

    def impute(self, X: Any, level: float = 0.9) -> Imputation:
        """Fill each empty cell from the rest of its row: with the median, or the likeliest category.

        Parameters
        ----------
        X : DataFrame
            The cases. The target is used, and filled, if `X` has its column.
        level : float
            The probability of the central interval that `low` and `high` bound.
        """
        if not isinstance(level, float) or not 0 < level < 1:
            raise AskwiseError(f"level must lie between 0 and 1, as 0.9 does, not {level!r}.")
        frame = as_frame(X, self._schema.names)
        positions = [*self._schema.locate(frame), Names(frame.columns).find(self._task.name)]
        table = self._encoded(frame, positions)
        empty = np.c_[~self._schema.read(frame, positions[:-1])[0].answered, np.isnan(table[:, -1])]
        empty &= [at is not None and kind != "text" for at, kind in zip(positions, self._kinds, strict=True)]
        incomplete = np.flatnonzero(empty.any(axis=1))
        cells = []
        for chunk in self._chunks(len(incomplete), _DRAWS):
            rows = incomplete[chunk]
            draws = self._model.marginals(table[rows], _DRAWS)
            for at, j in zip(*empty[rows].nonzero(), strict=True):
                cells.append({"row": rows[at], "column": j} | self._summary(j, draws[at, :, j], level))
        found = pd.DataFrame(
            cells, columns=["row", "column", "value", "std", "low", "high", "probability"], dtype=object
        )
        filled = frame.copy()
        for j, part in found.groupby("column"):
            column = filled.iloc[:, positions[j]].to_numpy(dtype=object, copy=True)
            column[part["row"].to_numpy(int)] = part["value"].to_numpy()
            filled.isetitem(positions[j], _like(column, frame.iloc[:, positions[j]]))
        named = {
            "row": frame.index[found["row"].to_numpy(int)],
            "column": [self._names[j] for j in found["column"]],
        }
        return Imputation(filled, found.assign(**named).infer_objects())

    def _summary(self, column: int, draws: Floats, level: float) -> dict[str, Any]:
        if self._kinds[column] in ("category", "boolean"):
            counts = np.bincount(draws.round().clip(min=0).astype(int))
            return {
                "value": self._spelt(column, np.array([counts.argmax()]))[0],
                "probability": counts.max() / len(draws),
            }
        quantiles = np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2], method="inverted_cdf")
        median, low, high = self._spelt(column, quantiles)
        unit = self._task.scale if column == len(self._names) - 1 else 1.0
        return {"value": median, "std": draws.std() * unit, "low": low, "high": high}

    def _marked(self, names: Iterable[Any] | str) -> Bools:
        marks = np.zeros(len(self._names), bool)
        for name in [names] if isinstance(names, str) else names:
            if (number := self._find(name)) is None:
                raise AskwiseError(f"There is no column {listing([name])}. {suggestion(name, self._names)}")
            marks[number] = True
        return marks

    def _encoded(self, frame: pd.DataFrame, positions: list[int | None]) -> Floats:
        cases, unseen = self._schema.read(frame, positions[:-1])
        warn_of_unseen(unseen)
        labels = pd.Series(np.nan, frame.index) if positions[-1] is None else frame.iloc[:, positions[-1]]
        return np.c_[cases.values, self._encoded_target(labels)]

    def _encoded_target(self, labels: pd.Series) -> Floats:
        target = np.full(len(labels), np.nan)
        recorded = recorded_rows(labels)
        if recorded.any():
            target[recorded] = self._task.encode(labels[recorded])
        return target

    def _case(self, given: Mapping[Any, Any] | None) -> Floats:
        if not isinstance(given, Mapping | pd.Series | None):
            raise AskwiseError("given holds the known values of one case, as in {'age': 63}.")
        known = {} if given is None else dict(given)
        label = [known.pop(name) for name in list(known) if self._find(name) == len(self._names) - 1]
        return np.c_[self._schema.case(known).values, self._encoded_target(pd.Series(label[:1] or [np.nan]))]

    def _spelt(self, column: int, values: Floats) -> list[Any]:
        if column < len(self._schema.names):
            kind = self._schema.columns[column]
            whole = (
                kind.min % 1 == kind.max % 1 == 0
                if isinstance(kind, Date)
                else getattr(kind, "integer", False)
            )
            return [self._schema.spell(column, value) for value in (values.round() if whole else values)]
        if not self._task.is_numeric:
            return list(self._task.decode(values.astype(int)))
        # Undoing the standardisation must not turn a 6 into 5.999999999999999.
        digits = 12 - int(np.log10(self._task.scale + abs(self._task.mean)))
        return self._task.decode(values).round(digits).tolist()

    def _chunks(self, rows: int, draws: int) -> Iterator[slice]:
        size = max(1, _CELLS // (draws * max(32, len(self._names))))
        return (slice(start, start + size) for start in range(0, rows, size))


def _like(filled: Any, original: pd.Series) -> pd.Series:
    """`filled` in the dtype that it came in, where that can hold it."""
    series = pd.Series(filled, original.index, dtype=object)
    if pd.api.types.is_datetime64_any_dtype(original):
        return pd.to_datetime(series, format="mixed", utc=True).dt.tz_convert(original.dt.tz)
    if isinstance(original.dtype, pd.CategoricalDtype):
        new = [value for value in series.dropna().unique() if value not in original.cat.categories]
        return series.astype(original.cat.add_categories(new).dtype)
    return series.infer_objects()
