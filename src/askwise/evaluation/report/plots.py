"""The report's charts. No name that a user wrote is drawn, so Matplotlib never reads one as a formula."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from askwise._utils.arrays import Floats, Record
from askwise._utils.text import amount
from askwise.evaluation.curves import RULES
from askwise.evaluation.metrics import METRICS
from askwise.evaluation.report import wording

INK = "#1b2430"
MUTED = "#5d6b7c"
BLUE = "#1c5fa8"
GRID = "#e6eaef"
_STYLES = {
    "confidence": (BLUE, "o-"),
    "max_std": (BLUE, "o-"),
    "min_gain": ("#0f9488", "D-"),
    "budget": ("#8b5fc7", "^-"),
    "static": ("#8a96a5", ".--"),
    "consecutive": ("#5d6b7c", ".-."),
    "panel": ("#e8590c", "s-"),
    "cascade": ("#c2255c", "s--"),
    "tree": ("#a67c00", "v--"),
}
"""The model's own curves have cool colours, and its rivals warm ones."""
_CALIBRATION_AXES = {
    "interval": ("level of the interval", "share of true values inside"),
    "positive": ("predicted probability", "share that were positive"),
    "top": ("confidence", "share that were right"),
}


def quality(facts: Record, new_figure: Callable[..., Figure] = Figure) -> Figure:
    """The first metric gets the top row. With a rare class, the others share a row below."""
    first, *others = facts["metrics"] if facts["rare_class"] else facts["metrics"][:1]
    heights = (3.4, 1.7) if others else (3.4,)
    figure = new_figure(figsize=(9.4, 6.3 if others else 4.2), layout="constrained")
    cells = figure.add_gridspec(len(heights), len(others) or 1, height_ratios=heights, hspace=0.07)
    main = figure.add_subplot(cells[0, :])
    _curves(main, facts, first, size=1.0)
    for column, metric in enumerate(others):
        _curves(figure.add_subplot(cells[1, column]), facts, metric, size=0.6)
    handles, labels = main.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    return figure


def _column(points: list[Record], name: str) -> Floats:
    return np.array([point[name] for point in points], dtype=float)


def _marked(facts: Record) -> list[Record]:
    """The operating point, and the rival that it is compared with if there is one."""
    saving = facts["saving"]
    return [saving["policy"], saving["rival"]] if saving["cases"] else [facts["operating_point"]]


def _curves(axes: Axes, facts: Record, metric: str, size: float) -> None:
    """The curves of the operating point's rule and of the best rival are bold, and have bands."""
    points = sorted(facts["curves"], key=lambda point: point["cost"])
    options = facts["operating_point"]["options"]
    rule = next((rule for rule in reversed(RULES) if rule in options), "confidence")
    for curve, (colour, line) in _STYLES.items():
        own = [point for point in points if point["curve"] == curve]
        if not own:
            continue
        cost = _column(own, "cost")
        is_bold = curve in (rule, facts["saving"]["against"])
        axes.plot(
            cost,
            _column(own, metric),
            line,
            color=colour,
            label=wording.CURVES[curve],
            linewidth=(2.0 if is_bold else 1.0) * size,
            markersize=(4.5 if is_bold else 3.0) * size,
            zorder=3 if is_bold else 2,
        )
        if is_bold:
            band = _column(own, f"{metric}_low"), _column(own, f"{metric}_high")
            axes.fill_between(cost, *band, color=colour, alpha=0.12, linewidth=0)

    everything = [point for point in points if point["curve"] == "everything"]
    label = f"buying everything, for {amount(everything[0]['cost'])}"
    axes.axhline(_column(everything, metric)[0], color=INK, linestyle=":", linewidth=size, label=label)
    markers: list[Record] = [
        {"marker": "*", "markersize": 17 * size, "markeredgecolor": "white", "label": "operating point"},
        {"marker": "o", "markersize": 12 * size, "fillstyle": "none", "label": "compared with"},
    ]
    for point, marker in zip(_marked(facts), markers, strict=False):
        axes.plot(point["cost"], _column([point], metric), linestyle="", color=INK, zorder=5, **marker)
    _cost_axis(axes, facts, ticks=round(8 * size**1.5))
    _metric_axis(axes, facts, metric)
    _plain(axes)


def _cost_axis(axes: Axes, facts: Record, ticks: int) -> None:
    """Where the operating point is near zero, a square-root scale spreads out the cheap end."""
    marked = _column(_marked(facts), "cost")
    swept = max(point["cost"] for point in facts["curves"] if point["curve"] in RULES)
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


def _metric_axis(axes: Axes, facts: Record, name: str) -> None:
    """The worst few points fall outside the chart, so that the rest can be told apart."""
    metric = METRICS[name]
    axes.set_ylabel(metric.label)
    if "%" in (metric.style or ""):
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
    else:
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    quality = metric.sign * _column(facts["curves"], name)
    marked = _marked(facts)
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


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c3cbd5")
    axes.tick_params(colors=MUTED, labelsize=9, length=0, pad=5)
    axes.grid(color=GRID, linewidth=0.7)
    axes.set_axisbelow(True)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, fontsize=9.5)
