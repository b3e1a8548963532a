"""Quality at each budget on the ten tables, with every column costing 1.

python benchmarks/quality.py DATA [--method auto] [--seeds 0 1 2] [--tables NAME ...]
"""

import argparse
import resource
import time

import numpy as np
from tables import TEN, Table, calibration_error, record

from askwise.guarantees.sweep import Trajectories

RULES = {"min_gain": 0.4 * 0.9 ** np.arange(80), "confidence": 1 - 0.6 * 0.92 ** np.arange(60)}


def adaptive(table, model, goal):
    """The curve of each stopping rule, and a real replay of the cheapest setting that reaches `goal`.

    The curves come from cutting one replay short. A case may use twice the table's largest budget.
    """
    fitted, cap = model.fitted_, 2 * table.budgets[-1]
    paths = Trajectories.of(fitted.advisor, [fitted.cases(table.X_test)], fitted.policy({"budget": cap}))
    cases, curves, reached = np.arange(len(paths)), {}, []
    for rule in ["min_gain"] if table.numeric else RULES:
        curves[rule] = []
        for value in RULES[rule]:
            fires = paths.worth < value if rule == "min_gain" else paths.prediction.max(axis=2) >= value
            fires[:, -1] = True
            steps = fires.argmax(axis=1)
            cost, score = paths.spent[cases, steps].mean(), table.score_of(model, paths.after(steps))
            curves[rule].append((round(cost, 3), round(score, 5)))
            reached += [(cost, rule, value)] * table.reaches(score, goal)
    for _, rule, value in sorted(reached)[:5]:
        replayed = model.replay(table.X_test, budget=cap, **{rule: value})
        if table.reaches(table.score(replayed), goal):
            return {"adaptive": curves, "match": {rule: value, "cost": replayed["cost"].mean()}}
    return {"adaptive": curves, "match": None}


def honesty(table, model):
    """Where cases stop: the calibration error of a binary target, or the coverage of 90% intervals."""
    budget = table.budgets[-1]
    if table.numeric:
        stops = [{"budget": 3}, {"budget": budget}, {"budget": budget, "min_gain": 0.01}]
        replays = [model.replay(table.X_test, **stop) for stop in stops]
        return [float(np.mean(abs(r["prediction"] - table.y_test) <= 1.6449 * r["std"])) for r in replays]
    if len(model.classes_) > 2:
        return []
    stops = [{"budget": 3}, {"budget": budget}, {"budget": budget, "confidence": 0.9}]
    replays, positive = [model.replay(table.X_test, **stop) for stop in stops], model.classes_[1]
    return [calibration_error(r[f"p_{positive}"], table.y_test == positive) for r in replays]


def everything_known(table, model):
    frame = table.X_test.iloc[:, :0].assign(prediction=model.predict(table.X_test))
    return table.score(frame if table.numeric else frame.assign(p_=model.predict_proba(table.X_test)[:, -1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+", default=TEN)
    parser.add_argument("--effort", type=float, default=1.0)
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.tables:
            table, wall, cpu = Table.read(args.data, name), time.perf_counter(), time.process_time()
            model = table.estimator(method=args.method, random_state=seed, effort=args.effort)
            model.fit(table.X, table.y)
            times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
            curve = table.curve(model)
            more = {}
            if args.method == "auto":
                goal = (min if table.numeric else max)(table.reference["panel"])
                more = adaptive(table, model, goal) | {"honesty": honesty(table, model)}
            record(
                "quality",
                table=name,
                method=args.method,
                seed=seed,
                effort=args.effort,
                mean=float(np.mean(curve)),
                curve=curve,
                everything=everything_known(table, model),
                megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                **times,
                **more,
            )


if __name__ == "__main__":
    main()
