"""Pixels on MNIST, on all 10,000 test images.

python benchmarks/mnist.py DATA [--method auto] [--effort 1] [--device cuda]
"""

import argparse
from pathlib import Path

import numpy as np
from tables import kept, record

import askwise
from askwise.policy.paths import Paths

BUDGET = 30


def cheapest(right, stops):
    """The least mean number of pixels that gives 90%. `stops` holds (threshold, where the rule fires)."""
    points = []
    for threshold, fires in stops:
        cost = np.c_[fires[:, :BUDGET], np.ones(len(fires), bool)].argmax(axis=1)
        points.append((cost.mean(), right[np.arange(len(cost)), cost].mean(), threshold))
    return min((point for point in points if point[1] >= 0.9), default=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    train, test = (np.load(args.data / "mnist" / f"{part}.npz") for part in ("train", "test"))
    estimator = askwise.Classifier(
        method=args.method, effort=args.effort, horizon=BUDGET, device=args.device, random_state=args.seed
    )
    model = kept(
        f"mnist-{args.method}-{args.effort:g}-{args.seed}", estimator, train["images"], train["labels"]
    )
    fitted = model.fitted_
    # At equal prices and with plans of one pixel, every rule stops somewhere on this one path.
    paths = Paths.of(fitted.advisor, [fitted.cases(test["images"])], fitted.policy({"budget": BUDGET}))
    right = model.classes_[paths.prediction.argmax(axis=2)] == test["labels"][:, None]
    confidence, steps = paths.prediction.max(axis=2), np.broadcast_to(np.arange(BUDGET + 1), right.shape)
    rules = {
        "budget": [(budget, steps >= budget) for budget in range(BUDGET + 1)],
        "confidence": [(at, confidence >= at) for at in np.arange(0.5, 1, 0.005).round(3)],
        "min_gain": [(at, paths.worth < at) for at in (0.5 * 0.97 ** np.arange(200)).round(4)],
    }
    record(
        "mnist",
        method=args.method,
        effort=args.effort,
        device=args.device,
        seed=args.seed,
        accuracy={budget: right[:, budget].mean() for budget in (5, 10, 15, 20, 30)},
        pixels_accuracy_threshold={rule: cheapest(right, stops) for rule, stops in rules.items()},
    )


if __name__ == "__main__":
    main()
