"""The tables and the plot of docs/benchmarks.md, from what quality.py has recorded.

python benchmarks/summary.py DATA [--plot docs/images/quality.png]
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from tables import TEN, Table, latest

RIVALS = {"panel": "#d9730d", "tree": "#999999", "dime_authors": "#2a9d5c", "sefa": "#a05cc0"}
BLUE = "#1f6fb4"


def runs(name, method):
    results = latest("quality", "table", "method", "effort", "seed")
    return [result for key, result in results.items() if key[:3] == (name, method, 1.0)]


def mean(results, key):
    return np.mean([result[key] for result in results], axis=0)


def lead(table, ours, theirs):
    return f"{1 - ours / theirs:+.1%}" if table.numeric else f"{100 * (ours - theirs):+.2f}"


def against_rivals(table, results):
    rivals = {name: np.mean(table.reference[name]) for name in RIVALS if name in table.reference}
    best = (min if table.numeric else max)(rivals, key=rivals.get)
    panel = table.reference["panel"]
    pays = 1 + (np.argmin if table.numeric else np.argmax)(panel)
    cost = np.median([result["match"]["cost"] if result["match"] else np.inf for result in results])
    spread = np.std([result["mean"] for result in results], ddof=len(results) > 1)
    return {
        "Metric": table.task["metric"],
        "`auto`": f"{mean(results, 'mean'):.4f} ± {spread:.4f}",
        "Best rival": f"{rivals[best]:.4f} `{best}`",
        "Lead": lead(table, mean(results, "mean"), rivals[best]),
        "Items to match the panel": f"{cost:.1f} for {pays} ({cost / pays - 1:+.0%})"
        if cost < np.inf
        else "not reached",
        "Fit, s": f"{min(result['seconds'] for result in results):.0f}",
    }


def linear(table):
    both = pd.get_dummies(pd.concat([table.X, table.X_test]), dtype=float)
    train, test = np.split(both.to_numpy(float), [len(table.X)])
    scaler = StandardScaler().fit(train)
    train, test = (np.nan_to_num(scaler.transform(part)) for part in (train, test))
    model = (RidgeCV(np.logspace(-2, 3, 6)) if table.numeric else LogisticRegression(max_iter=300)).fit(
        train, table.y
    )
    frame = pd.DataFrame({"prediction": model.predict(test)})
    return table.score(frame if table.numeric else frame.assign(p_=model.predict_proba(test)[:, -1]))


def with_everything(table, results):
    best, ours = (
        (min if table.numeric else max)(table.reference["all_features"], linear(table)),
        mean(results, "everything"),
    )
    honesty = mean(results, "honesty")
    return {
        "`auto`": f"{ours:.4f}",
        "LightGBM or linear": f"{best:.4f}",
        "Lead": f"{(best - ours) / table.y_test.std():+.1%} of SD"
        if table.numeric
        else lead(table, ours, best),
        "Calibration error": f"{honesty.max():.3f}" if len(honesty) and not table.numeric else "",
        "90% intervals cover": f"{honesty.min():.1%} to {honesty.max():.1%}" if table.numeric else "",
    }


def baselines(table, _):
    row = {}
    for ours, theirs in (("dime", "dime_authors"), ("panel", "panel"), ("tree", "tree")):
        found = mean(runs(table.folder.name, ours), "mean")
        row[f"`{ours}`"] = f"{found:.4f} ({lead(table, found, np.mean(table.reference[theirs]))})"
    seconds = mean(runs(table.folder.name, "dime"), "cpu_seconds")
    return row | {
        "`dime` fit, processor s": f"{seconds:.0f} for {table.reference['dime_authors_fit_cpu_seconds']}"
    }


def plot(tables, path):
    figure = Figure(figsize=(14, 6), layout="constrained")
    for table, axes in zip(tables, figure.subplots(2, 5).flat, strict=True):
        results = runs(table.folder.name, "auto")
        for name, colour in RIVALS.items():
            if name in table.reference:
                axes.plot(table.budgets, table.reference[name], color=colour, linewidth=1.2, label=name)
        axes.plot(table.budgets, mean(results, "curve"), color=BLUE, linewidth=2.2, label="auto, budget")
        costs, scores = np.mean([result["adaptive"]["min_gain"] for result in results], axis=0).T
        shown = (costs >= 1) & (costs <= table.budgets[-1])
        axes.plot(costs[shown], scores[shown], "--", color=BLUE, linewidth=1.6, label="auto, min_gain")
        metric = table.task["metric"]
        axes.set(
            title=table.folder.name,
            xlabel="mean items",
            ylabel=metric if metric == "accuracy" else metric.upper(),
        )
        axes.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--plot")
    args = parser.parse_args()
    tables = [Table.read(args.data, name) for name in TEN]
    for part in (against_rivals, with_everything, baselines):
        rows = [
            {"Table": table.folder.name} | part(table, runs(table.folder.name, "auto")) for table in tables
        ]
        for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print(f"| {' | '.join(cells)} |")
        print()
    if args.plot:
        plot(tables, args.plot)


if __name__ == "__main__":
    main()
