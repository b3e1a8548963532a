"""Paths that a policy takes through training rows, from which training states are drawn."""

from collections.abc import Callable

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.catalog.situation import Situation
from askwise.models.base import Layout, best_items


def roll_out(
    layout: Layout,
    values: Floats,
    scores: Callable[[Floats, Situation, Ints], Floats],
    budget: float | Floats = np.inf,
) -> Ints:
    """(cases, horizon): the best items, step by step, and then -1.

    `scores` gets what is known of the cases that are still going, their situation and their numbers.
    A case ends once nothing fits its budget, or once all its scores are minus infinity.
    """
    catalog = layout.catalog
    cases = np.arange(len(values))
    recorded = catalog.touched(~np.isnan(values))
    budgets = np.broadcast_to(budget, len(values))
    bought = catalog.opening & recorded
    path = np.full((len(values), layout.horizon), -1)
    for step in range(layout.horizon):
        known = catalog.columns_of(bought[cases])
        situation = Situation.of(
            catalog,
            known,
            bought[cases],
            closed=~recorded[cases],
            budget=budgets[cases],
            ordered=layout.ordered,
        )
        going = np.flatnonzero(situation.affordable.any(axis=1))
        if not len(going):
            break
        cases = cases[going]
        situation = situation[going]
        state = np.where(known[going], values[cases], np.nan)
        ranking = np.where(situation.affordable, scores(state, situation, cases), -np.inf)
        goes_on = ranking.max(axis=1) != -np.inf
        cases = cases[goes_on]
        path[cases, step] = best_items(ranking, situation.affordable)[goes_on]
        bought[cases, path[cases, step]] = True
    return path


def after(catalog: Catalog, path: Ints, steps: Ints) -> Bools:
    """(cases, items): what each case has after its own number of `steps` along its path."""
    bought = np.tile(catalog.opening, (len(path), 1))
    case, step = np.nonzero((np.arange(path.shape[1]) < steps[:, None]) & (path >= 0))
    bought[case, path[case, step]] = True
    return bought


def prefixes(rng: np.random.Generator, catalog: Catalog, cases: int) -> Bools:
    """(cases, items): the first few time steps, as when every step is taken."""
    return catalog.opening | (np.arange(len(catalog)) < rng.integers(1, len(catalog) + 1, (cases, 1)))
