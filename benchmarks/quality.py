"""Quality against cost: on the sixteen tables, or on others such as the item banks and the paid APIs.

python benchmarks/quality.py DATA [--method auto] [--seeds 0 1 2] [--tables NAME ...] [--noise]
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from tables import APIS, SIXTEEN, Table, calibration_error, record

from askwise.policy.mean_cost import whole_paths
from askwise.policy.paths import Paths

MIN_GAINS = 1.5 * 0.9 ** np.arange(140)
CONFIDENCES = 1 - 0.96 * 0.93 ** np.arange(100)
Z90 = 1.6449


def curves(table, model, paths):
    """The (mean cost, test metric) of each setting of each stopping rule.

    A rule only ends a case's path early, so one replay serves all the settings.
    """
    reached = {"min_gain": [paths.worth < value for value in MIN_GAINS]}
    if not table.numeric:
        reached["confidence"] = [paths.prediction.max(axis=2) >= value for value in CONFIDENCES]
    points = {}
    for rule, settings in reached.items():
        stops = [paths.steps_until(each) for each in settings]
        points[rule] = [
            (paths.bills(steps).mean(), table.score_of(model, paths.after(steps))) for steps in stops
        ]
    return {rule: np.round(each, 5).tolist() for rule, each in points.items()}


def aimed(table, model, cases, aims):
    """The (aim, mean cost, test metric) under `mean_cost` alone, for which nothing is picked on test rows."""
    fitted = model.fitted_
    everything = fitted.policy({"min_gain": 0}).without_rules()
    paths = whole_paths(fitted.advisor, cases, everything, fitted.aiming.curve(everything).rule)
    points = []
    for aim in aims:
        policy = fitted.policy({"mean_cost": aim})
        if policy.rule is None:
            points.append((aim, *replayed(table, model, paths, cases, policy)))
        else:
            ends = paths.ends(policy)
            points.append((aim, paths.bills(ends).mean(), table.score_of(model, paths.after(ends))))
    return np.round(points, 5).tolist()


def replayed(table, model, paths, cases, policy):
    outcome = paths.outcome(model.fitted_.advisor, [cases], policy)
    return float(outcome.cost.mean()), table.score_of(model, outcome.prediction)


def honesty(table, model, paths):
    """Where cases stop: the calibration error of a binary target, or the coverage of 90% intervals."""
    task = model.fitted_.task
    is_spent = paths.spent >= table.budgets[-1]
    is_settled = paths.worth < 0.01 if table.numeric else paths.prediction.max(axis=2) >= 0.9
    predictions = [
        paths.after(paths.steps_until(stop)) for stop in (paths.spent >= 3, is_spent, is_spent | is_settled)
    ]
    truth = task.encode(table.y_test)
    if table.numeric:
        return [float(np.mean(abs(each[:, 0] - truth) <= Z90 * each[:, 1])) for each in predictions]
    return [calibration_error(each[:, 1], truth) for each in predictions] if task.width == 2 else []


def everything_known(table, model):
    frame = table.X_test.iloc[:, :0].assign(prediction=model.predict(table.X_test))
    return table.score(frame if table.numeric else frame.assign(p_=model.predict_proba(table.X_test)[:, -1]))


def measure(table, model):
    """At equal prices a case may use twice the table's largest budget."""
    fitted = model.fitted_
    cases = fitted.cases(table.X_test)
    budgets, most = list(table.budgets), 2 * table.budgets[-1]
    aims = np.arange(1, table.budgets[-1] + 1.6, 0.5)
    if table.folder.name in APIS:
        prices = fitted.layout.catalog.costs
        budgets, most = [prices.min(), *(np.sort(prices)[1:] + prices.min())], prices.sum()
        aims = table.reference["best_api"][0] * np.arange(1, 23) / 20
    paths = Paths.of(fitted.advisor, [cases], fitted.policy({"budget": most}))
    by_budget = [replayed(table, model, paths, cases, fitted.policy({"budget": each})) for each in budgets]
    curve = [score for _, score in by_budget]
    return {
        "mean": float(np.mean(curve)),
        "budgets": np.array(budgets).tolist(),
        "curve": curve,
        "aimed": aimed(table, model, cases, aims.tolist()),
        "default": fitted.stopping.expected
        | {"aim": fitted.stopping.default_cost, "is_even": fitted.stopping.curve.is_even},
        "default_on_test": fitted.default_options and replayed(table, model, paths, cases, fitted.policy({})),
        "prior": table.score_of(model, paths.prediction[:, 0]),
        "adaptive": curves(table, model, paths),
        "honesty": honesty(table, model, paths),
        "everything": everything_known(table, model),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+", default=SIXTEEN)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--noise", action="store_true", help="add ten columns of noise to each table")
    parser.add_argument("--save", type=Path, help="a folder for the models")
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.tables:
            table = Table.read(args.data, name)
            table = table.with_noise() if args.noise else table
            settings = {"method": args.method, "effort": args.effort}
            model = table.estimator(
                catalog=table.catalog,
                metric=table.task["metric"],
                baseline=True,
                random_state=seed,
                **settings,
            )
            wall = time.perf_counter()
            cpu = time.process_time()
            model.fit(table.X, table.y)
            usage = {
                "seconds": time.perf_counter() - wall,
                "cpu_seconds": time.process_time() - cpu,
                "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            }
            if args.save:
                model.save(args.save / f"{name}.askwise")
            record(
                "quality",
                table=name,
                seed=seed,
                noise=args.noise,
                **settings,
                **usage,
                **measure(table, model),
            )


if __name__ == "__main__":
    main()
