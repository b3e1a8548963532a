"""Latent traits with graded answers: the prior that suits a bank of questions.

A few standard normal traits θ explain the answers, by the generalised partial credit model (Muraki 1992):

    P(column j is in its bin b | θ)  ∝  exp(b · loadings[j] · θ + intercept[j, b])

The traits are integrated over fixed quasi-random points, and each point becomes a component whose columns
are all binned. A numeric target is the sum of an effect for each answer and a remainder that depends on the
point. So the known answers count in full, as they do in a questionnaire's score.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special, stats

from askwise._utils.arrays import Floats, Ints
from askwise.models.mixture.components import Components
from askwise.models.mixture.estimation import EncodedRows, Hyperparameters

_MOST_ROWS = 4000
_MOST_COMPONENTS = 512
_EM_ROUNDS = 6
_STEPS_IN_A_ROUND = 10
_PRIOR_SPREAD = 2.0
"""The prior standard deviation of a loading. That of an intercept is three times as large."""
_ROWS_FOR_A_POINT = 10.0
"""What a point says about the target is shrunk towards its neighbours, as if by this many rows."""
_ROWS_FOR_SMOOTHING = 10.0
"""The graded model counts against a point's own frequencies as this many rows, times `smoothing`."""


@dataclass(frozen=True)
class Traits:
    """The fitted model of the answers."""

    rows: Ints
    points: Floats
    """(points, traits)."""
    tables: Floats
    """(points, bins of all columns)."""
    shares: Floats
    """(rows, points): each row's posterior, times its weight."""

    @classmethod
    def fit(cls, data: EncodedRows, rows: Ints, chosen: Hyperparameters, rng: np.random.Generator) -> Self:
        """By expectation-maximisation from the principal components. `data` is in the style "binned"."""
        encoding = data.encoding
        rows = rng.permutation(rows)[:_MOST_ROWS]
        indicators = data.indicators[rows].toarray()
        weights = data.weights[rows, None].astype(np.float32)
        emphasis = np.minimum(data.relevance[-indicators.shape[1] :] ** chosen.focus, 1.0)
        count = max(16, min(32 * 2**chosen.traits, _MOST_COMPONENTS // data.class_count))
        sobol = stats.qmc.Sobol(chosen.traits, seed=rng).random_base2(int(np.log2(count)))
        points = special.ndtri(sobol.clip(1e-4, 1 - 1e-4))
        grades = _grades(data)
        starts = encoding.first_bin[:-1]

        def log_tables(parameters: Floats) -> Floats:
            loadings = parameters[len(grades) :].reshape(chosen.traits, -1)
            logits = (points @ loadings).repeat(encoding.bins, axis=1) * grades + parameters[: len(grades)]
            logits -= np.maximum.reduceat(logits, starts, axis=1).repeat(encoding.bins, axis=1)
            return logits - np.log(encoding.column_totals(np.exp(logits)))

        spreads = _PRIOR_SPREAD * np.r_[np.full(len(grades), 3.0), np.ones(chosen.traits * len(starts))]

        def loss(parameters: Floats, counts: Floats, totals: Floats) -> tuple[float, Floats]:
            logs = log_tables(parameters)
            errors = totals * np.exp(logs) - counts
            of_loadings = points.T @ np.add.reduceat(errors * grades, starts, axis=1)
            gradient = np.r_[errors.sum(axis=0), of_loadings.ravel()] + parameters / spreads**2
            return ((parameters / spreads) ** 2).sum() / 2 - (counts * logs).sum(), gradient

        parameters = np.r_[np.log(indicators.mean(axis=0) + 1e-3), np.zeros(chosen.traits * len(starts))]
        scores = _principal_scores(
            np.add.reduceat(indicators * grades * emphasis**0.5, starts, axis=1), chosen.traits
        )
        evidence = 4 * (scores @ points.T - (points**2).sum(axis=1) / 2)
        for _ in range(_EM_ROUNDS):
            shares = _posterior(evidence) * weights
            counts = (shares.T @ indicators).astype(float)
            arguments = counts, encoding.column_totals(counts)
            options = {"maxiter": _STEPS_IN_A_ROUND}
            parameters = optimize.minimize(loss, parameters, arguments, "L-BFGS-B", True, options=options).x
            logs = log_tables(parameters)
            evidence = indicators @ (logs * emphasis).T.astype(np.float32) + np.log(shares.sum(axis=0) + 1)
        return cls(rows, points, np.exp(logs), _posterior(evidence) * weights)

    def components(self, data: EncodedRows, chosen: Hyperparameters) -> Components:
        encoding = data.encoding
        indicators = data.indicators[self.rows]
        tables = (indicators.T @ self.shares).T + _ROWS_FOR_SMOOTHING * chosen.smoothing * self.tables + 1e-6
        tables /= encoding.column_totals(tables)
        counts = self.shares.sum(axis=0) + 0.1 * len(self.rows) / len(self.points)
        of_class = self._smoothed(np.eye(data.class_count)[data.classes[self.rows]])
        log_priors = np.log(counts * (of_class.T + 1e-4))[:, None]

        targets = data.scores[self.rows]
        means, variances, effects = np.zeros((log_priors.size, 0)), np.zeros((log_priors.size, 0)), None
        if targets.shape[1]:
            effects, remainders = self._effects(data, tables)
            of_points = self._smoothed(remainders)
            unexplained = (remainders - self.shares @ of_points / self.shares.sum(axis=1)[:, None]).var(
                axis=0
            )
            means = tables @ effects + of_points
            by_column = np.add.reduceat(tables[:, :, None] * effects, encoding.first_bin[:-1], axis=1)
            variances = tables @ effects**2 - (by_column**2).sum(axis=1) + unexplained + 1e-4
        covariances = variances[:, :, None] * np.eye(variances.shape[1])
        return Components(
            encoding,
            log_priors,
            means=means.T,
            covariances=covariances.T,
            tables=np.tile(tables.T, data.class_count).astype(np.float32),
            tempering=chosen.tempering,
            effects=effects,
        )

    def _effects(self, data: EncodedRows, tables: Floats) -> tuple[Floats, Floats]:
        """(bins, targets) by ridge regression on the grades, and what they leave of each row's targets."""
        from sklearn.linear_model import RidgeCV

        grades, starts = _grades(data), data.encoding.first_bin[:-1]
        indicators = data.indicators[self.rows].toarray()
        expected = (
            self.shares @ np.add.reduceat(tables * grades, starts, axis=1) / self.shares.sum(axis=1)[:, None]
        )
        is_known = np.add.reduceat(indicators, starts, axis=1) > 0
        answers = np.where(is_known, np.add.reduceat(indicators * grades, starts, axis=1), expected)
        targets = data.scores[self.rows]
        ridge = RidgeCV(np.logspace(-2, 4, 7), alpha_per_target=True).fit(
            answers, targets, data.weights[self.rows]
        )
        slopes = ridge.coef_.reshape(targets.shape[1], -1).T
        return slopes.repeat(data.encoding.bins, axis=0) * grades[:, None], targets - answers @ slopes

    def _smoothed(self, outputs: Floats) -> Floats:
        """(points, outputs): the mean of the rows' `outputs` at each point, shrunk towards those nearby."""
        sums, counts = self.shares.T @ outputs, self.shares.sum(axis=0)[:, None]
        distances = ((self.points[:, None] - self.points) ** 2).sum(axis=2)
        nearness = np.exp(-distances / (0.1 * self.points.shape[1]))
        nearby = (nearness @ sums + outputs.mean(axis=0) / 10) / (nearness @ counts + 1 / 10)
        return (sums + _ROWS_FOR_A_POINT * nearby) / (counts + _ROWS_FOR_A_POINT)


def _grades(data: EncodedRows) -> Floats:
    """(bins of all columns,): each bin's number, standardised within its column."""
    encoding = data.encoding
    numbers = np.arange(encoding.first_bin[-1]) - encoding.first_bin[:-1].repeat(encoding.bins)
    frequencies = data.indicators.sum(axis=0) + 1e-3
    frequencies /= encoding.column_totals(frequencies)
    centred = numbers - encoding.column_totals(frequencies * numbers)
    return centred / np.sqrt(encoding.column_totals(frequencies * centred**2) + 0.05)


def _principal_scores(table: Floats, count: int) -> Floats:
    """(rows, count), each with variance 1."""
    vectors = np.linalg.eigh(table.T @ table).eigenvectors[:, ::-1][:, :count]
    scores = table @ vectors
    return scores / (scores.std(axis=0) + 1e-9)


def _posterior(evidence: Floats) -> Floats:
    """The softmax over the points. Its floor keeps out numbers so small that processors are slow on them."""
    shares = np.exp(np.maximum(evidence - evidence.max(axis=1, keepdims=True), -30), dtype=np.float32)
    return shares / shares.sum(axis=1, keepdims=True)
