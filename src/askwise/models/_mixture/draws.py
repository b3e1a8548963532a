"""Draws of a case's unknown columns from a mixture. They are the same each time, whatever the batch."""

from functools import lru_cache

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints
from askwise.models._mixture.components import Components


def draw_columns(
    mixture: Components, values: Floats, columns: Ints, count: int, seed: int = 0, proba: Floats | None = None
) -> Floats:
    """(cases, count, columns): draws of `columns` given `values`. A known cell keeps its value.

    With `proba`, (cases, classes), the components are reweighed so that the classes have those chances.
    """
    encoding = mixture.encoding
    is_gaussian = encoding.bins[columns] == 0
    variables = mixture.variable_of[columns[is_gaussian]]
    state = mixture.given(values, variables)
    weights = state.weights
    if proba is not None:
        by_class = mixture.by_class(weights) + 1e-200
        weights = (by_class * (proba / by_class.sum(axis=2))[:, :, None]).reshape(weights.shape)

    uniforms = quasi_random(count, 1 + 2 * len(columns), seed)
    source = pick(weights[:, None], uniforms[:, 0])
    for_code = uniforms[:, 1::2]
    for_place_in_bin = uniforms[:, 2::2]
    drawn = np.empty((*source.shape, len(columns)))

    if len(variables):
        noise = special.ndtri(for_code[:, is_gaussian])
        scores = np.empty((*source.shape, len(variables)))
        for case, sources in enumerate(source):
            used, position = np.unique(sources, return_inverse=True)
            covariances = mixture.covariances[:, :, used][variables[:, None], variables]
            factors = covariance_factors(covariances, state.explained[:, [case]][..., used])[0]
            scores[case] = state.means[case].T[sources] + (factors[position] @ noise[:, :, None])[:, :, 0]
        drawn[:, :, is_gaussian] = encoding.nearest_values(columns[is_gaussian], scores)

    if len(variables) < len(columns):
        binned = columns[~is_gaussian]
        bins = mixture.bins_at(source[:, :, None], binned, for_code[:, ~is_gaussian])
        drawn[:, :, ~is_gaussian] = encoding.values_in(bins, for_place_in_bin[:, ~is_gaussian])

    known = values[:, None, columns]
    return np.where(np.isnan(known), drawn, known)


def covariance_factors(covariances: Floats, explained: Floats) -> Floats:
    """(cases, components, variables, variables): the Cholesky factors of conditional covariances.

    `covariances` is (variables, variables, components), and `explained` is as in `Conditional`.
    """
    rows = explained.transpose(1, 3, 2, 0)
    conditional = covariances.transpose(2, 0, 1) - rows @ rows.swapaxes(2, 3)
    return np.linalg.cholesky(conditional + 1e-7 * np.eye(len(covariances)))


def pick(chances: Floats, uniform: Floats) -> Ints:
    """The position along the last axis of `chances` at which their running sum passes `uniform`."""
    return (chances.cumsum(axis=-1)[..., :-1] < uniform[..., None]).sum(axis=-1)


@lru_cache(maxsize=16)
def quasi_random(count: int, dimensions: int, seed: int = 0) -> Floats:
    """(count, dimensions): a Latin hypercube. Each dimension has one point in each of `count` strata.

    With the seed 0 they are the midpoints. Other seeds spread them, so that rare values are drawn too.
    """
    rng = np.random.default_rng(seed)
    within = rng.uniform(1e-6, 1 - 1e-6, (count, dimensions)) if seed else np.full((count, dimensions), 0.5)
    return rng.permuted((np.arange(count)[:, None] + within) / count, axis=0)
