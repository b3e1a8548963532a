"""Training states: mostly those that the policy reaches, and enough others for any case to be read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from askwise._utils.arrays import Bools, Floats, Ints
from askwise.catalog.situation import Situation
from askwise.models._rollouts import after, prefixes, roll_out
from askwise.models.base import Assessment, Layout, Problem

Assess = Callable[[Floats, Situation], Assessment]

_NEARLY_COMPLETE = 0.06
"""The share of states in which anything up to everything is known."""
_WITH_ONE_MORE = 0.3
"""The share of states that get one more item at random, so that the gain of any item can be measured."""
_PAST_HORIZON = 0.3
"""The share of cases that go on past the horizon, to at most twice its length."""
_NOISE_PATTERNS = 200


class States(NamedTuple):
    rows: Ints
    known: Bools
    """(states, columns)."""

    def values(self, problem: Problem) -> Floats:
        return np.where(self.known, problem.values[self.rows], np.nan)


@dataclass(frozen=True)
class Rollouts:
    """Where a policy took some rows."""

    layout: Layout
    rows: Ints
    items: Ints
    """(rows, steps), and -1 after the last."""

    @classmethod
    def taken(
        cls,
        layout: Layout,
        values: Floats,
        rows: Ints,
        assess: Assess,
        rng: np.random.Generator,
        exploration: float,
        budgets: Floats | float = np.inf,
    ) -> Self:
        """Follow `assess` through `rows`. Its scores get log-normal noise of mean deviation `exploration`.

        A stopping rule spends on the hard cases what it saves on the easy ones. So the cases that have the
        most to gain at the horizon go on.
        """
        items = len(layout.catalog)
        noise = rng.standard_normal((_NOISE_PATTERNS, items), np.float32)
        deviation = exploration * rng.standard_exponential((len(rows), 1), np.float32).clip(max=3)
        if layout.ordered:
            # Scores of time steps are totals over long plans, and differ little.
            deviation *= 0.1
        worths: list[Floats] = []

        def scores(known: Floats, situation: Situation, cases: Ints) -> Floats:
            assessment = assess(known, situation)
            worths.append(assessment.worth)
            pattern = rng.integers(_NOISE_PATTERNS, size=len(cases))
            score = assessment.score * np.exp(deviation[cases] * noise[pattern])
            if len(worths) > layout.horizon:
                least_worth = np.quantile(worths[layout.horizon], 1 - _PAST_HORIZON)
                is_first = len(worths) == layout.horizon + 1
                score[assessment.worth < least_worth * (1.0 if is_first else 0.3)] = -np.inf
            return score

        longer = replace(layout, horizon=min(2 * layout.horizon, items))
        return cls(layout, rows, roll_out(longer, values[rows], scores, budgets))

    def states(self, count: int, rng: np.random.Generator) -> tuple[Ints, Bools]:
        """Rows, and what each had bought at some point on its path. Every point is as likely as any other."""
        points = (self.items >= 0).sum(axis=1) + 1
        ends = points.cumsum()
        drawn = rng.integers(ends[-1], size=count)
        path = np.searchsorted(ends, drawn, side="right")
        steps = drawn - (ends - points)[path]
        bought = after(self.layout.catalog, self.items[path], steps)
        if self.layout.ordered:
            bought[::3] = prefixes(rng, self.layout.catalog, len(bought[::3]))
        return self.rows[path], bought

    def varied_states(
        self,
        count: int,
        other_rows: Ints,
        moved_share: float,
        random_share: float,
        interest: Floats,
        rng: np.random.Generator,
    ) -> tuple[Ints, Bools]:
        """States of which some are moved to `other_rows`, some have one item more, and some are random.

        Moving is sound, because the policy chose on nothing but what the state holds. `interest` is each
        item's chance in a random choice.
        """
        rows, bought = self.states(count, rng)
        kind = rng.random(count)
        is_moved = kind < random_share + moved_share
        rows = np.where(is_moved, rng.choice(other_rows, count), rows)

        random = np.flatnonzero(kind < random_share)
        of_few = rng.integers(1, self.layout.horizon + 1, (len(random), 1)) * interest
        of_many = np.minimum(1.0, 1.5 * rng.random((len(random), 1)))
        chances = np.where(kind[random, None] < _NEARLY_COMPLETE, of_many, of_few)
        bought[random] = rng.random(chances.shape, np.float32) < chances
        bought[random[::2]] |= self.layout.catalog.opening

        longer = np.flatnonzero(rng.random(count) < _WITH_ONE_MORE)
        bought[longer, rng.choice(len(interest), len(longer), p=interest)] = True
        return rows, bought


def random_budgets(layout: Layout, count: int, rng: np.random.Generator) -> Floats:
    """(count,). Half are infinite, except among time steps, where the whole path depends on the budget."""
    catalog = layout.catalog
    budgets = catalog.typical_cost * rng.integers(1, layout.horizon + 1, count)
    if not catalog.is_flat:
        budgets *= rng.uniform(0.5, 2.0, count)
    if not layout.ordered:
        budgets[::2] = np.inf
    return budgets
