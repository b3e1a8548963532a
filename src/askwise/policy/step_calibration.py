"""Confidence calibrated at each time step: scaling, then ten bins (Kumar et al. 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from askwise._utils.arrays import Floats, Ints, Record

_BINS = 10
_ENOUGH = 1500
"""Neighbouring steps are pooled until a step has about this many predictions."""
_PRIOR_ROWS = 100
"""A bin moves from its mean confidence to its accuracy as its rows come to outnumber these."""


@dataclass(frozen=True)
class StepCalibration:
    sharpness: Floats
    """(steps + 1,): the inverse temperature."""
    confidence: Floats
    accuracy: Floats
    """Both (steps + 1, bins + 2): the knots of the map from scaled confidence to accuracy."""

    @classmethod
    def fit(cls, proba: Floats, target: Ints) -> "StepCalibration":
        """`proba` is (steps + 1, cases, classes), for cases that the model has not seen."""
        neighbours = min(2, _ENOUGH // len(target) // 2)
        unchanged = np.linspace(0, 1, _BINS + 2)
        fits: list[tuple[float, Floats, Floats]] = [(1.0, unchanged, unchanged)]
        for step in range(1, len(proba)):
            pool = proba[max(1, step - neighbours) : step + neighbours + 1]
            fits.append(_fit_step(np.concatenate(list(pool)), np.tile(target, len(pool))))
        return cls(*map(np.array, zip(*fits, strict=True)))

    def apply(self, proba: Floats, steps: Ints) -> Floats:
        """The top class gets its calibrated confidence, and the others share the rest as they did."""
        scaled = _scaled(proba, self.sharpness[steps, None])
        top = (np.arange(len(proba)), scaled.argmax(axis=1))
        confidence = scaled[top]
        for step in np.unique(steps):
            here = steps == step
            confidence[here] = np.interp(confidence[here], self.confidence[step], self.accuracy[step])
        scaled[top] = 0.0
        shares = scaled / np.maximum(scaled.sum(axis=1, keepdims=True), 1e-300)
        # The top class must stay on top when its confidence is lowered.
        runner_up = shares.max(axis=1)
        confidence = np.maximum(confidence, 1e-9 + runner_up / (1 + runner_up))
        calibrated = shares * (1 - confidence[:, None])
        calibrated[top] = confidence
        return calibrated

    def to_record(self) -> Record:
        return dict(vars(self))


def _scaled(proba: Floats, sharpness: float | Floats) -> Floats:
    return special.softmax(sharpness * np.log(proba.clip(1e-12)), axis=1)


def _fit_step(proba: Floats, target: Ints) -> tuple[float, Floats, Floats]:
    """The sharpness with the least log loss, and the knots of a rising map through bins of equal size."""

    def log_loss(sharpness: float) -> float:
        of_truth = _scaled(proba, sharpness)[np.arange(len(target)), target]
        return -np.log(of_truth.clip(1e-6)).mean()

    sharpness = optimize.minimize_scalar(log_loss, bounds=(0.25, 3.0), options={"xatol": 0.01}).x
    scaled = _scaled(proba, sharpness)
    confidence = scaled.max(axis=1)
    is_right = scaled.argmax(axis=1) == target
    ranked = np.argsort(confidence, kind="stable").repeat(_BINS if len(target) < _BINS else 1)
    bins = np.array_split(ranked, _BINS)
    centres = np.array([confidence[rows].mean() for rows in bins])
    accuracy = np.array([is_right[rows].mean() for rows in bins])
    trust = len(target) / (len(target) + _BINS * _PRIOR_ROWS)
    shrunk = centres + (accuracy - centres) * trust
    return sharpness, np.r_[0, centres, 1], np.r_[0, optimize.isotonic_regression(shrunk).x, 1]
