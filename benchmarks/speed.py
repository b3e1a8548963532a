"""One live step beside one call to LightGBM, and replay beside dime's, on spambase and one thread.

OMP_NUM_THREADS=1 python benchmarks/speed.py DATA
"""

import argparse
import time

import numpy as np
from lightgbm import LGBMClassifier
from tables import Table, kept, record


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def live(table, model):
    """The two take turns, on cases whose five known values are those that the policy asked for."""
    paths = model.replay(table.X_test[:500], budget=5)["items"].str.split("|")
    cases = [table.X_test.loc[row, items].to_dict() for row, items in paths.items()]
    booster = LGBMClassifier(n_jobs=1, verbose=-1).fit(table.X[paths[0]], table.y)
    frames = [table.X_test.loc[[row], paths[0]] for row in paths.index]
    pairs = list(zip(cases, frames, strict=True)) * 10
    times = [(seconds(model.advise, case), seconds(booster.predict_proba, frame)) for case, frame in pairs]
    for name, each in zip(("advise", "lightgbm"), 1e6 * np.transpose(times[100:]), strict=True):
        record("speed", call=name, median_us=round(np.median(each)), p99_us=round(np.quantile(each, 0.99)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    table = Table.read(parser.parse_args().data, "spambase")
    models = {
        method: kept(f"spambase-{method}", table.estimator(method=method), table.X, table.y)
        for method in ("auto", "dime")
    }
    live(table, models["auto"])
    for method, rows in (("dime", 100_000), ("auto", 10_000), ("auto", 100_000)):
        cases = table.X_test.sample(rows, replace=True, random_state=0)
        taken = seconds(models[method].replay, cases, budget=10)
        record("speed", call="replay", method=method, rows=rows, seconds=round(taken, 2))


if __name__ == "__main__":
    main()
