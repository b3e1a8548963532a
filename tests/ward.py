"""A small table of yes-or-no tests, and a method that answers by counting its rows.

The method's probabilities and gains are exact for the table, so what a test sees is the policy alone.
"""

import functools
import io
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

import askwise
from askwise.models.base import GreedyModel, Layout

_SLIPS = {"smoker": 0.35, "marker": 0.15, "sugar": 0.2, "scan": 0.25, "noise": 0.5}
"""How often each column differs from the outcome."""


def ward(rows=2000, seed=0):
    """`twin` repeats `marker`, and only smokers have `packs`."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.5
    cases = pd.DataFrame({name: (ill ^ (rng.random(rows) < slip)) * 1.0 for name, slip in _SLIPS.items()})
    cases["twin"] = cases["marker"]
    cases["packs"] = np.where(cases["smoker"], ill ^ (rng.random(rows) < 0.1), np.nan)
    return cases, pd.Series(np.where(ill, "yes", "no"), name="ill")


@dataclass(frozen=True)
class Counting(GreedyModel):
    """For columns that hold 0 or 1, and two classes."""

    layout: Layout
    rows: np.ndarray
    """The distinct rows of training."""
    counts: np.ndarray
    """(distinct rows, classes)."""

    @classmethod
    def fit(cls, problem):
        rows, which = np.unique(np.nan_to_num(problem.values, nan=-1), axis=0, return_inverse=True)
        counts = np.full((len(rows), 2), 1e-3)
        np.add.at(counts, (which, problem.target), 1)
        return cls(problem.layout, rows, counts)

    def _matching(self, values):
        """(cases, distinct rows, classes): the counts of the rows that agree with what is known."""
        agrees = (np.isnan(values[:, None]) | (values[:, None] == self.rows)).all(axis=2)
        return (agrees[..., None] + 1e-12) * self.counts

    def predict(self, values):
        counts = self._matching(values).sum(axis=1)
        return counts / counts.sum(axis=1, keepdims=True)

    def gains(self, values, offer):
        matching = self._matching(values)
        before = matching.sum(axis=1)
        gains = np.empty(offer.shape)
        for number, item in enumerate(self.layout.catalog.items):
            answer = np.unique(self.rows[:, item.columns], axis=0, return_inverse=True)[1]
            after = np.eye(answer.max() + 1)[answer].T @ matching
            gains[:, number] = (_loss(before) - _loss(after).sum(axis=1)) / before.sum(axis=1)
        return gains.round(9).clip(0)

    def to_record(self):
        return {"rows": self.rows, "counts": self.counts}

    @classmethod
    def from_record(cls, record, layout):
        return cls(layout, **record)


def _loss(counts):
    return special.entr(counts).sum(axis=-1) - special.entr(counts.sum(axis=-1))


def catalog_of(text):
    """From the lines of a CSV, which may be indented."""
    return pd.read_csv(io.StringIO(text.strip()), skipinitialspace=True, dtype=str)


@functools.cache
def model_of(catalog, method=Counting):
    """A model of the ward under `catalog`, the text of a CSV. Columns that it does not name are left out."""
    with warnings.catch_warnings(action="ignore", category=askwise.AskwiseWarning):
        return askwise.Classifier(catalog_of(catalog), method, baseline=False).fit(*ward())


def fetcher(row, calls=None):
    """A `fetch` for items that are named after their one column."""

    def fetch(item):
        if calls is not None:
            calls.append(item)
        return None if pd.isna(row[item]) else {item: row[item]}

    return fetch
