"""Time series: early stopping, its calibration, and accuracy by number of readings.

python benchmarks/ordered.py DATA [--tables pendigits pedestrian] [--methods auto acflow eddi teaser]
python benchmarks/ordered.py DATA --plot ordered.png

teaser needs aeon: pip install aeon.
"""

import argparse
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier
from tables import Table, calibration_error, kept, latest, record

CHANNELS = {"pendigits": 2, "pedestrian": 1}
READINGS = {"pendigits": [1, 2, 3, 4, 5, 6], "pedestrian": [1, 2, 3, 4, 6, 8, 12]}
SLOW_ROWS = 500
"""The test rows on which acflow and eddi skip steps, since their gains are slow to compute."""
CONFIDENCES = np.arange(0.3, 1, 0.002).round(3)


def summary(table, replayed):
    confidence = replayed.filter(regex="^p_").max(axis=1)
    error = calibration_error(confidence, replayed["prediction"] == table.y_test)
    found = {"steps": replayed["cost"].mean(), "accuracy": table.score(replayed), "said": confidence.mean()}
    return {name: round(float(value), 4) for name, value in (found | {"calibration": error}).items()}


def earliest(table, model):
    """The lowest threshold that reaches 90%, by bisection: accuracy rises with it."""
    tried, low, high = {}, -1, len(CONFIDENCES) - 1
    while high - low > 1 or high not in tried:
        middle = (low + high + 1) // 2
        replayed = model.replay(table.X_test, order="consecutive", confidence=CONFIDENCES[middle])
        tried[middle] = {"confidence": CONFIDENCES[middle]} | summary(table, replayed)
        low, high = (low, middle) if tried[middle]["accuracy"] >= 0.9 or high - low == 1 else (middle, high)
    return tried[high]


def evenly(table, model, count):
    """Accuracy from the middle steps of `count` equal stretches of time."""
    items = model.info()["items"]
    chosen = ((np.arange(count) + 0.5) * len(items) / count).astype(int)
    hidden = [column for n, item in enumerate(items) if n not in chosen for column in item["columns"]]
    return model.score(table.X_test.assign(**dict.fromkeys(hidden, np.nan)), table.y_test)


def measure(table, name, method, effort, seed):
    estimator = table.estimator(
        catalog=table.catalog, method=method, ordered=True, effort=effort, random_state=seed
    )
    model = kept(f"{name}-{method}-{effort:g}-{seed}", estimator, table.X, table.y)
    found = {"earliest": earliest(table, model)}
    if method == "auto":
        stops = [{"confidence": c} for c in (0.6, 0.7, 0.8, 0.9, 0.95, 0.99)]
        found["stops"] = [
            s | summary(table, model.replay(table.X_test, order="consecutive", **s)) for s in stops
        ]
        steps = (model.replay(table.X_test, order="consecutive", budget=budget) for budget in table.budgets)
        found["by_step"] = [summary(table, replayed) for replayed in steps]
    else:
        rows = table.X_test.sample(SLOW_ROWS, random_state=0).index
        table = replace(table, X_test=table.X_test.loc[rows], y_test=table.y_test[rows])
    orders = ("dynamic", "thompson") if method == "auto" else ("thompson",)
    readings = {
        order: [
            table.score(model.replay(table.X_test, order=order, budget=count)) for count in READINGS[name]
        ]
        for order in orders
    }
    readings["even"] = [evenly(table, model, count) for count in READINGS[name]]
    record("ordered", table=name, method=method, effort=effort, seed=seed, **found, readings=readings)


def teaser(table, name):
    """Around a random forest, since with its default classifier it cannot stop before step 8."""
    from aeon.classification.early_classification import TEASER
    from aeon.classification.sklearn import SklearnClassifierWrapper

    def series(X):
        return np.ascontiguousarray(X.to_numpy(float)[:, None])

    length = table.task["max_budget"]
    points = [CHANNELS[name] * step for step in range(1, length + 1)]
    forest = SklearnClassifierWrapper(RandomForestClassifier(), random_state=0)
    model = TEASER(estimator=forest, classification_points=points, random_state=0)
    model.fit(series(table.X), table.y.to_numpy())
    _, accuracy, earliness = model.score(series(table.X_test), table.y_test.to_numpy())
    record("ordered", table=name, method="teaser", steps=earliness * length, accuracy=accuracy)


def plot(path):
    results, figure = latest("ordered", "table", "method"), Figure(figsize=(12, 6.4), layout="constrained")
    for name, (steps, stops, readings) in zip(CHANNELS, figure.subplots(2, 3), strict=True):
        auto = results[name, "auto"]
        for key, label, style in (("accuracy", "accuracy", "-"), ("said", "mean probability", "--")):
            steps.plot(
                *np.transpose([(row["steps"], row[key]) for row in auto["by_step"]]), style, label=label
            )
        steps.set(title=f"{name}: every step in turn", xlabel="steps")
        stops.plot(*np.transpose([(row["steps"], row["accuracy"]) for row in auto["stops"]]), label="auto")
        for method, marker in (("acflow", "s"), ("eddi", "^"), ("teaser", "D")):
            point = results[name, method].get("earliest", results[name, method])
            stops.plot(point["steps"], point["accuracy"], marker, label=method)
        stops.set(title="Stopping early", xlabel="mean steps", ylabel="accuracy")
        for method in ("auto", "acflow", "eddi"):
            for order, curve in results[name, method]["readings"].items():
                if method == "auto" or order == "thompson":
                    style = "-" if method == "auto" else ":"
                    readings.plot(READINGS[name], curve, style, label=f"{method}, {order}")
        readings.set(title="Skipping steps", xlabel="most readings", ylabel="accuracy")
        for axes in (steps, stops, readings):
            axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=85)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--tables", nargs="+", default=list(CHANNELS))
    parser.add_argument("--methods", nargs="+", default=["auto", "acflow", "eddi", "teaser"])
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="draw the results so far, and measure nothing")
    args = parser.parse_args()
    if args.plot:
        plot(args.plot)
        return
    for name in args.tables:
        table = Table.read(args.data, name)
        for method in args.methods:
            if method == "teaser":
                teaser(table, name)
            else:
                measure(table, name, method, args.effort, args.seed)


if __name__ == "__main__":
    main()
