"""The report's charts. No name that a user wrote is drawn, so Matplotlib never reads one as a formula."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from askwise._utils.arrays import Floats, Record
from askwise._utils.text import amount
from askwise.evaluation.curves import OWN
from askwise.evaluation.metrics import METRICS
from askwise.evaluation.report import wording

INK = "#1b2430"
MUTED = "#5d6b7c"
BLUE = "#1c5fa8"
GRID = "#e6eaef"
RED = "#c92a2a"
_STYLES = {
    "mean_cost": (BLUE, "o-"),
    "zones": (BLUE, "o-"),
    "error_costs": (BLUE, "o-"),
    "confidence": ("#4dabf7", "o-"),
    "max_std": ("#4dabf7", "o-"),
    "min_gain": ("#0f9488", "D-"),
    "budget": ("#8b5fc7", "^-"),
    "static": ("#8a96a5", ".--"),
    "consecutive": ("#5d6b7c", ".-."),
    "panel": ("#e8590c", "s-"),
    "cascade": ("#c2255c", "s--"),
    "tree": ("#a67c00", "v--"),
}
"""The model's own curves have cool colours, and its rivals warm ones."""
_LABELLED_BY = {"zones": "its first threshold", "error_costs": "a factor on error_costs"}
_CALIBRATION_AXES = {
    "interval": ("level of the interval", "share of true values inside"),
    "positive": ("predicted probability", "share that were positive"),
    "top": ("confidence", "share that were right"),
}


def quality(facts: Record, new_figure: Callable[..., Figure] = Figure) -> Figure:
    """Three curves: the model's settings, each with its label, the best rival, and buying everything."""
    figure = new_figure(figsize=(9.4, 4.2), layout="constrained")
    axes = figure.add_subplot()
    metric = facts["metrics"][0]
    settings = facts["settings"]
    main = settings[0]["curve"]
    ours = _on(facts, main)
    rival = facts["saving"]["against"]
    theirs = _on(facts, rival) if rival in _STYLES else []
    _curve(
        axes,
        ours,
        metric,
        (BLUE, "o-"),
        f"this model, by {_LABELLED_BY.get(main, main)}",
        band=True,
    )
    if theirs:
        _curve(axes, theirs, metric, _STYLES[rival], f"the best rival: {wording.CURVES[rival]}", band=True)
    _finish(axes, facts, metric, ours + theirs, size=1.0)
    _label_settings(axes, [row for row in settings if row["value"] is not None], metric)
    _legend(figure, axes)
    return figure


def all_curves(facts: Record) -> Figure:
    """The first metric gets the top row. With a rare class, the next ones share a row below."""
    first, *others = facts["metrics"][: 4 if facts["rare_class"] else 1]
    heights = (3.4, 1.7) if others else (3.4,)
    figure = Figure((9.4, 6.3 if others else 4.2), layout="constrained")
    cells = figure.add_gridspec(len(heights), len(others) or 1, height_ratios=heights, hspace=0.07)
    places = [cells[0, :], *(cells[1, column] for column in range(len(others)))]
    for metric, place in zip([first, *others], places, strict=True):
        axes = figure.add_subplot(place)
        for curve, style in _STYLES.items():
            if points := _on(facts, curve):
                _curve(axes, points, metric, style, wording.CURVES[curve], band=False)
        _finish(axes, facts, metric, facts["curves"], size=1.0 if metric == first else 0.6)
    _legend(figure, figure.axes[0])
    return figure


def _on(facts: Record, curve: str) -> list[Record]:
    return sorted(
        (point for point in facts["curves"] if point["curve"] == curve), key=lambda point: point["cost"]
    )


def _column(points: list[Record], name: str) -> Floats:
    return np.array([point[name] for point in points], dtype=float)


def _curve(
    axes: Axes, points: list[Record], metric: str, style: tuple[str, str], label: str, band: bool
) -> None:
    colour, line = style
    cost = _column(points, "cost")
    widths: Record = {"linewidth": 2.0, "markersize": 4.5} if band else {"linewidth": 1.0, "markersize": 2.5}
    axes.plot(cost, _column(points, metric), line, color=colour, label=label, **widths)
    if band:
        ends = _column(points, f"{metric}_low"), _column(points, f"{metric}_high")
        axes.fill_between(cost, *ends, color=colour, alpha=0.1, linewidth=0)


def _finish(axes: Axes, facts: Record, metric: str, points: list[Record], size: float) -> None:
    """Add buying everything and the points that the headline names, and fit the axes to `points`."""
    everything = facts["curves"][-1]
    label = f"buying everything, for {amount(everything['cost'])}"
    axes.axhline(_column([everything], metric)[0], color=INK, linestyle=":", linewidth=size, label=label)
    marked = [facts["saving"]["policy"] or facts["operating_point"]]
    markers: list[Record] = [{"marker": "*", "markersize": 17 * size, "label": "the policy"}]
    if facts["against"]:
        marked.append(facts["against"])
        markers.append({"marker": "P", "markersize": 11 * size, "label": "the old model"})
    if not facts["practice"]["buys_everything"]:
        marked.append(facts["practice"])
        markers.append({"marker": "D", "markersize": 9 * size, "label": "today's practice"})
    for point, marker in zip(marked, markers, strict=True):
        style: Record = {"linestyle": "", "color": INK, "markeredgecolor": "white", "zorder": 5}
        axes.plot(point["cost"], _column([point], metric), **style | marker)
    marked += filter(None, [facts["saving"]["rival"]])
    _cost_axis(axes, facts, marked, ticks=round(8 * size**1.5))
    _metric_axis(axes, metric, [*points, everything], marked)
    _plain(axes)


