"""The ACFlow paper's figures 3 to 5: acflow and eddi, dynamic and static, beside one tree.

python benchmarks/acflow_ranking.py DATA --tables gate housing wine spambase physionet mnist
python benchmarks/acflow_ranking.py DATA --plot acflow.png
"""

import argparse
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from tables import Table, latest, record

from askwise.policy.paths import Paths

TABLES = ["gate", "housing", "wine", "spambase", "physionet", "mnist"]
RESAMPLES = 50
COLOURS = {"acflow": "#1f6fb4", "eddi": "#d9730d", "tree": "#777777"}


def small_mnist(data):
    """The first 20,000 training and 1,000 test images, averaged down to 16 by 16, as a plain table."""
    parts = []
    for part, count in (("train", 20_000), ("test", 1_000)):
        arrays = np.load(data / "mnist" / f"{part}.npz")
        images = torch.tensor(arrays["images"][:count]).float().reshape(-1, 1, 28, 28)
        pixels = torch.nn.functional.interpolate(images, size=16, mode="area").round().flatten(1).numpy()
        parts += [pd.DataFrame(pixels).add_prefix("p"), pd.Series(arrays["labels"][:count], name="digit")]
    return Table(data / "mnist", {"task": "classification", "metric": "accuracy", "max_budget": 20}, *parts)


def traced(table, model, **policy):
    """(cases, budgets, width): the test predictions, from one replay. A greedy path ignores the budget."""
    fitted = model.fitted_
    policy = fitted.policy(policy | {"budget": table.budgets[-1]})
    paths = Paths.of(fitted.advisor, [fitted.cases(table.X_test)], policy)
    return paths.prediction.take(table.budgets, axis=1, mode="clip")


def gains_skipped(model):
    """A static order does not read the gains, which take most of a replay's time."""
    return mock.patch.object(model.fitted_.advisor.model, "gains", lambda values, offer: 1.0 * offer)


def curve_of(table, model, predictions, rows=slice(None)):
    """The test metric at each budget, on these `rows`."""
    part = replace(table, y_test=table.y_test.iloc[rows])
    return [part.score_of(model, at_budget) for at_budget in predictions[rows].swapaxes(0, 1)]


def resampled_means(table, model, predictions):
    """The mean of the curve on bootstrap samples that all methods share, so that differences are paired."""
    samples = np.random.default_rng(0).integers(len(predictions), size=(RESAMPLES, len(predictions)))
    return [round(float(np.mean(curve_of(table, model, predictions, rows))), 5) for rows in samples]


def step_milliseconds(table, model, **policy):
    """The median processor time of one live `advise`, with up to four cells known."""
    times = []
    for number in range(30):
        known = table.X_test.iloc[number].dropna().sample(number % 5, random_state=number).to_dict()
        start = time.process_time()
        model.advise(known, **policy).to_dict()
        times.append(time.process_time() - start)
    return round(1000 * float(np.median(times)), 1)


def measure(data, name, method, effort, device):
    table = small_mnist(data) if name == "mnist" else Table.read(data, name)
    start = time.process_time()
    model = table.estimator(method=method, effort=effort, device=device).fit(table.X, table.y)
    cost = {"fit_seconds": round(time.process_time() - start), "step_ms": step_milliseconds(table, model)}
    for order in ["dynamic"] if method == "tree" else ["dynamic", "static"]:
        with gains_skipped(model) if order == "static" else nullcontext():
            predictions = traced(table, model, order=order)
        curve = np.round(curve_of(table, model, predictions), 4).tolist()
        about = {"table": name, "metric": table.task["metric"], "method": method, "order": order}
        about |= {"effort": effort, "device": device, "mean": round(float(np.mean(curve)), 4)}
        record(
            "acflow_ranking",
            **about,
            **cost,
            curve=curve,
            resampled=resampled_means(table, model, predictions),
        )


def compare():
    """Print how far each result lies from dynamic `acflow`, with the standard error over test rows."""
    results = latest("acflow_ranking", "table", "method", "order")
    for (name, method, order), result in sorted(results.items()):
        ours = results.get((name, "acflow", "dynamic"), result)
        error = np.std(np.subtract(result["resampled"], ours["resampled"]))
        difference = result["mean"] - ours["mean"]
        print(f"{name} {method} {order}: {result['mean']:.4f} ({difference:+.4f} ± {error:.4f})")


def plot(path):
    results = latest("acflow_ranking", "table", "method", "order")
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    panels = dict(zip(TABLES, figure.subplots(2, 3).flat, strict=True))
    for (name, method, order), result in sorted(results.items()):
        style = {"color": COLOURS[method], "linestyle": "--" if order == "static" else "-"}
        label = method if method == "tree" else f"{method}, {order}"
        panels[name].plot(range(1, len(result["curve"]) + 1), result["curve"], label=label, **style)
        metric = result["metric"] if result["metric"] == "accuracy" else result["metric"].upper()
        panels[name].set(title="mnist, 16 × 16" if name == "mnist" else name, xlabel="items", ylabel=metric)
        panels[name].xaxis.get_major_locator().set_params(integer=True)
    figure.legend(
        *panels["gate"].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--methods", nargs="+", default=list(COLOURS))
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", type=Path, help="draw the results so far, and measure nothing")
    asked = parser.parse_args()
    if asked.plot:
        plot(asked.plot)
        return
    for name in asked.tables:
        for method in asked.methods:
            measure(asked.data, name, method, asked.effort, asked.device)
    compare()


if __name__ == "__main__":
    main()
