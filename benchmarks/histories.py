"""Learning from gated histories: a switch, and generations of models that are fitted on their own logs.

python benchmarks/histories.py DATA [--method auto] [--effort 1] [--only switch thyroid spambase]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from tables import Table, record

import askwise
from askwise.catalog.name_lists import split_names

AUDIT = 0.05
GENERATIONS = 3
POLICIES = {"thyroid": {"confidence": 0.99}, "spambase": {"confidence": 0.95, "budget": 20}}


def switch(rows, seed):
    """The target is b where a is true, and c elsewhere."""
    X = pd.DataFrame(np.random.default_rng(seed).random((rows, 3)) < 0.5, columns=["a", "b", "c"])
    return X, np.where(X["a"], X["b"], X["c"])


def gated_switch(settings):
    """In the history b is recorded only where a is true. No only_if says so."""
    X, y = switch(2000, seed=0)
    model = askwise.Classifier(baseline=False, **settings).fit(X.assign(b=X["b"][X["a"]]), y)
    cases, truth = switch(4000, seed=1)
    replayed = model.replay(cases, confidence=0.9)
    accuracy = np.mean(replayed["prediction"] == truth)
    record("histories", table="switch", **settings, accuracy=accuracy, cost=replayed["cost"].mean())


def log_of(model, X, policy, generation):
    """`X` with only the cells that the policy buys. Each generation audits other cases."""
    columns = {item["item"]: item["columns"] for item in model.info()["items"]}
    ids = [f"{generation}-{row}" for row in range(len(X))]
    bought = pd.DataFrame(False, index=X.index, columns=X.columns)
    for items, rows in model.replay(X, case_id=ids, audit=AUDIT, **policy).groupby("items").groups.items():
        names = split_names(items, columns.__contains__)
        bought.loc[rows, [column for name in names for column in columns.get(name, ())]] = True
    return X.where(bought)


def generations(table, settings, saved):
    """Generation 0 learns from the complete rows, and each later one from the log of the one before."""
    name = table.folder.name
    policy = POLICIES[name]
    history = table.X
    for generation in range(GENERATIONS + 1):
        if generation == 0 and saved:
            model = askwise.load(saved / f"{name}.askwise")
        else:
            model = table.estimator(catalog=table.catalog, **settings).fit(history, table.y)
        replayed = model.replay(table.X_test, **policy)
        record(
            "histories",
            table=name,
            **settings,
            generation=generation,
            recorded=history.notna().mean(axis=None),
            accuracy=table.score(replayed),
            cost=replayed["cost"].mean(),
        )
        if generation < GENERATIONS:
            history = log_of(model, table.X, policy, generation)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--only", nargs="+", default=["switch", *POLICIES])
    parser.add_argument("--saved", type=Path, help="Take generation 0 from the folder of quality.py --save.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", askwise.AskwiseWarning)
    settings = {"method": arguments.method, "effort": arguments.effort}
    for name in arguments.only:
        if name == "switch":
            gated_switch(settings)
        else:
            generations(Table.read(arguments.data, name), settings, arguments.saved)


if __name__ == "__main__":
    main()
