"""Chooses the blend's weights and its calibration on states of the validation rows.

Every choice is the most probable one under a Gaussian prior. So few rows leave it near its default.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from askwise._utils.arrays import Floats, Record
from askwise.models.auto.blend import NO_SHARE, Blend, Curve, sharpened, size_of
from askwise.models.auto.network import Network
from askwise.models.auto.recipe import between, ramp
from askwise.models.auto.strategy import Strategy
from askwise.tasks import Task

_TREE_SHARE = 0.4
_RIVAL_SHARE = 0.4
_SHARE_SPREAD = 0.25
"""The prior standard deviation of a share."""
_SHARPNESS_SPREAD = 0.12
_LEAST_MIXTURE_SHARE = 0.25
_LEAST_SHARE = 0.1
"""A part with less than this changes little, and is left out to keep steps fast."""
_EVIDENCE_OF_A_ROW = 2.0
"""The states of one row are alike, and together count as this many independent ones."""
_LEAST_PROBABILITY = 1e-4
_Z90 = 1.6449
_ROWS_FOR_A_CORRECTION = 150


def stacked(blend: Blend, states: Floats, target: Any, rows: int) -> Blend:
    """`blend` with the shares and the sharpness that suit `states`, which come from `rows` unseen rows."""
    task = blend.network.layout.task
    size = size_of(states)
    ends = [float(size.min()), float(size.max()) + 1e-6]
    from_network = blend.network.mean(states)
    loss_of = _loss_function(task, from_network, target)

    # For each part that the blend has: its output, how ready it is in each state, and its default share.
    parts: dict[str, tuple[Floats, Floats, float]] = {}
    if blend.trees is not None:
        parts["tree_share"] = blend.trees.outputs(states), blend.trees.readiness(states), _TREE_SHARE
    if blend.mixture is not None:
        # The mixture has few parameters, so the smaller the table, the more it is expected to help.
        default = between(0.5, 0.2, ramp(rows, 50, 800))
        parts["mixture_share"] = blend.from_mixture(states), np.ones(len(states)), default
    if blend.rival is not None:
        parts["rival_share"] = blend.from_rival(states), blend.rival_readiness(states), _RIVAL_SHARE

    def pooled(shares: Floats) -> Floats:
        result = from_network.copy()
        for (outputs, readiness, _), curve in zip(parts.values(), shares, strict=True):
            own = result[:, : outputs.shape[1]]
            own += (np.interp(size, ends, curve) * readiness)[:, None] * (outputs - own)
        return result

    defaults = [default for *_, default in parts.values()]
    shares = _most_probable(lambda shares: loss_of(pooled(shares)), defaults, _SHARE_SPREAD, (0.0, 1.0), rows)
    curves: Record = {name: [ends, curve.tolist()] for name, curve in zip(parts, shares, strict=True)}
    blend = replace(blend, **curves)
    if task.is_numeric:
        return blend

    proba = pooled(shares)

    def loss_at(sharpness: Floats) -> float:
        return loss_of(sharpened(task, proba, np.interp(size, ends, sharpness[0])))

    sharpness = _most_probable(loss_at, [1.0], _SHARPNESS_SPREAD, (0.4, 2.0), rows)
    return replace(blend, sharpness=[ends, sharpness[0].tolist()])


def without_idle_parts(strategy: Strategy, states: Floats) -> Strategy:
    """Less the parts that have no say in the ranking, and little in the predictions for `states`."""
    blend = strategy.blend
    of_mixture = np.mean(blend.mixture_share[1])
    if of_mixture < _LEAST_MIXTURE_SHARE and not strategy.mixture_gain_share:
        blend = replace(blend, mixture=None, mixture_share=NO_SHARE)
    if np.mean(blend.tree_share[1]) * (1 - of_mixture) < _LEAST_SHARE:
        blend = replace(blend, trees=None, tree_share=NO_SHARE)
    if blend.rival is not None and strategy.rival_bonus == 1:
        of_rival = np.mean(blend.rival_share[1]) * blend.rival_readiness(states).mean()
        if of_rival < _LEAST_SHARE:
            blend = replace(blend, rival=None, rival_share=NO_SHARE)
    return replace(strategy, blend=blend)


def with_std_corrections(blend: Blend, final: Network, states: Floats, target: Any, rows: int) -> Blend:
    """Scale each target's deviations so that 90% intervals cover 90% of the errors of `blend` on `states`.

    `final` takes the network's place afterwards. It has seen these rows and is surer of itself, so it is
    its deviations that are matched to the errors.
    """
    task = final.layout.task
    errors = np.abs(task.expected_outputs(blend.predict(states)) - task.outputs(target))
    deviations = replace(blend, network=final).predict(states)[:, 1::2]
    points = int(np.clip(rows // _ROWS_FOR_A_CORRECTION, 1, 4))
    corrections: list[Curve] = []
    for error, std in zip(errors.T, deviations.T, strict=True):
        groups = np.array_split(np.argsort(std), points)
        centres = [float(np.log(std[group]).mean()) for group in groups]
        factors = [np.quantile(error[group] / std[group], 0.9) / _Z90 for group in groups]
        corrections.append([centres, np.log(np.array(factors) + 1e-3).tolist()])
    return replace(blend, std_corrections=corrections)


def with_teacher_share(blend: Blend, values: Floats, from_teacher: Floats, target: Any) -> Blend:
    """The teacher's share when all is known. `from_teacher` is its out-of-fold output for `values`."""
    task = blend.network.layout.task
    own = task.expected_outputs(replace(blend, teacher=None).predict(values))

    def loss(share: float) -> float:
        return float(task.robust_loss(own + share * (from_teacher - own), target).mean())

    # The best share is noisy on few rows, so it leans towards one that follows from the two losses alone.
    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.002}).x
    by_losses = (loss(0) ** 2 + 1e-24) / (loss(0) ** 2 + loss(1) ** 2 + 2e-24)
    share = float(best + (by_losses - best) * 100 / (len(values) + 100))
    if not task.is_numeric:
        return replace(blend, teacher_share=share)
    errors = np.abs((own + share * (from_teacher - own))[:, 0] - target)
    return replace(blend, teacher_share=share, teacher_std=float(np.quantile(errors, 0.9) / _Z90 + 1e-6))


def _loss_function(task: Task, from_network: Floats, target: Any) -> Callable[[Floats], float]:
    """The mean negative log-likelihood of pooled outputs, up to a constant."""
    if not task.is_numeric:
        return lambda proba: float(task.loss(proba + _LEAST_PROBABILITY, target).mean())
    # Root mean squared error gains most where it is already small.
    emphasis = (np.exp(from_network[:, 1::2].clip(-20, 5)).mean(axis=1) + 0.01) ** -0.5
    return lambda pooled: float(np.log((task.loss(pooled, target) * emphasis).mean() + 1e-12) / 2)


def _most_probable(
    loss: Callable[[Floats], float],
    defaults: list[float],
    spread: float,
    bounds: tuple[float, float],
    rows: int,
) -> Floats:
    """(settings, 2): the value of each setting where least is known, and where most is."""
    start = np.repeat(defaults, 2)

    def cost(flat: Floats) -> float:
        settings = flat.reshape(-1, 2)
        off_default = (settings.mean(axis=1) - defaults) ** 2
        slope = (settings[:, 1] - settings[:, 0]) ** 2
        return _EVIDENCE_OF_A_ROW * rows * loss(settings) + (off_default + slope).sum() / (2 * spread**2)

    options = {"ftol": 1e-5, "maxiter": 20}
    return optimize.minimize(cost, start, bounds=[bounds] * len(start), options=options).x.reshape(-1, 2)
