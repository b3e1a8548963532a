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

INK, MUTED, BLUE, GRID = "#1b2430", "#5d6b7c", "#1c5fa8", "#e6eaef"
_STYLES = {
    "confidence": (BLUE, "o-"),
    "max_std": (BLUE, "o-"),
    "min_gain": ("#0f9488", "D-"),
    "budget": ("#8b5fc7", "^-"),
    "static": ("#8a96a5", ".--"),
    "consecutive": ("#a58a4b", ".-."),
    "panel": ("#e8590c", "s-"),
}


def quality(facts: Record, new_figure: Callable[..., Figure] = Figure) -> Figure:
    """The first metric gets the top row. With a rare class, the others share a row below."""
    metrics = facts["metrics"]
    others = metrics[1:] if facts["rare_class"] else []
    heights = (3.4, 1.7) if others else (3.4,)
    figure = new_figure(figsize=(9.4, 6.3 if others else 4.2), layout="constrained")
    cells = figure.add_gridspec(len(heights), len(others) or 1, height_ratios=heights, hspace=0.07)
    main = figure.add_subplot(cells[0, :])
    _curves(main, facts, metrics[0], size=1.0)
    for column, name in enumerate(others):
        _curves(figure.add_subplot(cells[1, column]), facts, name, size=0.6)
    figure.legend(
        *main.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=9
    )
    return figure


def _series(points: list[Record], *names: str) -> Floats:
    return np.array([[point[name] for point in points] for name in names], dtype=float)


def _curves(axes: Axes, facts: Record, name: str, size: float) -> None:
    point, points = facts["operating_point"], sorted(facts["curves"], key=lambda point: point["cost"])
    rule = next((rule for rule in reversed(RULES) if rule in point["options"]), "confidence")
    for curve, (colour, line) in _STYLES.items():
        if own := [point for point in points if point["curve"] == curve]:
            cost, value, low, high = _series(own, "cost", name, f"{name}_low", f"{name}_high")
            leads = curve in (rule, facts["saving"]["against"])
            look: Record = {
                "linewidth": (2.0 if leads else 1.1) * size,
                "markersize": (4.5 if leads else 3.2) * size,
            }
            axes.plot(cost, value, line, color=colour, label=wording.CURVES[curve], zorder=2 + leads, **look)
            axes.fill_between(cost, low, high, color=colour, alpha=0.12 if leads else 0.035, linewidth=0)
    whole = next(point for point in points if point["curve"] == "everything")
    everything = f"buying everything, for {amount(whole['cost'])}"
    axes.axhline(_series([whole], name)[0, 0], color=INK, linestyle=":", linewidth=size, label=everything)
    star = {"markersize": 17 * size, "markeredgecolor": "white", "zorder": 5, "label": "operating point"}
    axes.plot(*_series([point], "cost", name), "*", color=INK, **star)  # type: ignore[arg-type]
    ring = {"markersize": 12 * size, "fillstyle": "none", "zorder": 4, "label": "compared with"}
    axes.plot(*_series([facts["saving"]["rival"]], "cost", name), "o", color=INK, **ring)  # type: ignore[arg-type]
    _cost_axis(axes, facts, ticks=round(8 * size**1.5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    _metric_axis(axes, facts, name)
    _plain(axes)


def _cost_axis(axes: Axes, facts: Record, ticks: int) -> None:
    """Where the action is near zero, a square-root scale gives it room."""
    cost = facts["operating_point"]["cost"]
    swept = max(point["cost"] for point in facts["curves"] if point["curve"] in RULES)
    whole = max(point["cost"] for point in facts["curves"])
    end = 1.03 * max(min(whole, 3 * swept), cost, facts["saving"]["rival"]["cost"]) or 1.0
    if cost > 0.15 * end:
        axes.set(xlim=(-0.015 * end, end), xlabel="mean cost per case")
        axes.xaxis.set_major_locator(MaxNLocator(ticks))
        return
    axes.set_xscale("function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x)))
    top = 10 ** np.floor(np.log10(end))
    marks = [0, *np.outer([top / 100, top / 10, top], (1, 2, 5) if ticks > 5 else (1,)).ravel()]
    axes.set_xticks([mark for mark in marks if not mark or end / (3 * ticks**2) <= mark <= end])
    axes.set(xlim=(-0.0003 * end, end), xlabel="mean cost per case" + " (square-root scale)" * (ticks > 5))


def _metric_axis(axes: Axes, facts: Record, name: str) -> None:
    """The worst few points are let off the chart, so that the rest can be told apart."""
    metric, marked = METRICS[name], [facts["operating_point"], facts["saving"]["rival"]]
    axes.set_ylabel(metric.label)
    if "%" in (metric.style or ""):
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%"))
    else:
        axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    values = metric.sign * _series(facts["curves"], name)[0]
    kept = metric.sign * _series(marked, f"{name}_low", f"{name}_high").ravel()
    near = values[values >= values.max() - 3 * np.ptp(kept)]
    shown = np.r_[np.quantile(values, [0.15, 1]), near, kept]
    if np.isfinite(shown).all() and (span := np.ptp(shown)):
        low, high = sorted(metric.sign * np.array([shown.min() - 0.1 * span, shown.max() + 0.08 * span]))
        axes.set_ylim(max(low, -0.03 * span), min(high, 1 + 0.05 * span) if metric.style else high)
        if metric.style:
            axes.set_yticks([tick for tick in axes.get_yticks() if max(low, 0) <= tick <= min(high, 1.0001)])


def bills(facts: Record) -> Figure:
    figure, mean = Figure((4.6, 3.1), layout="constrained"), facts["operating_point"]["cost"]
    axes, (cost, share) = figure.add_subplot(), _series(facts["bill"]["spread"], "cost", "share")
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
    figure, calibration = Figure((4.6, 3.1), layout="constrained"), facts["calibration"]
    promised, happened, low, high = _series(calibration["bins"], "promised", "happened", "low", "high")
    axes = figure.add_subplot()
    axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=1)
    axes.errorbar(promised, happened, [happened - low, high - happened], fmt="o", color=BLUE, elinewidth=1)
    labels = {
        "interval": ("level of the interval", "share of true values inside"),
        "positive": ("predicted probability", "share that were positive"),
        "top": ("confidence", "share that were right"),
    }[calibration["of"]]
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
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
