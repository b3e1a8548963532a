"""A mixture over the columns and the target, and its exact conditioning on any known cells.

In each component the Gaussian columns, with the target if it is a number, are one multivariate normal.
The binned columns are independent of those and of each other. Each component belongs to one class.
Several mixtures are fitted and averaged: they are the members.

Components are the last axis of the stored arrays, in the order (class, member, component of that member).
The loops are in `kernels.py`.
"""

from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import special

from askwise._utils.arrays import Floats, Ints, Record
from askwise._utils.lazy import lazy
from askwise.models.mixture.encoding import Encoding

if TYPE_CHECKING:
    from askwise.models.mixture.kernels import ByComponent, Cells, Decoding, Parameters

_PANEL_DRAWS = 64
_NUMBERS_AT_ONCE = 1_000_000
_TINY = 1e-30


@cache
def _kernels() -> Any:
    from askwise.models.mixture import kernels

    return kernels


class Conditional(NamedTuple):
    """Some Gaussian variables given a case's known cells, within each component."""

    weights: Floats
    """(cases, components): the posterior probability of each component."""
    means: Floats
    """(cases, components, variables)."""
    covariances: Floats
    """(cases, components, variables, variables)."""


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
    effects: Floats | None = None
    """(bins of all columns, numeric targets): what an answer itself adds to a target, as to a sum score."""

    @property
    def targets(self) -> Ints:
        """The variables that are numeric targets."""
        return np.arange(len(self.encoding.gaussian), len(self.means))

    def table(self, column: int) -> Floats:
        """(bins, components) for a binned column."""
        return self.tables[self.encoding.first_bin[column] : self.encoding.first_bin[column + 1]]

    # Conditioning

    def moments(self, values: Floats) -> Floats:
        """(cases, outputs): the class probabilities, or the targets' means and then their mean squares."""
        cells = self._cells(values)
        if len(values) == 1 or not cells.columns.size:
            return _kernels().moments(self._parameters, cells, False)[:, 0]
        # Cases that know the same columns share a factorisation if they follow each other.
        order = np.lexsort(cells.columns.T[::-1])
        in_order = _kernels().Cells(cells.columns[order], cells.codes[order])
        return _kernels().moments(self._parameters, in_order, False)[order.argsort(), 0]

    def moments_along(self, values: Floats, paths: Ints) -> Floats:
        """(cases, steps, outputs): `moments` after each step of `paths`, which holds columns and then -1."""
        codes = np.take_along_axis(self.encoding.encode(values), paths, axis=1)
        cells = _kernels().Cells(np.ascontiguousarray(paths), np.ascontiguousarray(codes))
        return _kernels().moments(self._parameters, cells, True)

    def given(self, values: Floats, variables: Ints) -> Conditional:
        """The distribution of `variables` given the cells of `values` that are not NaN."""
        arrays = self._parameters, self._by_component, self._cells(values)
        return Conditional(*_kernels().conditional(*arrays, variables))

    def bin_chances(self, values: Floats, column: int, proba: Floats | None = None) -> Floats:
        """(cases, bins) for a `column` that is not known. A Gaussian column has a bin for each of its codes.

        With `proba`, (cases, classes), the components are reweighed so that the classes have those chances.
        """
        is_binned = self.encoding.bins[column] > 0
        variables = self.encoding.variable_of[[] if is_binned else [column]]
        edges = np.r_[-np.inf, self.encoding.code_edges(column), np.inf]
        chances = []
        for rows in batches_of(len(values), len(edges) * self.log_priors.size):
            weights, means, covariances = self.given(values[rows], variables)
            if proba is not None:
                by_class = weights.reshape(len(weights), len(self.log_priors), -1)
                by_class *= (proba[rows] / by_class.sum(axis=2))[:, :, None]
            if is_binned:
                chances.append(weights @ self.table(column).T)
            else:
                below = special.ndtr((edges - means) / np.sqrt(covariances[:, :, 0].clip(1e-9)))
                chances.append(np.diff(np.einsum("cke,ck->ce", below, weights), axis=1))
        return np.concatenate(chances)

    def draw(
        self, values: Floats, columns: Ints, count: int, seed: int = 0, proba: Floats | None = None
    ) -> Floats:
        """(cases, count, columns): draws given `values`, the same in any batch. A known cell keeps its value.

        `proba` is as in `bin_chances`.
        """
        uniforms = quasi_random(count, 1 + 2 * values.shape[1], seed)
        normals = np.ascontiguousarray(special.ndtri(uniforms[:, 1 + 2 * self.encoding.gaussian]))
        chances = np.zeros((len(values), 0)) if proba is None else np.array(proba, float, order="C")
        arrays = self._parameters, self._by_component, self._roots, self._decoding, self._cells(values)
        drawn = _kernels().draws(*arrays, columns, chances, uniforms, normals)
        known = values[:, None, columns]
        np.copyto(drawn, known, where=~np.isnan(known))
        return drawn

    # Gains. For classes a gain is the mutual information I(y; x | known), and for numbers the variance of
    # E[y | x, known], with each target counted by its entry in `target_weights`.

    def column_gains(self, values: Floats, target_weights: Floats) -> Floats:
        """(cases, columns), with 0 for the known ones."""
        arrays = self._parameters, self._by_component, self._cells(values)
        return _kernels().column_gains(*arrays, np.array(target_weights, float))

    def panel_gains(self, values: Floats, columns: Ints, target_weights: Floats) -> Floats:
        """(cases,): the gain of `columns` together, none of which is known, by fixed quasi-random draws."""
        batches = batches_of(len(values), _PANEL_DRAWS * self.log_priors.size * len(columns))
        return np.concatenate([self._panel_gains(values[rows], columns, target_weights) for rows in batches])

    def _panel_gains(self, values: Floats, columns: Ints, target_weights: Floats) -> Floats:
        encoding = self.encoding
        is_gaussian = encoding.bins[columns] == 0
        count = int(is_gaussian.sum())
        variables = np.r_[encoding.variable_of[columns[is_gaussian]], self.targets]
        weights, means, covariances = self.given(values, variables)
        cases = np.arange(len(values))[:, None]
        uniforms = quasi_random(_PANEL_DRAWS, 1 + len(columns))
        # Unlikely components are drawn more often than their due, and weights make up for it.
        proposal = np.sqrt(weights)
        proposal /= proposal.sum(axis=1, keepdims=True)
        source = _pick(proposal[:, None], uniforms[:, 0])

        factor = np.linalg.cholesky(covariances + 1e-7 * np.eye(len(variables)))
        own = factor[:, :, :count, :count]
        noise = special.ndtri(uniforms[:, 1:][:, is_gaussian])
        drawn = means[cases, source, :count] + np.einsum("cdvw,dw->cdv", own[cases, source], noise)
        innovations = (drawn[:, None] - means[:, :, None, :count]) @ np.linalg.inv(own).swapaxes(2, 3)
        log_deviations = np.log(np.einsum("ckvv->ckv", own)).sum(axis=2)
        evidence = -np.einsum("ckdv,ckdv->cdk", innovations, innovations) / 2 - log_deviations[:, None]
        target_means = means[:, :, None, count:] + innovations @ factor[:, :, count:, :count].swapaxes(2, 3)
        for column, uniform in zip(columns[~is_gaussian], uniforms.T[1:][~is_gaussian], strict=True):
            bins = encoding.first_bin[column] + _pick(self.table(column).T[source], uniform)
            evidence += self._parameters.log_tables[bins]
            if self.effects is not None:
                target_means += self._parameters.shifts[bins].transpose(0, 3, 1, 2)

        likelihood = np.exp(evidence - evidence.max(axis=2, keepdims=True))
        joint = likelihood * weights[:, None] / (likelihood @ proposal[:, :, None] + _TINY)
        joint /= joint.sum(axis=(1, 2), keepdims=True) + _TINY
        chances = joint.sum(axis=2)
        if len(self.targets):
            expected = np.einsum("ck,ckt->ct", weights, means[:, :, count:])
            pulls = np.einsum("cdk,ckdt->cdt", joint, target_means - expected[:, None, None])
            return (pulls**2 @ target_weights / (chances + _TINY)).sum(axis=1)
        by_class = joint.reshape(len(cases), _PANEL_DRAWS, len(self.log_priors), -1).sum(axis=3)
        independent = chances[:, :, None] * by_class.sum(axis=1, keepdims=True)
        return special.rel_entr(by_class + _TINY, independent + _TINY).sum(axis=(1, 2)).clip(0)

    # Parts of the mixture

    def first_members(self, count: int) -> "Components":
        """The mixture of fewer members, which is faster."""
        if count >= self.log_priors.shape[1]:
            return self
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

    # The arrays as the kernels read them. Each type of array would be compiled anew, so all get the same.

    def _cells(self, values: Floats) -> "Cells":
        return _kernels().Cells(*_kernels().encode(_doubles(values), *self._encoding_arrays))

    @lazy
    def _encoding_arrays(self) -> tuple[Ints, Floats, Floats, Ints]:
        encoding = self.encoding
        knots, codes = _doubles(encoding.knots), _doubles(encoding.codes)
        return encoding.starts.astype(np.int64), knots, codes, encoding.bins.astype(np.int64)

    @lazy
    def _parameters(self) -> "Parameters":
        encoding = self.encoding
        shifts: Floats = np.zeros((len(self.tables), 0, self.log_priors.size))
        narrowing = shifts
        if self.effects is not None:
            effects, tables = self.effects.T, self.tables.T[:, None]
            offsets = effects - encoding.column_totals(tables * effects)
            shifts, narrowing = offsets.T, encoding.column_totals(tables * offsets**2).T
        arrays = self.means, self.covariances, np.log(self.tables, dtype=float), shifts, narrowing
        return _kernels().Parameters(
            encoding.variable_of,
            encoding.first_bin,
            _doubles(self.log_priors.ravel()),
            len(self.log_priors),
            self.log_priors.shape[1],
            float(self.tempering),
            *map(_doubles, arrays),
            len(self.targets),
        )

    @lazy
    def _by_component(self) -> "ByComponent":
        arrays = self.covariances.T, self.tables.T, self._parameters.shifts.T
        return _kernels().ByComponent(*map(_doubles, arrays))

    @lazy
    def _roots(self) -> Floats:
        columns = len(self.encoding.gaussian)
        covariances = self._by_component.covariances[:, :columns, :columns]
        return _doubles(np.linalg.cholesky(covariances + 1e-7 * np.eye(columns)))

    @lazy
    def _decoding(self) -> "Decoding":
        starts, knots, codes, _ = self._encoding_arrays
        order = np.lexsort((codes, np.arange(len(starts) - 1).repeat(np.diff(starts))))
        return _kernels().Decoding(starts, knots[order], codes[order])

    def to_record(self) -> Record:
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        return record | {"encoding": self.encoding.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        parts: Record = {"encoding": Encoding(**record["encoding"])}
        return cls(**record | parts)


def batches_of(cases: int, numbers_for_each: int) -> list[slice]:
    """Batches whose arrays stay small."""
    size = max(1, _NUMBERS_AT_ONCE // max(1, numbers_for_each))
    return [slice(start, start + size) for start in range(0, max(cases, 1), size)]


def _doubles(array: Floats) -> Floats:
    return np.array(array, np.float64, order="C")


def _pick(chances: Floats, uniform: Floats) -> Ints:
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
