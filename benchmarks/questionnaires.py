"""Five scores from one interview, and one score from a planned-missing design, each beside least squares.

python benchmarks/questionnaires.py DATA bigfive [--method auto] [--seeds 0 1 2]
python benchmarks/questionnaires.py DATA missing
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tables import Table, record

import askwise

LENGTHS = [10, 15, 20, 25]


def short_form(covariance, targets, length):
    """Forward selection of columns for the last `targets` variables of a Gaussian, each of variance 1."""
    residual = covariance.copy()
    columns = []
    for _ in range(length):
        explained = (residual[:-targets, -targets:] ** 2).sum(axis=1) / (
            residual.diagonal()[:-targets] + 1e-9
        )
        columns.append(int(explained.argmax()))
        chosen = residual[columns[-1]]
        residual = residual - np.outer(chosen, chosen) / chosen[columns[-1]]
    return columns


def least_squares(mean, covariance, targets, length, X):
    """The predictions of the best short form of this `length`."""
    scale = np.r_[np.ones(X.shape[1]), covariance.diagonal()[-targets:] ** -0.5]
    columns = short_form(covariance * np.outer(scale, scale), targets, length)
    slopes = np.linalg.solve(covariance[np.ix_(columns, columns)], covariance[columns, -targets:])
    return (X[:, columns] - mean[columns]) @ slopes + mean[-targets:]


def gaussian_by_em(table, rounds=30):
    mean = np.nanmean(table, axis=0)
    covariance = np.diag(np.nanvar(table, axis=0))
    for _ in range(rounds):
        precision = np.linalg.inv(covariance + 1e-3 * np.eye(len(mean)))
        filled = np.nan_to_num(table - mean)
        lacking = np.zeros(covariance.shape)
        for row, is_empty in zip(filled, np.isnan(table), strict=True):
            conditional = np.linalg.inv(precision[np.ix_(is_empty, is_empty)])
            row[is_empty] = -conditional @ (precision[is_empty] @ row)
            lacking[np.ix_(is_empty, is_empty)] += conditional
        mean = mean + filled.mean(axis=0)
        covariance = np.cov(filled.T, bias=True) + lacking / len(table)
    return mean, covariance


def bigfive(data, method, seed):
    train, test = (pd.read_csv(Path(data) / "bigfive" / f"{part}.csv") for part in ("train", "test"))
    items = list(train.filter(regex="^q_"))
    targets = list(train.columns.drop(items))
    start = time.process_time()
    model = askwise.Regressor(method=method, horizon=LENGTHS[-1], baseline=False, random_state=seed)
    model.fit(train[items], train[targets])
    seconds = time.process_time() - start

    def error(predicted):
        squares = (np.asarray(predicted) - test[targets].to_numpy()) ** 2
        return round(float(np.mean(squares.mean(axis=0) ** 0.5 / test[targets].std().to_numpy())), 4)

    names = [f"prediction_{target}" for target in targets]
    ours = [error(model.replay(test[items], budget=length)[names]) for length in LENGTHS]
    table = train[items + targets].to_numpy(float)
    gaussian = table.mean(axis=0), np.cov(table.T)
    rival = [
        error(least_squares(*gaussian, len(targets), length, test[items].to_numpy())) for length in LENGTHS
    ]
    record(
        "questionnaires",
        part="bigfive",
        method=method,
        seed=seed,
        ours=ours,
        rival=rival,
        cpu_seconds=seconds,
    )


def missing(data, method, seed):
    """Half of the training cells of `personality` are removed. The test rows are complete."""
    table = Table.read(data, "personality")
    X = table.X.mask(np.random.default_rng(seed).random(table.X.shape) < 0.5)
    model = table.estimator(method=method, random_state=seed).fit(X, table.y)
    gaussian = gaussian_by_em(np.c_[X, table.y])
    predictions = [least_squares(*gaussian, 1, length, table.X_test.to_numpy()) for length in table.budgets]
    rival = np.mean([table.score(pd.DataFrame({"prediction": each[:, 0]})) for each in predictions])
    record(
        "questionnaires",
        part="missing",
        method=method,
        seed=seed,
        ours=np.mean(table.curve(model)),
        rival=rival,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("part", choices=["bigfive", "missing"])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    for seed in args.seeds:
        (bigfive if args.part == "bigfive" else missing)(args.data, args.method, seed)


if __name__ == "__main__":
    main()
