"""Quality against cost on the sixteen tables, with every column costing 1.

python benchmarks/quality.py DATA [--method auto] [--seeds 0 1 2] [--tables NAME ...] [--baselines]
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from tables import SIXTEEN, Table, calibration_error, record

from askwise.guarantees.sweep import Trajectories

MIN_GAINS = 1.5 * 0.9 ** np.arange(110)
CONFIDENCES = 1 - 0.96 * 0.93 ** np.arange(100)
Z90 = 1.6449


def curves(table, model, paths):
    """The (mean cost, test metric) of each setting of each stopping rule.

    At equal prices a rule only ends a case's path early, so one replay serves all the settings.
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
    """A case may use twice the table's largest budget. Each fixed budget is a replay of its own."""
    fitted = model.fitted_
    policy = fitted.policy({"budget": 2 * table.budgets[-1]})
    paths = Trajectories.of(fitted.advisor, [fitted.cases(table.X_test)], policy)
    curve = table.curve(model)
    return {
        "mean": float(np.mean(curve)),
        "curve": curve,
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
    parser.add_argument(
        "--baselines", action="store_true", help="fit the panel and the tree too, and time them"
    )
    parser.add_argument("--save", type=Path, help="a folder for the models")
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.tables:
            table = Table.read(args.data, name)
            settings = {"method": args.method, "effort": args.effort, "baseline": args.baselines}
            model = table.estimator(random_state=seed, **settings)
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
            record("quality", table=name, seed=seed, **settings, **usage, **measure(table, model))


if __name__ == "__main__":
    main()
