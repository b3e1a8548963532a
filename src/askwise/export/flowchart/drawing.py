"""A flowchart as SVG. Decisions run down the left, and each ending has a row of its own on the right.

So a deep tree needs no more width than a shallow one, and twelve endings fill a page.
"""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Ints, Record
from askwise.export.flowchart.phrases import Figures, Phrases
from askwise.export.flowchart.vocabulary import Line, percent
from askwise.export.forms.document import BRANCHES
from askwise.export.recorded import bought_in, followed
from askwise.models._protocol import Node, Protocol
from askwise.policy.thresholds import decide
from askwise.tasks.labelled import LabelledCases

# The boxes of a flowchart: what each says, and how the cases that reach it fare.


@dataclass(frozen=True)
class Box:
    """A step of the protocol. One without children is an ending."""

    items: list[str]
    answer: str
    figures: Figures
    lines: list[Line]
    children: list["Box"]
    """The one with fewer endings comes first."""
    branch: str | None = None
    """The way from the box above: "yes" or "no"."""
    when: str | None = None
    """The same as a condition, such as "age < 60"."""

    @property
    def share(self) -> float:
        return self.figures.share


def boxes_of(protocol: Fitted, phrases: Phrases, data: LabelledCases) -> Box:
    """The first box, with all the others below it."""
    model = protocol.advisor.model
    assert isinstance(model, Protocol)
    task = protocol.task
    policy = protocol.policy({})
    outcome = followed(protocol, data.data, policy)
    values = np.where(policy.catalog.columns_of(bought_in(outcome)), data.data.values, np.nan)
    is_one_class = not (task.is_numeric or task.is_several)
    decision = decide(outcome.prediction, policy) if is_one_class else task.decide(outcome.prediction)
    deviation = (decision - data.target).reshape(len(data), -1)
    losses = deviation**2 if task.is_numeric else deviation != 0  # (cases, targets)

    def figures_of(rows: Ints) -> Figures:
        if not len(rows):
            return Figures(0, 0.0, 0.0, [])
        weights = data.relative_weights[rows]
        errors = np.average(losses[rows], axis=0, weights=weights)
        if task.is_numeric:
            errors = np.sqrt(errors) * [part.scale for part in task.parts]
        cost = np.average(outcome.cost[rows], weights=weights)
        return Figures(
            len(rows), float(weights.sum() / data.relative_weights.sum()), float(cost), errors.tolist()
        )

    def box(node: Node, step: Record, rows: Ints, known: set[str]) -> Box:
        children = []
        for branch, (child, child_rows) in zip(BRANCHES, node.branches(values, rows), strict=False):
            test = step["test"]
            known_below = known if branch == step["if_unknown"] else known | {test["column"]}
            when = phrases.words.condition(test, holds=branch == "yes")
            children.append(
                replace(box(child, step[branch], child_rows, known_below), branch=branch, when=when)
            )
        children.sort(key=lambda child: step[str(child.branch)]["step"])
        figures = figures_of(rows)
        lines = phrases.decision(step, known) if children else phrases.ending(step, known, figures)
        return Box(step["items"], phrases.verdict(step), figures, lines, children)

    return box(model.root, phrases.document["start"], np.arange(len(data)), set())


# A flowchart as SVG. Decisions run down the left, and each ending has a row of its own on the right.

_PAGE_MM = (210, 297)
_PAGE_WIDTHS = range(760, 1161, 40)
"""In the drawing's units. On A4, the first makes plain text 9.4 points high and the last 6.2."""
_ROOMY_WIDTHS = _PAGE_WIDTHS[:5]
"""At these, each item, term and band is first tried on a row of its own."""
_CROPPED_WIDTH = 820
_PAGE_MARGIN = 0.055
"""As a share of the width."""
_DECISION_SHARE = 0.4
"""The part of the width that the decisions take."""
_ARROW_WIDTH = 78
_ARROW_HEIGHT = 24
_INDENT = 30
_INSET = 14
_PADDING = 6
_GAP = 7
_LINE_HEIGHT = 1.25
_INK = "#1c2530"
_GREY = "#55606c"
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class _Font(NamedTuple):
    size: float
    weight: str
    colour: str


