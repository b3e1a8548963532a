"""Prices on mistakes: the class with the least expected cost, and whether buying still pays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment
from askwise.tasks import Task as Target

_FIELD = ("error_costs",)
_FORM = 'Give {true class: {predicted class: cost}}, as in {"yes": {"no": 500}, "no": {"yes": 50}}.'
_RUN = 8
_FRESH = 0.8
"""Items overlap: each further one in a run is taken to be this much as telling as it looks alone."""
_GOING_ON = 0.6
"""A run can be dropped once the answer is clear: the chance that each further item is paid for."""
_TINY = 1e-12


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
    """Whether the best plan, the most telling item or a run of the best few saves more than it costs.

    One item seldom changes a decision alone, so judging only the next one would stop too soon.
    """
    gain = np.where(situation.affordable, np.maximum(assessment.gain, 0.0), 0.0)
    rows, largest = np.arange(len(proba))[:, None], gain.argmax(axis=1, keepdims=True)
    best = np.argsort(-situation.per_cost(gain), axis=1, kind="stable")[:, :_RUN]
    later, prices = np.arange(best.shape[1]), situation.price[rows, best]
    run = (_separation(proba, gain[rows, best]) * _FRESH**later).cumsum(axis=1)
    run[prices.cumsum(axis=1) > situation.left[:, None] + SLACK] = 0.0
    whole = _separation(proba, np.c_[assessment.worth * assessment.outlay, gain[rows, largest]])
    bills = np.c_[
        assessment.outlay, situation.price[rows, largest], (prices * _GOING_ON**later).cumsum(axis=1)
    ]
    return np.asarray((_saving(proba, costs, np.sqrt(np.c_[whole, run])) > bills).any(axis=1))


def _separation(proba: Floats, gains: Floats) -> Floats:
    """The squared distance d² between classes, in Gaussian evidence that is worth `gains` nats.

    Weak evidence gives d² G / 4 nats, where G is the Gini impurity, and none gives more than the entropy H.
    H (1 - exp(-d² G / 4H)) joins the two. Independent evidence adds up in d².
    """
    entropy = special.entr(proba).sum(axis=1, keepdims=True) + _TINY
    impurity = np.maximum(proba * (1 - proba), 0.0).sum(axis=1, keepdims=True) + _TINY
    return np.asarray(-4 * entropy / impurity * np.log1p(-np.clip(gains / entropy, 0.0, 1 - 1e-6)))


def _saving(proba: Floats, costs: Floats, distances: Floats) -> Floats:
    """The expected drop in the cost of mistakes from Gaussian evidence at each of `distances`.

    Changing to another answer wins W where it is the better one and loses L where it is not. Changing only
    when the evidence favours it saves W Φ(d/2 - k) - L Φ(-d/2 - k), with k = log(L / W) / d. That is summed
    over the answers, up to what knowing the truth would save.
    """
    decided = least_costly(proba, costs)
    wins, losses = np.empty((2, *proba.shape))
    for answer in np.unique(decided):
        cases, change = decided == answer, costs[:, [answer]] - costs
        wins[cases], losses[cases] = (
            proba[cases] @ np.maximum(change, 0),
            proba[cases] @ np.maximum(-change, 0),
        )
    against = np.log(np.maximum(losses, _TINY)) - np.log(np.maximum(wins, _TINY))
    saved = []
    for distance in np.maximum(distances.T[:, :, None], _TINY):
        shift = against / distance
        each = wins * special.ndtr(distance / 2 - shift) - losses * special.ndtr(-distance / 2 - shift)
        saved.append(each.sum(axis=1))
    most = (proba * (costs[:, decided].T - costs.min(axis=1))).sum(axis=1, keepdims=True)
    return np.where(distances > 0, np.minimum(np.transpose(saved), most), 0.0)
