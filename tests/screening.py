"""Yes-or-no tests that are independent given the class, so that every figure can be enumerated."""

import functools
import itertools
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

import askwise
from askwise._utils.lazy import lazy
from askwise.models.base import GreedyModel, Layout

FIRES = [
    [0.30, 0.25, 0.20, 0.12, 0.10, 0.06, 0.03, 0.5],
    [0.75, 0.78, 0.80, 0.85, 0.88, 0.90, 0.96, 0.5],
]
PRICES = [1, 1.5, 2, 3, 4, 7, 12, 5]


class Screening:
    """`fires` is (classes, tests): the chance of a 1."""

    def __init__(self, prior, fires=FIRES, prices=PRICES):
        self.prior, self.fires, self.prices = np.array(prior), np.array(fires), np.array(prices, float)
        self.names = [f"t{number}" for number in range(len(prices))]
        self.patterns = pd.DataFrame(itertools.product([0, 1], repeat=len(prices)), columns=self.names)
        self.joint = self.chances(self.patterns.to_numpy(float))

    def chances(self, values):
        """(cases, classes): the chance of each class and of what is known."""
        return self.prior * np.exp(
            (values == 1) @ np.log(self.fires.T) + (values == 0) @ np.log1p(-self.fires.T)
        )

    def draw(self, rows, seed):
        cells = np.random.default_rng(seed).choice(self.joint.size, rows, p=self.joint.ravel())
        return self.patterns.iloc[cells // len(self.prior)], cells % len(self.prior)

    @lazy
    def model(self):
        """An estimator whose probabilities and gains are exact."""
        catalog = pd.DataFrame({"item": self.names, "cost": self.prices})
        with warnings.catch_warnings(action="ignore"):  # A decisive test looks like a leak.
            model = askwise.Classifier(catalog, "tree", horizon=2, baseline=False)
            model.fit(*self.draw(1000, 10**6))
        advisor = replace(model.fitted_.advisor, model=_Exact(model.fitted_.layout, self))
        model.fitted_ = replace(model.fitted_, advisor=advisor)
        return model

    def truth(self, model, **policy):
        """The replay of every pattern, the chance of each (true, predicted) pair, and the mean cost."""
        table = model.replay(self.patterns, **policy)
        confusion = self.joint.T @ np.eye(len(self.prior))[table["prediction"]]
        return table, confusion, self.joint.sum(axis=1) @ table["cost"]

    def optimum(self, error_costs):
        """The least mean of tests and mistakes that any policy reaches, by backward induction."""

        @functools.cache
        def best(known):
            stop = (self.chances(np.array(known, float)) @ error_costs).min()
            mass = self.chances(np.array(known, float)).sum()
            buys = (
                mass * self.prices[n] + sum(best((*known[:n], answer, *known[n + 1 :])) for answer in (0, 1))
                for n in range(len(known))
                if known[n] is None
            )
            return min([stop, *buys])

        return best((None,) * len(self.prices))


@dataclass(frozen=True)
class _Exact(GreedyModel):
    layout: Layout
    problem: Screening

    def predict(self, values):
        chances = self.problem.chances(values)
        return chances / chances.sum(axis=1, keepdims=True)

    def gains(self, values, offer):
        proba, fires = self.predict(values), self.problem.fires
        return np.maximum(_entropy(proba @ fires) - proba @ _entropy(fires), 0)

    def to_record(self):
        return {"prior": self.problem.prior, "fires": self.problem.fires}

    fit = from_record = None


def _entropy(chance):
    return special.entr(chance) + special.entr(1 - chance)