_FONTS = {
    "title": _Font(19, "bold", _INK),
    "strong": _Font(12, "bold", _INK),
    "plain": _Font(12, "normal", _INK),
    "note": _Font(10.5, "normal", _GREY),
}


def page_svg(root: Box, heading: list[Line], footer: list[Line]) -> str:
    """One A4 page in the largest type that fits. If even the smallest does not, the page is longer."""
    width_mm, height_mm = _PAGE_MM
    layouts = [*((width, True) for width in _ROOMY_WIDTHS), *((width, False) for width in _PAGE_WIDTHS)]
    for width, is_roomy in layouts:
        canvas = _Canvas(width, _PAGE_MARGIN * width, is_roomy)
        bottom = canvas.draw(root, heading, footer)
        if bottom <= width * height_mm / width_mm:
            break
    height_mm = max(height_mm, math.ceil(bottom * width_mm / width))
    return canvas.as_svg(width * height_mm / width_mm, f"{width_mm}mm", f"{height_mm}mm")


def cropped_svg(root: Box, footer: list[Line]) -> str:
    canvas = _Canvas(_CROPPED_WIDTH, _GAP, is_roomy=False)
    height = math.ceil(canvas.draw(root, [], footer))
    return canvas.as_svg(height, str(_CROPPED_WIDTH), str(height))


