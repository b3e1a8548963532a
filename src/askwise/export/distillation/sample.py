"""The cases that a protocol is grown on: real and simulated ones, labelled with the model's help."""

import math
from dataclasses import dataclass, replace

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Bools, Floats, Ints
from askwise.policy.options import Policy
from askwise.policy.replay import Outcome, replay
from askwise.schema.cases import Cases
from askwise.tasks import Task
from askwise.tasks.labelled import LabelledCases

_MOST_ROWS = 20_000
_MOST_REPLAYED = 2000
_MOST_HORIZONS = 3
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
    real: LabelledCases
    origins: Ints
    """(rows,): the real case that each row is, or is a variant of."""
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
    """The mean bill of the model's policy, or the one that it aims at."""
    model_prediction: Floats
    """(first rows, width): its prediction where it stops."""

    @property
    def model_uncertainty(self) -> float:
        """The mean entropy or variance of `model_prediction`."""
        uncertainty = self.task.uncertainty(self.model_prediction)
        return float(np.average(uncertainty, weights=self.weights[: len(uncertainty)]))

    @property
    def real_share(self) -> float:
        """The part of the weight that the real cases have."""
        return float(self.weights[: len(self.real)].sum())


def sample_of(fitted: Fitted, data: LabelledCases, policy: Policy) -> Sample:
    data = data.at_most(_MOST_ROWS)
    cases = data.data
    origins = np.arange(len(data))
    shortfall = _ENOUGH_ROWS * min(1.0, fitted.settings["effort"]) - len(data)
    if fitted.simulator is not None and shortfall > 0:
        originals = np.arange(math.ceil(shortfall / _VARIANTS)) % len(data)
        cases = Cases.joined([cases, _simulated(fitted, cases, originals)])
        origins = np.r_[origins, originals.repeat(_VARIANTS)]
    weights = data.relative_weights[origins]
    weights[len(data) :] *= _SIMULATED_WEIGHT
    outputs, noise = _soft_labels(fitted, cases.values, data)
    surprise = np.full(outputs.shape, np.nan)
    surprise[: len(data)] = fitted.task.outputs(data.target) - outputs[: len(data)]

    replayed = min(len(cases), _MOST_REPLAYED, 4 * fitted.advisor.model.batch)
    outcome = followed(fitted, cases[:replayed], policy)
    obtainable = _obtainable(policy, cases)
    return Sample(
        task=fitted.task,
        real=data,
        origins=origins,
        values=np.where(policy.catalog.columns_of(obtainable), cases.values, np.nan),
        obtainable=obtainable,
        outputs=outputs,
        noise=noise,
        surprise=surprise,
        weights=weights / weights.sum(),
        size=data.relative_weights.sum() ** 2 / (data.relative_weights**2).sum(),
        choices=outcome.bought,
        model_cost=policy.mean_cost or float(np.average(outcome.cost, weights=weights[:replayed])),
        model_prediction=outcome.prediction,
    )


def followed(fitted: Fitted, cases: Cases, policy: Policy) -> Outcome:
    """Replay `policy`. A model with no budget and very many items gets one, to keep the replay short."""
    catalog = policy.catalog
    most_items = _MOST_HORIZONS * fitted.layout.horizon
    if math.isinf(policy.budget) and len(catalog) > most_items and not fitted.advisor.model.is_protocol:
        first_prices = catalog.prices(np.zeros((1, len(catalog)), bool))
        policy = replace(policy, budget=most_items * catalog.typical_cost + first_prices.max())
    return replay(fitted.advisor, [cases], policy)


def _soft_labels(fitted: Fitted, values: Floats, real: LabelledCases) -> tuple[Floats, Floats]:
    """The mean and variance of a mixture: a real case's outcome, and the prediction from all of its cells.

    An approved model's own answer takes the place of the prediction.
    """
    task = fitted.task
    model = fitted.advisor.model
    batches = np.split(values, range(model.batch, len(values), model.batch))
    predictions = [task.constrain(model.predict(batch), batch) for batch in batches]
    prediction = np.concatenate(predictions, dtype=float)

    mean = task.expected_outputs(prediction).copy()
    if (approved := fitted.advisor.approved) is not None:
        rows = approved.can_answer(values)
        prediction[rows] = approved.predict(values[rows])
        mean[rows] = task.outputs(task.decide(prediction[rows]))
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


def _obtainable(policy: Policy, cases: Cases) -> Bools:
    """(cases, items): recorded, with a condition that holds and prerequisites that are obtainable too."""
    catalog = policy.catalog
    items = catalog.touched(cases.answered) & ~policy.closed
    while catalog.has_prerequisites:
        values = np.where(catalog.columns_of(items), cases.values, np.nan)
        fewer = items & ~catalog.waiting_on(~items) & catalog.conditions.hold(values)
        if np.array_equal(fewer, items):
            break
        items = fewer
    return items
