"""The scores by which each order ranks items."""

from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Floats, Ints, scrambled
from askwise.catalog.situation import Situation
from askwise.models.base import Model

_PRIOR_WEIGHT = 10
_DRAWS_PER_STEP = 10


def fit_static_order(model: Model, values: Floats) -> Ints:
    """At each step, the item with the highest mean score on these rows (the ACFlow paper's SFA)."""
    catalog = model.layout.catalog
    bought = np.zeros((len(values), len(catalog)), bool)
    order: list[int] = []
    mean_score = np.zeros(len(catalog))
    length = min(len(catalog), model.layout.horizon + int(catalog.given_free.sum()))
    for _ in range(length):
        known = catalog.columns_of(bought)
        situation = Situation.of(catalog, known, bought)
        offer = situation.offer[0]
        if not offer.any():
            break
        due = situation.due[0]
        if due.any():
            order.append(int(due.argmax()))
        else:
            seen = values.copy()
            seen[~known] = np.nan
            scores = model.assess(seen, replace(situation, values=seen)).score
            mean_score = np.where(offer, scores.mean(axis=0), -np.inf)
            order.append(int(mean_score.argmax()))
        bought[:, order[-1]] = True
    rest = np.argsort(-mean_score, kind="stable")
    return np.r_[np.array(order, int), rest[~bought[0, rest]]]


def static_scores(order: Ints, situation: Situation, ordered: bool) -> Floats:
    """Earlier in `order` is better. Time steps are chosen in that order, then taken as they come."""
    scores = np.empty(situation.offer.shape)
    scores[:, order] = 1 / np.arange(1, len(order) + 1)
    if ordered:
        price = np.where(situation.remaining, situation.price, 0.0)[:, order]
        chosen = np.empty(scores.shape, bool)
        chosen[:, order] = price.cumsum(axis=1) <= situation.limit[:, None]
        scores = np.where(chosen, 1 + consecutive_scores(situation), scores)
    return scores


def consecutive_scores(situation: Situation) -> Floats:
    return np.broadcast_to(1 / np.arange(1, len(situation.catalog) + 1), situation.offer.shape)


def random_scores(seeds: Ints, items: int) -> Floats:
    """A fixed shuffle for each seed, from a hash, so that no state is kept."""
    starts = scrambled(seeds)
    counters = np.add.outer(starts, np.arange(items, dtype=np.uint64))
    return scrambled(counters) / 2.0**64


def thompson_scores(gain: Floats, situation: Situation, seeds: Ints, temperature: float) -> Floats:
    """One draw from the Dirichlet posterior of section 2.2.4 of the ACFlow paper.

    The prior leans to early steps, and the counts are draws from the softmax of the gains.
    """
    scores = np.zeros(gain.shape)
    for case, offer in enumerate(situation.offer):
        count = int(offer.sum())
        if not count:
            continue
        rng = np.random.default_rng([int(seeds[case]), count])
        gains = gain[case, offer]
        weights = np.exp((gains - gains.max()) / temperature, dtype=float)
        draws = rng.multinomial(_DRAWS_PER_STEP * count, weights / weights.sum())
        prior = _PRIOR_WEIGHT * np.arange(count, 0, -1)
        scores[case, offer] = rng.dirichlet(prior + draws)
    return scores
