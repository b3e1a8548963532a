"""A protocol as an SVG flowchart on A4 sheets, with figures from recorded cases.

Decisions run down the left, and each ending has a row of its own on the right. So a deep tree needs no more
width than a shallow one.
"""

import math
import re
import unicodedata
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from askwise._store.fitted import Fitted
from askwise._utils.arrays import Ints, Record
from askwise.export.document import document_of
from askwise.export.flowchart_text import Figures, Line, Phrases, Way, percent, stops_if_unknown
from askwise.models._protocol import Node, Protocol
from askwise.policy.replay import replay
from askwise.policy.thresholds import decide
from askwise.tasks.labelled import LabelledCases

_PAGE_MM = (210, 297)
_PAGE_WIDTHS = range(760, 1161, 40)
"""In the drawing's units. On A4, the first makes plain text 9.4 points high and the last 6.2."""
_ROOMY_WIDTHS = _PAGE_WIDTHS[:5]
"""At these, each item, term and band is first tried on a row of its own."""
_CROPPED_WIDTH = 820
_SHEETS_WIDTH = 960
"""That of a chart which needs several sheets."""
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


@dataclass(frozen=True, eq=False)
class _Box:
    """A step of the protocol. One without children is an ending, or refers to another part of the chart."""

    lines: list[Line]
    children: list["_Box"] = field(default_factory=list)
    """The one with fewer endings comes first."""
    arrow: str = ""
    """What is written on the way to it."""


class Flowchart:
    def __init__(self, protocol: Fitted, data: LabelledCases) -> None:
        model = protocol.advisor.model
        assert isinstance(model, Protocol)
        task = protocol.task
        policy = protocol.policy({})
        outcome = replay(protocol.advisor, [data.data], replace(policy, audit=None))
        self._task = task
        self._decided = decide(outcome.prediction, policy, task)
        self._target = data.target
        self._costs = outcome.cost
        self._weights = data.relative_weights / len(data)
        self._values = np.where(policy.catalog.columns_of(outcome.bought), data.data.values, np.nan)
        self._phrases = Phrases(document_of(protocol))
        self._root = self._box(model.root, self._phrases.document["start"], np.arange(len(data)), Way())

    def cropped(self) -> str:
        """The chart alone, as tall as it needs to be."""
        canvas = _Canvas(_CROPPED_WIDTH, _GAP, is_roomy=False)
        height = math.ceil(canvas.draw([], self._root, self._phrases.legend(), _GAP) + _GAP)
        return canvas.as_svg(height, str(_CROPPED_WIDTH), str(height))

    def sheets(self, cases: str) -> str:
        """To print and sign: one sheet in the largest type that fits, or else several.

        `cases` says which cases the figures are from.
        """
        phrases = self._phrases
        heading = phrases.heading(self._figures(np.arange(len(self._costs))), cases)
        footer = phrases.legend() + phrases.signature()
        layouts = [*((width, True) for width in _ROOMY_WIDTHS), *((width, False) for width in _PAGE_WIDTHS)]
        for width, is_roomy in layouts:
            canvas = _Canvas(width, _PAGE_MARGIN * width, is_roomy)
            if canvas.draw(heading, self._root, footer, canvas.margin) <= canvas.sheet_height - canvas.margin:
                return canvas.as_sheets(1)
        return _Sheets(heading, self._root, footer).as_svg(phrases.origin)

    def _box(self, node: Node, step: Record, rows: Ints, way: Way) -> _Box:
        if node.test is None:
            return _Box(self._phrases.ending(step, way, self._figures(rows)))
        if stops_if_unknown(step):
            rows = rows[~np.isnan(self._values[rows, node.test.column])]
        children = {}
        for branch, (child, its_rows) in zip(("no", "yes"), node.branches(self._values, rows), strict=False):
            box = self._box(child, step[branch], its_rows, way.after(step, branch))
            arrow = f"{branch} · {percent(self._figures(its_rows).share)}"
            children[step[branch]["step"]] = replace(box, arrow=arrow)
        return _Box(self._phrases.decision(step, way), [children[number] for number in sorted(children)])

    def _figures(self, rows: Ints) -> Figures:
        if not len(rows):
            return Figures(0.0, 0.0, [])
        weights = self._weights[rows]
        target = self._target
        errors = [] if target is None else self._task.errors(self._decided[rows], target[rows], weights)
        cost = np.average(self._costs[rows], weights=weights)
        return Figures(round(float(weights.sum()), 12), float(cost), errors)


