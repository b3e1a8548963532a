"""The tables and the plot of docs/benchmarks.md, from what quality.py has recorded.

python benchmarks/summary.py DATA [--method auto] [--plot docs/images/quality.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize
from tables import SIXTEEN, Table, latest

SIMPLE_RIVALS = ["panel", "cascade", "tree"]
AT_FIXED_BUDGETS = ["panel", "tree", "dime_authors", "sefa"]
COLOURS = {"panel": "#d9730d", "cascade": "#c0392b", "tree": "#999999", "ours": "#1f6fb4"}


def runs(name, method):
    results = latest("quality", "table", "method", "effort", "seed")
    return [result for key, result in results.items() if key[:3] == (name, method, 1.0)]


def mean(results, key):
    return np.mean([result[key] for result in results], axis=0)


def fit_seconds(results):
    """Of the runs that fitted the baselines too, if there are any."""
    return mean([result for result in results if result["baseline"]] or results, "cpu_seconds")


class Frontier:
    """The best quality so far against mean cost. Higher is better, so an RMSE is negated."""

    def __init__(self, table, points, prior):
        self.costs = np.arange(2, table.budgets[-1] + 1)
        self.spent, scores = np.transpose(sorted([(0.0, prior), *map(tuple, points)]))
        self.quality = np.maximum.accumulate(-scores if table.numeric else scores)

    def mean(self, scale=1.0):
        """Over the costs from 2 to the table's largest budget, each multiplied by `scale`."""
        return np.interp(scale * self.costs, self.spent, self.quality).mean()


def frontiers(table, result):
    """Ours under each stopping rule, and those of the simple rivals."""
    points = result["adaptive"] | {"budget": list(zip(table.budgets, result["curve"], strict=True))}
    ours = {rule: Frontier(table, each, result["prior"]) for rule, each in points.items()}
    rivals = {
        name: Frontier(table, zip(table.budgets, table.reference[name], strict=True), result["prior"])
        for name in SIMPLE_RIVALS
        if name in table.reference
    }
    return ours, rivals


def best_of(frontiers):
    return max(frontiers, key=lambda name: frontiers[name].mean())


def cost_ratio(table, result):
    """What we pay for the best simple rival's quality. The better side's costs shrink to a tie."""
    ours, rival = (each[best_of(each)] for each in frontiers(table, result))
    worse, better = sorted([ours, rival], key=Frontier.mean)
    scale = optimize.brentq(lambda scale: better.mean(scale) - worse.mean(), 0.0, 1.0)
    return scale if better is ours else 1 / scale


def lead(table, ours, theirs):
    return f"{1 - ours / theirs:+.1%}" if table.numeric else f"{100 * (ours - theirs):+.2f}"


def against_rivals(table, results):
    ratios = [cost_ratio(table, result) for result in results]
    rivals = {name: np.mean(table.reference[name]) for name in AT_FIXED_BUDGETS if name in table.reference}
    best = (min if table.numeric else max)(rivals, key=rivals.get)
    return {
        "Metric": {"auroc": "AUROC", "rmse": "RMSE"}.get(table.task["metric"], "accuracy"),
        "Cost ratio": f"{np.mean(ratios):.2f}",
        "By seed": f"{min(ratios):.2f} to {max(ratios):.2f}",
        "Against": f"`{best_of(frontiers(table, results[0])[1])}`",
        "At fixed budgets": f"{mean(results, 'mean'):.4f}",
        "Lead": f"{lead(table, mean(results, 'mean'), rivals[best])} over `{best}`",
        "Fit, s": f"{fit_seconds(results):.0f}",
    }


def with_everything(table, results):
    honesty = mean(results, "honesty")
    return {
        "Ours": f"{mean(results, 'everything'):.4f}",
        "LightGBM": f"{table.reference['all_features']:.4f}",
        "Calibration error": f"{honesty.max():.3f}" if len(honesty) and not table.numeric else "",
        "90% intervals cover": f"{honesty.min():.1%} to {honesty.max():.1%}" if table.numeric else "",
    }


def plot(tables, method, path):
    figure = Figure(figsize=(13, 11), layout="constrained")
    for table, axes in zip(tables, figure.subplots(4, 4).flat, strict=False):
        results = runs(table.folder.name, method)
        for name in SIMPLE_RIVALS:
            if name in table.reference:
                axes.plot(
                    table.budgets, table.reference[name], color=COLOURS[name], linewidth=1.2, label=name
                )
        colour = COLOURS["ours"]
        axes.plot(table.budgets, mean(results, "curve"), color=colour, linewidth=2, label=f"{method}, budget")
        costs, scores = np.mean([result["adaptive"]["min_gain"] for result in results], axis=0).T
        shown = (costs >= 1) & (costs <= table.budgets[-1])
        axes.plot(costs[shown], scores[shown], "--", color=colour, linewidth=1.6, label=f"{method}, min_gain")
        metric = table.task["metric"]
        axes.set(title=table.folder.name, xlabel="mean items")
        axes.set_ylabel(metric if metric == "accuracy" else metric.upper())
        axes.xaxis.get_major_locator().set_params(integer=True)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--plot")
    args = parser.parse_args()
    results = {name: runs(name, args.method) for name in SIXTEEN if runs(name, args.method)}
    tables = {name: Table.read(args.data, name) for name in results}
    for part in (against_rivals, with_everything):
        rows = [{"Table": f"`{name}`"} | part(tables[name], results[name]) for name in results]
        for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print(f"| {' | '.join(cells)} |")
        print()
    ratios = [np.mean([cost_ratio(tables[name], each) for each in results[name]]) for name in results]
    seconds = [fit_seconds(each) for each in results.values()]
    print(
        f"Medians of {len(ratios)} tables: cost ratio {np.median(ratios):.3f}, fit {np.median(seconds):.0f} s"
    )
    if args.plot:
        plot(tables.values(), args.method, args.plot)


if __name__ == "__main__":
    main()
