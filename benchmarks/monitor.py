"""How often monitor raises an alarm on unchanged cases, and on a column that was multiplied by 1.6.

python benchmarks/monitor.py DATA [--method auto] [--effort 1] [--runs 100] [--tables thyroid ...]

Each table's rows are pooled and shuffled. Half of them fit the model, and each log is drawn from the rest.
"""

import argparse

import numpy as np
import pandas as pd
from tables import Table

POLICIES = {
    "thyroid": {"min_gain": 0.001},
    "heart": {"budget": 100},
    "spambase": {"confidence": 0.95, "budget": 15},
    "physionet": {"budget": 6},
    "wine": {"budget": 5},
    "credit": {"confidence": 0.85},
}
CHANGED = {"thyroid": "TSH", "spambase": "capital_run_length_average", "wine": "residual_sugar"}
FACTOR = 1.6


def log_of(model, cases, policy):
    """`cases` with only the cells that the policy bought."""
    columns = {item["item"]: item["columns"] for item in model.info()["items"]}
    paths = model.replay(cases, **policy)["items"]
    kept = [{name for item in path.split("|") for name in columns.get(item, ())} for path in paths]
    return cases.where(np.array([[name in names for name in cases] for names in kept]))


def alarms_of(model, log, y, policy, size, runs):
    """For each run, the checks that raised an alarm."""
    rng = np.random.default_rng(size)
    for _ in range(runs):
        rows = rng.permutation(len(log))[:size]
        checks = model.monitor(log.iloc[rows], y.iloc[rows], **policy).to_dict()["checks"]
        yield [check for check in checks if check["alarm"]]


def measure(table, name, arguments):
    pooled = pd.concat([table.X, table.X_test], ignore_index=True)
    outcomes = pd.concat([table.y, table.y_test], ignore_index=True)
    seen, unseen = np.array_split(np.random.default_rng(arguments.seed).permutation(len(pooled)), 2)
    model = table.estimator(catalog=table.catalog, method=arguments.method, effort=arguments.effort)
    model.fit(pooled.iloc[seen], outcomes.iloc[seen])

    policy = POLICIES[name]
    cases = pooled.iloc[unseen]
    y = outcomes.iloc[unseen]
    log = log_of(model, cases, policy)
    for size in sorted({min(size, len(cases) * 2 // 3) for size in arguments.sizes}):
        runs = list(alarms_of(model, log, y, policy, size, arguments.runs))
        raised = sorted({f"{check['kind']} {check['item']}" for alarms in runs for check in alarms})
        line = f"{name}, logs of {size:,}: {sum(map(bool, runs))} of {len(runs)} raise an alarm {raised}"
        if column := CHANGED.get(name):
            changed = log_of(model, cases.assign(**{column: cases[column] * FACTOR}), policy)
            runs = list(alarms_of(model, changed, y, policy, size, arguments.runs))
            named = sum(any(check["item"] == column for check in alarms) for alarms in runs)
            line += f"; with {column} times {FACTOR}, {named} name it"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tables", nargs="+", default=list(POLICIES), choices=list(POLICIES))
    parser.add_argument("--method", default="auto")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 1000, 2400])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.tables:
        measure(Table.read(arguments.data, name), name, arguments)
