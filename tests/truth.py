"""A small discrete problem as its full joint distribution, with exact answers."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy import special


class Joint:
    """`chances` has an axis for each column, and a last one for the class."""

    def __init__(self, chances):
        self.chances = chances / chances.sum()
        self.names = [f"x{number}" for number in range(chances.ndim - 1)]

    @classmethod
    def random(cls, seed, columns=5):
        """Independent bits, and log-odds with weak effects of single bits and strong ones of two pairs."""
        rng = np.random.default_rng(seed)
        signs = np.array(list(itertools.product([-1, 1], repeat=columns)))
        odds = signs @ rng.normal(0, 0.6, columns)
        for pair in rng.permutation(columns)[:4].reshape(2, 2):
            odds += rng.uniform(1, 2) * signs[:, pair].prod(axis=1)
        return cls(special.expit(np.c_[-odds, odds]).reshape([2] * (columns + 1)))

    def sample(self, rows, seed=0):
        drawn = np.random.default_rng(seed).choice(self.chances.size, rows, p=self.chances.ravel())
        *columns, y = np.unravel_index(drawn, self.chances.shape)
        return pd.DataFrame(dict(zip(self.names, columns, strict=True))), y

    def cases(self):
        """Every possible case, and its joint chance with each class."""
        cells = list(itertools.product(*map(range, self.chances.shape[:-1])))
        return pd.DataFrame(cells, columns=self.names), self.chances.reshape(len(cells), -1)

    def _given(self, known):
        return self.chances[tuple(known.get(name, slice(None)) for name in self.names)]

    def _mass_of_loss(self, known):
        """The chance of `known` times the entropy of the class given it."""
        classes = self._given(known).reshape(-1, self.chances.shape[-1]).sum(axis=0)
        return special.entr(classes).sum() - special.entr(classes.sum())

    def _answers(self, known, name):
        return [known | {name: value} for value in range(self.chances.shape[self.names.index(name)])]

    def information(self, name, known):
        after = sum(map(self._mass_of_loss, self._answers(known, name)))
        return (self._mass_of_loss(known) - after) / self._given(known).sum()

    def least_loss(self, budget, greedy=False):
        """The expected log loss of the best policy for `budget` columns, by dynamic programming."""

        @functools.cache
        def loss(state):
            known = dict(state)
            if len(known) == budget:
                return self._mass_of_loss(known)
            names = [name for name in self.names if name not in known]
            if greedy:
                names = [max(names, key=lambda name: self.information(name, known))]
            return min(sum(loss(frozenset(k.items())) for k in self._answers(known, name)) for name in names)

        return loss(frozenset())

    def loss_of(self, model, **policy):
        cases, chances = self.cases()
        return -(chances * np.log(model.replay(cases, **policy).filter(like="p_").to_numpy())).sum()
