"""Forward selection by held-out loss for each unit of cost."""

from graphlib import TopologicalSorter

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise._utils.progress import track
from askwise._utils.threads import in_threads
from askwise.catalog.items import Catalog
from askwise.catalog.situation import SLACK, Situation
from askwise.models.base import Problem
from askwise.models.panel.trials import Trials


def selected_length(problem: Problem) -> int:
    """How many steps the selection takes. A cascade asks its hard cases up to twice the horizon."""
    return int(problem.layout.horizon * (1 + min(1.0, problem.effort)))


def select(problem: Problem) -> tuple[Ints, Floats]:
    """Every item in the panel's order, and the drop in loss that each item brought.

    Each step tries a shortlist of promising items, each with its prerequisites. The items that are left
    at the end follow by their promise.
    """
    catalog = problem.layout.catalog
    trials = Trials(problem)
    order = _in_turn(catalog, catalog.opening)
    chosen = catalog.opening[None]
    current = trials.run(chosen[0])
    gains = np.zeros(len(catalog))
    promise = np.zeros(len(catalog))

    for step in track(range(selected_length(problem)), "Choosing the fixed panel"):
        remaining = Situation.of(catalog, catalog.columns_of(chosen), chosen).remaining[0]
        if not remaining.any():
            break
        width = _shortlist_length(problem, step)
        importance = trials.importance(chosen[0], current.residual) if remaining.sum() > width else 1.0
        promise = importance / np.maximum(catalog.prices(chosen)[0], SLACK)
        shortlist = [item for item in np.argsort(-promise, kind="stable") if remaining[item]][:width]

        candidates = catalog.with_prerequisites(chosen | (np.arange(len(catalog)) == np.c_[shortlist]))
        results = in_threads(trials.run, candidates)
        drops = current.loss - np.array([result.loss for result in results])
        extra_cost = np.maximum(catalog.bill(candidates) - catalog.bill(chosen), SLACK)
        best = int(np.where(drops > 0, drops / extra_cost, drops).argmax())

        added = _in_turn(catalog, candidates[best] & ~chosen[0])
        gains[shortlist] = drops.clip(0)
        gains[added] = max(0.0, drops[best]) / len(added)
        promise[shortlist] = promise.max() + (drops - drops.min()) / extra_cost
        order += added
        chosen = candidates[best][None]
        current = results[best]

    rest = [item for item in np.argsort(-promise, kind="stable") if not chosen[0, item]]
    return np.array(order + rest, int), gains


def _shortlist_length(problem: Problem, step: int) -> int:
    """The first steps matter to every case and are quick to try. Those past the horizon are neither."""
    at_full_effort = 12 if step < 3 else 8 if step < problem.layout.horizon else 2
    return max(2, int(at_full_effort * min(1.0, problem.effort) ** 0.5))


def _in_turn(catalog: Catalog, items: Bools) -> list[int]:
    """`items`, each after its prerequisites."""
    needs = {int(item): catalog.prerequisites_of[item] for item in np.flatnonzero(items)}
    return [item for item in TopologicalSorter(needs).static_order() if items[item]]
