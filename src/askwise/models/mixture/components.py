"""A mixture over the columns and the target, and its exact conditioning on any known cells.

In each component the Gaussian columns, with the target if it is a number, are one multivariate normal.
The binned columns are independent of those and of each other. Each component belongs to one class.
Several mixtures are fitted and averaged: they are the members.

Components are always the last axis of an array, in the order (class, member, component of that member).
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models.mixture.encoding import Encoding

# A mixture over the columns and the target, and its exact conditioning on any known cells.

DEGREES_OF_FREEDOM = 20
"""Components are weighed by a Student t likelihood, so that one outlying value cannot decide a case."""


@dataclass(frozen=True)
class Conditional:
    """Some Gaussian variables given a case's known cells, within each component."""

    weights: Floats
    """(cases, components): the posterior probability of each component."""
    means: Floats
    """(cases, variables, components)."""
    explained: Floats
    """(known cells, cases, variables, components). The covariance has lost the sum of its outer products."""


@dataclass(frozen=True)
class Components:
    encoding: Encoding
    log_priors: Floats
    """(classes, members, components of each). A numeric target has one class."""
    means: Floats
    """(variables, components). The variables are the Gaussian columns, then the numeric targets."""
    covariances: Floats
    """(variables, variables, components)."""
    tables: Floats
    """(bins of all columns, components): the probability of each bin within its column."""
    tempering: float = 0.0
    """The log-likelihood of n cells is divided by n to this power, since the model misses some overlap."""
    contexts: int = 1
    """A member's components for one class are divided evenly among this many contexts, in their order."""

    @property
    def targets(self) -> Ints:
        """The variables that are numeric targets."""
        return np.arange(len(self.encoding.gaussian), len(self.means))

    @lazy
    def variable_of(self) -> Ints:
        """(columns + 1,): each column's Gaussian variable, or -1. The last entry stands for no column."""
        variables = np.full(len(self.encoding.bins) + 1, -1)
        variables[self.encoding.gaussian] = np.arange(len(self.encoding.gaussian))
        return variables

    @lazy
    def variances(self) -> Floats:
        """(variables, components)."""
        return np.einsum("vvk->vk", self.covariances).astype(float)

    @lazy
    def _padded(self) -> tuple[Floats, Floats, Floats]:
        """The means, covariances and log tables, each with a last row of zeros for the index -1."""
        means = np.pad(self.means.astype(float), ((0, 1), (0, 0)))
        covariances = np.pad(self.covariances.astype(float), ((0, 1), (0, 1), (0, 0)))
        log_tables = np.pad(np.log(self.tables, dtype=float), ((0, 1), (0, 0)))
        return means, covariances, log_tables

    def first_members(self, count: int) -> "Components":
        """The mixture of fewer members, which is faster."""
        return self._regrouped(self._numbering[:, :count], self.contexts)

    def within(self, context: int) -> "Components":
        """The mixture for cases that are known to be in `context`."""
        return self._regrouped(self._numbering[:, :, [context]], 1)

    def about_context(self) -> "Components":
        """The mixture that predicts the context as its class, in place of the target."""
        regrouped = self._regrouped(self._numbering.swapaxes(0, 2), 1)
        columns = slice(len(self.encoding.gaussian))
        return replace(
            regrouped, means=regrouped.means[columns], covariances=regrouped.covariances[columns, columns]
        )

    @property
    def _numbering(self) -> Ints:
        """(classes, members, contexts, components of each): the number of each component."""
        return np.arange(self.log_priors.size).reshape(*self.log_priors.shape[:2], self.contexts, -1)

    def _regrouped(self, numbering: Ints, contexts: int) -> "Components":
        """The components in `numbering`, whose first two axes become the classes and the members."""
        kept = numbering.ravel()
        return replace(
            self,
            log_priors=self.log_priors.ravel()[kept].reshape(*numbering.shape[:2], -1),
            means=self.means.take(kept, axis=-1),
            covariances=self.covariances.take(kept, axis=-1),
            tables=self.tables.take(kept, axis=-1),
            contexts=contexts,
        )

    def table(self, column: int) -> Floats:
        """(bins, components) for a binned column."""
        return self.tables[self.encoding.first_bin[column] : self.encoding.first_bin[column + 1]]

    def bins_at(self, components: Ints, columns: Ints, uniform: Floats) -> Ints:
        """The bins, numbered over all columns, at the quantile `uniform` of `columns` within `components`."""
        binned = self.encoding.binned
        tables_before = components * len(binned) + np.searchsorted(binned, columns)
        return np.searchsorted(self._running_total, tables_before + uniform) % len(self.tables)

    @lazy
    def _running_total(self) -> Floats:
        """Of all probabilities, component by component. It rises by 1 over each column's bins."""
        tables = self.tables.T.astype(float)
        return (tables / self.encoding.column_totals(tables)).cumsum()

    def given(self, values: Floats, variables: Ints) -> Conditional:
        """The distribution of `variables` given the cells of `values` that are not NaN."""
        coded = self.encoding.encode(values)
        is_known = ~np.isnan(coded)
        gaussian = _listed(is_known & (self.encoding.bins == 0))
        innovations, log_deviations, explained = self._factorise(coded, gaussian, variables)
        distance = (innovations**2).sum(axis=0)
        dimensions = (gaussian >= 0).sum(axis=1, keepdims=True)
        evidence = student_t(distance, dimensions) - log_deviations.sum(axis=0)
        if len(self.tables):
            binned = _listed(is_known & (self.encoding.bins > 0))
            evidence += self._bin_evidence(coded, binned).sum(axis=0)
        weights = self.posterior(evidence, is_known.sum(axis=1))
        means = self._padded[0][variables] + np.einsum("nck,ncvk->cvk", innovations, explained)
        return Conditional(weights, means, explained)

    def along(self, values: Floats, paths: Ints) -> tuple[Floats, Floats]:
        """After each step of `paths`, (cases, steps) of columns or -1, all from one factorisation.

        Returns the log-likelihoods, (steps, cases, components), and the targets' means,
        (steps, cases, targets, components).
        """
        coded = self.encoding.encode(values)
        is_gaussian = self.variable_of[paths] >= 0
        gaussian = np.where(is_gaussian, paths, -1)
        innovations, log_deviations, explained = self._factorise(coded, gaussian, self.targets)
        distance = (innovations**2).cumsum(axis=0)
        dimensions = is_gaussian.T.cumsum(axis=0)[:, :, None]
        by_step = self._bin_evidence(coded, np.where(is_gaussian, -1, paths)) - log_deviations
        evidence = student_t(distance, dimensions) + by_step.cumsum(axis=0)
        means = self.means[self.targets] + (innovations[:, :, None] * explained).cumsum(axis=0)
        return evidence, means

    def posterior(self, evidence: Floats, known: Ints) -> Floats:
        """(cases, components) from the log-likelihoods of `known` cells. Every member gets an equal share."""
        evidence = evidence * np.maximum(known, 1)[:, None] ** -self.tempering
        scores = evidence.reshape(len(evidence), *self.log_priors.shape) + self.log_priors
        weights = np.exp(scores - scores.max(axis=(1, 3), keepdims=True))
        weights /= weights.sum(axis=(1, 3), keepdims=True) * self.log_priors.shape[1]
        return weights.reshape(evidence.shape)

    def by_class(self, weights: Floats) -> Floats:
        """(cases, components) as (cases, classes, components of a class)."""
        classes = len(self.log_priors)
        return weights.reshape(len(weights), classes, self.log_priors.size // classes)

    def _factorise(self, coded: Floats, columns: Ints, variables: Ints) -> tuple[Floats, Floats, Floats]:
        """Condition on the Gaussian `columns`, (cases, n) with -1 for none, one after another.

        This is the Cholesky factorisation of their covariance, carried on over `variables`. Returns each
        cell's standardised innovation and the log of its deviation, both (n, cases, components), and the
        factor's rows over `variables`, (n, cases, variables, components).
        """
        means, covariances, _ = self._padded
        cases, count = columns.shape
        known = self.variable_of[columns]
        # The factor depends on which cells are known and not on their values, so cases can share it.
        sets, set_of_case = (
            (known, slice(None)) if cases == 1 else np.unique(known, axis=0, return_inverse=True)
        )
        spanned = np.empty((len(sets), count + len(variables)), int)
        spanned[:, :count] = sets
        spanned[:, count:] = variables
        factor = covariances[sets.T[:, :, None], spanned]
        is_padding = (sets.T < 0)[:, :, None]
        deviations = np.empty((count, len(sets), means.shape[1]))
        cells = np.where(known >= 0, coded[np.arange(cases)[:, None], columns], 0.0)
        innovations = cells.T[:, :, None] - means[known.T]
        for step in range(count):
            row = factor[step, :, step:]
            if step:
                earlier = factor[:step, :, step]
                row -= np.einsum("nsk,nsvk->svk", earlier, factor[:step, :, step:])
                innovations[step] -= np.einsum("nck,nck->ck", earlier[:, set_of_case], innovations[:step])
            np.sqrt(row[:, 0] + is_padding[step], out=deviations[step])
            row /= deviations[step, :, None]
            innovations[step] /= deviations[step, set_of_case]
        return innovations, np.log(deviations)[:, set_of_case], factor[:, set_of_case, count:]

    def _bin_evidence(self, coded: Floats, columns: Ints) -> Floats:
        """(n, cases, components): the log probability of the binned `columns`, (cases, n), -1 for none."""
        bins = coded[np.arange(len(coded))[:, None], columns] + self.encoding.first_bin[columns]
        return self._padded[2][np.where(columns >= 0, bins, -1).astype(int).T]

    def to_record(self) -> Record:
        arrays = {name: getattr(self, name) for name in ("log_priors", "means", "covariances", "tables")}
        return arrays | {
            "encoding": self.encoding.to_record(),
            "tempering": self.tempering,
            "contexts": self.contexts,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        parts: Record = {"encoding": Encoding(**record["encoding"])}
        return cls(**record | parts)


def student_t(distance: Floats, dimensions: Ints | int) -> Floats:
    """The log-density at a squared Mahalanobis `distance`, less the terms that all components share."""
    return -(DEGREES_OF_FREEDOM + dimensions) / 2 * np.log1p(distance / DEGREES_OF_FREEDOM)


def _listed(marked: Bools) -> Ints:
    """(cases, the most that any case has): each case's marked columns, then -1."""
    counts = marked.sum(axis=1)
    listed = np.full((len(marked), counts.max(initial=0)), -1)
    listed[np.arange(listed.shape[1]) < counts[:, None]] = marked.nonzero()[1]
    return listed


# The exact distribution of one column under a mixture, given a case's known cells.
#
# A column's answers fall into bins. A binned column has its own, and a Gaussian one has one for each knot.

_NUMBERS_IN_A_BATCH = 4_000_000


def bin_chances(mixture: Components, values: Floats, column: int) -> Floats:
    """(cases, bins): the chance of each bin of `column`, which must be unknown in `values`."""
    most_known = (~np.isnan(values)).sum(axis=1).max()
    bins = len(first_of_each_bin(mixture, column))
    size = max(1, _NUMBERS_IN_A_BATCH // (mixture.log_priors.size * max((most_known + 1) ** 2, bins)))
    starts = range(0, len(values), size)
    return np.concatenate([_chances(mixture, values[start : start + size], column) for start in starts])


def bins_of_answers(mixture: Components, answers: Floats, column: int) -> Ints:
    codes = np.interp(answers, *mixture.encoding.pieces[column])
    if mixture.encoding.bins[column]:
        return np.rint(codes).astype(int)
    return np.searchsorted(_edges(mixture, column), codes)


def first_of_each_bin(mixture: Components, column: int) -> Floats:
    """(bins,): the lowest value of training in each."""
    knots, codes = mixture.encoding.pieces[column]
    return knots[np.unique(codes, return_index=True)[1]]


def _chances(mixture: Components, values: Floats, column: int) -> Floats:
    if mixture.encoding.bins[column]:
        return mixture.given(values, np.zeros(0, int)).weights @ mixture.table(column).T
    variable = mixture.variable_of[column]
    state = mixture.given(values, np.array([variable]))
    variance = mixture.variances[variable] - (state.explained[:, :, 0] ** 2).sum(axis=0)
    std = np.sqrt(variance.clip(1e-9))  # (cases, components)
    edges = np.r_[-np.inf, _edges(mixture, column), np.inf]
    below = special.ndtr((edges[:, None] - state.means) / std[:, None])  # (cases, edges, components)
    return np.diff(np.einsum("cek,ck->ce", below, state.weights), axis=1)


def _edges(mixture: Components, column: int) -> Floats:
    """Where the bins of a Gaussian column meet, as scores."""
    codes = np.unique(mixture.encoding.pieces[column][1])
    return (codes[1:] + codes[:-1]) / 2


# Draws of a case's unknown columns from a mixture. They are the same each time, whatever the batch.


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
