"""The tables and the plot of docs/benchmarks.md, from what quality.py has recorded.

python benchmarks/summary.py DATA [--method auto] [--plot docs/images/quality.png]
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize
from tables import APIS, BANKS, SIXTEEN, Table, at_costs, latest

SIMPLE_RIVALS = ["panel", "cascade", "tree"]
AT_FIXED_BUDGETS = ["panel", "tree", "dime_authors", "sefa"]
COLOURS = {"panel": "#d9730d", "cascade": "#c0392b", "tree": "#999999", "ours": "#1f6fb4"}


def runs(name, method, noise=False):
    results = latest("quality", "table", "method", "effort", "noise", "seed")
    return [result for key, result in results.items() if key[:4] == (name, method, 1.0, noise)]


def mean(results, key):
    return np.mean([result[key] for result in results], axis=0)


class Frontier:
    """The best quality so far against mean cost. Higher is better, so an RMSE is negated."""

    def __init__(self, table, points, prior):
        self.costs = np.arange(2, table.budgets[-1] + 1)
        if table.folder.name in APIS:
            self.costs = table.reference["best_api"][0] * np.arange(1, 21) / 20
        self.spent, scores = np.transpose(sorted([(0.0, prior), *map(tuple, points)]))
        self.quality = np.maximum.accumulate(-scores if table.numeric else scores)

    def mean(self, scale=1.0):
        """Over the costs that are compared, each multiplied by `scale`."""
        return np.interp(scale * self.costs, self.spent, self.quality).mean()


def our_frontiers(table, result):
    """Under each stopping rule. Item banks are compared at fixed lengths, as their specialists are."""
    points = {"budget": zip(result["budgets"], result["curve"], strict=True)}
    points |= {} if table.folder.name in BANKS else result["adaptive"]
    return {rule: Frontier(table, each, result["prior"]) for rule, each in points.items()}


def rival_frontiers(table, result):
    reference = table.reference
    if table.folder.name in APIS:
        return {"cascade": Frontier(table, reference["cascade"], result["prior"])}
    names = [name for name in (*SIMPLE_RIVALS, "short_form", "adaptive_test") if name in reference]
    return {
        name: Frontier(table, zip(table.budgets, reference[name], strict=True), result["prior"])
        for name in names
    }


def best_of(frontiers):
    return max(frontiers, key=lambda name: frontiers[name].mean())


def cost_ratio(table, result, is_aimed=False):
    """What we pay for the best rival's quality. The better side's costs shrink to a tie.

    Ours is the best of the stopping rules on the test rows, or `mean_cost` alone if it `is_aimed`.
    """
    ours, rival = (
        each[best_of(each)] for each in (our_frontiers(table, result), rival_frontiers(table, result))
    )
    if is_aimed:
        ours = Frontier(table, np.array(result["aimed"])[:, 1:], result["prior"])
    worse, better = sorted([ours, rival], key=Frontier.mean)
    scale = optimize.brentq(lambda scale: better.mean(scale) - worse.mean(), 0.0, 1.0)
    return scale if better is ours else 1 / scale


def lead(table, ours, theirs):
    return f"{1 - ours / theirs:+.1%}" if table.numeric else f"{100 * (ours - theirs):+.2f}"


def mean_ratio(table, results, is_aimed=False):
    return np.mean([cost_ratio(table, result, is_aimed) for result in results])


def cost_ratios(table, results):
    """The bill is compared with the aims at which buying more still helps."""
    aims, bills, _ = mean(results, "aimed").T
    misses = (bills / aims - 1)[bills < bills.max()]
    return {
        "Metric": {"auroc": "AUROC", "rmse": "RMSE"}.get(table.task["metric"], "accuracy"),
        "Against": f"`{best_of(rival_frontiers(table, results[0]))}`",
        "With `mean_cost`": f"{mean_ratio(table, results, is_aimed=True):.2f}",
        "Bill against aim": f"{min(misses):+.0%} to {max(misses):+.0%}",
        "With the best rule": f"{mean_ratio(table, results):.2f}",
    }


def against_rivals(table, results):
    rivals = {name: np.mean(table.reference[name]) for name in AT_FIXED_BUDGETS if name in table.reference}
    best = (min if table.numeric else max)(rivals, key=rivals.get)
    ahead = f"{lead(table, mean(results, 'mean'), rivals[best])} over `{best}`"
    seconds = f"{mean(results, 'cpu_seconds'):.0f}"
    return cost_ratios(table, results) | {"Lead at fixed budgets": ahead, "Fit, s": seconds}


def with_noise(table, results):
    plain = runs(table.folder.name, results[0]["method"])
    return {"Plain": f"{mean_ratio(table, plain):.2f}", "With noise": f"{mean_ratio(table, results):.2f}"}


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
        _, costs, scores = mean(results, "aimed").T
        shown = (costs >= 1) & (costs <= table.budgets[-1])
        axes.plot(
            costs[shown], scores[shown], "--", color=colour, linewidth=1.6, label=f"{method}, mean_cost"
        )
        metric = table.task["metric"]
        axes.set(title=table.folder.name, xlabel="mean items")
        axes.set_ylabel(metric if metric == "accuracy" else metric.upper())
        axes.xaxis.get_major_locator().set_params(integer=True)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=80)


def show(found, columns):
    """Print a table in Markdown, and its medians."""
    rows = [{"Table": f"`{table.folder.name}`"} | columns(table, results) for table, results in found]
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print(f"| {' | '.join(cells)} |")
    aimed, best = (np.median([mean_ratio(*each, is_aimed) for each in found]) for is_aimed in (True, False))
    seconds = np.median([mean(results, "cpu_seconds") for _, results in found])
    print(f"\nMedians: {aimed:.3f} with mean_cost, {best:.3f} with the best rule, a fit of {seconds:.0f} s\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--plot")
    args = parser.parse_args()
    for names, noise, columns in (
        (SIXTEEN, False, against_rivals),
        (SIXTEEN, False, with_everything),
        (BANKS + APIS, False, cost_ratios),
        (SIXTEEN, True, with_noise),
    ):
        found = [
            (Table.read(args.data, name), each) for name in names if (each := runs(name, args.method, noise))
        ]
        if found:
            show(found, columns)
    for result in runs("symptoms", args.method):
        for rule, points in (
            result["adaptive"] | {"mean_cost": np.array(result["aimed"])[:, 1:].tolist()}
        ).items():
            print(f"symptoms, accuracy from 5, 7 and 10 questions by {rule}:", at_costs(points, [5, 7, 10]))
    if args.plot:
        plot([Table.read(args.data, name) for name in SIXTEEN], args.method, args.plot)


if __name__ == "__main__":
    main()