class _Sheets:
    """A chart that is too long for one sheet, cut between boxes into parts that refer to each other."""

    def __init__(self, heading: list[Line], root: _Box, footer: list[Line]) -> None:
        self.canvas = self._blank()
        self.sheet = 1
        self.top = self.canvas.margin
        """How far down this sheet is taken."""
        self.placed: list[tuple[list[Line], _Box | None, float]] = []
        self.waiting: deque[tuple[_Box, _Box]] = deque()
        """Each part that is still to be placed, after the box that refers to it."""
        self._place_part(heading, root)
        number = 1
        while self.waiting:
            reference, part = self.waiting.popleft()
            number += 1
            self._place_part([Line(f"Part {number}", "strong")], part)
            reference.lines[:] = [Line(f"Go to part {number}, on sheet {self.sheet}.", "strong")]
        for line in footer:
            if not self._fits([line], None):
                self._turn()
            self._place([line], None, gap=0)

    def as_svg(self, origin: str) -> str:
        canvas = self.canvas
        for title, box, top in self.placed:
            canvas.draw(title, box, [], top)
        for sheet in range(1, self.sheet + 1):
            foot = Line(f"Sheet {sheet} of {self.sheet} of the {origin}", "note")
            canvas.draw([foot], None, [], sheet * canvas.sheet_height - canvas.margin)
        return canvas.as_sheets(self.sheet)

    def _place_part(self, title: list[Line], root: _Box) -> None:
        """As many boxes as fit, those nearest to `root` first."""
        if self.top > self.canvas.margin and not self._fits(title, _cut(root, {root}, [])):
            self._turn()
        if len(root.lines) > 2 and not self._fits(title, _cut(root, {root}, [])):
            return self._place_first_lines(title, root)
        shown = {root}
        candidates = deque(root.children)
        while candidates:
            box = candidates.popleft()
            if self._fits(title, _cut(root, shown | {box}, [])):
                shown.add(box)
                candidates += box.children
        references: list[tuple[_Box, _Box]] = []
        self._place(title, _cut(root, shown, references))
        self.waiting += references
        return None

    def _place_first_lines(self, title: list[Line], box: _Box) -> None:
        """A box that is taller than a sheet goes on in another part."""
        count = len(box.lines) - 1
        while count > 1 and not self._fits(title, _Box(box.lines[:count]), spare=3 * _ARROW_HEIGHT):
            count -= 1
        reference = _reference()
        self._place(title, _Box(box.lines[:count]), gap=_GAP)
        self._place([], reference)
        self.waiting.appendleft((reference, _Box(box.lines[count:], box.children)))

    def _place(self, title: list[Line], box: _Box | None, gap: float = 2 * _GAP) -> None:
        self.placed.append((title, box, (self.sheet - 1) * self.canvas.sheet_height + self.top))
        self.top = self._blank().draw(title, box, [], self.top) + gap

    def _fits(self, title: list[Line], box: _Box | None, spare: float = 0.0) -> bool:
        canvas = self._blank()
        return canvas.draw(title, box, [], self.top) + spare <= canvas.sheet_height - canvas.margin

    def _turn(self) -> None:
        self.sheet += 1
        self.top = self.canvas.margin

    @staticmethod
    def _blank() -> "_Canvas":
        return _Canvas(_SHEETS_WIDTH, _PAGE_MARGIN * _SHEETS_WIDTH, is_roomy=False)


