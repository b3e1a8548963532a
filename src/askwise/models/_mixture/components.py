"""A mixture over the columns and the target, and its exact conditioning on any known cells.

In each component the Gaussian columns, with the target if it is a number, are one multivariate normal.
The binned columns are independent of those and of each other. Each component belongs to one class.
Several mixtures are fitted and averaged: they are the members.

Components are always the last axis of an array, in the order (class, member, component of that member).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models._mixture.encoding import Encoding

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
