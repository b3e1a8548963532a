"""Quality at each budget on the ten tables, with every column costing 1.

python benchmarks/quality.py DATA [--method auto] [--seeds 0 1 2] [--tables NAME ...]
"""

import argparse
import resource
import time

import numpy as np
from tables import TEN, Table, calibration_error, record

MIN_GAINS = 0.4 * 0.68 ** np.arange(18)
CONFIDENCES = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)


def adaptive(table, model):
    """(mean cost, metric) under each stopping rule, within the table's largest budget."""
    rules = [{"min_gain": gain} for gain in MIN_GAINS[::-1] if table.numeric or gain < 0.3]
    rules += [] if table.numeric else [{"confidence": confidence} for confidence in CONFIDENCES]
    replays = (model.replay(table.X_test, budget=table.budgets[-1], **rule) for rule in rules)
    return [(float(replayed["cost"].mean()), table.score(replayed)) for replayed in replays]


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
    parser.add_argument("--stopping", action="store_true", help="also sweep the stopping rules")
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.tables:
            table, wall, cpu = Table.read(args.data, name), time.perf_counter(), time.process_time()
            model = table.estimator(method=args.method, random_state=seed, effort=args.effort)
            model.fit(table.X, table.y)
            times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
            curve = table.curve(model)
            more = (
                {"adaptive": adaptive(table, model), "honesty": honesty(table, model)}
                if args.stopping
                else {}
            )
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