def _label_settings(axes: Axes, settings: list[Record], metric: str) -> None:
    """Each value of the table of settings, where it does not run into the one before."""
    last = np.array([-np.inf, -np.inf])
    for row in settings:
        place = row["cost"], _column([row], metric)[0]
        at = axes.transAxes.inverted().transform(axes.transData.transform(place))
        if (np.abs(at - last) > (0.04, 0.06)).any():
            offset: Record = {"xytext": (-3, 7 * METRICS[metric].sign), "textcoords": "offset points"}
            axes.annotate(
                f"{row['value']:g}", place, color=BLUE, fontsize=8.5, ha="right", va="center", **offset
            )
            last = at


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=9
    )


def _cost_axis(axes: Axes, facts: Record, points: list[Record], ticks: int) -> None:
    """Where the operating point is near zero, a square-root scale spreads out the cheap end."""
    marked = _column(points, "cost")
    swept = max(point["cost"] for point in facts["curves"] if point["curve"] in OWN)
    full_bill = _column(facts["curves"], "cost").max()
    end = 1.03 * max(min(full_bill, 3 * swept), *marked) or 1.0
    label = "mean cost per case"
    if marked[0] > 0.15 * end:
        axes.set(xlim=(-0.015 * end, end), xlabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(ticks))
    else:
        is_large = ticks > 5
        axes.set_xscale(
            "function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x))
        )
        decades = 10 ** np.floor(np.log10(end)) / np.array([100, 10, 1])
        marks = np.outer(decades, (1, 2, 5) if is_large else (1,)).ravel()
        axes.set_xticks([0, *marks[(marks >= end / (3 * ticks**2)) & (marks <= end)]])
        axes.set(xlim=(-0.0003 * end, end), xlabel=f"{label} (square-root scale)" if is_large else label)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def _metric_axis(axes: Axes, name: str, points: list[Record], marked: list[Record]) -> None:
    """The worst few points fall outside the chart, so that the rest can be told apart."""
    metric = METRICS[name]
    axes.set_ylabel(metric.label)
    if "%" in (metric.style or ""):
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
    else:
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    quality = metric.sign * _column(points, name)
    intervals = metric.sign * np.r_[_column(marked, f"{name}_low"), _column(marked, f"{name}_high")]
    near_best = quality[quality >= quality.max() - 3 * np.ptp(intervals)]
    shown = np.r_[np.quantile(quality, [0.3, 1]), near_best, intervals]
    span = np.ptp(shown)
    if not np.isfinite(span) or not span:
        return
    low, high = sorted(metric.sign * np.array([shown.min() - 0.1 * span, shown.max() + 0.08 * span]))
    is_share = metric.style is not None
    axes.set_ylim(max(low, -0.03 * span), min(high, 1 + 0.05 * span) if is_share else high)
    if is_share:
        axes.set_yticks([tick for tick in axes.get_yticks() if max(low, 0) <= tick <= min(high, 1.0001)])


def bills(facts: Record) -> Figure:
    figure = Figure((4.6, 3.1), layout="constrained")
    axes = figure.add_subplot()
    cost = _column(facts["bill"]["spread"], "cost")
    share = _column(facts["bill"]["spread"], "share")
    mean = facts["operating_point"]["cost"]
    end = cost.max() or 1.0
    width = np.clip(0.85 * np.diff(cost).min(initial=end), end / 60, end / 12)
    axes.bar(cost, share, width, color=BLUE)
    axes.axvline(mean, color=INK, linestyle=":", linewidth=1.2, label=f"mean {amount(mean)}")
    axes.legend(loc="upper right", frameon=False, fontsize=9, borderaxespad=0)
    axes.set(xlabel="bill", ylabel="share of cases", xlim=(-0.06 * end, 1.08 * end))
    axes.set_ylim(0, 1.18 * share.max())
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _plain(axes)
    return figure


def calibration(facts: Record) -> Figure:
    figure = Figure((4.6, 3.1), layout="constrained")
    axes = figure.add_subplot()
    bins = facts["calibration"]["bins"]
    happened = _column(bins, "happened")
    errors = [happened - _column(bins, "low"), _column(bins, "high") - happened]
    axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=1)
    axes.errorbar(_column(bins, "promised"), happened, errors, fmt="o", color=BLUE, elinewidth=1)
    if facts["calibration"]["of"] != "interval":
        for row in bins:
            above = row["promised"], row["high"] + 0.03
            axes.text(*above, f"{row['cases']:,}", color=MUTED, fontsize=8, horizontalalignment="center")
    xlabel, ylabel = _CALIBRATION_AXES[facts["calibration"]["of"]]
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.05, 1.05), ylim=(-0.03, 1.09))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    _plain(axes)
    return figure


def before_and_after(chart: Record, series: dict[str, str]) -> Figure:
    """For the monitor: histograms of a column that has changed. `series` names those to draw."""
    figure = Figure((9.4, 2.6), layout="constrained")
    axes = figure.add_subplot()
    styles: dict[str, Record] = {
        "training": {"color": MUTED, "fill": True, "alpha": 0.25},
        "before": {"color": BLUE, "linewidth": 1.8},
        "after": {"color": RED, "linewidth": 1.8},
    }
    for key, name in series.items():
        axes.stairs(chart[key], chart["edges"], label=name, **styles[key])
    if chart["is_log"]:
        axes.set(xscale="log", xlabel="value (logarithmic scale)")
        axes.minorticks_off()
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_ylabel("share of answers")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _plain(axes)
    _legend(figure, axes)
    return figure


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c3cbd5")
    axes.tick_params(colors=MUTED, labelsize=9, length=0, pad=5)
    axes.grid(color=GRID, linewidth=0.7)
    axes.set_axisbelow(True)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, fontsize=9.5)
