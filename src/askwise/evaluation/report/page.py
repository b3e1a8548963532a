"""A report as HTML, with every chart inside it and no script."""

import base64
import io
from collections.abc import Callable, Sequence

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from askwise import __version__
from askwise._utils.arrays import Floats, Record
from askwise._utils.text import amount
from askwise.evaluation.breakdowns import STEPS_SHOWN
from askwise.evaluation.curves import OWN
from askwise.evaluation.metrics import METRICS, RESAMPLES
from askwise.evaluation.report import tables, wording
from askwise.policy.stops import REASONS

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("askwise.evaluation.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "wording": wording,
    "tables": tables,
    "reasons": REASONS,
    "version": __version__,
    "last_step": STEPS_SHOWN,
    "resamples": RESAMPLES,
}
_TEMPLATES.filters |= {
    "amount": amount,
    "percent": wording.percent,
    "answer": wording.answer,
    "curve": wording.CURVES.__getitem__,
}
INK = "#1b2430"
MUTED = "#5d6b7c"
BLUE = "#1c5fa8"
GRID = "#e6eaef"
RED = "#c92a2a"
_WIDE = (9.4, 4.2)
_HALF = (4.6, 3.1)
_PLAIN_NUMBERS = "{x:,.10g}"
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


def as_html(facts: Record, strips: Sequence[bytes], whole_page: bool) -> str:
    charts = {
        "quality": quality(facts),
        "all_curves": _all_curves(facts),
        "bills": _bills(facts),
        "calibration": _calibration(facts),
    }
    return render(
        "report.html",
        f"{facts['target']}: quality against cost" if whole_page else None,
        **facts,
        facts=facts,
        charts={name: as_image(figure) for name, figure in charts.items()},
        strips=[_embedded(strip, "png") for strip in strips],
    )


def render(template: str, title: str | None, /, **values: object) -> str:
    """With a `title`, a whole page. Without, a fragment whose styles leave a notebook around it alone."""
    if title is None:
        return _TEMPLATES.get_template(template).render(values)
    return _TEMPLATES.get_template("page.html").render(values, body=template, title=title)


def as_image(figure: Figure) -> str:
    """The `src` of an `img`."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "askwise"}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return _embedded(file.getvalue(), "svg+xml")


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


# Charts. No name that a user wrote is drawn, so Matplotlib never reads one as a formula.


def quality(facts: Record, new_figure: Callable[..., Figure] = Figure) -> Figure:
    """Three curves: the model's settings, each with its label, the best rival, and buying everything."""
    figure = new_figure(figsize=_WIDE, layout="constrained")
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
    _finish(axes, facts, metric, ours + theirs)
    _label_settings(axes, [row for row in settings if row["value"] is not None], metric)
    return figure


def _all_curves(facts: Record) -> Figure:
    figure = Figure(_WIDE, layout="constrained")
    axes = figure.add_subplot()
    metric = facts["metrics"][0]
    for curve, style in _STYLES.items():
        if points := _on(facts, curve):
            _curve(axes, points, metric, style, wording.CURVES[curve], band=False)
    _finish(axes, facts, metric, facts["curves"])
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


def _finish(axes: Axes, facts: Record, metric: str, points: list[Record]) -> None:
    """Add buying everything and the points that the headline names, and fit the axes to `points`."""
    everything = facts["curves"][-1]
    label = f"buying everything, for {amount(everything['cost'])}"
    axes.axhline(_column([everything], metric)[0], color=INK, linestyle=":", linewidth=1, label=label)
    marked = [facts["saving"]["policy"] or facts["operating_point"]]
    markers: list[Record] = [{"marker": "*", "markersize": 17, "label": "the policy"}]
    if facts["against"]:
        marked.append(facts["against"])
        markers.append({"marker": "P", "markersize": 11, "label": "the old model"})
    if not facts["practice"]["buys_everything"]:
        marked.append(facts["practice"])
        markers.append({"marker": "D", "markersize": 9, "label": "today's practice"})
    for point, marker in zip(marked, markers, strict=True):
        style: Record = {"linestyle": "", "color": INK, "markeredgecolor": "white", "zorder": 5}
        axes.plot(point["cost"], _column([point], metric), **style | marker)
    marked += filter(None, [facts["saving"]["rival"]])
    _cost_axis(axes, facts, marked)
    _metric_axis(axes, metric, [*points, everything], marked)
    _plain(axes)
    _legend(axes)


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


def _legend(axes: Axes) -> None:
    axes.figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False, fontsize=9
    )


def _cost_axis(axes: Axes, facts: Record, points: list[Record]) -> None:
    """Where the operating point is near zero, a square-root scale spreads out the cheap end."""
    marked = _column(points, "cost")
    swept = max(point["cost"] for point in facts["curves"] if point["curve"] in OWN)
    full_bill = _column(facts["curves"], "cost").max()
    end = 1.03 * max(min(full_bill, 3 * swept), *marked) or 1.0
    if marked[0] > 0.15 * end:
        axes.set(xlim=(-0.015 * end, end), xlabel="mean cost per case")
    else:
        axes.set_xscale(
            "function", functions=(lambda x: np.sign(x) * np.abs(x) ** 0.5, lambda x: x * np.abs(x))
        )
        decades = 10 ** np.floor(np.log10(end)) / np.array([100, 10, 1])
        marks = np.outer(decades, (1, 2, 5)).ravel()
        axes.set_xticks([0, *marks[(marks >= end / 200) & (marks <= end)]])
        axes.set(xlim=(-0.0003 * end, end), xlabel="mean cost per case (square-root scale)")
    axes.xaxis.set_major_formatter(_PLAIN_NUMBERS)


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


def _bills(facts: Record) -> Figure:
    figure = Figure(_HALF, layout="constrained")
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


def _calibration(facts: Record) -> Figure:
    figure = Figure(_HALF, layout="constrained")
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
    axes.xaxis.set_major_formatter(_PLAIN_NUMBERS)
    axes.set_ylabel("share of answers")
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _plain(axes)
    _legend(axes)
    return figure


def _plain(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c3cbd5")
    axes.tick_params(colors=MUTED, labelsize=9, length=0, pad=5)
    axes.grid(color=GRID, linewidth=0.7)
    axes.set_axisbelow(True)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, fontsize=9.5)
