"""The prices that a user puts on mistakes, and what buying is expected to save of them.

`costs` is (true class, predicted class), and a case's stake multiplies it. Methods give gains in nats. To
turn those into money, an item is taken to give Gaussian evidence that is worth as many nats.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import SLACK, Situation
from askwise.errors import AskwiseError
from askwise.models.base import Assessment
from askwise.tasks import Task

_FIELD = ("error_costs",)
_FORM = 'Give {true class: {predicted class: cost}}, as in {"yes": {"no": 500}, "no": {"yes": 50}}.'
_LARGEST = 1e300
_LONGEST_RUN = 8
_OVERLAP_DISCOUNT = 0.8
"""Items overlap, so each further item of a run counts this share of what the one before would count."""
_CHANCE_OF_GOING_ON = 0.6
"""A run can be dropped once the answer is clear. This is the chance that each further item is paid for."""
_RIVALS = 4
"""Of many classes, only this many beside the present answer are taken to have a chance."""
_TINY = 1e-12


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


def read_stake(given: Any) -> float | str:
    """A number, which the command line gives as text, or the name of a column."""
    if isinstance(given, str):
        try:
            given = float(given)
        except ValueError:
            return str(given)
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < _LARGEST:
        raise AskwiseError(
            f"stake must be a number of 0 or more, or the name of a column, not {given!r:.40}.", ("stake",)
        )
    return float(given)


def least_costly(proba: Floats, costs: Floats) -> Ints:
    return (proba @ costs).argmin(axis=1)


def money_saved(
    proba: Floats, costs: Floats, stakes: Floats, assessment: Assessment, situation: Situation
) -> tuple[Floats, Bools]:
    """Each item's score in money, (cases, items), and whether any purchase pays, (cases,).

    One item seldom changes a decision alone, so judging it alone would stop too soon. It is judged as the
    start of a run with the best few others, and the method's own best plan counts as a run too. Where a run
    pays, the score is the item's share of the saving for each unit of its price. Elsewhere it is below 0.
    """
    cases = np.arange(len(proba))[:, None]
    gain = np.where(situation.affordable, np.maximum(assessment.gain, 0.0), 0.0)
    rate = np.where(situation.affordable, situation.per_cost(gain), -1.0)
    best = np.argsort(-rate, axis=1, kind="stable")[:, :_LONGEST_RUN]
    leader = np.where(situation.affordable, assessment.score, -np.inf).argmax(axis=1, keepdims=True)
    starts = np.c_[best, gain.argmax(axis=1), leader]

    # These are (cases, starts, lengths). An item does not follow itself.
    is_itself = best[:, None, :] == starts[:, :, None]
    followers = np.take_along_axis(
        best[:, None, :], is_itself.argsort(axis=2, kind="stable")[:, :, :-1], axis=2
    )
    runs = np.concatenate([starts[:, :, None], followers], axis=2)
    place = np.arange(runs.shape[2])
    gains = gain[cases[:, :, None], runs]
    prices = situation.price[cases[:, :, None], runs]
    gains[:, -1] = (assessment.worth * assessment.outlay)[:, None] * (place == 0)
    prices[:, -1, 0] = assessment.outlay
    entropy = special.entr(proba).sum(axis=1)[:, None, None]
    separations = _separation(proba[:, None, None], gains / (entropy + _TINY)) * _OVERLAP_DISCOUNT**place
    total = separations.cumsum(axis=2) * (
        (prices.cumsum(axis=2) <= situation.limit[:, None, None]) | (place == 0)
    )
    savings = stakes[:, None, None] * _saving(proba, costs, total.reshape(len(proba), -1)).reshape(
        total.shape
    )
    profits = savings - (prices * _CHANCE_OF_GOING_ON**place).cumsum(axis=2)

    length = profits.argmax(axis=2)[:, :, None]
    saving, separation, profit = (
        np.take_along_axis(each, length, axis=2)[:, :, 0] for each in (savings, total, profits)
    )
    own_saving = saving * separations[:, :, 0] / np.maximum(separation, _TINY)
    pulls_its_weight = own_saving > _CHANCE_OF_GOING_ON * prices[:, :, 0]
    pays = (profit > 0) & pulls_its_weight & situation.affordable[cases, starts]
    by_start = np.where(pays, own_saving, np.minimum(own_saving - prices[:, :, 0], 0.0)) / np.maximum(
        prices[:, :, 0], SLACK
    )
    score = -1 - 1 / (2 + rate)
    np.maximum.at(score, (cases, starts), by_start)
    return score, np.asarray(pays.any(axis=1))


def errors_saved(proba: Floats, share_of_entropy: Floats, lengths: Ints) -> Floats:
    """(..., lengths): the expected drop in errors from runs of like purchases, where all mistakes cost 1.

    One purchase removes `share_of_entropy`.
    """
    separations = _separation(proba, share_of_entropy)[..., None] * lengths
    likeliest = np.sort(proba, axis=-1)[..., -1 - _RIVALS :]
    top = likeliest[..., -1:]
    return np.minimum(_gain_from_changing(likeliest[..., :-1], top, separations), np.maximum(1 - top, 0.0))


def _separation(proba: Floats, share_of_entropy: Floats) -> Floats:
    """The squared distance d² between classes, in Gaussian evidence that removes this share of the entropy.

    Weak evidence gives d² G / 4 nats, where G is the Gini impurity, and none gives more than the entropy H.
    The curve gain = H (1 - exp(-d² G / 4H)) joins the two. Independent evidence adds up in d².
    """
    entropy = special.entr(proba).sum(axis=-1) + _TINY
    impurity = np.maximum(proba * (1 - proba), 0.0).sum(axis=-1) + _TINY
    return np.asarray(-4 * entropy / impurity * np.log1p(-np.clip(share_of_entropy, 0.0, 1 - 1e-6)))


def _saving(proba: Floats, costs: Floats, separations: Floats) -> Floats:
    """(cases, purchases): the expected drop in the cost of mistakes, up to what the truth would save."""
    decided = least_costly(proba, costs)
    wins = np.empty(proba.shape)
    losses = np.empty(proba.shape)
    for answer in np.unique(decided):
        cases = decided == answer
        change = costs[:, [answer]] - costs
        wins[cases] = proba[cases] @ np.maximum(change, 0)
        losses[cases] = proba[cases] @ np.maximum(-change, 0)
    rivals = np.argsort(-wins / (losses + _TINY), axis=1)[:, : min(_RIVALS, proba.shape[1] - 1)]
    wins, losses = (np.take_along_axis(each, rivals, axis=1) for each in (wins, losses))
    regret = costs[:, decided].T - costs.min(axis=1)
    return np.minimum(
        _gain_from_changing(wins, losses, separations), (proba * regret).sum(axis=1, keepdims=True)
    )


def _gain_from_changing(wins: Floats, losses: Floats, separations: Floats) -> Floats:
    """(..., purchases), summed over the other answers, along which `wins` and `losses` lie.

    Changing to another answer wins W where it is the better one and loses L where it is not. Changing only
    when the evidence favours it saves W Φ(d/2 - k) - L Φ(-d/2 - k), with k = log(L / W) / d.
    """
    distance = np.sqrt(np.maximum(separations, _TINY**2))[..., None, :]
    wins = wins[..., None]
    losses = losses[..., None]
    shift = np.log((losses + _TINY) / (wins + _TINY)) / distance
    saved = wins * special.ndtr(distance / 2 - shift) - losses * special.ndtr(-distance / 2 - shift)
    return np.maximum(saved.sum(axis=-2), 0.0)
