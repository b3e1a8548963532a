"""The `vit` method on Imagenette, against random and central patches under the same predictor.

    python benchmarks/imagenette.py DATA [--prior 32] [--effort 1] [--device cpu] [--orders dynamic central]

DATA/imagenette holds train/ and test/, each a folder of class folders. The model is kept under
benchmarks/out/ and used again; delete it to fit anew. As in the DIME paper, stopping gives a curve of
accuracy against the mean number of patches as `min_gain` falls. It is read at 7.7% of the patches.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import askwise
from askwise.schema.images import open_images

OUT = Path(__file__).parent / "out"
SHARE = 0.077
MIN_GAINS = [float(f"{value:.2g}") for value in 0.3 * 0.93 ** np.arange(100)]


class Paths:
    """Each test image's purchases in one order, carried on only as far as some rule asks for.

    Every `min_gain` stops on the same path, so one path serves the whole curve.
    """

    def __init__(self, model, images, order):
        fitted = model.fitted_
        self.model, self.grid, self.order = fitted.advisor.model, fitted.schema.grid, order
        self.values, self.truth = fitted.schema.values(images), fitted.target.encode(images.labels)
        self.known = np.zeros(self.values.shape[:2], bool)
        self.known[:, len(self.grid) :] = True
        self.right, self.gain = np.full((2, len(images), len(self.grid) + 1), np.nan)
        self.seen = np.zeros(len(images), int)
        """How many of each image's states have been assessed."""
        self.preference = self._preference()

    def _preference(self):
        grid, cases = self.grid, len(self.values)
        if self.order == "random":
            return np.random.default_rng(0).random((cases, len(grid)))
        rows, columns = np.divmod(np.arange(len(grid)), grid.columns)
        return np.tile(-np.hypot(rows - (grid.rows - 1) / 2, columns - (grid.columns - 1) / 2), (cases, 1))

    def _step(self, rows):
        """Assess the present state of `rows`, and buy the next patch."""
        patches = len(self.grid)
        state = np.where(self.known[rows, :, None], self.values[rows], np.nan)
        offer = ~self.known[rows, :patches]
        gains = self.model.gains(state, offer)[:, -patches:] * offer
        self.right[rows, self.seen[rows]] = self.model.predict(state).argmax(axis=1) == self.truth[rows]
        self.gain[rows, self.seen[rows]] = gains.max(axis=1)
        score = gains if self.order == "dynamic" else self.preference[rows]
        self.known[rows, np.where(offer, score, -np.inf).argmax(axis=1)] = True
        self.seen[rows] += 1

    def _extend(self, unfinished):
        while len(rows := np.flatnonzero(unfinished())):
            for part in np.array_split(rows, -(-len(rows) // self.model.batch)):
                self._step(part)

    def stopping(self, min_gain):
        """Whether each image is right, and its number of patches."""
        self._extend(lambda: ~(self.gain < min_gain).any(axis=1))
        cost = (self.gain < min_gain).argmax(axis=1)
        return self.right[np.arange(len(cost)), cost], cost

    def fixed(self, budget):
        """Whether each image is right with `budget` patches."""
        if self.order == "dynamic":
            self._extend(lambda: self.seen <= budget)
            return self.right[:, budget]
        known = np.ones_like(self.known)
        known[:, : len(self.grid)] = np.argsort(np.argsort(-self.preference, kind="stable")) < budget
        parts = np.array_split(np.arange(len(known)), -(-len(known) // self.model.batch))
        proba = [
            self.model.predict(np.where(known[rows, :, None], self.values[rows], np.nan)) for rows in parts
        ]
        return np.concatenate(proba).argmax(axis=1) == self.truth


def measure(model, images, order):
    paths = Paths(model, images, order)
    allowed, curve = SHARE * len(paths.grid), []
    for min_gain in MIN_GAINS:
        right, cost = paths.stopping(min_gain)
        if cost.mean() > allowed:
            break
        curve.append({"min_gain": min_gain, "patches": cost.mean(), "accuracy": right.mean()})
    # Between the last two settings, so that every order is read at the same mean cost.
    low, min_gain = min_gain, curve[-1]["min_gain"]
    for _ in range(12):
        middle = (low + min_gain) / 2
        low, min_gain = (middle, min_gain) if paths.stopping(middle)[1].mean() > allowed else (low, middle)
    right, cost = paths.stopping(min_gain)
    found = {"curve": curve, "stopping": right.tolist(), "fixed": paths.fixed(int(allowed)).tolist()}
    if order == "dynamic":
        rows = np.arange(0, len(images), 25)
        replayed = model.replay(images[rows], min_gain=min_gain)
        found["same_cost_as_replay"] = float(np.mean(replayed["cost"] == cost[rows]))
    print(
        f"{order:8} min_gain {min_gain:.4f}: {right.mean():.2%} with a mean of {cost.mean():.2f} "
        f"patches; {np.mean(found['fixed']):.2%} with {int(allowed)} each",
        flush=True,
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prior", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--device", default="cpu")
    orders = ["dynamic", "central", "random"]
    parser.add_argument("--orders", nargs="*", choices=orders, default=orders)
    arguments = parser.parse_args()
    OUT.mkdir(exist_ok=True)
    name = f"imagenette_prior{arguments.prior}_effort{arguments.effort:g}_{arguments.device}"
    file = OUT / f"{name}.askwise"
    if not file.exists():
        start = time.process_time()
        settings = {
            "effort": arguments.effort,
            "device": arguments.device,
            "options": {"prior": arguments.prior},
        }
        askwise.Classifier(method="vit", patch=16, **settings).fit(arguments.data / "imagenette/train").save(
            file
        )
        print(f"fitted in {time.process_time() - start:.0f} processor seconds", flush=True)
    model, images = askwise.load(file), open_images(arguments.data / "imagenette/test")
    for order in arguments.orders:
        (OUT / f"{name}_{order}.json").write_text(json.dumps(measure(model, images, order)))


if __name__ == "__main__":
    main()
