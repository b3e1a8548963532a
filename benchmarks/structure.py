"""Skeleton F1 of `learn_graph` on sampled Bayesian networks, with the flow test and the Gaussian one.

python benchmarks/structure.py DATA --networks asia sachs --seeds 0 1 2 [--nonlinear]
"""

import argparse
import time
from pathlib import Path

from networks import Network
from tables import record

import askwise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--networks", nargs="+", default=["asia", "sachs", "child", "alarm"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--nonlinear", action="store_true")
    asked = parser.parse_args()
    for name in asked.networks:
        for seed in asked.seeds:
            network = Network(asked.data, name, seed, asked.nonlinear)
            X = network.sample(asked.rows)
            y, result = X.pop(network.target), {}
            for test in ("gaussian", "flow"):
                start = time.process_time()
                edges = askwise.learn_graph(X, y, test=test, random_state=seed)
                result[test] = round(network.skeleton_f1(edges), 3)
            seconds = round(time.process_time() - start)
            record("structure", network=name, nonlinear=asked.nonlinear, seed=seed, seconds=seconds, **result)


if __name__ == "__main__":
    main()
