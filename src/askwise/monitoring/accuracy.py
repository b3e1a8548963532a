"""How often the model was wrong, beside how often it expected to be."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from askwise.monitoring.alarms import Finding, share_variance
from askwise.monitoring.log import Log
from askwise.policy.thresholds import decide

_INTERVAL = 0.9
_TOLERANCE = 0.02
_RELATIVE_TOLERANCE = 0.3
"""Probabilities are not perfectly calibrated even on cases like those of training."""
_VALIDATION_SHARE = 1 / 6
"""Of the training rows, those on which a model learns how sure to be."""
_ROUNDING = 1e-6


def findings(log: Log) -> Iterator[Finding]:
    """One for each target. A number counts as wrong where it falls outside the model's 90% interval."""
    if not len(log.labelled):
        return
    task = log.fitted.task
    blocks = task.split(log.labelled_outcome.prediction)
    for part, prediction, truth in zip(task.parts, blocks, task.split_target(log.truth), strict=True):
        if task.is_numeric:
            mean, std = prediction.T
            wrong = np.abs(truth - mean) > special.ndtri((1 + _INTERVAL) / 2) * std + _ROUNDING
            expected = 1 - _INTERVAL
            measure = f"the share outside the {_INTERVAL:.0%} interval"
        else:
            predicted = decide(prediction, log.policy)
            wrong = predicted != truth
            expected = float(1 - prediction[np.arange(len(truth)), predicted].mean())
            measure = "the share of wrong predictions"
        observed = float(wrong.mean())
        tolerance = _TOLERANCE + _RELATIVE_TOLERANCE * expected
        yield Finding(
            kind="error",
            item=part.name,
            measure=measure,
            observed=observed,
            expected=expected,
            tolerance=tolerance,
            variance=share_variance(observed, expected + tolerance),
            cases=len(truth),
            training_cases=_VALIDATION_SHARE * log.fitted.settings["rows"],
            above=f"The model is wrong about {part.name!r} more often than it should be",
        )
