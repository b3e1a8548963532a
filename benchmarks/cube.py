"""CUBE-NM, the planning task of AFABench, and some relatives. The data are simulated here.

There are eight classes, and each case has a context that tells nothing about its class. The context says
which block of ten columns holds the class's three bits. All other columns are noise.

python benchmarks/cube.py [--methods auto mixture] [--kinds panel ...] [--rows 1000] [--seeds 0 1 2]
"""

import argparse

import numpy as np
import pandas as pd
from tables import record

import askwise

KINDS = {
    "panel": 7,
    "category": 7,
    "dear": 10,
    "separate": 10,
    "nested": 8,
}
"""How the context is had, and the budget. Each leaves about six items for the block, as CUBE-NM's 7 does.

panel      CUBE-NM itself: one item of five noisy indicators.
category   One column of five categories.
dear       The panel, at a price of 4.
separate   The five indicators as five items.
nested     Six contexts. One column says which of two others must be asked.
"""
TEST_ROWS = 2000


def simulate(kind, rows, seed):
    rng = np.random.default_rng(seed)
    contexts = 6 if kind == "nested" else 5
    y = rng.integers(8, size=rows)
    context = rng.integers(contexts, size=rows)
    cells = rng.normal(0.5, 0.3, (rows, 10 * contexts))
    for bit in range(3):
        cells[np.arange(rows), 10 * context + y + bit] = (y >> bit & 1) + rng.normal(0, 0.1, rows)
    X = pd.DataFrame(cells).add_prefix("x")
    letters = np.array(list("abcde"))
    if kind == "category":
        return X.assign(context=letters[context]), y
    if kind == "nested":
        half, third = np.divmod(context, 3)
        noise = rng.integers(3, size=rows)
        inner = {f"inner{number}": letters[np.where(half == number, third, noise)] for number in range(2)}
        return X.assign(outer=letters[half], **inner), y
    indicators = np.eye(contexts)[context] + rng.normal(0, 0.1, (rows, contexts))
    return X.join(pd.DataFrame(indicators).add_prefix("context")), y


def catalog(kind, X):
    if kind not in ("panel", "dear"):
        return None
    panel = ("context", 4 if kind == "dear" else 1, "|".join(X.filter(like="context")))
    others = [(name, 1, name) for name in X.filter(regex="^x")]
    return pd.DataFrame([panel, *others], columns=["item", "cost", "columns"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["auto", "mixture"])
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=KINDS)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    for seed in args.seeds:
        for kind in args.kinds:
            X, y = simulate(kind, args.rows + TEST_ROWS, seed)
            for method in args.methods:
                model = askwise.Classifier(catalog(kind, X), method, baseline=False, random_state=seed)
                model.fit(X[: args.rows], y[: args.rows])
                replayed = model.replay(X[args.rows :], budget=KINDS[kind])
                accuracy = float(np.mean(replayed["prediction"] == y[args.rows :]))
                record("cube", kind=kind, method=method, rows=args.rows, seed=seed, accuracy=accuracy)


if __name__ == "__main__":
    main()
