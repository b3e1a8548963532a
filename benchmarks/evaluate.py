"""The time of evaluate, with its rivals and its bootstrap, in replays that buy everything.

python benchmarks/evaluate.py DATA [--tables heart thyroid bigfive ...] [--rows 800]

Both are timed in one process, in processor seconds, after a first call has loaded what they need.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from tables import Table, kept, record

import askwise

SCORES = ["agreeableness", "conscientiousness", "extraversion", "neuroticism", "openness"]


def model_and_cases(data, name):
    if name == "bigfive":
        train, test = (pd.read_csv(Path(data) / name / f"{part}.csv") for part in ("train", "test"))
        model = kept("report-bigfive", askwise.Regressor(), train.drop(columns=SCORES), train[SCORES])
        return model, test.drop(columns=SCORES), test[SCORES]
    table = Table.read(data, name)
    model = kept(f"report-{name}", table.estimator(catalog=table.catalog, baseline=True), table.X, table.y)
    return model, table.X_test, table.y_test


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(data, name, rows):
    model, X, y = model_and_cases(data, name)
    X, y = X[:rows], y[:rows]
    model.evaluate(X[:5], y[:5])
    replay = seconds(lambda: model.replay(X, min_gain=0))
    evaluate = seconds(lambda: model.evaluate(X, y))
    figures = {"replay": replay, "evaluate": evaluate, "ratio": evaluate / replay}
    record("evaluate", table=name, rows=len(X), **{key: round(value, 2) for key, value in figures.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--tables", nargs="+", default=["heart", "thyroid", "bigfive"])
    parser.add_argument("--rows", type=int, default=800)
    arguments = parser.parse_args()
    for name in arguments.tables:
        measure(arguments.data, name, arguments.rows)
