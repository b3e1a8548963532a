"""What each guarantee costs: fit on the training rows, calibrate on half of the test rows, test on the rest.

python benchmarks/guarantees.py DATA [--method auto] [--effort 1] [--tables thyroid ...] [--models FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from tables import Table, record

import askwise

GOALS = {
    "thyroid": [
        {"max_error": 0.03},
        {"sensitivity": 0.9, "positive": 2},
        {"sensitivity": 0.9, "positive": 2, "max_false_alarms": 0.1},
        {"max_positives_low": 0.05, "max_negatives_high": 0.02, "positive": 2},
        {"coverage": 0.98},
        {"mean_cost": 30},
    ],
    "physionet": [
        {"max_error": 0.145},
        {"sensitivity": 0.9, "positive": 1},
        {"sensitivity": 0.8, "positive": 1, "max_false_alarms": 0.4},
        {"max_positives_low": 0.05, "max_negatives_high": 0.05, "positive": 1},
        {"coverage": 0.95},
        {"coverage": 0.9, "by_class": True},
        {"mean_cost": 5},
    ],
    "spambase": [
        {"max_error": 0.08},
        {"sensitivity": 0.95, "positive": 1},
        {"sensitivity": 0.9, "positive": 1, "max_false_alarms": 0.12},
        {"coverage": 0.97},
        {"mean_cost": 5},
    ],
}


def quality(truth, goal, predicted, sets):
    """`sets` has a column of truth values for each class."""
    if "sensitivity" in goal:
        flagged, positive = predicted == goal["positive"], truth == goal["positive"]
        return f"finds {flagged[positive].mean():.1%}, {flagged[~positive].mean():.1%} false alarms"
    if "coverage" in goal:
        covered = sets.to_numpy()[np.arange(len(truth)), sets.columns.get_indexer(truth.astype(str))]
        return f"covers {covered.mean():.1%}, sets of {sets.sum(axis=1).mean():.2f}"
    return f"{np.mean(predicted != truth):.1%} errors"


def zones_of(truth, goal, zone):
    positive = truth == goal["positive"]
    low = (zone[positive] == "low").mean()
    high = (zone[~positive] == "high").mean()
    undecided = (zone == "undecided").mean()
    return f"{low:.1%} of positives low, {high:.1%} of negatives high, {undecided:.0%} undecided"


def bought_in_full(model, X_test, X, y, goal):
    """Predictions and sets from every column, at the threshold that finds or covers as many of `y`."""
    proba, seen, classes = model.predict_proba(X_test), model.predict_proba(X), model.classes_
    measured = model.info()["guarantee"]["measured"]
    if "sensitivity" in goal:
        column = list(classes).index(goal["positive"])
        at = np.quantile(seen[y == goal["positive"], column], 1 - measured["sensitivity"])
        return np.where(proba[:, column] >= at, goal["positive"], None), None
    true = seen[np.arange(len(y)), np.searchsorted(classes, y)]
    at = np.quantile(np.where(true == seen.max(axis=1), 1.0, true), 1 - measured.get("coverage", 0))
    sets = proba >= np.minimum(at, proba.max(axis=1, keepdims=True))
    return classes[proba.argmax(axis=1)], pd.DataFrame(sets, columns=classes.astype(str))


def rows_of(table, name, models, **settings):
    if models is None:
        model = table.estimator(catalog=table.catalog, **settings).fit(table.X, table.y)
    else:
        model = askwise.load(models / f"{name}.askwise")
    X, X_test, y, y_test = train_test_split(
        table.X_test, table.y_test, test_size=0.5, stratify=table.y_test, random_state=0
    )
    fitted = model.fitted_
    prices = fitted.layout.catalog
    everything = prices.bill(prices.touched(fitted.cases(X_test).answered)).mean()
    for goal in GOALS[name]:
        asked = ", ".join(f"`{option}={value}`" for option, value in goal.items())
        try:
            certified = model.calibrate(X, y, gaps="stay", **goal)  # The test rows have the same gaps.
        except askwise.AskwiseError as refusal:
            record("guarantees", table=name, **settings, goal=goal, refusal=str(refusal))
            yield name, asked, "refused", "", ""
            continue
        replayed = certified.replay(X_test)
        sets = replayed["prediction_set"].str.get_dummies() if "coverage" in goal else None
        if "zone" in replayed:
            ours = zones_of(y_test, goal, replayed["zone"])
        else:
            ours = quality(y_test, goal, replayed["prediction"], sets)
        in_full = ""
        if "zone" not in replayed and "by_class" not in goal:
            in_full = quality(y_test, goal, *bought_in_full(certified, X_test, X, y, goal))
        cells = (f"{replayed['cost'].mean():.1f} of {everything:.1f}", ours, in_full)
        record("guarantees", table=name, **settings, guarantee=certified.info()["guarantee"], test=cells)
        yield name, asked, *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--tables", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument(
        "--models", type=Path, help="A folder of models that are fitted already, as TABLE.askwise."
    )
    given = parser.parse_args()
    rows = [("Table", "Goal", "Mean cost", "On the test rows", "Buying everything"), ("---",) * 5]
    for name in given.tables:
        rows += rows_of(
            Table.read(given.data, name), name, given.models, method=given.method, effort=given.effort
        )
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
