"""One image case as a picture: what was revealed, in which order, and how the prediction moved."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from askwise._utils.arrays import Floats

Box = tuple[slice, slice]

FRAMES = 6
HIDDEN = (0.80, 0.86, 0.93)
MARK = "#e8590c"
LINES = ("#1c5fa8", "#2b8a3e", "#9c36b5", "#868e96")


def strip(
    image: Floats,
    boxes: Sequence[Box],
    predictions: Floats,
    classes: Sequence[Any] | None = None,
    truth: Any = None,
) -> bytes:
    """A PNG: a few frames on the way, the whole image with the order of its patches, and a chart.

    `image` is (height, width, 1 or 3 channels), from 0 to 1. `boxes` are in the order bought. Row k of
    `predictions` is after k of them: a probability for each of `classes`, or without those a mean
    and a standard deviation.
    """
    shades = np.atleast_3d(image).clip(0, 1)
    picture = np.where(np.isnan(shades), HIDDEN, shades)
    predictions = np.asarray(predictions)
    figure = Figure((11, 3.9), dpi=90, layout="constrained")
    cells = figure.add_gridspec(2, FRAMES + 1, height_ratios=(1.25, 1))
    counts = np.unique(np.linspace(min(1, len(boxes)), len(boxes), FRAMES).round().astype(int))
    is_pixels = bool(boxes) and picture[boxes[0]].size == 3
    singular, plural = ("pixel", "pixels") if is_pixels else ("patch", "patches")
    for column, (earlier, count) in enumerate(zip([0, *counts], counts, strict=False)):
        title = f"{count} {singular if count == 1 else plural}\n{_verdict(predictions[count], classes)}"
        _frame(
            figure.add_subplot(cells[0, column]),
            _revealed(picture, boxes[:count]),
            boxes[earlier:count],
            title,
        )
    whole = figure.add_subplot(cells[0, len(counts)])
    _frame(whole, picture, boxes, "whole image\n" + ("" if truth is None else f"truth: {_short(truth)}"))
    _number(whole, boxes, max(picture.shape))
    _chart(figure.add_subplot(cells[1, :]), predictions, classes, truth, plural)
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


def _short(label: Any) -> str:
    """Dollar signs would otherwise start a formula."""
    text = f"{label:.4g}" if isinstance(label, float | np.floating) else str(label)
    return (text if len(text) <= 14 else text[:13] + "…").replace("$", r"\$")


def _verdict(prediction: Floats, classes: Sequence[Any] | None) -> str:
    if classes is None:
        return f"{prediction[0]:.4g} ± {prediction[1]:.2g}"
    return f"{_short(classes[int(prediction.argmax())])}: {prediction.max():.0%}"


def _revealed(picture: Floats, boxes: Sequence[Box]) -> Floats:
    revealed = np.full(picture.shape, HIDDEN)
    for box in boxes:
        revealed[box] = picture[box]
    return revealed


def _frame(axes: Axes, picture: Floats, marked: Sequence[Box], title: str) -> None:
    axes.imshow(picture, interpolation="nearest", extent=(0, picture.shape[1], picture.shape[0], 0))
    for rows, columns in marked:
        corner = (columns.start, rows.start)
        width = columns.stop - columns.start
        height = rows.stop - rows.start
        axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor=MARK, linewidth=1.1))
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def _number(axes: Axes, boxes: Sequence[Box], side: int) -> None:
    """Write the order in the boxes, where they have room for it."""
    for order, (rows, columns) in enumerate(boxes, start=1):
        if (size := min(9, 75 * (rows.stop - rows.start) / side)) >= 5:
            middle = (columns.start + columns.stop) / 2, (rows.start + rows.stop) / 2
            backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.3}
            axes.text(*middle, str(order), fontsize=size, ha="center", va="center_baseline", bbox=backing)


def _chart(axes: Axes, predictions: Floats, classes: Sequence[Any] | None, truth: Any, noun: str) -> None:
    steps = np.arange(len(predictions))
    if classes is None:
        mean, spread = predictions.T
        axes.fill_between(steps, mean - spread, mean + spread, color=LINES[0], alpha=0.15, linewidth=0)
        lines = {"prediction ± std": axes.plot(steps, mean, ".-", color=LINES[0])[0]}
        if truth is not None:
            lines["truth"] = axes.axhline(truth, color=LINES[1], linestyle="--")
        labels = list(lines)
        handles = list(lines.values())
    else:
        # The true class is always drawn, and then those that were likely at the end or on the way.
        is_truth = np.array([str(label) == str(truth) for label in classes])
        interest = 2 * is_truth + predictions[-1] + predictions.max(axis=0)
        shown = np.argsort(-interest, kind="stable")[: len(LINES)]
        handles = [axes.plot(steps, predictions[:, n], ".-", color=LINES[k])[0] for k, n in enumerate(shown)]
        labels = [_short(classes[number]) for number in shown]
        axes.set(ylim=(-0.04, 1.04), ylabel="probability")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    axes.set_xlabel(f"{noun} bought")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
