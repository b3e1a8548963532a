"""An edge list as a picture: parents above their children, and the target's Markov blanket marked."""

import os
import textwrap
from collections.abc import Iterable
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from askwise._utils.files import atomic
from askwise.errors import AskwiseError

_FORMATS = ("png", "svg", "pdf")
_ROW = 9
"""The most nodes side by side."""
_CELL = (1.6, 0.95)
"""The inches that a node has, across and down."""
_TARGET = "#ffc857"
_BLANKET = "#cfe3f7"
_OTHER = "#f2f2f2"


def format_of(path: str | os.PathLike[str]) -> str:
    if (kind := Path(path).suffix.lower().removeprefix(".")) not in _FORMATS:
        raise AskwiseError(f"Cannot tell what kind of picture {path} is. End its name in .png, .svg or .pdf.")
    return kind


def draw(edges: Iterable[tuple[str, str]], target: str, path: str | os.PathLike[str]) -> None:
    kind = format_of(path)
    graph = nx.DiGraph(list(edges))
    graph.add_node(target)
    rows = _rows(graph)
    place = {
        node: (at - (len(row) - 1) / 2, -depth)
        for depth, row in enumerate(rows)
        for at, node in enumerate(row)
    }
    width = max(3, *map(len, rows))
    figure = Figure(figsize=(_CELL[0] * width, _CELL[1] * (len(rows) + 0.4)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-width / 2, width / 2), ylim=(0.1 - len(rows), 0.5))
    axes.set_axis_off()
    blanket = set(nx.moral_graph(graph)[target])
    boxes = {}
    for node, (x, y) in place.items():
        fill = _TARGET if node == target else _BLANKET if node in blanket else _OTHER
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": "#555555", "linewidth": 0.7}
        label = textwrap.fill(node[:48], 18)
        text = axes.text(x, y, label, ha="center", va="center", size=9, bbox=box, parse_math=False)
        boxes[node] = text.get_bbox_patch()
    for parent, child in graph.edges:
        axes.add_patch(
            FancyArrowPatch(
                place[parent],
                place[child],
                arrowstyle="-|>",
                mutation_scale=12,
                color="#555555",
                linewidth=0.8,
                zorder=4,  # after the boxes, whose outlines are known only once they are drawn
                patchA=boxes[parent],
                patchB=boxes[child],
                connectionstyle=f"arc3,rad={_bend(parent, child, place)}",
            )
        )
    figure.text(
        0.5,
        0.1 / figure.get_figheight(),
        "Yellow: the target. Blue: its Markov blanket.",
        ha="center",
        size=8,
    )
    with atomic(path) as draft, draft.open("wb") as file:
        figure.savefig(file, format=kind, dpi=110)


def _bend(parent: str, child: str, place: dict[str, tuple[float, int]]) -> float:
    """The least bend that takes an arrow clear of the other nodes, or as clear as can be.

    Points are complex numbers, in inches. An arrow is a parabola from `start` to `end`.
    """
    start, end = (complex(*np.multiply(place[node], _CELL)) for node in (parent, child))
    others = np.array(
        [complex(*np.multiply(at, _CELL)) for node, at in place.items() if node not in (parent, child)]
    )
    along = np.linspace(0, 1, 40)[:, None]

    def clearance(bend: float) -> float:
        gap = start + (end - start) * (along - 2j * bend * along * (1 - along)) - others
        return float(np.hypot(gap.real / 0.55, gap.imag / 0.3).min(initial=1.0))

    return max((0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45), key=clearance)


def _rows(graph: nx.DiGraph) -> list[list[str]]:
    """Each node lies below its parents and near them. A node without parents sits just above its children."""
    depth = {node: number for number, layer in enumerate(nx.topological_generations(graph)) for node in layer}
    for node in graph:
        if not graph.pred[node] and graph.succ[node]:
            depth[node] = min(depth[child] for child in graph.succ[node]) - 1
    rows: list[list[str]] = []
    across: dict[str, float] = {}
    for number in sorted(set(depth.values())):
        layer = [node for node in graph if depth[node] == number]
        layer.sort(key=lambda node: float(np.mean([across[parent] for parent in graph.pred[node]] or [0])))
        for start in range(0, len(layer), _ROW):
            rows.append(layer[start : start + _ROW])
            across |= {node: at - (len(rows[-1]) - 1) / 2 for at, node in enumerate(rows[-1])}
    return rows
