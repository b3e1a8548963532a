"""The boxes of a flowchart: what each says, and how the cases that reach it fare."""

from dataclasses import dataclass, replace

import numpy as np

from askwise._core.fitted import Fitted
from askwise._utils.arrays import Ints, Record
from askwise.export.flowchart.phrases import Figures, Phrases
from askwise.export.flowchart.vocabulary import Line
from askwise.export.forms.document import BRANCHES
from askwise.export.recorded import Labelled, bought_in, followed
from askwise.models._protocol import Node, Protocol
from askwise.policy.thresholds import decide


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


def boxes_of(protocol: Fitted, phrases: Phrases, data: Labelled) -> Box:
    """The first box, with all the others below it."""
    model = protocol.advisor.model
    assert isinstance(model, Protocol)
    task = protocol.task
    policy = protocol.policy({})
    outcome = followed(protocol, data.cases, policy)
    values = np.where(policy.catalog.columns_of(bought_in(outcome)), data.cases.values, np.nan)
    is_one_class = not (task.is_numeric or task.is_several)
    decision = decide(outcome.prediction, policy) if is_one_class else task.decide(outcome.prediction)
    deviation = (decision - data.target).reshape(len(data), -1)
    losses = deviation**2 if task.is_numeric else deviation != 0  # (cases, targets)

    def figures_of(rows: Ints) -> Figures:
        if not len(rows):
            return Figures(0, 0.0, 0.0, [])
        weights = data.weights[rows]
        errors = np.average(losses[rows], axis=0, weights=weights)
        if task.is_numeric:
            errors = np.sqrt(errors) * [part.scale for part in task.parts]
        cost = np.average(outcome.cost[rows], weights=weights)
        return Figures(len(rows), float(weights.sum() / data.weights.sum()), float(cost), errors.tolist())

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
