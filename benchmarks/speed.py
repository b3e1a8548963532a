"""The time of a step beside LightGBM on all columns of the same table, on one thread and in one run.

OMP_NUM_THREADS=1 python benchmarks/speed.py DATA [--tables NAME ...] [--models FOLDER] [--rows 100000]

`quality.py` times the fits, and its `--save` writes a folder of models for this script.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from tables import Table, kept, record

import askwise

KNOWN = 5
BUDGET = 10
CASES = 200


def seconds(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


def live(table, model, booster):
    """The calls take turns, on cases whose known values are those that the policy asked for."""
    paths = model.replay(table.X_test[:CASES], budget=KNOWN)["items"].str.split("|")
    times = []
    for row, items in paths.items():
        known, frame = table.X_test.loc[row, items].to_dict(), table.X_test.loc[[row]]
        step = seconds(model.advise, known, min_gain=0)
        of_lightgbm = seconds(booster.predict_proba, frame)
        times.append((step, of_lightgbm, seconds(model.advise, known, min_gain=0, per_round=5)))
    step, of_lightgbm, of_round = np.median(times, axis=0)
    return {"live_us": 1e6 * step, "live_in_calls": step / of_lightgbm, "round_in_steps": of_round / step}


def in_a_batch(table, model, booster):
    """Every row is another case, since a replay works out equal states only once."""
    cases = table.X_test[:2000]
    step = min(seconds(model.replay, cases, budget=BUDGET) for _ in range(2)) / BUDGET
    of_lightgbm = min(seconds(booster.predict_proba, cases) for _ in range(2))
    return {"batch_us": 1e6 * step / len(cases), "batch_in_rows": step / of_lightgbm}


def against_dime(table, model, rows):
    dime = kept(f"{table.folder.name}-dime", table.estimator(method="dime"), table.X, table.y)
    cases = table.X_test.sample(rows, replace=True, random_state=0)
    ours, theirs = (seconds(each.replay, cases, budget=BUDGET) for each in (model, dime))
    return {"replay_s": ours, "replay_in_dimes": ours / theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--tables", nargs="+", default=["spambase", "letter", "texture", "dermatology"])
    parser.add_argument("--models", type=Path, help="a folder that holds TABLE.askwise for each table")
    parser.add_argument("--rows", type=int, default=100_000, help="for the replay of spambase beside dime")
    args = parser.parse_args()
    for name in args.tables:
        table = Table.read(args.data, name)
        if args.models:
            model = askwise.load(args.models / f"{name}.askwise")
        else:
            model = kept(f"{name}-auto", table.estimator(), table.X, table.y)
        # LightGBM refuses some characters in the names of columns.
        numbered = table.X.set_axis(range(table.X.shape[1]), axis=1)
        booster = LGBMClassifier(n_jobs=1, verbose=-1).fit(numbered, table.y)
        figures = live(table, model, booster) | in_a_batch(table, model, booster)
        if name == "spambase" and args.rows:
            figures |= against_dime(table, model, args.rows)
        record("speed", table=name, **{key: round(value, 2) for key, value in figures.items()})


if __name__ == "__main__":
    main()
