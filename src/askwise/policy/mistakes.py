"""With prices on mistakes: the class with the least expected cost, and whether buying still pays.

`proba` is (cases, classes), and `costs` is (true class, predicted class).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment
from askwise.tasks import Task

# The prices that a user puts on mistakes, as a matrix of (true class, predicted class).

_FIELD = ("error_costs",)
_FORM = 'Give {true class: {predicted class: cost}}, as in {"yes": {"no": 500}, "no": {"yes": 50}}.'
_LARGEST = 1e300


def read_error_costs(given: Any, task: Task) -> Floats:
    """A matrix from nested mappings, pairs as keys, a frame, or rows in the order of the classes.

    ``{true class: cost}`` prices every mistake on that class alike.
    """
    count = task.class_count
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("index")
    try:
        costs = _from_mapping(given, task) if isinstance(given, Mapping) else np.array(given, dtype=float)
    except AskwiseError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise AskwiseError(f"error_costs must hold numbers. {_FORM}", _FIELD) from None
    if costs.shape != (count, count):
        raise AskwiseError(f"error_costs must cover {count} by {count} classes. {_FORM}", _FIELD)
    is_valid = (costs >= 0) & (costs < _LARGEST)
    if not is_valid.all():
        true, predicted = np.argwhere(~is_valid)[0]
        raise AskwiseError(
            f"error_costs needs a cost of 0 or more for predicting {task.labels[predicted]!r} "
            f"when the truth is {task.labels[true]!r}. {_FORM}",
            _FIELD,
        )
    return costs


def _from_mapping(given: Mapping[Any, Any], task: Task) -> Floats:
    """A right answer costs nothing unless it is priced. A mistake that is not priced is NaN."""
    costs = np.full((task.class_count, task.class_count), np.nan)
    np.fill_diagonal(costs, 0.0)
    for key, value in given.items():
        is_pair = isinstance(key, tuple) and len(key) == 2
        true = task.class_number(key[0] if is_pair else key, _FIELD)
        row = {key[1]: value} if is_pair else value
        if isinstance(row, Mapping):
            for predicted, cost in row.items():
                costs[true, task.class_number(predicted, _FIELD)] = float(cost)
        else:
            costs[true] = float(row)
            costs[true, true] = 0.0
    return costs


# With prices on mistakes: the class with the least expected cost, and whether buying still pays.

_LONGEST_RUN = 8
_OVERLAP_DISCOUNT = 0.8
"""Items overlap, so each further item of a run counts this share of what the one before would count."""
_CHANCE_OF_GOING_ON = 0.6
"""A run can be dropped once the answer is clear. This is the chance that each further item is paid for."""
_RIVALS = 4
"""Of many classes, only this many beside the likeliest are taken to have a chance."""
_TINY = 1e-12


def least_costly(proba: Floats, costs: Floats) -> Ints:
    return (proba @ costs).argmin(axis=1)


def buying_pays(proba: Floats, costs: Floats, assessment: Assessment, situation: Situation) -> Bools:
    """(cases,): whether some purchase is expected to save more in mistakes than it costs.

    One item seldom changes a decision alone, so judging only the next one would stop too soon. The purchases
    that are tried are the method's best plan, the item with the largest gain, and runs of the best few items.
    """
    cases = np.arange(len(proba))[:, None]
    gain = np.where(situation.affordable, np.maximum(assessment.gain, 0.0), 0.0)
    largest = gain.argmax(axis=1, keepdims=True)
    single_gains = np.c_[assessment.worth * assessment.outlay, gain[cases, largest]]
    single_bills = np.c_[assessment.outlay, situation.price[cases, largest]]
    run_separations, run_bills = _runs(proba, gain, situation)
    separations = np.c_[_separation(proba, single_gains), run_separations]
    savings = _saving(proba, costs, np.sqrt(separations))
    return np.asarray((savings > np.c_[single_bills, run_bills]).any(axis=1))


def errors_saved(proba: Floats, share_of_entropy: Floats, lengths: Ints) -> Floats:
    """(..., lengths): the expected drop in errors from runs of like purchases, where all mistakes cost 1.

    One purchase removes `share_of_entropy`. The formulas are those of `_separation` and `_saving`.
    """
    entropy = special.entr(proba).sum(axis=-1)
    impurity = (proba * (1 - proba)).sum(axis=-1)
    separation = -4 * entropy / (impurity + _TINY) * np.log1p(-np.clip(share_of_entropy, 0.0, 1 - 1e-6))
    distance = np.sqrt(np.maximum(separation, _TINY)[..., None, None] * lengths)
    likeliest = np.sort(proba, axis=-1)[..., -1 - _RIVALS :, None] + _TINY
    top = likeliest[..., -1:, :]
    rivals = likeliest[..., :-1, :]
    shift = np.log(top / rivals) / distance
    saved = rivals * special.ndtr(distance / 2 - shift) - top * special.ndtr(-distance / 2 - shift)
    return np.clip(saved.sum(axis=-2), 0.0, np.maximum(1 - top[..., 0, :], 0.0))


def _runs(proba: Floats, gain: Floats, situation: Situation) -> tuple[Floats, Floats]:
    """The separation and the expected bill of the best one, two, ... items. Both are (cases, lengths)."""
    cases = np.arange(len(proba))[:, None]
    best = np.argsort(-situation.per_cost(gain), axis=1, kind="stable")[:, :_LONGEST_RUN]
    place = np.arange(best.shape[1])
    prices = situation.price[cases, best]
    separations = (_separation(proba, gain[cases, best]) * _OVERLAP_DISCOUNT**place).cumsum(axis=1)
    separations[prices.cumsum(axis=1) > situation.limit[:, None]] = 0.0
    return separations, (prices * _CHANCE_OF_GOING_ON**place).cumsum(axis=1)


def _separation(proba: Floats, gains: Floats) -> Floats:
    """The squared distance d² between classes, in Gaussian evidence that is worth `gains` nats.

    Weak evidence gives d² G / 4 nats, where G is the Gini impurity, and none gives more than the entropy H.
    The curve gain = H (1 - exp(-d² G / 4H)) joins the two. Independent evidence adds up in d².
    """
    entropy = special.entr(proba).sum(axis=1, keepdims=True) + _TINY
    impurity = np.maximum(proba * (1 - proba), 0.0).sum(axis=1, keepdims=True) + _TINY
    share_of_entropy = np.clip(gains / entropy, 0.0, 1 - 1e-6)
    return np.asarray(-4 * entropy / impurity * np.log1p(-share_of_entropy))


def _saving(proba: Floats, costs: Floats, distances: Floats) -> Floats:
    """(cases, purchases): the expected drop in the cost of mistakes from Gaussian evidence at `distances`.

    Changing to another answer wins W where it is the better one and loses L where it is not. Changing only
    when the evidence favours it saves W Φ(d/2 - k) - L Φ(-d/2 - k), with k = log(L / W) / d. That is summed
    over the answers, up to what knowing the truth would save.
    """
    decided = least_costly(proba, costs)
    wins = np.empty(proba.shape)
    losses = np.empty(proba.shape)
    for answer in np.unique(decided):
        cases = decided == answer
        change = costs[:, [answer]] - costs
        wins[cases] = proba[cases] @ np.maximum(change, 0)
        losses[cases] = proba[cases] @ np.maximum(-change, 0)
    log_odds_against = np.log(np.maximum(losses, _TINY)) - np.log(np.maximum(wins, _TINY))

    savings = np.empty(distances.shape)
    for purchase in range(distances.shape[1]):
        distance = np.maximum(distances[:, [purchase]], _TINY)
        shift = log_odds_against / distance
        won = wins * special.ndtr(distance / 2 - shift)
        lost = losses * special.ndtr(-distance / 2 - shift)
        savings[:, purchase] = (won - lost).sum(axis=1)

    regret = costs[:, decided].T - costs.min(axis=1)
    with_the_truth = (proba * regret).sum(axis=1, keepdims=True)
    return np.where(distances > 0, np.minimum(savings, with_the_truth), 0.0)
