"""The cases that a protocol is grown on: real and simulated ones, labelled with the model's help."""

import math
from dataclasses import dataclass

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.export.recorded import bought_in, followed
from askwise.policy.options import Policy
from askwise.schema.cases import Cases
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_MOST_ROWS = 20_000
_MOST_REPLAYED = 2000
_ENOUGH_ROWS = 8000
"""At full effort, simulated cases make a table up to this many rows."""
_VARIANTS = 8
"""How many simulated cases come from one real case at a time."""
_CASES_PER_SEED = 16
"""The simulator gives all cases of one call the same random numbers, so it is called for a few at a time."""
_REDRAWN = 0.5
"""A simulated case is a real one with this share of its cells drawn anew."""
_SIMULATED_WEIGHT = 0.5
"""What a simulated case counts for, where a real one counts 1."""
_OUTCOME_SHARE = 0.5
"""The share of a real case's label that is its outcome. The rest is the model's prediction."""


@dataclass(frozen=True)
class Sample:
    """The real rows come first."""

    task: Task
    values: Floats
    """(rows, columns): NaN wherever a replay could not have the value."""
    obtainable: Bools
    """(rows, items)."""
    outputs: Floats
    """(rows, outputs): the soft label, as class probabilities or standardised numbers."""
    noise: Floats
    """(rows, outputs): for numbers, the variance of the outcome around its soft label."""
    surprise: Floats
    """(rows, outputs): the outcome less the soft label, or NaN for a simulated case."""
    weights: Floats
    """(rows,), adding up to 1."""
    size: float
    """The number of real cases, or fewer where their weights differ."""
    choices: Bools
    """(first rows, items): what the model's policy bought."""
    model_cost: float
    """The mean bill of the model's policy."""
    model_uncertainty: float
    """Its mean entropy or variance where it stops."""

    @property
    def real_share(self) -> float:
        """The part of the weight that the real cases have."""
        return float(self.weights @ ~np.isnan(self.surprise[:, 0]))


def sample_of(fitted: Fitted, data: LabelledCases, policy: Policy, simulate: bool) -> Sample:
    data = data.at_most(_MOST_ROWS)
    cases = data.data
    weights = data.relative_weights
    shortfall = _ENOUGH_ROWS * min(1.0, fitted.settings["effort"]) - len(data)
    if simulate and fitted.simulator is not None and shortfall > 0:
        originals = np.arange(math.ceil(shortfall / _VARIANTS)) % len(data)
        cases = Cases.joined([cases, _simulated(fitted, cases, originals)])
        weights = np.r_[weights, _SIMULATED_WEIGHT * weights[originals].repeat(_VARIANTS)]
    outputs, noise = _soft_labels(fitted, cases.values, data)
    surprise = np.full(outputs.shape, np.nan)
    surprise[: len(data)] = fitted.task.outputs(data.target) - outputs[: len(data)]

    replayed = min(len(cases), _MOST_REPLAYED, 4 * fitted.advisor.model.batch)
    outcome = followed(fitted, cases[:replayed], policy)
    uncertainty = fitted.task.uncertainty(outcome.prediction)
    obtainable = _obtainable(policy.catalog, cases)
    return Sample(
        task=fitted.task,
        values=np.where(policy.catalog.columns_of(obtainable), cases.values, np.nan),
        obtainable=obtainable,
        outputs=outputs,
        noise=noise,
        surprise=surprise,
        weights=weights / weights.sum(),
        size=data.relative_weights.sum() ** 2 / (data.relative_weights**2).sum(),
        choices=bought_in(outcome),
        model_cost=float(np.average(outcome.cost, weights=weights[:replayed])),
        model_uncertainty=float(np.average(uncertainty, weights=weights[:replayed])),
    )


def _soft_labels(fitted: Fitted, values: Floats, real: LabelledCases) -> tuple[Floats, Floats]:
    """The mean and variance of a mixture: a real case's outcome, and the prediction from all of its cells."""
    task = fitted.task
    model = fitted.advisor.model
    batches = np.split(values, range(model.batch, len(values), model.batch))
    predictions = [task.constrain(model.predict(batch), batch) for batch in batches]
    prediction = np.concatenate(predictions, dtype=float)

    mean = task.expected_outputs(prediction).copy()
    residual = task.outputs(real.target) - mean[: len(real)]
    mean[: len(real)] += _OUTCOME_SHARE * residual
    if not task.is_numeric:
        return mean, np.zeros(mean.shape)
    variance = prediction[:, 1::2] ** 2
    variance[: len(real)] += _OUTCOME_SHARE * residual**2
    variance[: len(real)] *= 1 - _OUTCOME_SHARE
    return mean, variance


def _simulated(fitted: Fitted, cases: Cases, originals: Ints) -> Cases:
    """`_VARIANTS` variants of each of the rows `originals`, with the same empty cells."""
    simulator = fitted.simulator
    assert simulator is not None
    values = cases.values[originals]
    rng = np.random.default_rng(fitted.settings["seed"])
    kept = np.where(rng.random(values.shape) < _REDRAWN, np.nan, values)
    batches = np.array_split(kept, math.ceil(len(kept) / _CASES_PER_SEED))
    drawn = np.concatenate([simulator.draw(batch, _VARIANTS, seed) for seed, batch in enumerate(batches)])
    drawn = np.where(np.isnan(values[:, None]), np.nan, drawn)
    return Cases(drawn.reshape(-1, values.shape[1]), cases.answered[originals].repeat(_VARIANTS, axis=0))


def _obtainable(catalog: Catalog, cases: Cases) -> Bools:
    """(cases, items): recorded, with a condition that holds and prerequisites that are obtainable too."""
    items = catalog.touched(cases.answered)
    while catalog.has_prerequisites:
        values = np.where(catalog.columns_of(items), cases.values, np.nan)
        fewer = items & ~catalog.waiting_on(~items) & catalog.conditions.hold(values)
        if np.array_equal(fewer, items):
            break
        items = fewer
    return items
