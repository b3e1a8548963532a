"""What a grown tree does where a value cannot be had.

To guess a branch, or to count a term as its mean, may lead to a sure answer that rests on nothing. So each
value is hidden in turn from the cases that need it. Where going on does worse than giving the answer that
they had so far, they stop with that answer.
"""

from dataclasses import replace

import numpy as np

from askwise._utils.arrays import Floats, Ints
from askwise.export.distillation.leaves import Leaves
from askwise.export.distillation.scores import Target
from askwise.models._protocol import ESSENTIAL, ClassScore, Node, Score

_TIE = 1e-12


def with_safe_unknowns(node: Node, rows: Ints, leaves: Leaves) -> Node:
    """`rows` are those of the sample that come to `node`."""
    task = leaves.sample.task
    if node.test is None:
        blocks = zip(node.scores, leaves.targets, task.split(node.estimate), strict=False)
        scores = [_with_essentials(score, target, own, rows, leaves) for score, target, own in blocks]
        return replace(node, scores=tuple(scores))

    branches = node.branches(leaves.sample.values, rows)
    children = tuple(with_safe_unknowns(child, its_rows, leaves) for child, its_rows in branches)
    hidden = _without(node.test.column, rows, leaves)

    def surprisal(choice: Node) -> float:
        blocks = zip(leaves.targets, task.split(choice.predict(hidden, task)), strict=True)
        return float(sum(target.surprisal(block, rows) for target, block in blocks))

    stopping = replace(node, children=(*children, Node((), node.estimate)), if_unknown=2)
    following = min((replace(node, children=children, if_unknown=side) for side in (0, 1)), key=surprisal)
    return following if surprisal(following) <= surprisal(stopping) + _TIE else stopping


def _with_essentials(score: Score, target: Target, estimate: Floats, rows: Ints, leaves: Leaves) -> Score:
    """A number's score needs no such terms, since its deviation grows with each value that it lacks."""
    columns = {term.column for term in score.terms}
    if not isinstance(score, ClassScore) or (len(columns) == 1 and len(leaves.targets) == 1):
        return score
    unscored = target.surprisal(np.tile(estimate, (len(rows), 1)), rows)
    essential = {
        column
        for column in columns
        if target.surprisal(score.predict(_without(column, rows, leaves), target.task), rows)
        > unscored + _TIE
    }
    if not essential:
        return score
    terms = tuple(
        replace(term, if_unknown=ESSENTIAL) if term.column in essential else term for term in score.terms
    )
    return ClassScore(terms, np.r_[score.cuts, ESSENTIAL / 2], np.r_[score.bands, [estimate]])


def _without(column: int, rows: Ints, leaves: Leaves) -> Floats:
    """The values of `rows`, less `column` and those that always come with it."""
    sources = leaves.purchases.catalog.sources
    values = leaves.sample.values[rows]
    values[:, [other for other in range(values.shape[1]) if sources[other] == sources[column]]] = np.nan
    return values
