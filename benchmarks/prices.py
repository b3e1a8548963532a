"""Real prices, on heart and thyroid.

python benchmarks/prices.py DATA thyroid    auto's cheapest way to 99%, beside the cascade's
python benchmarks/prices.py DATA heart      auto and the panel at equal cost, by cross-validation
python benchmarks/prices.py DATA dime       DIME's claims on ranking by gain over cost and on stopping
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from tables import Table, at_costs, kept, record

MIN_GAINS = 0.1 * 0.7 ** np.arange(30)
CONFIDENCES = 1 - 0.45 * 0.7 ** np.arange(20)
COSTS = {"heart": [5, 25, 50, 100, 150, 200], "thyroid": [10, 20, 25, 30, 40]}
"""The mean costs at which policies are compared."""
THYROID_BUDGETS = [10, 25, 30, 40, 50, 60]


def fitted(table, method, seed, rows=slice(None)):
    model = table.estimator(catalog=table.catalog, horizon=None, method=method, random_state=seed)
    return model.fit(table.X.iloc[rows], table.y.iloc[rows])


def rules(table):
    whole = pd.read_csv(table.catalog)["cost"].sum()
    budgets = np.r_[0:10, np.linspace(10, whole, 30)]
    return {"budget": budgets, "confidence": np.r_[0, CONFIDENCES], "min_gain": np.r_[1, MIN_GAINS]}


def sweep(table, model, rule):
    replays = (model.replay(table.X_test, **{rule: value}) for value in rules(table)[rule])
    return [(replayed["cost"].mean(), table.score(replayed)) for replayed in replays]


def thyroid(data, seeds):
    """The least mean cost of 99% accuracy under each rule, and the accuracy under some budgets."""
    table = Table.read(data, "thyroid")
    for seed in seeds:
        for method, stops in (("auto", ["min_gain", "confidence"]), ("panel", ["confidence"])):
            estimator = table.estimator(catalog=table.catalog, horizon=None, method=method, random_state=seed)
            model = kept(f"thyroid-{method}-{seed}", estimator, table.X, table.y)
            cheapest = {
                rule: min((point for point in sweep(table, model, rule) if point[1] >= 0.99), default=None)
                for rule in stops
            }
            by_budget = {
                cost: table.score(model.replay(table.X_test, budget=cost)) for cost in THYROID_BUDGETS
            }
            record(
                "prices", table="thyroid", method=method, seed=seed, cheapest=cheapest, by_budget=by_budget
            )


def heart(data, seeds, methods):
    """Five folds of the training rows. Each setting is scored on all the out-of-fold cases together."""
    table = Table.read(data, "heart")
    for seed in seeds:
        folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(table.X, table.y))
        for method in methods:
            models = [(fitted(table, method, seed, train), table.X.iloc[held]) for train, held in folds]
            for rule in ("budget", "min_gain") if method == "auto" else ("budget",):
                replays = (
                    pd.concat(model.replay(held, **{rule: value}) for model, held in models).sort_index()
                    for value in rules(table)[rule]
                )
                points = [(replayed["cost"].mean(), table.score(replayed, table.y)) for replayed in replays]
                found = at_costs(points, COSTS["heart"])
                record("prices", table="heart", method=method, rule=rule, seed=seed, at_costs=found)


def by_gain_alone(table, model):
    """At unit prices the ranking is by gain. The real prices then settle the bill."""
    prices = pd.read_csv(table.catalog).set_index("item")
    fees = [fee["item"] for fee in model.info()["fees"]]
    unit = {item: float(cost > 0 and item not in fees) for item, cost in prices["cost"].items()}
    points = []
    for min_gain in np.r_[1, 3 * MIN_GAINS]:
        replayed = model.replay(table.X_test, catalog=unit, min_gain=min_gain)
        bills = [prices["cost"][items.split("|")].sum() if items else 0 for items in replayed["items"]]
        points.append((np.mean(bills), table.score(replayed)))
    return points


def dime(data, seeds):
    for name, costs in COSTS.items():
        table = Table.read(data, name)
        for seed in seeds:
            model = fitted(table, "dime", seed)
            curves = {rule: sweep(table, model, rule) for rule in rules(table)}
            for rule, points in (curves | {"gain alone": by_gain_alone(table, model)}).items():
                record(
                    "prices",
                    table=name,
                    method="dime",
                    rule=rule,
                    seed=seed,
                    at_costs=at_costs(points, costs),
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("part", choices=["thyroid", "heart", "dime"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", default=["auto", "panel"], help="for heart")
    args = parser.parse_args()
    parts = {"thyroid": thyroid, "heart": partial(heart, methods=args.methods), "dime": dime}
    parts[args.part](args.data, args.seeds)


if __name__ == "__main__":
    main()
