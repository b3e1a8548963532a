"""Prices on mistakes: the class with the least expected cost, and whether buying still pays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise.arrays import Bools, Floats, Ints
from askwise.data.situation import Situation
from askwise.data.target import Target
from askwise.errors import AskwiseError
from askwise.models.base import Assessment

_FIELD = ("error_costs",)
_FORM = 'Give {true class: {predicted class: cost}}, as in {"yes": {"no": 500}, "no": {"yes": 50}}.'
_RIVALS = 4
_RUN = 4
_OVERLAP = 0.7
_STRENGTHS = np.array([0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.4, 1.9, 2.6, 3.6, 8.0])
_LATTICE = (np.arange(61)[:, None] * np.array([1, 17, 26, 11]) % 61 + 0.5) / 61
_NOISE = special.ndtri(_LATTICE)


def read_error_costs(given: Any, target: Target) -> Floats:
    """A matrix from nested mappings, pairs as keys, a frame, or rows in the order of the classes.

    ``{true class: cost}`` prices every mistake on that class alike.
    """
    count = len(target.labels)
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("index")
    try:
        costs = _from_mapping(given, target) if isinstance(given, Mapping) else np.array(given, dtype=float)
    except AskwiseError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise AskwiseError(f"error_costs must hold numbers. {_FORM}", _FIELD) from None
    if costs.shape != (count, count):
        raise AskwiseError(f"error_costs must cover {count} by {count} classes. {_FORM}", _FIELD)
    for true, predicted in np.argwhere(~((costs >= 0) & (costs < 1e300))):
        raise AskwiseError(
            f"error_costs needs a cost of 0 or more for predicting {target.labels[predicted]!r} "
            f"when the truth is {target.labels[true]!r}. {_FORM}",
            _FIELD,
        )
    return costs


def _from_mapping(given: Mapping[Any, Any], target: Target) -> Floats:
    costs = np.where(np.eye(len(target.labels), dtype=bool), 0.0, np.nan)
    for key, value in given.items():
        label, row = (key[0], {key[1]: value}) if isinstance(key, tuple) and len(key) == 2 else (key, value)
        true = target.class_number(label, _FIELD)
        if isinstance(row, Mapping):
            for predicted, cost in row.items():
                costs[true, target.class_number(predicted, _FIELD)] = float(cost)
        else:
            costs[true] = np.where(np.arange(len(costs)) == true, 0.0, float(row))
    return costs


def least_costly(proba: Floats, costs: Floats) -> Ints:
    return (proba @ costs).argmin(axis=1)


def buying_pays(proba: Floats, costs: Floats, assessment: Assessment, situation: Situation) -> Bools:
    """Whether the best plan, or a run of the best few items, saves more in mistakes than it costs.

    One item seldom changes a decision alone, so judging only the next one would stop too soon.
    """
    rows = np.arange(len(proba))[:, None]
    gain = np.where(situation.affordable, assessment.gain, 0.0)
    best = np.argsort(-situation.per_cost(gain), axis=1, kind="stable")[:, :_RUN]
    run = (gain[rows, best] * _OVERLAP ** np.arange(best.shape[1])).cumsum(axis=1)
    gains = np.c_[assessment.worth * assessment.outlay, run, gain.max(axis=1)]
    largest = situation.price[rows[:, 0], gain.argmax(axis=1)]
    bills = np.c_[assessment.outlay, situation.price[rows, best].cumsum(axis=1), largest]
    parts = [slice(start, start + 256) for start in range(0, len(proba), 256)]
    saved = np.concatenate([_saving(proba[part], costs, gains[part]) for part in parts])
    return np.asarray(((saved > bills) & (bills <= situation.left[:, None] + 1e-9)).any(axis=1))


def _saving(proba: Floats, costs: Floats, gains: Floats) -> Floats:
    """The expected drop in the cost of mistakes from evidence worth `gains` nats.

    The evidence is taken to be Gaussian noise around a mark on the true class, as strong as it must be
    to give those nats. Only the classes with the most at stake are followed.
    """
    rivals = np.argsort(-proba * (costs.max(axis=1) + 1e-12), axis=1, kind="stable")[:, :_RIVALS]
    prior = np.take_along_axis(proba, rivals, axis=1) + 1e-12
    mass = prior.sum(axis=1, keepdims=True)
    prior, count = prior / mass, prior.shape[1]
    strength = _STRENGTHS[:, None, None, None]
    signal = strength * np.eye(count)[:, None, :] + _NOISE[:, :count]
    posterior = prior[:, None, None, None, :] * np.exp(strength * signal - strength**2)
    posterior /= posterior.sum(axis=-1, keepdims=True)

    def drop(after: Floats) -> Floats:
        mean = np.einsum("cstn,ct->cs", after, prior * mass) / len(_NOISE)
        return np.maximum.accumulate(mean[:, :1] - mean, axis=1)

    risk = (posterior.reshape(len(proba), -1, count) @ costs[rivals]).min(axis=-1)
    curves = zip(
        gains,
        drop(special.entr(posterior).sum(axis=-1)),
        drop(risk.reshape(posterior.shape[:-1])),
        strict=True,
    )
    return np.array([np.interp(gain, nats, saved, left=0.0) * (gain > 0) for gain, nats, saved in curves])