def _cut(box: _Box, shown: set[_Box], references: list[tuple[_Box, _Box]]) -> _Box:
    """`box`, with a reference in the place of each branch that is not `shown`. They join `references`."""
    if box in shown:
        return replace(box, children=[_cut(child, shown, references) for child in box.children])
    reference = _reference(box.arrow)
    references.append((reference, box))
    return reference


def _reference(arrow: str = "") -> _Box:
    """Its one line is written once the part that it refers to has its place."""
    return _Box([Line("", "strong")], arrow=arrow)


class _Canvas:
    def __init__(self, width: float, margin: float, is_roomy: bool) -> None:
        self.is_roomy = is_roomy
        self.width = width
        self.margin = margin
        self.sheet_height = width * _PAGE_MM[1] / _PAGE_MM[0]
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

    def draw(self, heading: list[Line], root: _Box | None, footer: list[Line], top: float) -> float:
        """Returns the bottom of it all."""
        inner_width = self.width - 2 * self.margin
        top = self._write(self.svg, heading, self.margin, top, inner_width)
        if root is not None:
            top += _GAP * len(heading[:2])
            self.decisions_bottom = self.endings_bottom = top - _GAP
            if root.children:
                self._decision(root, self.margin, top)
            else:
                self.endings_bottom = self._box(root, self.margin, top, inner_width)
            top = max(self.decisions_bottom, self.endings_bottom) + 2 * _GAP * bool(footer)
        return self._write(self.svg, footer, self.margin, top, inner_width)

    def as_sheets(self, count: int) -> str:
        width_mm, height_mm = _PAGE_MM
        if count > 1:
            # Without this a browser adds margins, and so breaks its pages elsewhere.
            SubElement(self.svg, "style").text = "@page { size: A4; margin: 0 }"
        return self.as_svg(count * self.sheet_height, f"{width_mm}mm", f"{count * height_mm}mm")

    def as_svg(self, height: float, shown_width: str, shown_height: str) -> str:
        self.svg.attrib |= {
            "viewBox": f"0 0 {self.width} {height:.1f}",
            "width": shown_width,
            "height": shown_height,
        }
        indent(self.svg)
        return tostring(self.svg, encoding="unicode") + "\n"

    def _decision(self, box: _Box, left: float, top: float) -> None:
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

    def _down_to(self, decision: _Box, left: float, start: float) -> None:
        top = self.decisions_bottom + _ARROW_HEIGHT
        if not decision.children[0].children:
            top = max(top, self.endings_bottom + _GAP)
        x = left + _INDENT / 2
        self._arrow(decision, f"M{x:.1f} {start:.1f}V{top:.1f}", x + _PADDING, top - 8)
        self._decision(decision, left, top)

    def _across_to(self, ending: _Box, path: str, top: float) -> None:
        self._arrow(
            ending, f"{path}H{self.endings_left:.1f}", self.decisions_right + _PADDING, top + 2 * _PADDING + 1
        )
        self.endings_bottom = self._box(
            ending, self.endings_left, top, self.width - self.margin - self.endings_left
        )

    def _arrow(self, to: _Box, path: str, label_x: float, label_y: float) -> None:
        _add(self.svg, "path", d=path, fill="none", stroke=_GREY, marker_end="url(#arrow)")
        label = _add(self.svg, "text", x=label_x, y=label_y, font_size=11, fill=_INK)
        label.text = to.arrow

    def _box(self, box: _Box, left: float, top: float, width: float) -> float:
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
                for row in _wrapped(tuple(paragraph), width - inset, font):
                    top += _LINE_HEIGHT * font.size
                    _add(parent, "text", x=left + inset, y=top - font.size / 5, **style).text = row
        return top


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    """An underscore in a name stands for a hyphen."""
    element = SubElement(parent, tag)
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 1):g}")
    return element


@lru_cache(4096)
def _wrapped(parts: tuple[str, ...], width: float, font: _Font) -> list[str]:
    """Rows break between `parts`, or else at spaces. A very long word, as in Chinese, breaks anywhere."""
    room = width / font.size / (1.08 if font.weight == "bold" else 1.0)
    parts = tuple(_NOT_IN_XML.sub(" ", part) for part in parts)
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
