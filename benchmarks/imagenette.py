"""The `vit` method on Imagenette, against random and central patches under the same predictor.

    python benchmarks/imagenette.py DATA [--prior 32] [--effort 1] [--seed 0] [--device cuda]

DATA/imagenette holds train/ and test/, each a folder of class folders. The model is kept under
benchmarks/out/ and used again; delete it to fit anew. As in the DIME paper, stopping gives a curve of
accuracy against the mean number of patches as `min_gain` falls. The paper reads it at 7.7% of the patches.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
from tables import kept, record

import askwise
from askwise.models.vit.networks import slots
from askwise.schema.images import open_images

ORDERS = ["dynamic", "central", "random"]
MEAN_PATCHES = [4, 8, 12, 15.1]
BATCH = 512


class Paths:
    """Each image's purchases in one order, carried on only as far as some rule asks for.

    Every `min_gain` stops on the same path, so one path serves the whole curve.
    """

    def __init__(self, vit, values, truth, order):
        self.vit, self.values, self.truth, self.order = vit, values, truth, order
        self.grid = vit.valuer.grid
        self.known = np.zeros(values.shape[:2], bool)
        self.known[:, len(self.grid) :] = True
        self.right = np.zeros((len(values), len(self.grid) + 1), bool)
        self.gain = np.full(self.right.shape, np.nan)
        self.assessed = np.zeros(len(values), int)
        """How many of each image's states have been assessed."""
        self.preference = self._preference()

    def _preference(self):
        grid, cases = self.grid, len(self.values)
        if self.order == "random":
            return np.random.default_rng(0).random((cases, len(grid)))
        rows, columns = np.divmod(np.arange(len(grid)), grid.columns)
        distance = np.hypot(rows - (grid.rows - 1) / 2, columns - (grid.columns - 1) / 2)
        return np.tile(-distance, (cases, 1))

    def _step(self, rows):
        """Assess the present state of `rows`, and buy the next patch."""
        places, present = slots(self.known[rows])
        answers = self.vit.evaluate(self.values[rows[:, None], places], places, present)
        proba, gains = np.split(answers, [-len(self.grid)], axis=1)
        offer = ~self.known[rows, : len(self.grid)]
        self.right[rows, self.assessed[rows]] = proba.argmax(axis=1) == self.truth[rows]
        self.gain[rows, self.assessed[rows]] = (gains * offer).max(axis=1)
        score = gains if self.order == "dynamic" else self.preference[rows]
        self.known[rows, np.where(offer, score, -np.inf).argmax(axis=1)] = True
        self.assessed[rows] += 1

    def _extend(self, unfinished):
        while len(rows := np.flatnonzero(unfinished())):
            shortest_first = rows[np.argsort(self.assessed[rows])]
            self._step(shortest_first[:BATCH])

    def stopping(self, min_gain):
        """Whether each image is right, and its number of patches."""
        self._extend(lambda: ~(self.gain < min_gain).any(axis=1))
        cost = (self.gain < min_gain).argmax(axis=1)
        return self.right[np.arange(len(cost)), cost], cost

    def fixed(self, budget):
        """Whether each image is right with `budget` patches."""
        self._extend(lambda: self.assessed <= budget)
        return self.right[:, budget]

    def min_gain_for(self, mean_patches):
        """The least `min_gain` that keeps to this mean, so that every order is read at the same cost."""
        low = 1.0
        while self.stopping(low)[1].mean() <= mean_patches:
            low *= 0.8
        high = low / 0.8
        for _ in range(12):
            middle = (low + high) / 2
            if self.stopping(middle)[1].mean() > mean_patches:
                low = middle
            else:
                high = middle
        return high


def on_device(vit, device):
    moved = copy.deepcopy(vit)
    moved.predictor.to(device)
    moved.valuer.to(device)
    return moved


def measure(model, images, orders, device):
    """For each order its figures, and how far dynamic choice is ahead of it at the last mean cost."""
    fitted = model.fitted_
    vit = on_device(fitted.advisor.model, device)
    values, truth = fitted.schema.values(images), fitted.task.encode(images.labels)
    for order in ["dynamic", *(order for order in orders if order != "dynamic")]:
        paths = Paths(vit, values, truth, order)
        min_gain = paths.min_gain_for(MEAN_PATCHES[-1])
        right, cost = paths.stopping(min_gain)
        curve = {mean: paths.stopping(paths.min_gain_for(mean))[0].mean() for mean in MEAN_PATCHES}
        figures = {"order": order, "min_gain": min_gain, "accuracy": curve, "15_each": paths.fixed(15).mean()}
        if order == "dynamic":
            dynamic = right
            # The product's own replay, which runs on the CPU, must stop where these paths do.
            rows = np.arange(0, len(images), 40)
            replayed = model.replay(images[rows], min_gain=min_gain)
            figures["same_cost_as_replay"] = np.mean(replayed["cost"] == cost[rows])
        else:
            lead = dynamic.astype(float) - right
            figures |= {"lead": lead.mean(), "lead_standard_error": lead.std() / len(lead) ** 0.5}
        yield figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--prior", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    parser.add_argument("--orders", nargs="*", choices=ORDERS, default=ORDERS)
    asked = parser.parse_args()
    about = {"prior": asked.prior, "effort": asked.effort, "seed": asked.seed, "device": asked.device}
    estimator = askwise.Classifier(
        method="vit",
        effort=asked.effort,
        device=asked.device,
        random_state=asked.seed,
        options={"prior": asked.prior, "backbone": asked.backbone},
    )
    name = "-".join(["imagenette", *map(str, about.values())])
    model = kept(name, estimator, asked.data / "imagenette/train")
    for figures in measure(model, open_images(asked.data / "imagenette/test"), asked.orders, asked.device):
        record("imagenette", **about, **figures)


if __name__ == "__main__":
    main()