class _Canvas:
    def __init__(self, width: float, margin: float, is_roomy: bool) -> None:
        self.is_roomy = is_roomy
        self.width = width
        self.margin = margin
        self.decisions_right = margin + _DECISION_SHARE * (width - 2 * margin)
        self.endings_left = self.decisions_right + _ARROW_WIDTH
        self.decisions_bottom = 0.0
        self.endings_bottom = 0.0
        """How far down each of the two columns is taken."""
        self.svg = Element("svg", xmlns="http://www.w3.org/2000/svg")
        self.svg.set("font-family", "Helvetica, Arial, 'Liberation Sans', sans-serif")
        _add(self.svg, "rect", width="100%", height="100%", fill="white")
        size = {"markerWidth": 7, "markerHeight": 6, "refX": 7, "refY": 3}
        arrowhead = _add(_add(self.svg, "defs"), "marker", id="arrow", orient="auto", **size)
        _add(arrowhead, "path", d="M0 0L7 3L0 6z", fill=_GREY)

    def draw(self, root: Box, heading: list[Line], footer: list[Line]) -> float:
        """Returns the height that it all takes."""
        inner_width = self.width - 2 * self.margin
        top = self._write(self.svg, heading, self.margin, self.margin, inner_width) + 2 * _GAP * bool(heading)
        if root.children:
            self._decision(root, self.margin, top)
        else:
            self.endings_bottom = self._box(root, self.margin, top, inner_width)
        bottom = max(self.decisions_bottom, self.endings_bottom) + 2 * _GAP
        return self._write(self.svg, footer, self.margin, bottom, inner_width) + self.margin

    def as_svg(self, height: float, shown_width: str, shown_height: str) -> str:
        self.svg.attrib |= {
            "viewBox": f"0 0 {self.width} {height:.1f}",
            "width": shown_width,
            "height": shown_height,
        }
        indent(self.svg)
        return tostring(self.svg, encoding="unicode") + "\n"

    def _decision(self, box: Box, left: float, top: float) -> None:
        """The smaller branch goes to the right if it is an ending, and otherwise below and indented."""
        bottom = self._box(box, left, top, self.decisions_right - left)
        self.decisions_bottom = bottom
        smaller, larger = box.children
        if smaller.children:
            self._down_to(smaller, left + _INDENT, bottom)
        else:
            self._across_to(smaller, f"M{self.decisions_right:.1f} {top + 3 * _PADDING:.1f}", top)
        if larger.children:
            self._down_to(larger, left, bottom)
        else:
            ending_top = max(self.endings_bottom + _GAP, bottom)
            level = ending_top + 3 * _PADDING
            self._across_to(larger, f"M{left + _INDENT / 2:.1f} {bottom:.1f}V{level:.1f}", ending_top)
            self.decisions_bottom = level

    def _down_to(self, decision: Box, left: float, start: float) -> None:
        top = self.decisions_bottom + _ARROW_HEIGHT
        if not decision.children[0].children:
            top = max(top, self.endings_bottom + _GAP)
        x = left + _INDENT / 2
        self._arrow(decision, f"M{x:.1f} {start:.1f}V{top:.1f}", x + _PADDING, top - 8)
        self._decision(decision, left, top)

    def _across_to(self, ending: Box, path: str, top: float) -> None:
        self._arrow(
            ending, f"{path}H{self.endings_left:.1f}", self.decisions_right + _PADDING, top + 2 * _PADDING + 1
        )
        self.endings_bottom = self._box(
            ending, self.endings_left, top, self.width - self.margin - self.endings_left
        )

    def _arrow(self, to: Box, path: str, label_x: float, label_y: float) -> None:
        _add(self.svg, "path", d=path, fill="none", stroke=_GREY, marker_end="url(#arrow)")
        label = _add(self.svg, "text", x=label_x, y=label_y, font_size=11, fill=_INK)
        label.text = f"{to.branch} · {percent(to.share)}"

    def _box(self, box: Box, left: float, top: float, width: float) -> float:
        """Returns its bottom."""
        group = _add(self.svg, "g")
        fill, stroke, radius = ("#eef3fa", "#3d6494", 2) if box.children else ("#f2f8f1", "#44794a", 8)
        frame = _add(group, "rect", x=left, y=top, width=width, rx=radius, fill=fill, stroke=stroke)
        text_bottom = self._write(group, box.lines, left + _PADDING, top + _PADDING / 2, width - 2 * _PADDING)
        bottom = text_bottom + _PADDING
        frame.set("height", f"{bottom - top:.1f}")
        return bottom

    def _write(self, parent: Element, lines: list[Line], left: float, top: float, width: float) -> float:
        """Returns the bottom of the text."""
        for line in lines:
            font = _FONTS[line.style]
            style: Record = {"font_size": font.size, "font_weight": font.weight, "fill": font.colour}
            parts = line.text.split("\n")
            paragraphs = [[part] for part in parts] if self.is_roomy else [parts]
            for number, paragraph in enumerate(paragraphs):
                inset = _INSET if number else 0
                for row in _wrapped(paragraph, width - inset, font):
                    top += _LINE_HEIGHT * font.size
                    _add(parent, "text", x=left + inset, y=top - font.size / 5, **style).text = row
        return top


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    """An underscore in a name stands for a hyphen."""
    element = SubElement(parent, tag)
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 1):g}")
    return element


def _wrapped(parts: list[str], width: float, font: _Font) -> list[str]:
    """Rows break between `parts`, or else at spaces. A very long word, as in Chinese, breaks anywhere."""
    room = width / font.size / (1.08 if font.weight == "bold" else 1.0)
    parts = [_NOT_IN_XML.sub(" ", part) for part in parts]
    pieces = [piece for part in parts for piece in ([part] if _ems(part) <= room else part.split(" "))]
    rows = [""]
    for piece in filter(None, pieces):
        if rows[-1] and _ems(f"{rows[-1]} {piece}") <= room:
            rows[-1] += f" {piece}"
            continue
        if rows[-1]:
            rows.append("")
        for character in piece:
            if _ems(rows[-1] + character) > room:
                rows.append("")
            rows[-1] += character
    return rows


def _ems(text: str) -> float:
    """About how wide `text` is. The reader's own font draws it, so this errs on the wide side."""
    return sum(map(_character_ems, text))


@cache
def _character_ems(character: str) -> float:
    if character in " \N{NO-BREAK SPACE}iljftI.,:;'()[]{}!|/":
        return 0.3
    if character in "mwMW%@" or unicodedata.east_asian_width(character) in "WF":
        return 0.9 if character.isascii() else 1.05
    return 0.72 if character.isupper() else 0.56 if character.isascii() else 0.66
