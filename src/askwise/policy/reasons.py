"""Why a case has its prediction: the Shapley value of each item that is known.

An item's effect is the mean change that it makes to the prediction, over all orders in which the items could
have come. So the effects add up to the change from knowing nothing, and do not depend on the order of asking.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.items import Catalog
from askwise.policy.options import Policy
from askwise.policy.step import Advisor
from askwise.policy.thresholds import decide

_MOST_EXACT = 10
_SAMPLED_SUBSETS = 1024


def reasons(advisor: Advisor, policy: Policy, values: Floats, had: Bools, prediction: Floats) -> Any:
    """For one case: a list of `item` and `effect`, largest first. With several targets, a dict of such lists.

    `values` are its known ones, `had` marks its items, and `prediction` is what it is shown. An effect is on
    the probability of the predicted class, or on the predicted number.
    """
    task = advisor.model.layout.task
    catalog = policy.catalog
    items = _known_items(catalog, values, had)
    subsets, weights = _exact(len(items)) if len(items) <= _MOST_EXACT else _sampled(len(items))
    chosen = np.zeros((len(subsets), len(catalog)), bool)
    chosen[:, items] = subsets
    predictions = []
    for start in range(0, len(chosen), advisor.model.batch):
        known = catalog.columns_of(chosen[start : start + advisor.model.batch])
        seen = np.where(known.reshape(known.shape + (1,) * (values.ndim - 1)), values, np.nan)
        predictions.append(task.constrain(advisor.model.predict(seen).astype(float), seen))
    by_subset = np.concatenate(predictions)
    by_subset[subsets.all(axis=1)] = prediction

    answers = task.split_target(decide(prediction[None], policy, task))
    lists = []
    for (part, block), answer in zip(task.blocks(by_subset), answers, strict=True):
        effects = weights @ part.support_for(block, answer[0])
        order = np.argsort(-np.abs(effects), kind="stable")
        lists.append(
            [{"item": catalog.names[items[at]], "effect": float(f"{effects[at]:.9g}")} for at in order]
        )
    return task.by_target(lists)


def _known_items(catalog: Catalog, values: Floats, had: Bools) -> Ints:
    """Those that were had and gave evidence, and the first source of any other known column."""
    known = ~np.isnan(values.reshape(len(values), -1)[None, :, 0])
    items = had & catalog.touched(known)[0]
    for column in np.flatnonzero(known & ~catalog.columns_of(items[None])):
        items[catalog.sources[column][0]] = True
    return np.flatnonzero(items)


def _exact(count: int) -> tuple[Bools, Floats]:
    """Every subset, (subsets, items), and its prediction's weight in each effect, (items, subsets)."""
    subsets = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    others = subsets.sum(axis=1, keepdims=True) - subsets
    weights = np.where(subsets, 1, -1) / (count * special.comb(count - 1, others))
    return subsets, weights.T


def _sampled(count: int) -> tuple[Bools, Floats]:
    """The same for the subsets along some fixed orders, each of which is also taken in reverse.

    The orders are rotations of a few random ones, so that each item comes at each place about as often.
    """
    pairs = math.ceil(_SAMPLED_SUBSETS / 2 / count)
    turns = min(pairs, count)
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(count), (pairs // turns, 1)), axis=1)
    places = ((shuffles[:, None] + np.arange(turns)[:, None] * count // turns) % count).reshape(-1, count)
    places = np.r_[places, count - 1 - places][:, None, :]
    sizes = np.arange(count + 1)[:, None]
    weights = ((places == sizes - 1).astype(float) - (places == sizes)) / len(places)
    return (places < sizes).reshape(-1, count), weights.reshape(-1, count).T
